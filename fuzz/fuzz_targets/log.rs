//! Any bytes, as a log: it is refused, or it opens, can be read, takes a record, and then opens clean with the same.
#![no_main]

use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use oda_log::{Encoding, Kinds, Log, Place, RealDisk, Recovery};

static ROOT: LazyLock<tempfile::TempDir> =
    LazyLock::new(|| tempfile::tempdir().expect("a scratch folder"));

fn contents(log: &Log) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    let read = log.reader().read(1, |record| {
        all.push(record.fields.to_vec());
        ControlFlow::Continue(())
    });
    read.expect("a log that opens can be read");
    all
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir_in(ROOT.path()).expect("a scratch folder");
    let kinds = Kinds {
        ends_turn: oda_core::ends_turn,
        holds_state: oda_core::holds_state,
        is_known: oda_core::is_known_kind,
    };
    let place = Place {
        disk: Arc::new(RealDisk),
        folder: folder.path().to_owned(),
        kinds,
    };
    let encoding = if bytes.starts_with(b"{") {
        Encoding::Plain
    } else {
        Encoding::Zstd
    };
    std::fs::write(place.path(encoding), bytes).expect("room for it");
    place
        .read_anything(|_| ControlFlow::Continue(()))
        .expect("salvage can read anything");
    let Ok(mut log) = Log::open(place.clone(), None) else {
        return;
    };

    let (mut expected, next) = (contents(&log), br#""type":"stopped""#.to_vec());
    log.lock()
        .and_then(|_| log.append(std::slice::from_ref(&next), true))
        .expect("a log that opens takes a record");
    drop(log);
    expected.push(next);
    let log = Log::open(place, None).expect("it opens again");
    assert_eq!(
        (contents(&log), log.recovery()),
        (expected, Recovery::default())
    );
});
