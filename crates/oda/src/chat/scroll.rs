//! The transcript on its way into the scrollback. An entry is kept only until nothing can change it.

use oda_core::text::{is_blank, one_line};
use oda_core::{Body, CallEntry, CallId, Cut, Entry, Event, GoalEvent, Outcome, Time, Transcript};

use super::calls::{self, Detail};
use super::markdown::{self, Stream};
use super::text::{
    ACCENT, BAD, BOLD, Break, DIM, GOOD, PLAIN, Row, THOUGHT, WARN, clip, count, hang, piece,
    prose, wrap,
};

const CHANGED_FILES: usize = 8;
const THOUGHT_ROWS: usize = 2;
/// More than fills those rows.
const THOUGHT_BYTES: usize = 2048;

#[derive(Default)]
pub struct Scroll {
    open: Transcript,
    /// Of the first open entry, if that is a reply, and whether any of its rows are out.
    reply: Stream,
    reply_begun: bool,
    /// The last thing out was a call of one row, which another call may follow without a gap.
    after_short_call: bool,
    finished: Vec<Row>,
}

impl Scroll {
    pub fn apply(&mut self, event: &Event) {
        self.open.apply(event);
    }

    /// Lets go of a chat. What is open of it goes out as it stands.
    pub fn leave(&mut self, now: Time, width: usize) {
        self.settle(now, width);
        let rest = self.live(now, width);
        self.finished.extend(rest);
        *self = Self {
            finished: self.take(),
            ..Self::default()
        };
    }

    /// Adds something that is no entry, after a gap.
    pub fn print(&mut self, rows: Vec<Row>) {
        if !rows.is_empty() {
            self.finished
                .extend([Row::default()].into_iter().chain(rows));
            self.after_short_call = false;
        }
    }

    pub fn take(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.finished)
    }

    pub fn open_calls(&self) -> impl Iterator<Item = &CallEntry> {
        self.open
            .entries()
            .iter()
            .filter_map(|entry| match &entry.body {
                Body::Call(call) if call.progress.result.is_none() => Some(&**call),
                _ => None,
            })
    }

    pub fn running_call(&self) -> Option<CallId> {
        self.open_calls()
            .find(|call| call.progress.started_at.is_some())
            .map(|call| call.call)
    }

    /// Moves out whatever has become final, in order.
    pub fn settle(&mut self, now: Time, width: usize) {
        let (mut open, mut done) = (std::mem::take(&mut self.open), 0);
        for entry in open.entries() {
            match &entry.body {
                Body::Reply {
                    text,
                    reasoning,
                    streaming,
                    cut,
                    ..
                } => {
                    let mut rows = self.reply.advance(text, !streaming, width);
                    rows.extend(cut.filter(|cut| *cut == Cut::Limit).map(|_| cut_off()));
                    if !self.reply_begun && (!rows.is_empty() || !streaming) {
                        self.print(thought(reasoning, width));
                        self.print(rows);
                        self.reply_begun = true;
                    } else {
                        self.finished.extend(rows);
                    }
                    if *streaming {
                        break;
                    }
                }
                Body::Call(call) if call.progress.result.is_none() => break,
                Body::Call(call) => {
                    let rows = calls::call(call, now, Detail::Brief, width);
                    let joins = std::mem::replace(&mut self.after_short_call, rows.len() == 1);
                    self.finished
                        .extend((!joins).then(Row::default).into_iter().chain(rows));
                }
                body => self.print(rows_of(body, now, Detail::Brief, width)),
            }
            (self.reply, self.reply_begun, done) = (Stream::default(), false, done + 1);
        }
        if done > 0 {
            let entries = open.take().split_off(done);
            open.apply(&Event::Entries { entries });
        }
        self.open = open;
    }

    /// What may still change. Calls that wait their turn are only counted, so that the running one stays in sight.
    pub fn live(&self, now: Time, width: usize) -> Vec<Row> {
        let (mut rows, mut waiting) = (Vec::new(), 0);
        for (index, Entry { body, .. }) in self.open.entries().iter().enumerate() {
            let (joins, more) = match body {
                Body::Reply {
                    text,
                    reasoning,
                    draft,
                    streaming: true,
                    ..
                } if index == 0 => {
                    let mut more = match is_blank(text) {
                        true => thinking(reasoning, width),
                        false if self.reply_begun || is_blank(reasoning) => self.reply.rest(width),
                        false => [
                            thought(reasoning, width),
                            vec![Row::default()],
                            self.reply.rest(width),
                        ]
                        .concat(),
                    };
                    if let Some((name, arguments)) = draft
                        .lines()
                        .next_back()
                        .and_then(|call| call.split_once(' '))
                    {
                        more.extend((!more.is_empty()).then(Row::default));
                        more.push(
                            piece(
                                format!("◦ {name}  writing, {}", count(arguments.len(), "byte")),
                                DIM,
                            )
                            .into(),
                        );
                    }
                    (self.reply_begun, more)
                }
                Body::Call(call)
                    if index > 0
                        && call
                            .progress
                            .started_at
                            .or(call.progress.ended_at)
                            .is_none() =>
                {
                    waiting += 1;
                    continue;
                }
                Body::Call(_) => (
                    self.after_short_call || index > 0,
                    rows_of(body, now, Detail::Brief, width),
                ),
                body => (false, rows_of(body, now, Detail::Brief, width)),
            };
            rows.extend(
                (!joins && !more.is_empty())
                    .then(Row::default)
                    .into_iter()
                    .chain(more),
            );
        }
        rows.extend(
            (waiting > 0)
                .then(|| piece(format!("◦ {} to follow", count(waiting, "call")), DIM).into()),
        );
        let fit = |row: Row| match row.width() > width {
            true => wrap(&[], &[], &row.spans, width, Break::Anywhere),
            false => vec![row],
        };
        rows.into_iter().flat_map(fit).collect()
    }
}

