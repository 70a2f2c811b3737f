//! A small log, cut, zero-filled and flipped at every byte, in both encodings.

use oda_log::{Encoding, Error, Log};
use oda_testkit::FakeDisk;

use crate::{ENCODINGS, END, contents, create, place, record, records};

/// Two finished turns and an open one. A save with one word repeated makes zstd compress a block.
const SAVES: [&[&str]; 6] = [
    &["prompt", "step"],
    &[END],
    &["again again again again again again"],
    &[END],
    &["third", "reply"],
    &["call", "started"],
];

struct Sample {
    encoding: Encoding,
    bytes: Vec<u8>,
    records: Vec<Vec<u8>>,
    /// After the header and after each save: the file's length, and how many records it holds.
    saves: Vec<(usize, usize)>,
}

impl Sample {
    fn new(encoding: Encoding) -> Self {
        let disk = FakeDisk::new(0);
        let mut log = create(&disk, encoding).expect("a new log");
        let bytes = |log: &Log| disk.bytes(&log.path()).expect("its file");
        let mut saves = vec![(bytes(&log).len(), 0)];
        for save in SAVES {
            log.append(&records(save), true).expect("a save");
            saves.push((bytes(&log).len(), log.last_seq() as usize));
        }
        Self {
            encoding,
            bytes: bytes(&log),
            records: contents(&log),
            saves,
        }
    }

    /// How many records are in the saves that end by `offset`.
    fn saved_by(&self, offset: usize) -> usize {
        self.saves
            .iter()
            .rev()
            .find(|(length, _)| *length <= offset)
            .map_or(0, |(_, count)| *count)
    }

    /// Where the last turn end begins.
    fn last_turn_end(&self) -> usize {
        self.saves[3].0
    }

    /// Opens `bytes`, checks what must hold of every log that opens, and returns how many records it kept.
    fn open(&self, bytes: &[u8]) -> Result<(usize, oda_log::Recovery), Error> {
        let disk = FakeDisk::new(0);
        let path = place(&disk).path(self.encoding);
        disk.put(&path, bytes);
        let opened = Log::open(place(&disk), None);
        assert_eq!(
            (disk.bytes(&path).as_deref(), disk.paths().len()),
            (Some(bytes), 1),
            "opening writes nothing"
        );
        let mut log = opened?;
        let (mut kept, recovery) = (contents(&log), log.recovery());
        assert!(self.records.starts_with(&kept), "a record was changed");
        let count = kept.len();

        log.lock()
            .and_then(|_| log.append(&[record("next")], true))
            .expect("the next save");
        drop(log);
        disk.cut_power();
        let log = Log::open(place(&disk), None).expect("the repaired log");
        kept.push(record("next"));
        assert_eq!(
            (contents(&log), log.recovery()),
            (kept, oda_log::Recovery::default())
        );
        let side_file = disk.paths().into_iter().find(|side| *side != path);
        assert_eq!(
            side_file.is_some(),
            recovery != oda_log::Recovery::default()
        );
        assert!(recovery.dropped_to.is_none() || recovery.dropped_to == side_file);
        let cleared = side_file
            .and_then(|side| disk.bytes(&side))
            .unwrap_or_default();
        let untouched = bytes
            .strip_suffix(cleared.as_slice())
            .expect("the side file holds the bytes that were cleared");
        assert!(
            disk.bytes(&path)
                .is_some_and(|now| now.starts_with(untouched)),
            "bytes were cleared without being kept"
        );
        Ok((count, recovery))
    }
}

#[test]
fn a_cut_at_any_byte_keeps_every_whole_save() {
    for sample in ENCODINGS.map(Sample::new) {
        for length in 0..=sample.bytes.len() {
            match sample.open(&sample.bytes[..length]) {
                Ok((kept, recovery)) => {
                    assert!(
                        kept >= sample.saved_by(length) && recovery.dropped_to.is_none(),
                        "cut at {length}"
                    );
                    let between_units = sample.saves.iter().any(|(end, _)| *end == length)
                        || (sample.encoding == Encoding::Plain
                            && sample.bytes[length - 1] == b'\n');
                    assert_eq!(recovery.torn, !between_units, "cut at {length}");
                }
                Err(error) => {
                    assert!(
                        matches!(error, Error::NoHeader) && length < sample.saves[0].0,
                        "cut at {length}: {error}"
                    )
                }
            }
        }
    }
}

