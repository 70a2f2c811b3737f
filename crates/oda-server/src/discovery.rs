//! How one copy of Oda finds another's server: a file named after the port, locked for as long as the server runs.
//!
//! Without the lock, a file left by a crash would send the token to whoever has that port now.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;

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
    let lit = fs::read_dir(paths.data.join(FOLDER))
        .ok()?
        .flatten()
        .filter_map(|entry| {
            let is_lit = matches!(
                File::open(entry.path()).ok()?.try_lock_shared(),
                Err(TryLockError::WouldBlock)
            );
            Some((
                entry.metadata().ok()?.modified().ok()?,
                entry.file_name().to_str()?.parse().ok()?,
            ))
            .filter(|_| is_lit)
        });
    lit.min().map(|(_, port)| port)
}
