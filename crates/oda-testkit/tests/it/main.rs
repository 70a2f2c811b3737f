//! The log, `DurableChat` and the whole engine, on a disk that fails.

mod damage;
mod faults;
mod format;
mod host;
mod simulation;

use std::ops::ControlFlow;
use std::sync::Arc;

use oda_log::{Encoding, Kinds, Log, NewLog, Place};
use oda_testkit::FakeDisk;

const ENCODINGS: [Encoding; 2] = [Encoding::Plain, Encoding::Zstd];
const END: &str = "end";

fn place(disk: &FakeDisk) -> Place {
    let kinds = Kinds {
        ends_turn: |fields| fields == record(END),
        holds_state: |_| false,
        is_known: |_| true,
    };
    Place {
        disk: Arc::new(disk.clone()),
        folder: "/chat".into(),
        kinds,
    }
}

fn record(word: &str) -> Vec<u8> {
    format!("\"word\":\"{word}\"").into_bytes()
}

fn records(words: &[&str]) -> Vec<Vec<u8>> {
    words.iter().map(|word| record(word)).collect()
}

fn create(disk: &FakeDisk, encoding: Encoding) -> Result<Log, oda_log::Error> {
    NewLog::begin(place(disk), encoding, &record("header"))?.finish()
}

fn contents(log: &Log) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    let read = log.reader().read(1, |record| {
        all.push(record.fields.to_vec());
        ControlFlow::Continue(())
    });
    read.expect("an open log can be read");
    all
}
