//! Linux: adopting orphans, listing processes, and the way into the sandbox.

mod mounts;
mod rights;

use std::ffi::CString;
use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::PathBuf;

use rustix::fs::OFlags;

use rustix::net::SendFlags;
use rustix::process::{self, DumpableBehavior, Pid, WaitOptions};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use self::mounts::Mounts;
pub use self::rights::sandbox_means;
use super::Folder;
use super::tree::{Listed, exit, fork};
use super::wire::{self, Guards, Outcome, SUPERVISOR_NAME, Sandbox};

pub const LISTS_PROCESSES: bool = true;
pub const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
pub const TRAVERSE: OFlags = OFlags::PATH;

/// Runs before `main`, so that a program whose `main` is not its own, such as a test, can be a supervisor too.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn before_main() {
        super::take_over_if_supervisor();
    }
    before_main
};

/// The running program, even if its file has been replaced since.
pub fn own_program() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Gives up Oda's name, and any descriptor that Oda itself had inherited.
pub fn disown() -> io::Result<()> {
    rustix::thread::set_name(&CString::new(SUPERVISOR_NAME)?)?;
    let names: Vec<_> = fs::read_dir("/proc/self/fd")?
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    for descriptor in names
        .iter()
        .filter_map(|name| name.to_str()?.parse().ok())
        .filter(|&number| number > 2)
    {
        // SAFETY: a supervisor has opened nothing yet.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

pub fn processes() -> Vec<Listed> {
    let listed = |entry: fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, may hold anything. After it come the state, the parent and the group.
        let mut fields = str::from_utf8(&stat[memchr::memrchr(b')', &stat)?..])
            .ok()?
            .split(' ')
            .skip(2);
        let mut next = || Pid::from_raw(fields.next()?.parse::<i32>().ok()?.max(0));
        Some(Listed {
            id,
            parent: next()?,
            group: next()?,
        })
    };
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(listed)
        .collect()
}

/// Returns in a child that is confined, and is the first process of a new PID namespace: when it ends, the kernel
/// ends all the others. The calling process stays outside, out of their sight, with the right to add guards.
pub fn enter_sandbox(sandbox: &Sandbox, guards: UnixStream) -> io::Result<()> {
    unshare(sandbox.network).map_err(failed("make namespaces"))?;
    if !sandbox.network {
        start_loopback().map_err(failed("start a private loopback"))?;
    }
    let mounts = Mounts::arrange(sandbox).map_err(failed("arrange mounts"))?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let Some(inside) = fork()? else {
        drop((mounts, guards));
        mounts::mount_proc().map_err(failed("mount /proc"))?;
        return rights::give_up(sandbox).map_err(failed("give up rights"));
    };

    // SAFETY: this process never returns to the owner of stdin, which Oda must see close with the child.
    unsafe { libc::dup2(2, 0) };
    let mut forbidden = Vec::new();
    while let Ok((more, _)) = wire::receive::<Guards>(&guards) {
        let outcome: Outcome = mounts
            .guard(&more)
            .map_err(|error| (&failed("guard a path")(error)).into());
        forbidden = more.forbidden;
        let _ = wire::send(&guards, &outcome);
    }
    process::waitpid(Some(inside), WaitOptions::empty())?;
    for path in forbidden {
        let _ =
            Folder::holding(path.as_ref(), false).and_then(|(folder, name)| folder.remove(name));
    }
    exit(true)
}

fn failed(step: &str) -> impl Fn(io::Error) -> io::Error {
    move |error| {
        if wire::is_shortage(&error) {
            error
        } else {
            io::Error::other(format!("the system did not let Oda {step}: {error}"))
        }
    }
}

fn unshare(network: bool) -> io::Result<()> {
    let mut kinds = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    kinds.set(UnshareFlags::NEWNET, !network);
    // SAFETY: only unsharing the table of descriptors is unsafe.
    let unshare = |kinds| unsafe { unshare_unsafe(kinds) };
    let (user, group) = (process::geteuid(), process::getegid());
    // Root does without a user namespace if it can: in one, it could not work on files that others own.
    if user.is_root() && unshare(kinds).is_ok() {
        return Ok(());
    }
    unshare(kinds | UnshareFlags::NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
    fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))
}

fn start_loopback() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    // SAFETY: all zeros is a valid `ifreq`, and the request reads no more than one.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
