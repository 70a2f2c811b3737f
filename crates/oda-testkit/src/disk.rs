//! A disk in memory that forgets what was not synced, and fails when it is told to.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;
use oda_log::{Disk, DiskFile, Lock, Stat};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This many operations in a row fail. A write may land in part, and a sync may lose what it was for.
    Fail(u64),
    /// The process dies in this operation, so no later one has any effect.
    Die,
}

#[derive(Clone)]
pub struct FakeDisk(Arc<Mutex<Inner>>);

struct Inner {
    rng: Rng,
    files: Vec<File>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    locks: BTreeSet<PathBuf>,
    operations: u64,
    syncs: u64,
    /// The operation at which the fault begins.
    fault: Option<(u64, Fault)>,
    was_faulty: bool,
}

#[derive(Clone, Default)]
struct File {
    live: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    modified: u64,
}

#[derive(Clone)]
enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

impl Change {
    fn apply(&self, to: &mut Vec<u8>) {
        match self {
            Self::Truncate(length) => to.resize(*length, 0),
            Self::Write(at, bytes) => {
                to.resize(to.len().max(at + bytes.len()), 0);
                to[*at..at + bytes.len()].copy_from_slice(bytes);
            }
        }
    }

    /// What a power cut may leave of it: all, nothing, its start, or its length with a stretch of zeros.
    /// A byte that is written over with itself comes to no harm.
    fn mangled(mut self, before: &[u8], rng: &mut Rng) -> Option<Self> {
        if let Self::Write(at, bytes) = &mut self {
            let from = rng.usize(..=bytes.len());
            let to = if rng.bool() {
                bytes.len()
            } else {
                rng.usize(from..=bytes.len())
            };
            match rng.u8(..3) {
                0 => bytes.truncate(from),
                1 => {
                    for (index, byte) in bytes.iter_mut().enumerate().take(to).skip(from) {
                        if before.get(*at + index) != Some(byte) {
                            *byte = 0;
                        }
                    }
                }
                _ => {}
            }
        }
        (rng.u8(..4) > 0).then_some(self)
    }
}

impl Inner {
    fn operate(&mut self) -> io::Result<()> {
        self.operations += 1;
        match self.fault {
            Some((from, Fault::Fail(count))) if (from..from + count).contains(&self.operations) => {
                Err(ErrorKind::StorageFull.into())
            }
            _ if self.is_dead() => Err(io::Error::other("the process is dead")),
            _ => Ok(()),
        }
    }

    fn is_dead(&self) -> bool {
        matches!(self.fault, Some((from, Fault::Die)) if self.operations >= from)
    }

    fn died_before(&self) -> bool {
        matches!(self.fault, Some((from, Fault::Die)) if self.operations > from)
    }

    fn change(&mut self, file: usize, change: Change) {
        let file = &mut self.files[file];
        change.apply(&mut file.live);
        file.unsynced.push(change);
        file.modified = self.operations;
    }

    fn named(&self, path: &Path) -> io::Result<usize> {
        self.names
            .get(path)
            .copied()
            .ok_or_else(|| ErrorKind::NotFound.into())
    }
}

impl FakeDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Inner {
            rng: Rng::with_seed(seed),
            files: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            locks: BTreeSet::new(),
            operations: 0,
            syncs: 0,
            fault: None,
            was_faulty: false,
        })))
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The fault begins after `after` more operations have worked.
    pub fn plan(&self, after: u64, fault: Fault) {
        let mut inner = self.inner();
        inner.fault = Some((inner.operations + after + 1, fault));
    }

    /// Ends any fault, and says whether it had begun.
    pub fn heal(&self) -> bool {
        let mut inner = self.inner();
        inner.was_faulty = inner
            .fault
            .take()
            .is_some_and(|(from, _)| inner.operations >= from);
        inner.was_faulty
    }

    /// What the last [`heal`](Self::heal) said.
    pub fn was_faulty(&self) -> bool {
        self.inner().was_faulty
    }

    pub fn is_dead(&self) -> bool {
        self.inner().is_dead()
    }

    /// Whether a failed sync has given up on bytes that can still be read. No later process could tell.
    pub fn shows_lost_bytes(&self) -> bool {
        self.inner().files.iter().any(|file| {
            let mut synced = file.durable.clone();
            for change in &file.unsynced {
                change.apply(&mut synced);
            }
            synced != file.live
        })
    }

    pub fn syncs(&self) -> u64 {
        self.inner().syncs
    }

    /// Keeps what was synced, and any part of the rest. Close every file first.
    pub fn cut_power(&self) {
        let Inner {
            rng,
            files,
            names,
            durable_names,
            ..
        } = &mut *self.inner();
        for file in files {
            for change in file.unsynced.drain(..) {
                if let Some(left) = change.mangled(&file.durable, rng) {
                    left.apply(&mut file.durable);
                }
            }
            file.live.clone_from(&file.durable);
        }
        if rng.bool() {
            names.clone_from(durable_names)
        } else {
            durable_names.clone_from(names)
        }
    }

    /// What the worst power cut would leave of a file.
    pub fn durable(&self, path: &Path) -> Option<Vec<u8>> {
        let inner = self.inner();
        Some(inner.files[*inner.durable_names.get(path)?].durable.clone())
    }

    /// Whether the worst power cut would leave a file as it is.
    pub fn is_durable(&self, path: &Path) -> bool {
        let inner = self.inner();
        let file = inner
            .names
            .get(path)
            .filter(|file| inner.durable_names.get(path) == Some(file));
        file.is_some_and(|file| inner.files[*file].live == inner.files[*file].durable)
    }

    pub fn bytes(&self, path: &Path) -> Option<Vec<u8>> {
        let inner = self.inner();
        Some(inner.files[inner.named(path).ok()?].live.clone())
    }

    /// Changes a file durably and in place, as another program would.
    pub fn put(&self, path: &Path, bytes: &[u8]) {
        let mut inner = self.inner();
        inner.operations += 1;
        let index = inner.named(path).unwrap_or(inner.files.len());
        let file = File {
            live: bytes.to_vec(),
            durable: bytes.to_vec(),
            unsynced: Vec::new(),
            modified: inner.operations,
        };
        if index == inner.files.len() {
            inner.files.push(file)
        } else {
            inner.files[index] = file
        }
        inner.names.insert(path.to_owned(), index);
        inner.durable_names.insert(path.to_owned(), index);
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.inner().names.keys().cloned().collect()
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, Inner>> {
        let mut inner = self.inner();
        inner.operate()?;
        Ok(inner)
    }

    fn handle(&self, file: usize) -> Box<dyn DiskFile> {
        Box::new(Handle {
            disk: self.clone(),
            file,
            position: 0,
        })
    }
}

