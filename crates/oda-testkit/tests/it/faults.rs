//! Each disk operation fails in turn, on a disk that forgets what was not synced.

use oda_log::{Encoding, Error, Log};
use oda_testkit::{FakeDisk, Fault};

use crate::{ENCODINGS, END, contents, create, place, record, records};

/// A save, and whether it is synced.
const SAVES: [(&[&str], bool); 6] = [
    (&["prompt", "step"], true),
    (&["piece"], false),
    (&["reply", END, "next"], true),
    (&["piece"], false),
    (&[END], true),
    (&["last"], true),
];

/// What a writer knows of its saves.
#[derive(Default)]
struct Known {
    written: Vec<Vec<u8>>,
    acknowledged: usize,
    /// What may be there as well: a save that was cut short, or that could not be undone.
    doubtful: Vec<Vec<u8>>,
}

/// Saves on after a failure, unless the outcome is in doubt.
fn save_all(disk: &FakeDisk, log: &mut Log, known: &mut Known) {
    for (words, sync) in SAVES {
        match log.append(&records(words), sync) {
            Ok(()) => {
                known.written.extend(records(words));
                known.acknowledged = if sync {
                    known.written.len()
                } else {
                    known.acknowledged
                };
            }
            Err(error) if disk.is_dead() || matches!(error, Error::Rollback { .. }) => {
                return known.doubtful = records(words);
            }
            Err(_) => {
                assert!(
                    log.last_seq() as usize >= known.acknowledged,
                    "a rollback took an acknowledged record"
                );
                known.written.truncate(log.last_seq() as usize);
            }
        }
    }
}

/// Runs `scenario` with each fault at each operation, until it ends before the fault.
fn with_each_fault(scenario: impl Fn(&FakeDisk, Encoding, &dyn Fn())) {
    for (encoding, fault) in ENCODINGS.into_iter().flat_map(|encoding| {
        [Fault::Fail(1), Fault::Fail(2), Fault::Fail(4), Fault::Die].map(|fault| (encoding, fault))
    }) {
        let reached = |after: &u64| {
            (0..8).all(|seed| {
                let disk = FakeDisk::new(seed);
                scenario(&disk, encoding, &|| disk.plan(*after, fault));
                disk.was_faulty()
            })
        };
        assert!(
            (0..).take_while(reached).count() > 20,
            "the scenario has too few operations to prove anything"
        );
    }
}

fn after_power_cut(disk: &FakeDisk) -> Result<Log, Error> {
    disk.heal();
    disk.cut_power();
    Log::open(place(disk), None)
}

fn check(
    log: &Log,
    Known {
        written,
        acknowledged,
        doubtful,
    }: &Known,
) {
    let kept = contents(log);
    assert!(
        kept.len() >= *acknowledged,
        "an acknowledged record is lost"
    );
    assert!(
        [written.as_slice(), doubtful].concat().starts_with(&kept),
        "a refused record has landed"
    );
}

#[test]
fn no_fault_loses_an_acknowledged_record_or_lands_a_refused_one() {
    with_each_fault(|disk, encoding, begin_fault| {
        begin_fault();
        let mut known = Known::default();
        let created = create(disk, encoding).map(|mut log| save_all(disk, &mut log, &mut known));
        match after_power_cut(disk) {
            Ok(log) => check(&log, &known),
            Err(error) => assert!(
                created.is_err() && matches!(error, Error::NotFound),
                "{error}"
            ),
        }
    });
}

#[test]
fn no_fault_leaves_a_hole_where_a_killed_writer_had_not_synced() {
    with_each_fault(|disk, encoding, begin_fault| {
        let mut killed = create(disk, encoding).unwrap();
        killed.append(&records(&["first", END]), true).unwrap();
        killed.append(&records(&["unsynced"]), false).unwrap();
        drop(killed);

        let mut log = Log::open(place(disk), None).unwrap();
        log.lock().unwrap();
        let mut known = Known {
            written: contents(&log),
            acknowledged: 2,
            doubtful: Vec::new(),
        };
        begin_fault();
        save_all(disk, &mut log, &mut known);
        drop(log);
        check(&after_power_cut(disk).unwrap(), &known);
    });
}

