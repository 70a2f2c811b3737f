//! A place in a chat's events, from which a reader can go on.

use std::fmt;
use std::str::FromStr;

use oda_core::{Refusal, Seq, Time};

/// A place in a chat's events: a record, and how much of the streamed text after it has been seen.
///
/// The record's time is part of it, because after a power cut another record may have that number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub(crate) seq: Seq,
    pub(crate) time: Time,
    pub(crate) bytes: usize,
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}-{}", self.seq, self.time, self.bytes)
    }
}

impl FromStr for Cursor {
    type Err = Refusal;

    /// `0` is the start of the chat.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        let numbers: Result<Vec<u64>, _> = text.trim().splitn(4, '-').map(str::parse).collect();
        match numbers.as_deref() {
            Ok([0]) => Ok(Self::default()),
            Ok(&[seq, time, bytes]) => Ok(Self {
                seq,
                time,
                bytes: bytes as usize,
            }),
            _ => Err(Refusal::invalid(
                "Last-Event-ID must be the id of an event, a page's cursor, or 0 for the start",
            )),
        }
    }
}
