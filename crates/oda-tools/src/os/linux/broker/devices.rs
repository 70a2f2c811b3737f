//! Shared memory and terminals, where the sandbox has no `/dev` of its own. Commands may use those
//! that they have made, and none of the user's.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, fstat, open};
use rustix::io::Errno;

use super::locate::own_path;

const SHARED_MEMORY: &str = "/dev/shm";

#[derive(Default)]
pub struct Devices {
    /// Entries of `/dev/shm`.
    shared_memory: HashSet<PathBuf>,
    /// Each by a handle, because its number goes to another terminal once it is closed.
    terminals: HashMap<PathBuf, OwnedFd>,
}

impl Devices {
    /// Whether `path` is in shared memory that is the sandbox's own. A free name becomes that.
    pub fn claim_shared_memory(&mut self, path: &Path) -> bool {
        let Some(name) = path
            .strip_prefix(SHARED_MEMORY)
            .ok()
            .and_then(|below| below.iter().next())
        else {
            return false;
        };
        let entry = Path::new(SHARED_MEMORY).join(name);
        if entry.symlink_metadata().is_err() {
            self.shared_memory
                .retain(|own| own.symlink_metadata().is_ok());
            self.shared_memory.insert(entry.clone());
        }
        self.shared_memory.contains(&entry)
    }

    pub fn remove_shared_memory(&self) {
        for entry in &self.shared_memory {
            let _ = fs::remove_file(entry).or_else(|_| fs::remove_dir_all(entry));
        }
    }

    /// None if `path` is neither the maker of terminals nor one that it has made for the sandbox.
    pub fn open_terminal(&mut self, path: &Path, flags: OFlags) -> Option<Result<OwnedFd, Errno>> {
        let flags =
            (flags & (OFlags::RWMODE | OFlags::NONBLOCK)) | OFlags::NOCTTY | OFlags::CLOEXEC;
        if path == Path::new("/dev/ptmx") || path == Path::new("/dev/pts/ptmx") {
            return Some(self.new_terminal(path, flags));
        }
        Some(open(
            own_path(self.terminals.get(path)?),
            flags,
            Mode::empty(),
        ))
    }

    fn new_terminal(&mut self, maker: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        let controller = open(maker, flags, Mode::empty())?;
        let name = rustix::pty::ptsname(&controller, Vec::new())?;
        let handle = open(&name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        self.terminals
            .retain(|_, handle| fstat(handle).is_ok_and(|found| found.st_nlink > 0));
        self.terminals
            .insert(name.to_string_lossy().into_owned().into(), handle);
        Ok(controller)
    }
}
