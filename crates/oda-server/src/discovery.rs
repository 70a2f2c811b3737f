//! How one copy of Oda finds another's server: a file named after the port, locked for as long as the server runs.
//!
//! Without the lock, a file left by a crash would send the token to whoever has that port now.

use std::fs::{self, DirEntry, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use oda_host::Paths;

const FOLDER: &str = "servers";

pub(crate) struct PortFile {
    path: PathBuf,
    _lock: File,
}

impl PortFile {
    pub fn create(paths: &Paths, port: u16) -> io::Result<Self> {
        let path = paths.write_private(&format!("{FOLDER}/{port}"), "")?;
        let lock = File::open(&path)?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for PortFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The port of the longest-running web or desktop app on this data folder.
pub fn running_port(paths: &Paths) -> Option<u16> {
    let entries = fs::read_dir(paths.data.join(FOLDER)).ok()?;
    let servers = entries.filter_map(|entry| running_server(&entry.ok()?));
    let (_started, port) = servers.min()?;
    Some(port)
}

/// When the server of this port file started, and its port. None if no server holds the file's lock.
fn running_server(entry: &DirEntry) -> Option<(SystemTime, u16)> {
    let file = File::open(entry.path()).ok()?;
    let is_locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    if !is_locked {
        return None;
    }
    let started = entry.metadata().ok()?.modified().ok()?;
    let port = entry.file_name().to_str()?.parse().ok()?;
    Some((started, port))
}
