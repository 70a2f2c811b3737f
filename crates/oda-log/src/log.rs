//! An open log: what this process knows of the file, and keeping that true while others may write it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::disk::if_found;
use crate::scan::{Mark, Outline, Scan, version};
use crate::{Disk, DiskFile, Encoding, Error, Lock, Reader, Record, Stat};

/// What the log asks about a record's fields.
#[derive(Clone, Copy)]
pub struct Kinds {
    /// A turn's end is a save of its own, which makes it proof that everything before it was committed.
    pub ends_turn: fn(&[u8]) -> bool,
    /// A log with a record of an unknown kind is refused, wherever that record lies.
    pub is_known: fn(&[u8]) -> bool,
    /// Replay can start at a record that holds the whole state.
    pub holds_state: fn(&[u8]) -> bool,
}

/// Where a log is, or will be.
#[derive(Clone)]
pub struct Place {
    pub disk: Arc<dyn Disk>,
    pub folder: PathBuf,
    pub kinds: Kinds,
}

impl Place {
    /// The log's encoding and its state on disk, if there is one.
    pub fn find(&self) -> Result<Option<(Encoding, Stat)>, Error> {
        for encoding in [Encoding::Plain, Encoding::Zstd] {
            let path = self.path(encoding);
            let found =
                if_found(self.disk.stat(&path)).map_err(|source| Error::Read { path, source })?;
            if let Some(stat) = found {
                return Ok(Some((encoding, stat)));
            }
        }
        Ok(None)
    }

    pub fn path(&self, encoding: Encoding) -> PathBuf {
        self.folder.join(encoding.file_name())
    }

    /// Takes the writer's lock.
    pub fn lock(&self) -> Result<Lock, Error> {
        let path = self.folder.join("lock");
        match if_found(self.disk.lock(&path)) {
            Ok(Some(Some(lock))) => Ok(lock),
            Ok(Some(None)) => Err(Error::WriterHeld),
            Ok(None) => Err(Error::NotFound),
            Err(source) => Err(Error::Save { path, source }),
        }
    }

    pub fn is_locked(&self) -> bool {
        self.disk.is_locked(&self.folder.join("lock"))
    }
}

/// The part of a file that this process has seen committed. No copy of Oda ever takes from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observed {
    pub(crate) length: u64,
    pub(crate) identity: (u64, u64),
    /// A checksum of the header's fields, which tells a chat from a later one under the same name.
    pub(crate) header: u32,
    pub(crate) version: u64,
}

/// The version is left out, so that a migration does not change the checksum.
fn header_checksum(json: &[u8]) -> u32 {
    crc32fast::hash(Record::parse(json).map_or(json, |header| header.fields))
}

pub(crate) fn check_prefix(stat: &Stat, length: u64, identity: (u64, u64)) -> Result<(), Error> {
    if stat.length < length {
        Err(Error::Shrank {
            length: stat.length,
            observed: length,
        })
    } else if stat.identity != identity {
        Err(Error::Changed("replaced"))
    } else {
        Ok(())
    }
}

/// What [`Log::refresh`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// The records that were known are still there, and more may follow them.
    Added,
    /// Nothing that was known can be relied on.
    Reread,
}

/// What opening had to leave out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    pub torn: bool,
    /// Set if complete records were dropped: the side file that holds them from the next save on.
    pub dropped_to: Option<PathBuf>,
}

pub(crate) struct Writer {
    pub file: Box<dyn DiskFile>,
    /// What a failed save goes back to.
    pub committed: Outline,
    pub _lock: Lock,
}

pub struct Log {
    pub(crate) place: Place,
    pub(crate) encoding: Encoding,
    pub(crate) outline: Outline,
    /// The file as it was when `outline` was last true.
    pub(crate) stat: Stat,
    pub(crate) observed: Option<Observed>,
    pub(crate) writer: Option<Writer>,
    pub(crate) held_elsewhere: bool,
    /// A crash came between clearing dropped records and saving that they were dropped.
    pub(crate) drop_unrecorded: bool,
    /// There may be bytes that are not durable: this process's, or those of one that was killed.
    pub(crate) dirty: bool,
    /// The file's name may not be durable.
    pub(crate) name_dirty: bool,
    /// A rollback failed, so the disk may hold bytes past the end even if the file shows none.
    pub(crate) cut_unsynced: bool,
}

