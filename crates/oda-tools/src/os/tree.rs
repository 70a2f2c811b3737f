//! Watching and ending the descendants of a supervisor or a runner. Both have a single thread.

use std::collections::HashMap;
use std::io::{self, Read};
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, kill_process_group, wait,
};

use super::platform;

/// A process in an uninterruptible wait, as on a dead network disk, must not hold a Stop for ever.
const PATIENCE: Duration = Duration::from_secs(2);

static BELL: AtomicI32 = AtomicI32::new(-1);

extern "C" fn ring(_: libc::c_int) {
    // SAFETY: `write` is safe in a signal handler, and the byte outlives the call.
    unsafe { libc::write(BELL.load(Ordering::Relaxed), [0_u8].as_ptr().cast(), 1) };
}

/// A living process, as the system lists it.
pub struct Listed {
    pub id: Pid,
    pub parent: Pid,
    pub group: Pid,
}

/// The children of this process, which include every orphan below it.
pub struct Children {
    bell: UnixStream,
}

impl Children {
    pub fn adopt() -> io::Result<Self> {
        platform::adopt_orphans()?;
        let (bell, clapper) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        clapper.set_nonblocking(true)?;
        BELL.store(clapper.into_raw_fd(), Ordering::Relaxed);
        // SAFETY: the handler only calls `write`.
        unsafe { libc::signal(libc::SIGCHLD, ring as *const () as libc::sighandler_t) };
        Ok(Self { bell })
    }

    /// Waits for news of a child, for `socket` or for the deadline. True if `socket` can be read or is closed.
    pub fn wait(&self, socket: Option<&UnixStream>, deadline: Option<Instant>) -> bool {
        let mut watched = [&self.bell, socket.unwrap_or(&self.bell)]
            .map(|socket| PollFd::new(socket, PollFlags::IN));
        let left = deadline
            .and_then(|at| Timespec::try_from(at.saturating_duration_since(Instant::now())).ok());
        let ready = poll(&mut watched, left.as_ref()).is_ok()
            && socket.is_some()
            && !watched[1].revents().is_empty();
        let _ = (&self.bell).read(&mut [0; 256]);
        ready
    }

    /// Reports each child that has ended or was stopped. False once there is no child left.
    pub fn reap(&self, mut report: impl FnMut(Pid, WaitStatus)) -> bool {
        loop {
            match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((child, status))) => report(child, status),
                Ok(None) => return true,
                Err(Errno::INTR) => {}
                Err(_) => return false,
            }
        }
    }

    /// Kills every descendant outside the trees of `spared`, and returns when they are gone. One of `spared` that
    /// ends or is stopped meanwhile is taken off that list.
    pub fn kill_all(&self, spared: &mut Vec<Pid>) {
        let deadline = Instant::now() + PATIENCE;
        let mut empty_lists = 0;
        while self.reap(|child, _| spared.retain(|&kept| kept != child)) {
            let mut killed = false;
            for process in descendants(spared) {
                // The group catches one that forks and exits faster than a list can be made.
                if process.group != getpid() {
                    let _ = kill_process_group(process.group, Signal::KILL);
                }
                killed |= kill_process(process.id, Signal::KILL) != Err(Errno::PERM);
            }
            // What remains then is spared, or runs as another user through `sudo`.
            empty_lists = if killed { 0 } else { empty_lists + 1 };
            if empty_lists == 3 || Instant::now() > deadline {
                return;
            }
            self.wait(None, Some(Instant::now() + Duration::from_millis(1)));
        }
    }
}

/// Every living descendant of this process outside the trees of `spared`.
pub fn descendants(spared: &[Pid]) -> Vec<Listed> {
    let mut by_parent: HashMap<Pid, Vec<Listed>> = HashMap::new();
    for process in platform::processes()
        .into_iter()
        .filter(|process| !spared.contains(&process.id))
    {
        by_parent.entry(process.parent).or_default().push(process);
    }
    let mut found = by_parent.remove(&getpid()).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(by_parent.remove(&process.id).unwrap_or_default());
        next += 1;
    }
    found
}

/// Returns the child's id in the parent and `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: only a supervisor forks, and it has one thread, so the child may do all that its parent may.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}

/// Ends this process without running the exit handlers of the program that it is a copy of.
pub fn exit(success: bool) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(i32::from(!success)) }
}
