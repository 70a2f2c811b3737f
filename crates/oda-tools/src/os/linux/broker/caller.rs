//! A thread that waits in a system call, and the ways to answer it. See seccomp_unotify(2).

use std::ffi::{CString, OsString};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::os::platform::processes::{field, text_of};

const MAX_PATH_BYTES: usize = 4096;
/// No page is smaller, so a read that stays inside such a block is whole or fails.
const BLOCK_BYTES: u64 = 4096;
/// How many calls may be blocked at once, each in a thread of its own.
const MAX_BLOCKED_CALLS: usize = 1024;
/// Has the kernel switch straight between the caller and the broker. It is new in Linux 6.6.
const SYNC_WAKE_UP: u64 = 1;

/// Its id may be reused once it has died. Landlock keeps the broker out of any process but the
/// sandbox's own, so a late look can only find another command.
pub struct Caller {
    pub id: u64,
    pub thread: i32,
    pub call: i64,
    pub arguments: [u64; 6],
}

pub enum Reply {
    /// The call has been made, and returns 0.
    Done,
    /// The kernel makes the call in the command, under Landlock.
    GoOn,
    /// The call returns this descriptor.
    Descriptor {
        descriptor: OwnedFd,
        close_on_exec: bool,
    },
    /// The call may block, so it is made on another thread.
    Blocking(BlockingCall),
}

/// The error of the last call into the C library, if its `result` shows one.
pub fn checked(result: libc::c_int) -> Result<libc::c_int, Errno> {
    if result >= 0 {
        Ok(result)
    } else {
        Err(errno(std::io::Error::last_os_error()))
    }
}

pub fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

impl Caller {
    pub fn integer(&self, argument: usize) -> i32 {
        self.arguments[argument] as i32
    }

    pub fn bytes(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0_u8; length];
        let local = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: length,
        };
        let remote = libc::iovec {
            iov_base: address as *mut _,
            iov_len: length,
        };
        // SAFETY: `local` is a buffer of that length. The other address is not this process's.
        let read = unsafe {
            libc::process_vm_readv(self.thread, &raw const local, 1, &raw const remote, 1, 0)
        };
        if checked(read as libc::c_int)? as usize == length {
            Ok(bytes)
        } else {
            Err(Errno::FAULT)
        }
    }

    pub fn text(&self, argument: usize) -> Result<CString, Errno> {
        let mut text = Vec::new();
        while text.len() < MAX_PATH_BYTES {
            let address = self.arguments[argument].wrapping_add(text.len() as u64);
            let block = self.bytes(address, (BLOCK_BYTES - address % BLOCK_BYTES) as usize)?;
            let end = memchr::memchr(0, &block);
            text.extend(&block[..end.unwrap_or(block.len())]);
            if end.is_some() {
                return CString::new(text).map_err(|_| Errno::INVAL);
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn path(&self, argument: usize) -> Result<PathBuf, Errno> {
        Ok(OsString::from_vec(self.text(argument)?.into_bytes()).into())
    }

    pub fn descriptor_path(&self, descriptor: i32) -> PathBuf {
        match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread).into(),
            _ => format!("/proc/{}/fd/{descriptor}", self.thread).into(),
        }
    }

    /// A handle on what one of its descriptors leads to, or for `AT_FDCWD` on its current folder.
    pub fn handle(&self, descriptor: i32) -> Result<OwnedFd, Errno> {
        let opened = rustix::fs::open(
            self.descriptor_path(descriptor),
            OFlags::PATH | OFlags::CLOEXEC,
            Mode::empty(),
        );
        opened.map_err(|error| {
            if error == Errno::NOENT {
                Errno::BADF
            } else {
                error
            }
        })
    }

    fn status(&self) -> String {
        text_of(format!("/proc/{}/status", self.thread))
    }

    pub fn process_id(&self) -> Option<i32> {
        field(&self.status(), "Tgid:")?.parse().ok()
    }

    /// Has the files that the broker makes next get the mode that they would get from the caller.
    pub fn lend_umask(&self) {
        let status = self.status();
        let mask = field(&status, "Umask:").and_then(|mask| u32::from_str_radix(mask, 8).ok());
        rustix::process::umask(Mode::from_bits_truncate(mask.unwrap_or(0o077)));
    }

    /// This guards against accidents only, as any program can take that name.
    pub fn is_git(&self) -> bool {
        std::fs::read_link(format!("/proc/{}/exe", self.thread))
            .is_ok_and(|program| program.ends_with("git"))
    }
}

