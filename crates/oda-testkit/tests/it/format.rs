//! Logs that a released Oda wrote. They and what they add up to are never changed: every later Oda
//! must read them so.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oda_core::{Code, Command, Line, Record, Rules, State, Transcript};
use oda_host::{DurableChat, KINDS, Store, TOOLS};
use oda_log::{Disk, Encoding, Log, Place, RealDisk};
use oda_testkit::{FakeDisk, Fault};
use serde_json::{Value, json};
use utoipa::{PartialSchema, ToSchema};

const FORMAT_1: [(&str, Encoding); 2] = [
    ("format-1/plain", Encoding::Plain),
    ("format-1/compressed", Encoding::Zstd),
];

fn sample(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", name].iter().collect()
}

fn place(disk: Arc<dyn Disk>, folder: impl Into<PathBuf>) -> Place {
    Place {
        disk,
        folder: folder.into(),
        kinds: KINDS,
    }
}

fn store(place: &Place) -> Store {
    Store::new("/data".into(), place.disk.clone(), TOOLS)
}

fn open(place: &Place) -> Result<DurableChat, oda_core::Refusal> {
    DurableChat::open(
        &"a".parse()?,
        place.clone(),
        Rules::default(),
        TOOLS,
        None,
        &store(place),
    )
}

/// A sample's log on a disk of its own.
fn copy_of(name: &str, encoding: Encoding, seed: u64) -> (FakeDisk, Place) {
    let disk = FakeDisk::new(seed);
    let place = place(Arc::new(disk.clone()), "/chat");
    let bytes = std::fs::read(sample(name).join(encoding.file_name())).expect("a sample");
    disk.put(&place.path(encoding), &bytes);
    (disk, place)
}

fn rename(chat: &mut DurableChat, place: &Place, title: &str) -> Result<(), oda_core::Refusal> {
    let command = Command::Rename {
        title: title.to_owned(),
    };
    chat.command(2_000_000_000_000, command, &mut store(place))
        .map(|_| ())
}

fn version(place: &Place) -> Value {
    let header: Value =
        serde_json::from_slice(&place.read_header().expect("a header")).expect("JSON");
    header["version"].clone()
}

/// Each record's members, as they are on disk.
fn records(place: &Place) -> Vec<Value> {
    let mut all = Vec::new();
    let log = Log::open(place.clone(), None).expect("the log opens");
    let read = log.reader().read(1, |record| {
        all.push(serde_json::from_slice(record.json).expect("JSON"));
        ControlFlow::Continue(())
    });
    read.expect("the log can be read");
    all
}

/// Whether `now` holds all that `released` does. It may have gained fields.
fn holds(now: &Value, released: &Value) -> bool {
    match (now, released) {
        (Value::Object(now), Value::Object(released)) => released
            .iter()
            .all(|(key, value)| now.get(key).is_some_and(|now| holds(now, value))),
        (Value::Array(now), Value::Array(released)) => {
            now.len() == released.len()
                && now
                    .iter()
                    .zip(released)
                    .all(|(now, value)| holds(now, value))
        }
        _ => now == released,
    }
}

/// Format 1's grants were sentences, and are values now. The core tests that conversion.
fn without_grant_sentences(mut value: Value) -> Value {
    if let Some(Value::Array(grants)) = value.pointer_mut("/ledger/grants") {
        grants.retain(|grant| !grant.is_string());
    }
    value
}

/// Replays a sample from its first record, and returns all that it adds up to.
fn read_whole(folder: &Path) -> Value {
    let chat = open(&place(Arc::new(RealDisk), folder)).expect("the sample opens");
    assert_eq!(chat.view(Default::default()).expect("a view").notices, []);
    assert_eq!(chat.chat().unsaved(), []);

    let mut state = State::default();
    let mut transcript = Transcript::default();
    // The contexts count because a request must start with the same bytes after an upgrade too.
    let mut contexts = Vec::new();
    let read = chat.reader().expect("a log").read(1, |record| {
        let line = Line::decode(record.seq, record.json, record.fields).expect("a known record");
        let written = serde_json::from_slice(&[b"{", record.fields, b"}"].concat()).expect("JSON");
        assert!(
            holds(&json!(line), &without_grant_sentences(written)),
            "record {} lost a field",
            record.seq
        );
        if matches!(line.record, Record::Compacted { .. }) {
            contexts.push(json!(state.context.messages()));
        }
        state.apply(&line, TOOLS);
        transcript.take_record(&line, TOOLS);
        ControlFlow::Continue(())
    });
    read.expect("the sample can be read");
    assert_eq!(&state, chat.chat().state());
    contexts.push(json!(state.context.messages()));
    json!({ "ledger": state.saved, "contexts": contexts, "transcript": transcript.entries() })
}

