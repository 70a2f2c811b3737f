//! The broker's own changes to a repository: saving a harmless config, and disarming a new one.

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::io::Errno;

use super::caller::{checked, errno};
use super::news::NewsDesk;
use crate::guards::git_config::{MAX_CONFIG_BYTES, check_change};
use crate::guards::{HOOK_NAMES, held_hooks};
use crate::os::{open_file, read_start};

/// Added to the name of a file that git must not use.
pub const DISARMED: &str = "off";

/// Empty if there is none.
fn read_config(path: &Path) -> io::Result<Vec<u8>> {
    match read_start(path, MAX_CONFIG_BYTES + 1) {
        Ok(bytes) if bytes.len() as u64 > MAX_CONFIG_BYTES => Err(Errno::FBIG.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        read => read,
    }
}

pub fn holds_hooks(config: &Path) -> bool {
    config.is_file() && read_config(config).map_or(true, |config| held_hooks::is_held(&config))
}

/// Puts `content` at `path` as a new file, since a command may still have the old one open.
fn put_copy(path: &Path, content: &[u8], mode: fs::Permissions) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    copy.write_all(content)?;
    copy.as_file().set_permissions(mode)?;
    copy.persist(path)?;
    Ok(())
}

/// Stands in for the rename with which git saves a config.
pub fn replace_config(new: &Path, config: &Path, news: &mut NewsDesk) -> Result<(), Errno> {
    let mode = new.symlink_metadata().map_err(errno)?.permissions();
    let content = read_config(new).map_err(errno)?;
    if let Err(setting) = check_change(&read_config(config).map_err(errno)?, &content, config) {
        news.note(format!(
            "{} was not saved: commands cannot change {setting}, as git obeys its settings outside the sandbox",
            config.display()
        ));
        return Err(Errno::ACCESS);
    }
    put_copy(config, &content, mode)
        .and_then(|()| fs::remove_file(new))
        .map_err(errno)
}

/// Whether a program has the file open for writing. The kernel then refuses a lease on it.
pub fn is_being_written(path: &Path) -> bool {
    let Ok(file) = open_file(path) else {
        return false;
    };
    // SAFETY: the call reads no memory. The lease ends with `file`.
    let leased = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) };
    checked(leased) == Err(Errno::AGAIN)
}

/// `folder` is about to become a repository. Whatever in it would run a program gets another name.
pub fn disarm(folder: &Path, news: &mut NewsDesk) -> io::Result<()> {
    let mut set_aside = |path: &Path| {
        let renamed = path.with_added_extension(DISARMED);
        news.note(format!(
            "{} is now {}, as git would obey it outside the sandbox",
            path.display(),
            renamed.display()
        ));
        fs::rename(path, renamed)
    };
    let config = folder.join("config");
    if let Some(found) = metadata_if_there(&config)?.filter(|found| !found.is_dir()) {
        match read_config(&config) {
            Ok(content) if check_change(b"", &content, &config).is_ok() => {
                put_copy(&config, &content, found.permissions())?
            }
            _ => set_aside(&config)?,
        }
    }
    for hooks in [folder.join("hooks"), folder.join(held_hooks::STUB_FOLDER)] {
        let Some(found) = metadata_if_there(&hooks)? else {
            continue;
        };
        if !found.is_dir() || hooks.ends_with(held_hooks::STUB_FOLDER) {
            set_aside(&hooks)?;
            continue;
        }
        for hook in HOOK_NAMES.map(|name| hooks.join(name)) {
            if metadata_if_there(&hook)?.is_some() {
                set_aside(&hook)?;
            }
        }
    }
    Ok(())
}

fn metadata_if_there(path: &Path) -> io::Result<Option<fs::Metadata>> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}
