//! The sandbox's view of the file system: everything read-only, with overlays, writable places and
//! hidden ones on top.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount,
    mount_change, move_mount, open_tree, unmount,
};

use super::landlock::HARMLESS_DEVICES;
use crate::os::{Overlay, Sandbox};

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// How many entries of a folder are shown where the kernel refuses an overlay for it.
const MAX_BOUND_ENTRIES: usize = 500;

/// What is put at a path once everything is read-only.
enum Cover {
    Tree(Tree),
    Hidden(PathBuf),
}

/// Returns the folders whose overlay could be made.
pub fn arrange(sandbox: &Sandbox) -> io::Result<Vec<PathBuf>> {
    mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    let mut covers = Vec::new();
    let mut overlaid = Vec::new();
    let mut without_overlay = Vec::new();
    for overlay in &sandbox.overlays {
        match overlay_tree(overlay) {
            Ok(tree) => covers.push(Cover::Tree(tree)),
            // The kernel refuses a folder with a mount inside, as /tmp has on many desktops.
            Err(_) if overlay.folder == Path::new("/tmp") => {
                covers.push(Cover::Tree(Tree {
                    path: overlay.folder.clone(),
                    ..Tree::copy(&overlay.changes)?
                }));
                without_overlay.push(&overlay.folder);
            }
            Err(_) => continue,
        }
        overlaid.push(overlay.folder.clone());
    }
    for path in sandbox.writable.iter().chain(&sandbox.checkout) {
        covers.push(Cover::Tree(Tree::copy(path)?));
    }

    set_read_only(CWD, Path::new("/"), libc::AT_RECURSIVE)?;
    for path in &sandbox.shown {
        covers.push(Cover::Tree(Tree::copy(path)?));
    }
    for folder in without_overlay {
        let entries = fs::read_dir(folder)?.flatten().take(MAX_BOUND_ENTRIES);
        let read_only = entries.filter_map(|entry| Tree::copy(&entry.path()).ok());
        covers.splice(0..0, read_only.map(Cover::Tree));
    }
    covers.extend(sandbox.hidden.iter().cloned().map(Cover::Hidden));
    replace_devices()?;
    put_in_place(covers)?;
    set_read_only(CWD, Path::new("/dev"), 0)?;
    Ok(overlaid)
}

/// Outer paths go first, so that the innermost rule is the one that shows.
fn put_in_place(mut covers: Vec<Cover>) -> io::Result<()> {
    covers.sort_by_key(|cover| match cover {
        Cover::Tree(tree) => tree.path.clone(),
        Cover::Hidden(path) => path.clone(),
    });
    let mut emptied: Vec<&Path> = Vec::new();
    for (index, cover) in covers.iter().enumerate() {
        let path = match cover {
            Cover::Tree(tree) => {
                tree.attach()?;
                continue;
            }
            Cover::Hidden(path) => path,
        };
        let holds_tree =
            |cover: &Cover| matches!(cover, Cover::Tree(tree) if tree.path.starts_with(path));
        if path.is_dir() || covers[index + 1..].iter().any(holds_tree) {
            // A folder in the machine's /dev/shm is missing from the new one.
            fs::create_dir_all(path)?;
            mount_memory(path, c"mode=700")?;
            emptied.push(path);
        } else if path.exists() {
            attach(&copy(Path::new("/dev/null"))?, path)?;
        }
    }
    for path in emptied {
        set_read_only(CWD, path, 0)?;
    }
    Ok(())
}

/// Mounts the overlay for a moment, to take a copy of it that can be put in place later.
fn overlay_tree(overlay: &Overlay) -> io::Result<Tree> {
    // Named by descriptors, a path needs no escaping among the options.
    let folders = [
        File::open(&overlay.folder)?,
        File::open(&overlay.changes)?,
        File::open(&overlay.work)?,
    ];
    let [lower, upper, work] = folders
        .each_ref()
        .map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
    // Without `volatile`, the end of the sandbox would wait for a sync of the whole disk.
    let options = CString::new(format!(
        "lowerdir={lower},upperdir={upper},workdir={work},userxattr,index=off,volatile"
    ))?;
    mount(
        "overlay",
        &overlay.folder,
        "overlay",
        MountFlags::NOSUID | MountFlags::NODEV,
        options.as_c_str(),
    )?;
    let tree = Tree::copy(&overlay.folder);
    unmount(&overlay.folder, UnmountFlags::DETACH)?;
    tree
}

/// Shows only the sandbox's own processes. It is read-only because root may write to /proc/sys
/// without any capability.
pub fn mount_proc() -> io::Result<()> {
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    Ok(mount("proc", "/proc", "proc", flags, None)?)
}

/// A read-only mount does not protect devices, so disks and the user's terminals are left out.
fn replace_devices() -> io::Result<()> {
    let present = HARMLESS_DEVICES
        .iter()
        .map(Path::new)
        .filter(|path| path.exists());
    let devices: Vec<Tree> = present.map(Tree::copy).collect::<io::Result<_>>()?;
    mount_memory(Path::new("/dev"), c"mode=755")?;
    for device in devices {
        device.attach()?;
    }
    for (link, target) in DEVICE_LINKS {
        symlink(target, link)?;
    }
    fs::create_dir("/dev/pts")?;
    mount(
        "devpts",
        "/dev/pts",
        "devpts",
        MountFlags::NOSUID | MountFlags::NOEXEC,
        c"newinstance,ptmxmode=666",
    )?;
    fs::create_dir("/dev/shm")?;
    mount_memory(Path::new("/dev/shm"), c"mode=1777,size=25%")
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
    fn copy(path: &Path) -> io::Result<Self> {
        if path.canonicalize()? != path {
            return Err(io::Error::other(format!(
                "{} has become a link",
                path.display()
            )));
        }
        Ok(Self {
            mounts: copy(path)?,
            is_folder: path.is_dir(),
            path: path.to_owned(),
        })
    }

    fn attach(&self) -> io::Result<()> {
        if !self.path.exists() {
            if self.is_folder {
                fs::create_dir_all(&self.path)?;
            } else {
                fs::create_dir_all(self.path.parent().unwrap_or(&self.path))?;
                File::create(&self.path)?;
            }
        }
        // An earlier command may have left a link on the way, among an overlay's changes.
        if self.path.canonicalize()? != self.path {
            return Err(io::Error::other(format!(
                "{} has become a link",
                self.path.display()
            )));
        }
        attach(&self.mounts, &self.path)
    }
}

fn copy(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(open_tree(CWD, path, flags)?)
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    Ok(move_mount(
        tree.as_fd(),
        "",
        CWD,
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
    // SAFETY: both pointers are valid for the call, and the size is that of the structure.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            base.as_raw_fd(),
            path.as_ptr(),
            flags,
            &raw const change,
            size_of_val(&change),
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
