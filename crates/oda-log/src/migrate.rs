//! Bringing a log of an earlier format up to the present one, whole or not at all.
//!
//! Every record of format 1 is a record of format 2, so only the header changes.

use std::io::{self, Read, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;

use crate::append::add_to_side_file;
use crate::log::Writer;
use crate::scan::Outline;
use crate::walk::{Found, walk};
use crate::{DiskFile, Error, Log, Stat, frame};

impl Log {
    /// Replaces the file with a copy that has the present version. It needs the writer's lock.
    /// After an error the old file is in place, or else the copy is and must be opened afresh.
    pub(crate) fn migrate(&mut self) -> Result<(), Error> {
        if !self.is_locked() {
            return Err(Error::WriterHeld);
        }
        let temporary = self.place.folder.join("log.tmp");
        let (file, stat) = self.replace_with_copy(&temporary).map_err(|source| {
            let _ = self.place.disk.remove(&temporary);
            Error::Save {
                path: self.path(),
                source,
            }
        })?;
        let mut outline = self.scan(Outline::default(), stat)?;
        outline.synced = outline.end.offset;
        if let Some(Writer { _lock, .. }) = self.writer.take() {
            self.writer = Some(Writer {
                file,
                committed: outline.clone(),
                _lock,
            });
        }
        self.outline = outline;
        self.stat = stat;
        // The next sync makes the new name durable, before anything is acknowledged.
        self.name_dirty = true;
        self.observe();
        Ok(())
    }

    fn replace_with_copy(&self, temporary: &Path) -> io::Result<(Box<dyn DiskFile>, Stat)> {
        let disk = &self.place.disk;
        let mut old = disk.open(&self.path(), false)?;
        let (new_start, old_start_bytes) = self.new_start(&mut *old)?;
        let mut copy = disk.create(temporary)?;
        copy.write_all(&new_start)?;
        old.seek(SeekFrom::Start(old_start_bytes))?;
        io::copy(
            &mut (&mut old).take(self.stat.length - old_start_bytes),
            &mut copy,
        )?;
        copy.sync()?;

        if self.drop_unrecorded {
            // The side file that marks the drop is named after the log's length, which may change.
            let mut dropped = Vec::new();
            let mut new_end = self.outline.end;
            new_end.offset = new_end.offset - old_start_bytes + new_start.len() as u64;
            if let Ok(mut marker) = disk.open(&self.side_file(true, self.outline.end), false) {
                marker.read_to_end(&mut dropped)?;
            }
            add_to_side_file(&self.place, &self.side_file(true, new_end), &dropped)?;
        }
        let stat = disk.stat(temporary)?;
        disk.rename(temporary, &self.path())?;
        Ok((copy, stat))
    }

    /// The unit that holds the header, written anew, and how many bytes of the old file it replaces.
    fn new_start(&self, old: &mut dyn DiskFile) -> io::Result<(Vec<u8>, u64)> {
        let mut records = Vec::new();
        let mut end = None;
        walk(
            old,
            self.encoding,
            0..self.stat.length,
            &mut |found| match found {
                Found::Record(record) => {
                    records.push(frame::line(record.seq, record.fields));
                    ControlFlow::Continue(())
                }
                Found::End(_) if records.is_empty() => ControlFlow::Continue(()),
                Found::End(offset) => {
                    end = Some(offset);
                    ControlFlow::Break(())
                }
                Found::Bad { .. } => ControlFlow::Break(()),
            },
        )?;
        let end = end.ok_or_else(|| io::Error::other("its header was changed outside Oda"))?;
        let lines: Vec<Vec<u8>> = records.into_iter().collect::<io::Result<_>>()?;
        Ok((self.encoding.encode(&lines)?, end))
    }
}