impl Log {
    /// Checks every byte and writes nothing. `observed` is from this process's last use of the log.
    pub fn open(place: Place, observed: Option<Observed>) -> Result<Self, Error> {
        let (encoding, stat) = place.find()?.ok_or(Error::NotFound)?;
        let mut log = Self::known(place, encoding, Outline::default(), stat);
        log.observed = observed.filter(|observed| !log.is_another_than(observed));
        log.refresh()?;
        Ok(log)
    }

    pub(crate) fn known(place: Place, encoding: Encoding, outline: Outline, stat: Stat) -> Self {
        Self {
            place,
            encoding,
            outline,
            stat,
            observed: None,
            writer: None,
            held_elsewhere: false,
            drop_unrecorded: false,
            dirty: true,
            name_dirty: true,
            cut_unsynced: false,
        }
    }

    pub fn path(&self) -> PathBuf {
        self.place.path(self.encoding)
    }

    /// The header's JSON.
    pub fn header(&self) -> &[u8] {
        &self.outline.header
    }

    pub fn last_seq(&self) -> u64 {
        self.outline.next_seq - 1
    }

    /// The first record that a replay needs.
    pub fn replay_from(&self) -> u64 {
        self.outline.state_seq.unwrap_or(1)
    }

    pub fn observed(&self) -> Option<Observed> {
        self.observed
    }

    /// As of the last refresh.
    pub fn held_elsewhere(&self) -> bool {
        self.held_elsewhere
    }

    pub fn is_locked(&self) -> bool {
        self.writer.is_some()
    }

    pub fn recovery(&self) -> Recovery {
        // While another copy writes, a tail is only a save in progress.
        if self.held_elsewhere {
            return Recovery::default();
        }
        let tail = self.outline.tail;
        let dropped = self.drop_unrecorded || tail.is_some_and(|tail| tail.drops_records);
        Recovery {
            torn: tail.is_some_and(|tail| !tail.holds_later_records),
            dropped_to: dropped.then(|| self.side_file(true, self.outline.end)),
        }
    }

    pub(crate) fn side_file(&self, drops_records: bool, end: Mark) -> PathBuf {
        let kind = if drops_records { "dropped" } else { "torn" };
        self.place.folder.join(format!("{kind}-{}.bin", end.offset))
    }

    /// Reads the records that are there now, on any thread.
    pub fn reader(&self) -> Reader {
        Reader::new(self)
    }

    /// Takes the writer's lock and catches up with the file.
    pub fn lock(&mut self) -> Result<Change, Error> {
        if self.is_locked() {
            return Ok(Change::None);
        }
        let lock = self.place.lock()?;
        let path = self.path();
        let file = if_found(self.place.disk.open(&path, true))
            .map_err(|source| Error::Save { path, source })?;
        let file = file.ok_or(Error::NotFound)?;
        let change = self.catch_up(|_| false)?;
        self.writer = Some(Writer {
            file,
            committed: self.outline.clone(),
            _lock: lock,
        });
        Ok(change)
    }

    pub fn unlock(&mut self) {
        self.writer = None;
    }

    /// Catches up with what other copies have written. After an error, what was known stays as it was.
    pub fn refresh(&mut self) -> Result<Change, Error> {
        if self.is_locked() {
            Ok(Change::None)
        } else {
            self.catch_up(Place::is_locked)
        }
    }