fn cut_off() -> Row {
    piece("Cut off by the model's output limit.", WARN).into()
}

fn thought(reasoning: &str, width: usize) -> Vec<Row> {
    let line =
        (!is_blank(reasoning)).then(|| format!("Thought: {}", one_line(reasoning, THOUGHT_BYTES)));
    line.map(|line| clip(vec![piece(line, THOUGHT)], width.min(100)))
        .into_iter()
        .collect()
}

fn thinking(reasoning: &str, width: usize) -> Vec<Row> {
    // The cut moves in jumps, so that the words do not shift with each new one.
    let start = (reasoning.len() / THOUGHT_BYTES).saturating_sub(1) * THOUGHT_BYTES;
    let end = one_line(
        &reasoning[reasoning.floor_char_boundary(start)..],
        usize::MAX,
    );
    let mut rows = if end.is_empty() {
        Vec::new()
    } else {
        prose(&end, THOUGHT, width)
    };
    rows.split_off(rows.len().saturating_sub(THOUGHT_ROWS))
}

pub fn rows_of(body: &Body, now: Time, detail: Detail, width: usize) -> Vec<Row> {
    let divider = |text: String, style| hang(piece("── ", DIM), &text, style, width);
    match body {
        Body::User {
            text,
            attachments,
            steer,
            ..
        } => {
            let mut rows = hang(
                piece(if *steer { "↳ " } else { "› " }, ACCENT),
                text,
                BOLD,
                width,
            );
            rows.extend(
                attachments
                    .iter()
                    .map(|file| clip(vec![piece(format!("  + {}", file.name), DIM)], width)),
            );
            rows
        }
        Body::Reply { reasoning, .. } if detail == Detail::Whole => {
            prose(reasoning, THOUGHT, width)
        }
        Body::Reply { text, .. } | Body::Closing { text } => markdown::render(text, width),
        Body::Call(call) => calls::call(call, now, detail, width),
        Body::Round { round, max_rounds } => divider(format!("Round {round} of {max_rounds}"), DIM),
        Body::FailedRequest {
            message,
            retry_at: Some(_),
        } => hang(piece("! ", WARN), message, DIM, width),
        Body::Goal { event, goal, .. } => match (event, goal) {
            (GoalEvent::Created | GoalEvent::Edited, Some(goal)) => hang(
                piece("◎ ", ACCENT),
                &format!("Goal {}: {}", event.as_str(), goal.objective),
                BOLD,
                width,
            ),
            (GoalEvent::Completed | GoalEvent::Blocked, Some(goal)) => {
                let style = if *event == GoalEvent::Completed {
                    GOOD
                } else {
                    WARN
                };
                divider(
                    format!(
                        "Goal {} in round {} · {}",
                        event.as_str(),
                        goal.rounds,
                        goal.spend()
                    ),
                    style,
                )
            }
            _ => divider(format!("Goal {}", event.as_str()), DIM),
        },
        Body::Compaction { summary: Some(_) } => {
            divider("The chat so far was summarised for the model".into(), DIM)
        }
        Body::Compaction { summary: None } => {
            divider("Old tool output was trimmed for the model".into(), DIM)
        }
        Body::TurnEnd {
            error: Some(error), ..
        } => hang(piece("✗ ", BAD), &error.to_string(), PLAIN, width),
        Body::TurnEnd {
            outcome: Outcome::Stopped,
            ..
        } => prose("Stopped.", DIM, width),
        Body::TurnEnd {
            outcome: Outcome::Interrupted,
            ..
        } => {
            let text = "This turn was interrupted. Everything saved is kept, and nothing is run again by itself.";
            hang(piece("! ", WARN), text, PLAIN, width)
        }
        Body::Changes { files, .. } => {
            let named = files.iter().take(CHANGED_FILES).map(|file| {
                clip(
                    [
                        &[piece(format!("  {}", file.path), DIM)][..],
                        &calls::tally(file),
                    ]
                    .concat(),
                    width,
                )
            });
            let more = (files.len() > CHANGED_FILES).then(|| piece("  …", DIM).into());
            let title = piece(format!("Changed {}", count(files.len(), "file")), DIM).into();
            [title].into_iter().chain(named).chain(more).collect()
        }
        Body::Branch { parent } => divider(
            format!("Branched from {}; both work on the same files", parent.id),
            DIM,
        ),
        Body::Notice { notice } => hang(piece("! ", WARN), &notice.to_string(), PLAIN, width),
        // A final failure is told by the turn's end.
        Body::FailedRequest { .. } | Body::TurnEnd { .. } => Vec::new(),
    }
}
