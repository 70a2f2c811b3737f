//! How the broker gets hold of a command's socket, in order to bind or connect it.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;

use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::caller::{Caller, errno};
use crate::os::platform::tcp_table::socket_inode;

/// Sockets that are made and never used stay here until this many later ones have come.
const MAX_KEPT: usize = 512;

pub enum SocketAccess {
    /// The kernel copies any descriptor of a command's.
    Copied,
    /// Docker forbids that. So the broker makes each socket itself, and keeps a copy until the socket
    /// connects or listens. Any longer, and closing it would not end its connection.
    Kept(VecDeque<KeptSocket>),
}

pub struct KeptSocket {
    inode: u64,
    socket: OwnedFd,
    is_bound: bool,
}

fn copy_from(process: Pid, descriptor: i32) -> Result<OwnedFd, Errno> {
    pidfd_getfd(
        pidfd_open(process, PidfdFlags::empty())?,
        descriptor,
        PidfdGetfdFlags::empty(),
    )
}

impl SocketAccess {
    /// Tries it on the supervisor's stderr.
    pub fn find(supervisor: Pid) -> Self {
        match copy_from(supervisor, libc::STDERR_FILENO) {
            Ok(_) => Self::Copied,
            Err(_) => Self::Kept(VecDeque::new()),
        }
    }

    pub fn must_make_sockets(&self) -> bool {
        matches!(self, Self::Kept(_))
    }

    pub fn made(&mut self, socket: &OwnedFd) -> Result<(), Errno> {
        if let Self::Kept(kept) = self {
            kept.truncate(MAX_KEPT - 1);
            kept.push_front(KeptSocket {
                inode: fstat(socket)?.st_ino,
                socket: socket.try_clone().map_err(errno)?,
                is_bound: false,
            });
        }
        Ok(())
    }

    /// The socket that is the call's first argument, for the last time.
    pub fn take(&mut self, caller: &Caller) -> Result<OwnedFd, Errno> {
        let descriptor = caller.integer(0);
        let Self::Kept(kept) = self else {
            return copy_from(
                caller
                    .process_id()
                    .and_then(Pid::from_raw)
                    .ok_or(Errno::SRCH)?,
                descriptor,
            );
        };
        let inode = socket_inode(&caller.descriptor_path(descriptor)).ok_or(Errno::NOTSOCK)?;
        let position = kept.iter().position(|socket| socket.inode == inode);
        // One that is no longer kept has been connected before.
        Ok(position
            .and_then(|position| kept.remove(position))
            .ok_or(Errno::ISCONN)?
            .socket)
    }

    /// Keeps a socket that has been bound, or has failed to be, as it may still be used.
    pub fn put_back(&mut self, socket: OwnedFd, is_bound: bool) -> Result<(), Errno> {
        if let Self::Kept(kept) = self {
            kept.push_front(KeptSocket {
                inode: fstat(&socket)?.st_ino,
                socket,
                is_bound,
            });
        }
        Ok(())
    }

    /// A program that looks for a free port binds a socket and closes it. The copy would keep the port.
    pub fn release_bound(&mut self) {
        if let Self::Kept(kept) = self {
            kept.retain(|socket| !socket.is_bound);
        }
    }
}