#[test]
fn a_torn_save_yields_the_records_that_are_complete_in_it() {
    for sample in ENCODINGS.map(Sample::new) {
        for fill in [&[][..], &[0; 40]] {
            let torn = [&sample.bytes[..sample.bytes.len() - 20], fill].concat();
            assert_eq!(sample.open(&torn).unwrap().0, sample.records.len() - 1);
        }
    }
}

#[test]
fn zeros_from_any_byte_on_keep_every_whole_save() {
    for sample in ENCODINGS.map(Sample::new) {
        for from in sample.saves[0].0..sample.bytes.len() {
            let mut bytes = sample.bytes.clone();
            bytes[from..].fill(0);
            let (kept, recovery) = sample.open(&bytes).unwrap();
            assert!(
                kept >= sample.saved_by(from) && (recovery.torn || bytes == sample.bytes),
                "zeros from {from}"
            );
        }
    }
}

#[test]
fn a_changed_byte_is_refused_before_a_finished_turn_and_reported_after_it() {
    let changes: [fn(u8) -> u8; 5] = [
        |byte| byte ^ 1,
        |byte| byte ^ 0x20,
        |byte| byte ^ 0x80,
        |_| 0,
        |_| b'\n',
    ];
    for sample in ENCODINGS.map(Sample::new) {
        for (at, change) in
            (0..sample.bytes.len()).flat_map(|at| changes.map(|change| (at, change)))
        {
            let mut bytes = sample.bytes.clone();
            bytes[at] = change(bytes[at]);
            match sample.open(&bytes) {
                // Nothing that it holds has changed: the byte is a line break at the very end, or zstd does not use it.
                Ok((kept, _)) if kept == sample.records.len() => {}
                Ok((kept, recovery)) => {
                    assert!(
                        at >= sample.last_turn_end() && kept >= sample.saved_by(at),
                        "byte {at} cost a finished turn"
                    );
                    assert!(
                        recovery.dropped_to.is_some(),
                        "byte {at} lost records silently"
                    );
                }
                Err(Error::NoHeader | Error::Version(_)) => {
                    assert!(at < sample.saves[0].0, "byte {at}")
                }
                Err(error) => {
                    assert!(
                        matches!(error, Error::Damaged { .. }) && at < sample.saves[4].0,
                        "byte {at}: {error}"
                    )
                }
            }
        }
    }
}

#[test]
fn a_missing_repeated_or_moved_record_is_damage_only_before_a_finished_turn() {
    let sample = Sample::new(Encoding::Plain);
    let lines: Vec<_> = sample
        .bytes
        .split_inclusive(|byte| *byte == b'\n')
        .collect();
    let open = |order: &[usize]| {
        sample.open(
            &order
                .iter()
                .map(|line| lines[*line])
                .collect::<Vec<_>>()
                .concat(),
        )
    };
    for damaged in [
        &[0, 1, 3][..],
        &[0, 1, 1, 2, 3],
        &[0, 2, 1, 3],
        &[0, 1, 3, 2],
    ] {
        assert!(
            matches!(open(damaged), Err(Error::Damaged { .. })),
            "{damaged:?}"
        );
    }
    for (order, kept) in [(&[0, 1, 2, 3, 4, 5, 7, 8][..], 5), (&[0, 1, 2, 3, 4, 3], 4)] {
        let (count, recovery) = open(order).unwrap();
        assert!(count == kept && recovery.dropped_to.is_some(), "{order:?}");
    }
}

#[test]
fn a_log_that_went_through_an_editor_is_whole() {
    let sample = Sample::new(Encoding::Plain);
    let edited = format!(
        "\u{feff}{}\r\n",
        String::from_utf8(sample.bytes.clone())
            .unwrap()
            .replace('\n', " \r\n")
    );
    assert_eq!(
        sample.open(edited.as_bytes()).unwrap(),
        (sample.records.len(), oda_log::Recovery::default())
    );
}

#[test]
fn the_version_is_read_before_the_checksum() {
    let newer = Sample::new(Encoding::Plain).open(b"{\"kind\":\"other\",\"version\":3}\n\x00\x01");
    assert!(matches!(newer, Err(Error::Version(3))));
}
