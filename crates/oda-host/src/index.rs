//! The list of chats and the search over their text: a cache that catches up with the logs when it is asked.
//!
//! No step ever waits for it. If it is broken it is rebuilt, and if it cannot be written it lives in memory.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use oda_core::text::{head_and_tail, is_blank};
use oda_core::{
    Body, Catalog, ChatId, Code, Event, Found, GoalEvent, Line, Refusal, Rules, Seq, Settings,
    Summary, Time,
};
use oda_log::{Disk, RealDisk, Stat};
use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Row, TransactionBehavior, params};

use crate::literal_search::{MAX_QUERY_BYTES, around, literal};
use crate::{Store, codec};

/// Raise it when the tables, or what goes into them, change.
const SCHEMA_VERSION: i64 = 3;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS chats (id TEXT PRIMARY KEY, stamp INTEGER, text_stamp INTEGER, updated INTEGER,
        title TEXT, text_seq INTEGER DEFAULT 0, text_time INTEGER DEFAULT 0, summary TEXT) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS chats_without_summaries ON chats (id, stamp, text_stamp, updated, title);
    CREATE TABLE IF NOT EXISTS pieces (id INTEGER PRIMARY KEY, chat TEXT, entry TEXT, seq INTEGER, text TEXT);
    CREATE INDEX IF NOT EXISTS pieces_of_chat ON pieces (chat);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (text, content = pieces, content_rowid = id, tokenize = trigram);
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
    CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON pieces
        BEGIN INSERT INTO words (words, rowid, text) VALUES ('delete', old.id, old.text); END;";

const MAX_RESULTS: usize = 100;
/// How much of a call's result is searchable.
const RESULT_BYTES: usize = 4000;
const SNIPPET_BYTES: usize = 80;

pub(crate) struct Index {
    store: Store,
    connection: Option<Connection>,
}

type Logs = Vec<(ChatId, Option<Stat>)>;

impl Index {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            connection: None,
        }
    }

    pub fn list(&mut self) -> Result<Vec<Summary>, Refusal> {
        self.attempt(|database, store, logs| {
            catch_up(database, store, logs)?;
            let mut select =
                database.prepare("SELECT summary FROM chats WHERE summary IS NOT NULL")?;
            Ok(newest_first(
                select.query_map([], summary)?.collect::<Result<_, _>>()?,
            ))
        })
    }

    /// Takes out what was deleted.
    pub fn prune(&mut self) -> Result<(), Refusal> {
        if self.path().exists() {
            self.list().map(drop)
        } else {
            Ok(())
        }
    }

    /// With no text, it only catches up.
    pub fn search(&mut self, text: &str) -> Result<Vec<Summary>, Refusal> {
        let text = text.trim();
        if text.len() > MAX_QUERY_BYTES {
            return Err(Refusal::invalid(format!(
                "a search takes at most {MAX_QUERY_BYTES} bytes; use a part of the text"
            )));
        }
        self.attempt(|database, store, logs| {
            catch_up(database, store, logs)?;
            let (pattern, mut stale, mut titled) = (literal(text), Vec::new(), Vec::new());
            each_row(
                database,
                "SELECT id, title, stamp IS text_stamp AND stamp NOT NULL, updated FROM chats WHERE title NOT NULL",
                |row| {
                    if !row.get::<_, bool>(2)? {
                        stale.push((row.get::<_, i64>(3)?, row.get::<_, String>(0)?));
                    }
                    if pattern.is_match(row.get_ref(1)?.as_str()?) {
                        titled.push((Reverse(row.get::<_, i64>(3)?), row.get::<_, String>(0)?));
                    }
                    Ok(())
                },
            )?;
            // Oldest first, so that the newest are found first; in batches, so that another copy gets its turn.
            stale.sort();
            for batch in stale.chunks(256) {
                let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
                batch.iter().flat_map(|(_, id)| id.parse()).try_for_each(|id| index_text(&transaction, store, &id))?;
                transaction.commit()?;
            }
            if text.is_empty() {
                return Ok(Vec::new());
            }
            titled.sort();
            let mut matches: HashMap<_, _> = titled.into_iter().take(MAX_RESULTS).map(|(_, id)| (id, None)).collect();
            matches.extend(find(database, text)?.into_iter().map(|(id, found)| (id, Some(found))));
            let mut select = database.prepare("SELECT summary FROM chats WHERE id = ?")?;
            let chats =
                matches.into_iter().map(|(id, found)| Ok(Summary { found, ..select.query_row([id], summary)? }));
            Ok(newest_first(chats.collect::<rusqlite::Result<_>>()?).into_iter().take(MAX_RESULTS).collect())
        })
    }

    fn path(&self) -> PathBuf {
        self.store.root.join("index.sqlite")
    }

    fn attempt<T>(
        &mut self,
        work: impl Fn(&mut Connection, &Store, &Logs) -> rusqlite::Result<T>,
    ) -> Result<T, Refusal> {
        let (logs, path) = (self.store.logs()?, self.path());
        let mut run = |open: &dyn Fn() -> rusqlite::Result<Connection>| {
            let mut database = self
                .connection
                .take()
                .map_or_else(|| open().and_then(prepare), Ok)?;
            let result = work(&mut database, &self.store, &logs)?;
            self.connection = database
                .path()
                .is_some_and(|path| !path.is_empty())
                .then_some(database);
            Ok(result)
        };
        let on_disk = || {
            // SQLite would make the file readable by all.
            if !path.exists() && !logs.is_empty() {
                let _ = RealDisk.create(&path);
            }
            Connection::open_with_flags(&path, rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE)
        };
        run(&on_disk)
            .or_else(|error: rusqlite::Error| {
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::DatabaseBusy | ErrorCode::DiskFull)
                ) {
                    return Err(error);
                }
                let _ = std::fs::remove_file(&path)
                    .and(std::fs::remove_file(path.with_extension("sqlite-journal")));
                run(&on_disk)
            })
            .or_else(|_| run(&Connection::open_in_memory))
            .map_err(|error| {
                Refusal::new(
                    Code::SessionUnreadable,
                    format!("cannot list the chats: {error}"),
                )
            })
    }
}