/// Every folder of a released format that holds a log.
fn samples() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for version in 1..=oda_log::VERSION {
        let entries = sample(&format!("format-{version}"))
            .read_dir()
            .expect("a folder of samples");
        folders.extend(
            entries
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| path.is_dir()),
        );
    }
    folders
}

#[test]
fn every_sample_opens_whole() {
    for folder in samples() {
        let file = folder.join("expected.json");
        // Only a new sample gets one. That of a released sample is never written again.
        if !file.exists() && std::env::var_os("UPDATE_LOG_SHAPE").is_some() {
            std::fs::write(&file, format!("{:#}\n", read_whole(&folder))).unwrap();
        }
        let expected = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        assert!(
            holds(&read_whole(&folder), &without_grant_sentences(expected)),
            "{folder:?} reads differently now"
        );
    }
}

#[test]
fn the_samples_hold_every_kind_of_record() {
    let mut found = BTreeSet::new();
    for folder in samples() {
        for record in records(&place(Arc::new(RealDisk), folder)) {
            found.insert(record["type"].as_str().unwrap().to_owned());
        }
    }
    let known: BTreeSet<String> = Record::KINDS.iter().map(ToString::to_string).collect();
    assert_eq!(found, known, "a new kind of record needs a sample");
}

fn remove_descriptions(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|key, member| key != "description" || !member.is_string());
            members.values_mut().for_each(remove_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_descriptions),
        _ => {}
    }
}

#[test]
fn records_have_the_shape_of_format_2() {
    let mut schemas = vec![("Record".to_owned(), Record::schema())];
    Record::schemas(&mut schemas);
    let mut shape = json!(BTreeMap::from_iter(schemas));
    remove_descriptions(&mut shape);
    let path = sample("format-2/shape.json");
    if std::env::var_os("UPDATE_LOG_SHAPE").is_some() {
        std::fs::write(&path, format!("{shape:#}\n")).unwrap();
    }
    let released: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    assert!(
        shape == released,
        "an earlier Oda would ignore a new field. Follow \"Adding state\" in docs/log-format.md, \
         then run this test with UPDATE_LOG_SHAPE=1"
    );
}

#[test]
fn a_record_of_a_later_kind_is_refused_even_before_the_last_compaction() {
    let (_disk, place) = copy_of("format-1/plain", Encoding::Plain, 0);
    let lenient = Place {
        kinds: oda_log::Kinds {
            is_known: |_| true,
            ..KINDS
        },
        ..place.clone()
    };
    let compaction = records(&place)
        .into_iter()
        .find(|record| record["type"] == "compacted")
        .unwrap();
    let compaction = format!(
        r#""type":"compacted","summary":null,"context":[],"ledger":{},"time":1"#,
        compaction["ledger"]
    );
    let mut log = Log::open(lenient, None).unwrap();
    log.lock().unwrap();
    log.append(
        &[
            br#""type":"scheduled","time":1"#.to_vec(),
            compaction.into_bytes(),
        ],
        true,
    )
    .unwrap();
    log.unlock();
    assert_eq!(
        open(&place).err().map(|refusal| refusal.code),
        Some(Code::SessionVersion)
    );
}

#[test]
fn a_format_1_log_is_read_as_it_is_and_migrated_by_its_first_write() {
    for (name, encoding) in FORMAT_1 {
        let (_disk, place) = copy_of(name, encoding, 0);
        let before = records(&place);
        let mut chat = open(&place).unwrap();
        let mut other_copy = open(&place).unwrap();
        assert_eq!(version(&place), 1);

        rename(&mut chat, &place, "migrated").unwrap();
        assert_eq!(version(&place), 2);
        assert_eq!(records(&place)[..before.len()], before);

        // The file was replaced, but by no stranger.
        rename(&mut other_copy, &place, "again").unwrap();
        assert_eq!(records(&place).len(), before.len() + 2);
    }
}

#[test]
fn no_fault_in_a_migration_loses_a_record() {
    for (name, encoding) in FORMAT_1 {
        let before = records(&copy_of(name, encoding, 0).1);
        for fault in [Fault::Fail(1), Fault::Fail(3), Fault::Die] {
            let mut operations = 0;
            loop {
                let (disk, place) = copy_of(name, encoding, operations);
                let mut chat = open(&place).unwrap();
                disk.plan(operations, fault);
                let first = rename(&mut chat, &place, "first");

                let second = rename(&mut chat, &place, "second");
                let was_reached = disk.heal();
                disk.cut_power();

                let after = records(&place);
                assert_eq!(after[..before.len()], before);
                let has = |title: &str| after.iter().any(|record| record["title"] == title);
                assert!(first.is_err() || has("first"));
                assert!(second.is_err() || has("second"));
                assert!(after.len() == before.len() || version(&place) == 2);
                if !was_reached {
                    break;
                }
                operations += 1;
            }
            assert!(
                operations > 15,
                "the migration has too few operations to prove anything"
            );
        }
    }
}