#[derive(Clone)]
pub struct Notifications {
    listener: Arc<OwnedFd>,
    blocked_calls: Arc<AtomicUsize>,
}

impl Notifications {
    pub fn new(listener: OwnedFd) -> Self {
        // SAFETY: this request takes its flags by value. An older kernel refuses it, and is only slower.
        unsafe {
            libc::ioctl(
                listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS,
                SYNC_WAKE_UP,
            )
        };
        Self {
            listener: Arc::new(listener),
            blocked_calls: Arc::default(),
        }
    }

    /// None once no process is left that could call.
    pub fn next(&self) -> Option<Caller> {
        loop {
            // SAFETY: all zeros is a valid notification, and the kernel demands it.
            let mut notification: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            match self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification) {
                Ok(_) => {
                    let libc::seccomp_notif { id, pid, data, .. } = notification;
                    return Some(Caller {
                        id,
                        thread: pid as i32,
                        call: data.nr.into(),
                        arguments: data.args,
                    });
                }
                Err(Errno::INTR) => {}
                // The caller has died or got a signal meanwhile.
                Err(Errno::NOENT) if !self.has_hung_up() => {}
                Err(_) => return None,
            }
        }
    }

    fn has_hung_up(&self) -> bool {
        let mut watched = [PollFd::new(&self.listener, PollFlags::IN)];
        poll(&mut watched, Some(&Timespec::default())).is_ok()
            && watched[0].revents().contains(PollFlags::HUP)
    }

    pub fn reply(&self, id: u64, reply: Result<Reply, Errno>) {
        let mut response = libc::seccomp_notif_resp {
            id,
            val: 0,
            error: 0,
            flags: 0,
        };
        let outcome = match reply {
            Ok(Reply::Done) => Ok(()),
            Ok(Reply::GoOn) => {
                response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                Ok(())
            }
            Ok(Reply::Descriptor {
                descriptor,
                close_on_exec,
            }) => self
                .hand_over(id, descriptor, close_on_exec)
                .map(|number| response.val = number.into()),
            Ok(Reply::Blocking(call)) => match self.make_in_thread(id, call) {
                Ok(()) => return,
                failed => failed,
            },
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            response.error = -error.raw_os_error();
        }
        // This fails only if the caller has died.
        let _ = self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
    }

    /// Returns the descriptor's number in the caller. The broker's copy is closed before the call
    /// ends: while it is open, a file could not be executed, and a lock on it would not end.
    fn hand_over(&self, id: u64, descriptor: OwnedFd, close_on_exec: bool) -> Result<i32, Errno> {
        let mut request = libc::seccomp_notif_addfd {
            id,
            flags: 0,
            srcfd: descriptor.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if close_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    fn make_in_thread(&self, id: u64, call: BlockingCall) -> Result<(), Errno> {
        if self.blocked_calls.load(Ordering::Relaxed) >= MAX_BLOCKED_CALLS {
            return Err(Errno::AGAIN);
        }
        let notifications = self.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            notifications.blocked_calls.fetch_add(1, Ordering::Relaxed);
            let is_awaited = || {
                notifications
                    .request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { id })
                    .is_ok()
            };
            notifications.reply(id, call(&is_awaited));
            notifications.blocked_calls.fetch_sub(1, Ordering::Relaxed);
        });
        thread.map(|_| ()).map_err(errno)
    }

    fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        // SAFETY: each caller passes the structure that its request takes.
        checked(unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                request,
                std::ptr::from_mut(argument),
            )
        })
    }
}

/// It is given a way to ask whether the caller still lives.
type BlockingCall = Box<dyn FnOnce(&dyn Fn() -> bool) -> Result<Reply, Errno> + Send>;