impl Disk for FakeDisk {
    fn open(&self, path: &Path, _write: bool) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.handle(self.operate()?.named(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let mut inner = self.operate()?;
        let file = inner.files.len();
        inner.files.push(File::default());
        inner.names.insert(path.to_owned(), file);
        Ok(self.handle(file))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let inner = self.operate()?;
        let index = inner.named(path)?;
        let file = &inner.files[index];
        Ok(Stat {
            length: file.live.len() as u64,
            identity: (0, index as u64),
            modified_ns: file.modified.into(),
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut inner = self.operate()?;
        let file = inner.names.remove(from).ok_or(ErrorKind::NotFound)?;
        inner.names.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut inner = self.operate()?;
        inner.names.remove(path).ok_or(ErrorKind::NotFound)?;
        Ok(())
    }

    fn create_folder(&self, _path: &Path) -> io::Result<()> {
        self.inner().operate()
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let Inner {
            names,
            durable_names,
            ..
        } = &mut *self.operate()?;
        durable_names.retain(|name, _| name.parent() != Some(path));
        durable_names.extend(
            names
                .iter()
                .filter(|(name, _)| name.parent() == Some(path))
                .map(|(name, file)| (name.clone(), *file)),
        );
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let taken = self.operate()?.locks.insert(path.to_owned());
        Ok(taken.then(|| Box::new(Held(self.clone(), path.to_owned())) as Lock))
    }

    fn is_locked(&self, path: &Path) -> bool {
        self.inner().locks.contains(path)
    }
}

struct Held(FakeDisk, PathBuf);

impl Drop for Held {
    fn drop(&mut self) {
        self.0.inner().locks.remove(&self.1);
    }
}

struct Handle {
    disk: FakeDisk,
    file: usize,
    position: usize,
}

impl Read for Handle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.disk.operate()?.files[self.file]
            .live
            .get(self.position..)
            .unwrap_or_default()
            .read(buffer)?;
        self.position += count;
        Ok(count)
    }
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut inner = self.disk.inner();
        let result = inner.operate();
        let count = if result.is_ok() {
            bytes.len()
        } else {
            inner.rng.usize(..=bytes.len())
        };
        if count > 0 && !inner.died_before() {
            inner.change(
                self.file,
                Change::Write(self.position, bytes[..count].to_vec()),
            );
            self.position += count;
        }
        result.map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Handle {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(offset) => offset as usize,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset as isize),
            SeekFrom::End(offset) => self.disk.inner().files[self.file]
                .live
                .len()
                .saturating_add_signed(offset as isize),
        };
        Ok(self.position as u64)
    }
}

impl DiskFile for Handle {
    /// As on Linux, a sync that fails may give up on the bytes for good, and the next one then succeeds without them.
    fn sync(&mut self) -> io::Result<()> {
        let inner = &mut *self.disk.inner();
        let result = inner.operate();
        if inner.is_dead() {
            return result;
        }
        inner.syncs += 1;
        let keeps_writes = result.is_ok() || inner.rng.bool();
        let file = &mut inner.files[self.file];
        for change in file.unsynced.drain(..) {
            if keeps_writes || matches!(change, Change::Truncate(_)) {
                change.apply(&mut file.durable);
            }
        }
        file.durable.resize(file.live.len(), 0);
        result
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.disk
            .operate()?
            .change(self.file, Change::Truncate(length as usize));
        Ok(())
    }
}