#[test]
fn no_fault_while_a_tail_is_cleared_loses_its_bytes_or_the_news_of_them() {
    with_each_fault(|disk, encoding, begin_fault| {
        let mut log = create(disk, encoding).unwrap();
        log.append(&records(&["kept"]), true).unwrap();
        let (path, whole) = (log.path(), disk.bytes(&log.path()).unwrap().len());
        for word in ["damaged", "later"] {
            log.append(&[record(word)], true).unwrap();
        }
        drop(log);
        let mut bytes = disk.bytes(&path).unwrap();
        bytes[whole + 20] ^= 1;
        disk.put(&path, &bytes);

        let mut log = Log::open(place(disk), None).unwrap();
        let side_file = log.recovery().dropped_to.unwrap();
        log.lock().unwrap();
        begin_fault();
        let mut known = Known {
            written: records(&["kept"]),
            acknowledged: 1,
            doubtful: Vec::new(),
        };
        save_all(disk, &mut log, &mut known);
        drop(log);

        let log = after_power_cut(disk).unwrap();
        check(&log, &known);
        assert!(
            log.last_seq() > 1 || log.recovery().dropped_to.is_some(),
            "the drop was forgotten before anything recorded it"
        );
        assert!(
            disk.bytes(&path).unwrap() == bytes
                || disk.bytes(&side_file).unwrap().starts_with(&bytes[whole..])
        );
    });
}

#[test]
fn a_failed_rollback_says_so_and_the_next_write_clears_what_it_left() {
    let disk = FakeDisk::new(1);
    let mut log = create(&disk, Encoding::Plain).unwrap();
    // The look at the file and the write work. The sync fails, and so does everything that would undo the write.
    disk.plan(2, Fault::Fail(99));
    let error = log.append(&records(&["refused"]), true).unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("failed to roll back append to \"/chat/log.jsonl\""),
        "{error}"
    );
    disk.heal();
    log.append(&records(&["next"]), true).unwrap();
    drop(log);
    assert_eq!(
        contents(&after_power_cut(&disk).unwrap()),
        records(&["next"])
    );
}

#[test]
fn a_turn_end_is_a_save_of_its_own() {
    let disk = FakeDisk::new(0);
    let mut log = create(&disk, Encoding::Plain).unwrap();
    let mut syncs = |words: &[&str]| {
        let before = disk.syncs();
        log.append(&records(words), true).unwrap();
        disk.syncs() - before
    };
    assert_eq!(
        [
            syncs(&["a", "b"]),
            syncs(&[END]),
            syncs(&["a", END]),
            syncs(&["a", END, "b"]),
            syncs(&[])
        ],
        [1, 1, 2, 3, 0]
    );
}

#[test]
fn a_log_that_was_changed_from_outside_is_refused_and_left_alone() {
    type Change = fn(&FakeDisk, &std::path::Path, Vec<u8>);
    let changes: [(Change, &str); 3] = [
        (
            |disk, path, bytes| disk.put(path, &bytes[..60]),
            "stored log shrank below a previously observed prefix (60 < 85)",
        ),
        (
            |disk, path, bytes| disk.put(path, &[&bytes[..], b"more"].concat()),
            "stored log was added to outside Oda",
        ),
        (
            |disk, path, bytes| {
                oda_log::Disk::create(disk, path)
                    .unwrap()
                    .write_all(&bytes)
                    .unwrap()
            },
            "stored log was replaced outside Oda",
        ),
    ];
    for (change, message) in changes {
        let disk = FakeDisk::new(0);
        let mut log = create(&disk, Encoding::Plain).unwrap();
        log.append(&records(&["a"]), true).unwrap();
        change(&disk, &log.path(), disk.bytes(&log.path()).unwrap());
        let changed = disk.bytes(&log.path());
        assert_eq!(
            log.append(&records(&["b"]), true).unwrap_err().to_string(),
            message
        );
        assert_eq!(disk.bytes(&log.path()), changed);
    }
}

#[test]
fn a_reader_that_saw_a_save_being_rolled_back_is_not_refused() {
    let disk = FakeDisk::new(0);
    let mut writer = create(&disk, Encoding::Plain).unwrap();
    writer
        .append(&records(&["a long piece that was never synced"]), false)
        .unwrap();
    let mut reader = Log::open(place(&disk), None).unwrap();
    assert!(reader.held_elsewhere() && matches!(reader.lock(), Err(Error::WriterHeld)));
    disk.plan(2, Fault::Fail(1));
    writer.append(&records(&["refused"]), true).unwrap_err();
    writer.append(&records(&["b"]), true).unwrap();
    drop(writer);
    reader.lock().unwrap();
    assert_eq!(contents(&reader), records(&["b"]));
}
