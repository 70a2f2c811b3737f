//! Adding records to a log: all of them durably, or none.

use std::io::{self, Read, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::path::Path;

use crate::disk::if_found;
use crate::log::{Writer, check_prefix};
use crate::{DiskFile, Error, Log, Place, Stat, frame};

const REWRITE_BYTES: usize = 256 << 10;

impl Log {
    /// Adds records, given by their fields, under the writer's lock. With `sync` they are durable on return, and so
    /// is everything before them. After an error the log is back at its last synced record.
    pub fn append(&mut self, records: &[Vec<u8>], sync: bool) -> Result<(), Error> {
        let has_work_for_sync = self.dirty || self.outline.has_recovered_records();
        if records.is_empty() && !(sync && has_work_for_sync) {
            return Ok(());
        }
        self.check_unchanged()?;
        if self.outline.version < frame::VERSION && !records.is_empty() {
            self.migrate()?;
        }
        let mut lines = Vec::new();
        self.reader().read(self.outline.end.next_seq, |record| {
            lines.push([record.json, b"\n"].concat());
            ControlFlow::Continue(())
        })?;
        let mut writer = self.writer.take().ok_or(Error::WriterHeld)?;
        let result = match self.keep_tail(&mut writer) {
            Ok(tail) => {
                let written = self.write(&mut writer, lines, records, sync || !tail.is_empty());
                written.map_err(|cause| self.roll_back(&mut writer, &tail, records, cause))
            }
            Err(source) => Err(Error::Save {
                path: self.path(),
                source,
            }),
        };
        self.writer = Some(writer);
        result
    }

    fn check_unchanged(&self) -> Result<(), Error> {
        let path = self.path();
        let stat =
            if_found(self.place.disk.stat(&path)).map_err(|source| Error::Save { path, source })?;
        let stat = stat.ok_or(Error::Changed("removed"))?;
        check_prefix(&stat, self.stat.length, self.stat.identity)?;
        if stat.length > self.stat.length {
            return Err(Error::Changed("added to"));
        }
        Ok(())
    }

    /// Copies the bytes that are about to be cleared to their side file, and returns them.
    fn keep_tail(&self, writer: &mut Writer) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(tail) = self.outline.tail {
            writer.file.seek(SeekFrom::Start(self.outline.end.offset))?;
            writer.file.read_to_end(&mut bytes)?;
            add_to_side_file(
                &self.place,
                &self.side_file(tail.drops_records, self.outline.end),
                &bytes,
            )?;
        }
        Ok(bytes)
    }

    /// Writes `lines`, which were recovered from the tail, and then `records`.
    fn write(
        &mut self,
        writer: &mut Writer,
        mut lines: Vec<Vec<u8>>,
        records: &[Vec<u8>],
        sync: bool,
    ) -> io::Result<()> {
        let had_tail = self.outline.tail.take().is_some();
        if had_tail || self.cut_unsynced {
            // Were the cut not durable first, old bytes could turn up behind the new ones.
            writer.file.truncate(self.outline.end.offset)?;
            if self.cut_unsynced {
                write_again(
                    &mut *writer.file,
                    self.outline.synced..self.outline.end.offset,
                )?;
            }
            self.sync(writer)?;
            self.cut_unsynced = false;
        }
        // A turn's end is a save of its own, so what comes before it is synced first, and so is it.
        let mut turn_ended = false;
        for fields in records {
            let ends_turn = (self.place.kinds.ends_turn)(fields);
            if ends_turn || turn_ended {
                self.write_lines(writer, &mut lines)?;
                if self.dirty {
                    self.sync(writer)?;
                }
            }
            lines.push(frame::line(self.outline.next_seq, fields)?);
            self.outline.count(fields, &self.place.kinds);
            turn_ended = ends_turn;
        }
        self.write_lines(writer, &mut lines)?;
        if sync {
            self.sync(writer)?;
        }
        let now = self.place.disk.stat(&self.path())?;
        self.stat = self.stat_after_writing(now);
        if sync {
            writer.committed = self.outline.clone();
            self.observe();
            if !records.is_empty() {
                self.drop_unrecorded = false;
            }
        }
        Ok(())
    }

    /// Length and identity are what this process made them, whatever someone else has done meanwhile.
    fn stat_after_writing(&self, now: Stat) -> Stat {
        Stat {
            length: self.outline.end.offset,
            identity: self.stat.identity,
            ..now
        }
    }

    fn write_lines(&mut self, writer: &mut Writer, lines: &mut Vec<Vec<u8>>) -> io::Result<()> {
        if !lines.is_empty() {
            let bytes = self.encoding.encode(&std::mem::take(lines))?;
            self.dirty = true;
            writer.file.seek(SeekFrom::Start(self.outline.end.offset))?;
            writer.file.write_all(&bytes)?;
            self.outline
                .end_unit(self.outline.end.offset + bytes.len() as u64);
        }
        Ok(())
    }

    fn sync(&mut self, writer: &mut Writer) -> io::Result<()> {
        writer.file.sync()?;
        if self.name_dirty {
            self.place.disk.sync_folder(&self.place.folder)?;
        }
        self.dirty = false;
        self.name_dirty = false;
        self.outline.synced = self.outline.end.offset;
        Ok(())
    }

    /// Goes back to the last synced record, not just the last written one: after a failed sync, the kernel may
    /// have dropped any bytes that were waiting for it, and a later sync would not say so. What a killed process
    /// left unsynced has been shown and must stay, so it is written again.
    fn roll_back(
        &mut self,
        writer: &mut Writer,
        tail: &[u8],
        records: &[Vec<u8>],
        cause: io::Error,
    ) -> Error {
        self.outline = writer.committed.clone();
        let file = &mut *writer.file;
        let end = self.outline.end.offset;
        let restored = restore(file, self.outline.synced..end, tail);
        if restored.is_ok() {
            self.stat.length = end + tail.len() as u64;
        } else {
            // Whole records of a refused save must not be read back, so try at least to blank them.
            // Not if one ends a turn, though: blanked in part, they would look like damage.
            let ends_turn = records
                .iter()
                .any(|fields| (self.place.kinds.ends_turn)(fields));
            if !ends_turn {
                let _ = blank_from(file, end);
            }
            self.cut_unsynced = true;
            if self.outline.tail.is_some_and(|tail| tail.drops_records) {
                self.drop_unrecorded = true;
            }
            self.outline.forget_tail();
            self.stat.length = file.seek(SeekFrom::End(0)).unwrap_or(end);
        }
        self.stat.modified_ns = self
            .place
            .disk
            .stat(&self.path())
            .map_or(0, |stat| stat.modified_ns);
        if self.stat.length > end {
            self.outline.tail.get_or_insert_default();
        }
        writer.committed = self.outline.clone();
        self.dirty = true;
        match restored {
            Ok(()) => Error::Save {
                path: self.path(),
                source: cause,
            },
            Err(source) => Error::Rollback {
                path: self.path(),
                cause,
                source,
            },
        }
    }
}

