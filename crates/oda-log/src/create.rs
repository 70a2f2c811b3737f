//! Making a log. It is written under another name and renamed when whole, so a log without a header is damaged.

use std::io;
use std::path::{Path, PathBuf};

use crate::log::Writer;
use crate::scan::Outline;
use crate::{DiskFile, Encoding, Error, Lock, Log, Place, Stat, frame};

/// How much is gathered before it is written as one unit.
const UNIT_BYTES: usize = 64 << 10;

pub struct NewLog {
    temporary: Temporary,
    encoding: Encoding,
    file: Box<dyn DiskFile>,
    lock: Lock,
    outline: Outline,
    lines: Vec<Vec<u8>>,
    gathered_bytes: usize,
}

/// The unfinished file, which goes when this does.
struct Temporary {
    place: Place,
    path: PathBuf,
}

impl Temporary {
    fn error(&self, source: io::Error) -> Error {
        Error::Save {
            path: self.place.folder.clone(),
            source,
        }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = self.place.disk.remove(&self.path);
    }
}

impl NewLog {
    /// Takes the writer's lock. If another copy has made the log meanwhile, that counts as holding it.
    pub fn begin(place: Place, encoding: Encoding, header_fields: &[u8]) -> Result<Self, Error> {
        place
            .disk
            .create_folder(&place.folder)
            .map_err(|source| Error::Save {
                path: place.folder.clone(),
                source,
            })?;
        let lock = place.lock()?;
        if place.find()?.is_some() {
            return Err(Error::WriterHeld);
        }
        let temporary = Temporary {
            path: place.folder.join("log.tmp"),
            place,
        };
        let file = temporary
            .place
            .disk
            .create(&temporary.path)
            .map_err(|source| temporary.error(source))?;
        let mut log = Self {
            temporary,
            encoding,
            file,
            lock,
            outline: Outline::default(),
            lines: Vec::new(),
            gathered_bytes: 0,
        };
        log.push(header_fields)?;
        log.outline.header = log.lines.concat();
        log.outline.version = frame::VERSION;
        log.write().map_err(|source| log.temporary.error(source))?;
        Ok(log)
    }

    pub fn push(&mut self, fields: &[u8]) -> Result<(), Error> {
        self.gather(fields)
            .map_err(|source| self.temporary.error(source))
    }

    fn gather(&mut self, fields: &[u8]) -> io::Result<()> {
        self.lines.push(frame::line(self.outline.next_seq, fields)?);
        self.outline.count(fields, &self.temporary.place.kinds);
        self.gathered_bytes += fields.len();
        if self.gathered_bytes >= UNIT_BYTES {
            self.write()?;
        }
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        if !self.lines.is_empty() {
            let bytes = self.encoding.encode(&std::mem::take(&mut self.lines))?;
            self.file.write_all(&bytes)?;
            self.outline
                .end_unit(self.outline.end.offset + bytes.len() as u64);
            self.gathered_bytes = 0;
        }
        Ok(())
    }

    /// Makes the log durable under its real name. It is returned with the writer's lock held.
    pub fn finish(mut self) -> Result<Log, Error> {
        let place = self.temporary.place.clone();
        let path = place.path(self.encoding);
        self.sync_and_rename(&path)
            .map_err(|source| self.temporary.error(source))?;
        let stat = self
            .sync_name(&path)
            .map_err(|cause| self.take_back(&path, cause))?;
        self.outline.synced = self.outline.end.offset;
        let mut log = Log::known(place, self.encoding, self.outline.clone(), stat);
        log.observe();
        log.writer = Some(Writer {
            file: self.file,
            committed: self.outline,
            _lock: self.lock,
        });
        log.dirty = false;
        log.name_dirty = false;
        Ok(log)
    }

    fn sync_and_rename(&mut self, path: &Path) -> io::Result<()> {
        self.write()?;
        self.file.sync()?;
        self.temporary.place.disk.rename(&self.temporary.path, path)
    }

    fn sync_name(&self, path: &Path) -> io::Result<Stat> {
        let Place { disk, folder, .. } = &self.temporary.place;
        disk.sync_folder(folder)?;
        disk.stat(path)
    }

    /// Removes a log that got its real name but could not be finished, and returns the error to report.
    fn take_back(&self, path: &Path, cause: io::Error) -> Error {
        let Place { disk, folder, .. } = &self.temporary.place;
        match disk.remove(path).and_then(|()| disk.sync_folder(folder)) {
            Ok(()) => self.temporary.error(cause),
            Err(source) => Error::Rollback {
                path: path.to_owned(),
                cause,
                source,
            },
        }
    }
}
