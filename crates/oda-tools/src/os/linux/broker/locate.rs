//! Finding what a command's path names, as the kernel would for that command.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fstat, openat, openat2, readlinkat};
use rustix::io::Errno;

use super::caller::{Caller, errno};

const MAX_LINKS: usize = 40;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// In the broker these would lead to its own descriptors.
const DESCRIPTOR_FOLDERS: [&str; 3] = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];

/// A name in a folder. It need not exist.
pub struct Entry {
    pub folder: OwnedFd,
    pub name: OsString,
    /// Absolute and free of links.
    pub path: PathBuf,
    /// The path ended in a slash.
    pub must_be_folder: bool,
}

/// Something that exists, whatever its name.
pub struct Object {
    pub handle: OwnedFd,
    /// None if no name leads to it, as for a pipe or a removed file.
    pub path: Option<PathBuf>,
}

pub enum Located {
    Entry(Entry),
    /// The path was `/`, ended in `.` or `..`, or named a descriptor.
    Object(Object),
}

/// The path by which this process can reach its own descriptor.
pub fn own_path(descriptor: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_fd().as_raw_fd()).into()
}

impl Object {
    pub fn of(handle: OwnedFd) -> Result<Self, Errno> {
        let path = own_path(&handle).read_link().map_err(errno)?;
        let has_name = path.is_absolute() && fstat(&handle)?.st_nlink > 0;
        Ok(Self {
            path: has_name.then_some(path),
            handle,
        })
    }
}

impl Entry {
    /// The name as the caller wrote it, for the calls that never follow a last link.
    pub fn name_with_slash(&self) -> OsString {
        let mut name = self.name.clone();
        if self.must_be_folder {
            name.push("/");
        }
        name
    }
}

impl Located {
    pub fn into_object(self) -> Result<Object, Errno> {
        let entry = match self {
            Self::Entry(entry) => entry,
            Self::Object(object) => return Ok(object),
        };
        let mut flags = HANDLE | OFlags::NOFOLLOW;
        flags.set(OFlags::DIRECTORY, entry.must_be_folder);
        Ok(Object {
            handle: openat(&entry.folder, &entry.name, flags, Mode::empty())?,
            path: Some(entry.path),
        })
    }
}

/// `base` is the caller's descriptor from which a relative `path` starts. With `follow`, a link at
/// the end is followed too.
pub fn locate(caller: &Caller, base: i32, path: &Path, follow: bool) -> Result<Located, Errno> {
    if path.as_os_str().is_empty() {
        return Err(Errno::NOENT);
    }
    let mut base = if path.is_absolute() {
        None
    } else {
        Some(caller.handle(base)?)
    };
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        if let Some((descriptor, rest)) = through_descriptor(&path) {
            let handle = caller.handle(descriptor).map_err(|_| Errno::NOENT)?;
            if rest.as_os_str().is_empty() {
                return Object::of(handle).map(Located::Object);
            }
            base = Some(handle);
            path = rest;
        }
        let open_folder = |folder: &OsStr| {
            let base = base.as_ref().map_or(CWD, AsFd::as_fd);
            openat2(
                base,
                folder,
                HANDLE | OFlags::DIRECTORY,
                Mode::empty(),
                ResolveFlags::NO_MAGICLINKS,
            )
        };
        let (folder, name, must_be_folder) = split(path.as_os_str());
        if name.is_empty() || name == "." || name == ".." {
            return Object::of(open_folder(path.as_os_str())?).map(Located::Object);
        }
        let folder = open_folder(folder)?;
        let real_folder = own_path(&folder).read_link().map_err(errno)?;
        // A link on the way went through `/proc/self`, as when `/dev/stdout` leads to `fd/1`.
        if is_own_descriptor_folder(&real_folder) {
            path = Path::new("/proc/self/fd").join(name);
            continue;
        }
        if follow && let Ok(target) = readlinkat(&folder, name, Vec::new()) {
            let mut target = target.into_bytes();
            if must_be_folder {
                target.push(b'/');
            }
            path = OsString::from_vec(target).into();
            base = Some(folder);
            continue;
        }
        return Ok(Located::Entry(Entry {
            folder,
            name: name.to_owned(),
            path: real_folder.join(name),
            must_be_folder,
        }));
    }
    Err(Errno::LOOP)
}

fn is_own_descriptor_folder(folder: &Path) -> bool {
    folder.ends_with("fd") && folder == Path::new(&format!("/proc/{}/fd", std::process::id()))
}

/// The folder, the last name, and whether a slash follows that. `Path` would drop a last `.`.
fn split(path: &OsStr) -> (&OsStr, &OsStr, bool) {
    let bytes = path.as_bytes();
    let end = bytes
        .iter()
        .rposition(|&byte| byte != b'/')
        .map_or(0, |last| last + 1);
    let start = bytes[..end]
        .iter()
        .rposition(|&byte| byte == b'/')
        .map_or(0, |slash| slash + 1);
    let folder = if start == 0 { b"." } else { &bytes[..start] };
    (
        OsStr::from_bytes(folder),
        OsStr::from_bytes(&bytes[start..end]),
        end < bytes.len(),
    )
}

/// For a path that goes through one of the caller's descriptors: which one, and the rest of the path.
fn through_descriptor(path: &Path) -> Option<(i32, PathBuf)> {
    if let Ok(rest) = path.strip_prefix("/proc/self/cwd") {
        return Some((libc::AT_FDCWD, rest.to_owned()));
    }
    let mut below = DESCRIPTOR_FOLDERS
        .iter()
        .find_map(|folder| path.strip_prefix(folder).ok())?
        .iter();
    let descriptor = below.next()?.to_str()?.parse().ok()?;
    Some((descriptor, below.as_path().to_owned()))
}