/// Cuts the file at the end of `unsynced`, puts `tail` back behind that, and makes both durable.
fn restore(file: &mut dyn DiskFile, unsynced: Range<u64>, tail: &[u8]) -> io::Result<()> {
    let end = unsynced.end;
    file.truncate(end)?;
    write_again(file, unsynced)?;
    file.seek(SeekFrom::Start(end))?;
    file.write_all(tail)?;
    file.sync()
}

/// Overwrites everything from `offset` on with zeros, durably.
fn blank_from(file: &mut dyn DiskFile, offset: u64) -> io::Result<()> {
    let length = file.seek(SeekFrom::End(0))?;
    file.seek(SeekFrom::Start(offset))?;
    io::copy(&mut io::repeat(0).take(length.saturating_sub(offset)), file)?;
    file.sync()
}

/// Has the next sync cover `range`, by writing its bytes over themselves.
fn write_again(file: &mut dyn DiskFile, range: Range<u64>) -> io::Result<()> {
    let mut bytes = Vec::new();
    for offset in range.clone().step_by(REWRITE_BYTES) {
        bytes.resize((range.end - offset).min(REWRITE_BYTES as u64) as usize, 0);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(&bytes)?;
    }
    Ok(())
}

pub(crate) fn add_to_side_file(place: &Place, path: &Path, tail: &[u8]) -> io::Result<()> {
    let mut bytes = Vec::new();
    if let Some(mut earlier) = if_found(place.disk.open(path, false))? {
        earlier.read_to_end(&mut bytes)?;
    }
    if !bytes.ends_with(tail) {
        bytes.extend_from_slice(tail);
    }
    let temporary = place.folder.join("side.tmp");
    let mut file = place.disk.create(&temporary)?;
    if let Err(error) = file.write_all(&bytes).and_then(|()| file.sync()) {
        let _ = place.disk.remove(&temporary);
        return Err(error);
    }
    place.disk.rename(&temporary, path)?;
    place.disk.sync_folder(&place.folder)
}