    fn catch_up(&mut self, is_held: fn(&Place) -> bool) -> Result<Change, Error> {
        // A copy may take the lock, write and let go between any two of these looks, but not unnoticed by all.
        let held_before = is_held(&self.place);
        let stat = self.read_stat()?;
        let mut was_migrated = false;
        if let Some(observed) = self.observed
            && (stat != self.stat || self.outline.next_seq == 0)
        {
            if self.is_another_than(&observed) {
                return Err(Error::NotFound);
            }
            if self.was_migrated_since(&observed) {
                was_migrated = true;
            } else {
                check_prefix(&stat, observed.length, observed.identity)?;
            }
        }
        let has_outline = self.outline.next_seq > 0 && !was_migrated;
        if has_outline && self.is_unchanged(stat) && held_before == self.held_elsewhere {
            return Ok(Change::None);
        }

        let (change, outline) =
            if has_outline && let Some(outline) = self.scan_added(stat, held_before) {
                (Change::Added, outline)
            } else {
                (Change::Reread, self.scan(Outline::default(), stat)?)
            };
        let held = held_before || is_held(&self.place) || self.read_stat()? != stat;
        let side_file = if_found(self.place.disk.stat(&self.side_file(true, outline.end)));
        self.drop_unrecorded = side_file
            .map_err(|source| self.read_error(source))?
            .is_some();
        self.outline = outline;
        self.stat = stat;
        self.held_elsewhere = held;
        if was_migrated {
            // The other copy may have been killed before it made the new name durable.
            self.name_dirty = true;
            self.observed = None;
        }
        self.dirty = true;
        if !held {
            self.observe();
        }
        Ok(change)
    }

    fn is_unchanged(&self, stat: Stat) -> bool {
        if self.cut_unsynced {
            // What a failed rollback left behind must not be read back, even if the file's time is
            // not known.
            stat.length == self.stat.length && stat.identity == self.stat.identity
        } else {
            stat == self.stat
        }
    }

    /// The outline with what has been added to the file. None if the whole file must be read again.
    fn scan_added(&self, stat: Stat, is_held: bool) -> Option<Outline> {
        // What was read from under another writer may have been rolled back since.
        let is_trusted = if self.held_elsewhere {
            is_held
        } else {
            self.outline.tail.is_none()
        };
        let has_only_grown = stat == self.stat || stat.length > self.stat.length;
        if !is_trusted || !has_only_grown {
            return None;
        }
        let outline = self.scan(self.outline.clone(), stat).ok()?;
        if outline.tail.is_some() && !is_held {
            return None;
        }
        Some(outline)
    }

    /// Notes that every whole unit is committed.
    pub(crate) fn observe(&mut self) {
        let header = header_checksum(self.header());
        self.observed = Some(Observed {
            length: self.outline.end.offset,
            identity: self.stat.identity,
            header,
            version: self.outline.version,
        });
    }

    /// Whether the chat that was observed has been deleted, and its name given to another.
    fn is_another_than(&self, observed: &Observed) -> bool {
        self.place
            .read_header()
            .is_some_and(|header| header_checksum(&header) != observed.header)
    }

    /// Whether another copy has replaced the file that was observed with one of a later format.
    fn was_migrated_since(&self, observed: &Observed) -> bool {
        self.place
            .read_header()
            .is_some_and(|header| version(&header) > Some(observed.version))
    }

    fn read_stat(&self) -> Result<Stat, Error> {
        if_found(self.place.disk.stat(&self.path()))
            .map_err(|source| self.read_error(source))?
            .ok_or(Error::NotFound)
    }

    fn read_error(&self, source: io::Error) -> Error {
        Error::Read {
            path: self.path(),
            source,
        }
    }

    pub(crate) fn scan(&self, from: Outline, stat: Stat) -> Result<Outline, Error> {
        let start = from.end.offset;
        let range = start..stat.length;
        let mut scan = Scan::new(from, &self.place.kinds);
        self.place
            .walk(self.encoding, range, &mut |found| scan.visit(found))?;
        let outline = scan.finish()?;
        // How much zstd gets out of a bad frame depends on the frames that its decoder saw before. Readers give the
        // tail a decoder of its own, so that is what counts.
        if outline.has_recovered_records() && outline.end.offset > start {
            self.scan(outline, stat)
        } else {
            Ok(outline)
        }
    }
}
