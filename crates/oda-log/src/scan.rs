//! Checks every byte of a log and judges what does not decode.
//!
//! | After the last good record come | Verdict |
//! |---|---|
//! | no bytes | clean |
//! | a valid record of an unknown kind, anywhere | a newer Oda's: refused |
//! | a valid, later turn end, anywhere | damage: refused |
//! | other valid records, or a bad unit that was written to its end | a tail that drops records |
//! | anything else | a torn tail |

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::frame::{Record, VERSION, trim};
use crate::walk::Found;
use crate::{Error, Kinds};

/// How far apart the places are at which a reader can start.
const MARK_SPACING_BYTES: u64 = 64 << 10;

/// A boundary between units, and the number of the record that follows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub offset: u64,
    pub next_seq: u64,
}

/// The bytes after the last whole unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tail {
    /// Something in the tail was once complete, so Oda may have acted on it.
    pub drops_records: bool,
    pub holds_later_records: bool,
}

/// What is known of a log's bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outline {
    pub header: Vec<u8>,
    pub version: u64,
    pub marks: Arc<Vec<Mark>>,
    /// The end of the last whole unit.
    pub end: Mark,
    /// Past `end.next_seq` if complete records were recovered from the tail's first unit.
    pub next_seq: u64,
    pub tail: Option<Tail>,
    /// The last record that holds the whole state.
    pub state_seq: Option<u64>,
    /// The bytes before this offset have been synced: by this process, or as a turn's end after them proves.
    pub synced: u64,
}

impl Outline {
    pub fn count(&mut self, fields: &[u8], kinds: &Kinds) {
        if (kinds.holds_state)(fields) {
            self.state_seq = Some(self.next_seq);
        } else if (kinds.ends_turn)(fields) {
            self.synced = self.end.offset;
        }
        self.next_seq += 1;
    }

    /// Whether complete records were recovered from the tail.
    pub fn has_recovered_records(&self) -> bool {
        self.next_seq > self.end.next_seq
    }

    /// Forgets the tail, with the records that were recovered from it.
    pub fn forget_tail(&mut self) {
        self.next_seq = self.end.next_seq;
        self.tail = None;
        if self.state_seq.is_some_and(|seq| seq >= self.next_seq) {
            self.state_seq = None;
        }
    }

    pub fn end_unit(&mut self, offset: u64) {
        self.end = Mark {
            offset,
            next_seq: self.next_seq,
        };
        let last_mark = self.marks.last();
        if last_mark.is_none_or(|mark| offset - mark.offset >= MARK_SPACING_BYTES) {
            Arc::make_mut(&mut self.marks).push(self.end);
        }
    }
}

pub(crate) struct Scan<'k> {
    outline: Outline,
    kinds: &'k Kinds,
    refusal: Option<Error>,
}

impl<'k> Scan<'k> {
    /// Goes on from the end of `outline`.
    pub fn new(mut outline: Outline, kinds: &'k Kinds) -> Self {
        outline.forget_tail();
        Self {
            outline,
            kinds,
            refusal: None,
        }
    }

    pub fn visit(&mut self, found: Found) -> ControlFlow<()> {
        let at_header = self.outline.next_seq == 0;
        match found {
            Found::Record(record) if at_header => self.header(record.json, record.seq == 0),
            Found::Bad { bytes, .. } if at_header => self.header(bytes, false),
            Found::Record(record) => self.record(record),
            Found::Bad { whole, .. } => {
                let tail = self.outline.tail.get_or_insert_default();
                tail.drops_records |= whole;
            }
            Found::End(offset) if self.outline.tail.is_none() => self.outline.end_unit(offset),
            Found::End(_) => {}
        }
        if self.refusal.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// The version comes before the checksum, which another version may compute in another way.
    fn header(&mut self, line: &[u8], valid: bool) {
        match version(line) {
            Some(version @ 1..=VERSION) if valid => {
                self.outline.header = line.to_vec();
                self.outline.version = version;
                self.outline.next_seq = 1;
            }
            Some(1..=VERSION) | None => self.refusal = Some(Error::NoHeader),
            Some(other) => self.refusal = Some(Error::Version(other)),
        }
    }

    fn record(&mut self, record: Record) {
        if record.seq > 0 && !(self.kinds.is_known)(record.fields) {
            self.refusal = Some(Error::NewerRecord(record.seq));
            return;
        }
        let outline = &mut self.outline;
        if outline.tail.is_none() && record.seq == outline.next_seq {
            outline.count(record.fields, self.kinds);
            return;
        }
        outline.tail = Some(Tail {
            drops_records: true,
            holds_later_records: true,
        });
        if record.seq >= outline.next_seq && (self.kinds.ends_turn)(record.fields) {
            self.refusal = Some(Error::Damaged {
                after: outline.next_seq - 1,
                offset: outline.end.offset,
            });
        }
    }

    pub fn finish(self) -> Result<Outline, Error> {
        match self.refusal {
            Some(refusal) => Err(refusal),
            None if self.outline.end.next_seq == 0 => Err(Error::NoHeader),
            None => Ok(self.outline),
        }
    }
}

pub(crate) fn version(line: &[u8]) -> Option<u64> {
    serde_json::from_slice::<serde_json::Value>(trim(line))
        .ok()?
        .get("version")?
        .as_u64()
}