fn prepare(database: Connection) -> rusqlite::Result<Connection> {
    database.busy_timeout(Duration::from_secs(10))?;
    database.execute_batch("PRAGMA secure_delete = ON")?;
    match database.pragma_query_value(None, "user_version", |row| row.get(0))? {
        0 => database.execute_batch(&format!(
            "BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT"
        ))?,
        SCHEMA_VERSION => {}
        _ => return Err(rusqlite::Error::InvalidQuery),
    }
    Ok(database)
}

fn each_row(
    database: &Connection,
    sql: &str,
    visit: impl FnMut(&Row) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    database.prepare(sql)?.query_map([], visit)?.collect()
}

fn summary(row: &Row) -> rusqlite::Result<Summary> {
    serde_json::from_str(row.get_ref(0)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}

fn newest_first(mut chats: Vec<Summary>) -> Vec<Summary> {
    chats.sort_by(|one, other| (other.updated, &one.id).cmp(&(one.updated, &other.id)));
    chats
}

/// Brings the summaries up to date. A log whose stamp is as it was is not opened.
fn catch_up(database: &mut Connection, store: &Store, logs: &Logs) -> rusqlite::Result<()> {
    let stamp = |stat: &Option<Stat>| {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        stat.map(|stat| hasher.hash_one((stat.length, stat.identity.1, stat.modified_ns)) as i64)
    };
    let (mut changed, mut gone): (HashMap<_, _>, _) = (
        logs.iter().map(|log| (log.0.as_str(), log)).collect(),
        Vec::new(),
    );
    each_row(database, "SELECT id, stamp FROM chats", |row| {
        let (id, known) = (row.get_ref(0)?.as_str()?, row.get::<_, Option<i64>>(1)?);
        match changed.get(id) {
            Some((_, stat)) if known.is_some() && known == stamp(stat) => drop(changed.remove(id)),
            Some(_) => {}
            None => gone.push(id.to_owned()),
        }
        Ok(())
    })?;
    if changed.is_empty() && gone.is_empty() {
        return Ok(());
    }
    let modified =
        |stat: &Option<Stat>| stat.map_or(0, |stat| (stat.modified_ns / 1_000_000) as Time);
    let fresh: Vec<_> = changed
        .into_values()
        .map(|(id, stat)| (id, stamp(stat), summarise(store, id, modified(stat))))
        .collect();
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for (id, stamp, (summary, lasting)) in fresh {
        let sql = "INSERT INTO chats (id, stamp, updated, title, summary) VALUES (?1, ?2, ?3, ?4, ?5) \
                   ON CONFLICT DO UPDATE SET stamp = ?2, updated = ?3, title = ?4, summary = ?5";
        let (updated, title) = summary
            .as_ref()
            .map(|summary| (summary.updated as i64, &summary.title))
            .unzip();
        let json = summary.as_ref().map(crate::json);
        transaction.execute(
            sql,
            params![id.as_str(), stamp.filter(|_| lasting), updated, title, json],
        )?;
    }
    for id in gone {
        transaction.execute("DELETE FROM pieces WHERE chat = ?", [&id])?;
        transaction.execute("DELETE FROM chats WHERE id = ?", [&id])?;
    }
    transaction.commit()
}

/// None for a helper. Also says whether the summary holds for as long as the file stays the same.
fn summarise(store: &Store, id: &ChatId, modified: Time) -> (Option<Summary>, bool) {
    let opened = store.open_chat(id, Rules::default(), None);
    match opened.and_then(|durable| {
        Ok((
            durable.view(Settings::default())?,
            durable.chat().state().time,
        ))
    }) {
        Ok((view, time)) => (
            view.helper_of
                .is_none()
                .then(|| view.summary(time.max(view.created))),
            !view.held_elsewhere,
        ),
        Err(problem) => {
            let (title, cwd) = store.glimpse(id);
            // A log that could not be opened for want of descriptors may well be sound.
            let damaged = problem.code != Code::Shortage;
            (
                Some(Summary {
                    title,
                    cwd,
                    damaged,
                    ..Summary::unreadable(id.clone(), modified, problem)
                }),
                false,
            )
        }
    }
}

/// Adds the text of the records that are new, or of all of them if the log is not the one that was indexed.
fn index_text(database: &Connection, store: &Store, id: &ChatId) -> rusqlite::Result<()> {
    // The stamp was taken before this look, so a log that has grown since is looked at again next time.
    let Ok(reader) = store.open(id).map(|log| log.reader()) else {
        return Ok(());
    };
    let indexed = |row: &Row| Ok((row.get::<_, i64>(0)? as Seq, row.get::<_, i64>(1)? as Time));
    let mut last = database.query_row(
        "SELECT text_seq, text_time FROM chats WHERE id = ?",
        [id.as_str()],
        indexed,
    )?;
    let mut same_log = false;
    let _ = codec::read(id, &reader, last.0.max(1), |line| {
        same_log = (line.seq, line.time) == last;
        ControlFlow::Break(())
    });
    if !same_log && last.0 > 0 {
        database.execute("DELETE FROM pieces WHERE chat = ?", [id.as_str()])?;
        last = (0, 0);
    }
    let mut keep =
        database.prepare("INSERT INTO pieces (chat, entry, seq, text) VALUES (?, ?, ?, ?)")?;
    // Not by a trigger: each would have FTS5 write out what it has gathered, which makes indexing several times slower.
    let mut index = database.prepare("INSERT INTO words (rowid, text) VALUES (?, ?)")?;
    let mut inserted = Ok(());
    let _ = codec::read(id, &reader, last.0 + 1, |line| {
        last = (line.seq, line.time);
        let mut pieces = texts(&line, store.tools)
            .into_iter()
            .filter(|(_, text)| !is_blank(text));
        inserted = pieces.try_for_each(|(entry, text)| {
            let text = text.replace('\0', " ");
            let piece = keep.insert(params![id.as_str(), entry, line.seq as i64, text])?;
            index.execute(params![piece, text]).map(drop)
        });
        if inserted.is_ok() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    inserted?;
    let sql = "UPDATE chats SET text_stamp = stamp, text_seq = ?, text_time = ? WHERE id = ?";
    database
        .execute(sql, params![last.0 as i64, last.1 as i64, id.as_str()])
        .map(drop)
}

/// What a record adds to the transcript, and to which entries.
fn texts(line: &Line, tools: Catalog) -> Vec<(String, String)> {
    let text = |body: Body| match body {
        Body::User {
            text, attachments, ..
        } => attachments
            .iter()
            .fold(text, |text, file| text + "\n" + &file.name),
        Body::Reply { text, .. } | Body::Closing { text } => text,
        Body::Call(call) => call.subject,
        Body::Goal {
            event: GoalEvent::Created | GoalEvent::Edited,
            goal: Some(goal),
            ..
        } => goal.objective,
        _ => String::new(),
    };
    match line.event(tools) {
        Some(Event::Entries { entries }) => entries
            .into_iter()
            .map(|entry| (entry.id, text(entry.body)))
            .collect(),
        Some(Event::Progress {
            entry, progress, ..
        }) => progress
            .result
            .map(|result| {
                (
                    entry,
                    head_and_tail(&result.text, RESULT_BYTES).into_owned(),
                )
            })
            .into_iter()
            .collect(),
        _ => Vec::new(),
    }
}

/// The latest match in each of the chats that were indexed last.
fn find(database: &Connection, text: &str) -> rusqlite::Result<HashMap<String, Found>> {
    // The index holds runs of three characters, so anything shorter is looked for in the text itself.
    let text = text.replace('\0', " ");
    let (sql, argument) = if text.chars().count() >= 3 {
        let sql = "SELECT chat, entry, seq, pieces.text FROM words JOIN pieces ON pieces.id = words.rowid \
                   WHERE words MATCH ? ORDER BY words.rowid DESC";
        (sql, format!("\"{}\"", text.replace('"', "\"\"")))
    } else {
        (
            "SELECT chat, entry, seq, text FROM pieces WHERE ? != '' ORDER BY id DESC",
            text.clone(),
        )
    };
    let (pattern, mut found, mut statement) =
        (literal(&text), HashMap::new(), database.prepare(sql)?);
    let mut rows = statement.query([argument])?;
    while let Some(row) = rows.next()?.filter(|_| found.len() < MAX_RESULTS) {
        let (chat, piece) = (row.get_ref(0)?.as_str()?, row.get_ref(3)?.as_str()?);
        if let Some(matched) = (!found.contains_key(chat))
            .then(|| pattern.find(piece))
            .flatten()
        {
            let [before, text, after] = around(piece, matched.range(), SNIPPET_BYTES)
                .map(|text| text.replace(char::is_control, " "));
            found.insert(
                chat.to_owned(),
                Found {
                    entry: row.get(1)?,
                    seq: row.get::<_, i64>(2)? as Seq,
                    before,
                    text,
                    after,
                },
            );
        }
    }
    Ok(found)
}
