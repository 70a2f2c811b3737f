//! The sandbox's view of the file system: everything read-only, with writable, hidden and guarded places on top.

use std::ffi::{CStr, CString, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, StatVfsMountFlags, StatxAttributes, StatxFlags, open, statvfs,
    statx,
};
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_change,
    move_mount, open_tree,
};

use crate::os::{Guards, Sandbox};

const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

pub struct Mounts {
    /// Each writable folder, with a handle on the view of it that its writable copy now covers.
    covered: Vec<(PathBuf, OwnedFd)>,
}

impl Mounts {
    pub fn arrange(sandbox: &Sandbox) -> io::Result<Self> {
        mount_change(
            "/",
            MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
        )?;
        let writable = Tree::copy_all(&sandbox.writable)?;
        let mut covered = Vec::new();
        for tree in &writable {
            covered.push((
                tree.path.clone(),
                open(&tree.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?,
            ));
        }
        set_read_only(CWD, Path::new("/"), libc::AT_RECURSIVE)?;
        let shown = Tree::copy_all(&sandbox.shown)?;
        replace_devices()?;
        writable.iter().try_for_each(Tree::attach)?;
        set_read_only(CWD, Path::new("/dev"), 0)?;
        for path in sandbox.hidden.iter().map(Path::new) {
            let mut inside = shown
                .iter()
                .filter(|tree| tree.path.starts_with(path))
                .peekable();
            if path.is_dir() || inside.peek().is_some() {
                // A folder in the machine's /dev/shm is missing from the new one.
                fs::create_dir_all(path)?;
                mount_memory(path, c"mode=700")?;
                inside.try_for_each(Tree::attach)?;
                set_read_only(CWD, path, 0)?;
            } else if path.exists() {
                attach(&copy(CWD, Path::new("/dev/null"))?, CWD, path)?;
            }
        }
        Ok(Self { covered })
    }

    /// Paths that are guarded already, or that not even this process can reach, are skipped.
    pub fn guard(&self, guards: &Guards) -> io::Result<()> {
        let pinned = guards.pinned.iter().map(|path| self.pin(path.as_ref()));
        let read_only = guards
            .read_only
            .iter()
            .map(|path| cover_read_only(path.as_ref()));
        pinned
            .chain(read_only)
            .filter_map(Result::err)
            .find(|error| !is_out_of_reach(error))
            .map_or(Ok(()), Err)
    }

    /// A name that is a mount point anywhere in the namespace cannot be renamed or removed. The mount goes on the
    /// covered view, because a visible one would make moving files across it fail with `EXDEV`.
    fn pin(&self, path: &Path) -> io::Result<()> {
        for (root, view) in &self.covered {
            let Some(inner) = path.strip_prefix(root).ok().filter(|_| path != root) else {
                continue;
            };
            let status = statx(view, inner, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())?;
            if !status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) {
                attach(&copy(view.as_fd(), inner)?, view.as_fd(), inner)?;
            }
        }
        Ok(())
    }
}

fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::ENOENT | libc::ENOTDIR | libc::EACCES | libc::ELOOP)
    )
}

fn cover_read_only(path: &Path) -> io::Result<()> {
    if statvfs(path)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
        return Ok(());
    }
    let tree = copy(CWD, path)?;
    set_read_only(
        tree.as_fd(),
        Path::new(""),
        libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
    )?;
    attach(&tree, CWD, path)
}

/// Shows only the sandbox's own processes. It is read-only because root may write to /proc/sys without any right.
pub fn mount_proc() -> io::Result<()> {
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    Ok(mount("proc", "/proc", "proc", flags, None)?)
}

/// A read-only mount does not protect devices, so disks and the user's terminals are left out altogether.
fn replace_devices() -> io::Result<()> {
    let present: Vec<OsString> = DEVICES
        .iter()
        .filter(|path| Path::new(path).exists())
        .map(Into::into)
        .collect();
    let devices = Tree::copy_all(&present)?;
    mount_memory(Path::new("/dev"), c"mode=755")?;
    devices.iter().try_for_each(Tree::attach)?;
    DEVICE_LINKS
        .iter()
        .try_for_each(|(link, target)| symlink(target, link))?;
    fs::create_dir("/dev/pts")?;
    mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID | MountFlags::NOEXEC,
        c"newinstance,ptmxmode=666",
    )?;
    fs::create_dir("/dev/shm")?;
    mount_memory(Path::new("/dev/shm"), c"mode=1777")
}

fn mount_memory(path: &Path, options: &CStr) -> io::Result<()> {
    Ok(mount(
        "tmpfs",
        path,
        "tmpfs",
        MountFlags::NOSUID | MountFlags::NODEV,
        options,
    )?)
}

/// A copy of the mounts at a path, to be put back there after the path has been changed or covered.
struct Tree {
    path: PathBuf,
    mounts: OwnedFd,
    is_folder: bool,
}

impl Tree {
    fn copy_all(paths: &[OsString]) -> io::Result<Vec<Self>> {
        let one = |path: PathBuf| {
            if path.canonicalize()? != path {
                return Err(io::Error::other(format!(
                    "{} has become a link",
                    path.display()
                )));
            }
            Ok(Self {
                mounts: copy(CWD, &path)?,
                is_folder: path.is_dir(),
                path,
            })
        };
        paths.iter().map(|path| one(path.into())).collect()
    }

    fn attach(&self) -> io::Result<()> {
        if self.is_folder {
            fs::create_dir_all(&self.path)?;
        } else if !self.path.exists() {
            self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create(&self.path)?;
        }
        attach(&self.mounts, CWD, &self.path)
    }
}

fn copy(base: BorrowedFd<'_>, path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(open_tree(
        base,
        path,
        flags | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW,
    )?)
}

fn attach(tree: &OwnedFd, base: BorrowedFd<'_>, path: &Path) -> io::Result<()> {
    Ok(move_mount(
        tree,
        "",
        base,
        path,
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
    )?)
}

fn set_read_only(base: BorrowedFd<'_>, path: &Path, flags: libc::c_int) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let change = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let (base, size) = (base.as_raw_fd(), size_of_val(&change));
    // SAFETY: both pointers are valid for the call, and `size` is that of the structure.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            base,
            path.as_ptr(),
            flags,
            &raw const change,
            size,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
