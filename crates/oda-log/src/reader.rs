//! Reading records back.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use crate::scan::Mark;
use crate::walk::{Found, Visit, walk};
use crate::{Encoding, Error, Log, Place, Record};

/// The records that a log held at one moment.
#[derive(Clone)]
pub struct Reader {
    place: Place,
    encoding: Encoding,
    marks: Arc<Vec<Mark>>,
    end: Mark,
    next_seq: u64,
    length: u64,
}

impl Reader {
    pub(crate) fn new(log: &Log) -> Self {
        Self {
            place: log.place.clone(),
            encoding: log.encoding,
            marks: log.outline.marks.clone(),
            end: log.outline.end,
            next_seq: log.outline.next_seq,
            length: log.stat.length,
        }
    }

    pub fn last_seq(&self) -> u64 {
        self.next_seq - 1
    }

    /// Visits the records from `from` on, in order, until `visit` breaks. They are checked again as they are read.
    pub fn read(
        &self,
        from: u64,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        if from >= self.next_seq {
            return Ok(());
        }
        let start = self.mark_before(from);
        let mut expected = start.next_seq;
        let mut finished = false;
        // The whole units, and then the tail, from which records may have been recovered.
        for range in [start.offset..self.end.offset, self.end.offset..self.length] {
            if finished || range.is_empty() {
                continue;
            }
            self.place
                .walk(self.encoding, range, &mut |found| match found {
                    Found::Record(record) if record.seq == expected => {
                        expected += 1;
                        let was_stopped = record.seq >= from && visit(record).is_break();
                        finished = was_stopped || expected == self.next_seq;
                        if finished {
                            ControlFlow::Break(())
                        } else {
                            ControlFlow::Continue(())
                        }
                    }
                    Found::End(_) => ControlFlow::Continue(()),
                    Found::Record(_) | Found::Bad { .. } => ControlFlow::Break(()),
                })?;
        }
        if finished {
            Ok(())
        } else {
            Err(Error::Changed("rewritten"))
        }
    }

    /// The last known boundary from which a walk reaches record `seq`.
    fn mark_before(&self, seq: u64) -> Mark {
        if seq >= self.end.next_seq {
            return self.end;
        }
        let count = self.marks.partition_point(|mark| mark.next_seq <= seq);
        self.marks[..count].last().copied().unwrap_or_default()
    }
}

impl Place {
    pub(crate) fn walk(
        &self,
        encoding: Encoding,
        range: Range<u64>,
        visit: &mut Visit,
    ) -> Result<(), Error> {
        let path = self.path(encoding);
        let walked = self
            .disk
            .open(&path, false)
            .and_then(|mut file| walk(&mut *file, encoding, range, visit));
        walked.map_err(|source| Error::Read { path, source })
    }

    /// The header's JSON if it is whole, whatever the state of the rest of the log.
    pub fn read_header(&self) -> Option<Vec<u8>> {
        let mut header = None;
        let _ = self.read_anything(|record| {
            if record.seq == 0 {
                header = Some(record.json.to_vec());
            }
            ControlFlow::Break(())
        });
        header
    }

    /// Visits every record with a right checksum, the header included, whatever lies around it.
    pub fn read_anything(
        &self,
        mut visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let (encoding, stat) = self.find()?.ok_or(Error::NotFound)?;
        self.walk(encoding, 0..stat.length, &mut |found| match found {
            Found::Record(record) => visit(record),
            Found::End(_) | Found::Bad { .. } => ControlFlow::Continue(()),
        })
    }
}
