//! What Oda, a supervisor and a runner say to each other: lines of JSON, with descriptors attached to the first byte.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::platform::SEND_FLAGS;

/// Set in the environment of a process that is to become a supervisor.
pub const SUPERVISOR_VARIABLE: &str = "ODA_SUPERVISOR";

/// Holds no "oda", so that `pkill -9 oda` leaves the supervisors alive to clean up.
pub const SUPERVISOR_NAME: &str = "command-supervisor";

/// The first message to a supervisor. Paths travel as `OsString`, which need not be UTF-8.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub sandbox: Option<Sandbox>,
}

/// All paths are absolute and free of links, and none lies inside another of its list.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    pub network: bool,
    pub writable: Vec<OsString>,
    /// Folders and files that appear empty.
    pub hidden: Vec<OsString>,
    /// Folders inside hidden ones that can be read all the same.
    pub shown: Vec<OsString>,
}

/// Exceptions inside the writable folders.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Guards {
    pub read_only: Vec<OsString>,
    /// Folders and links that cannot be renamed or removed, each after its parents.
    pub pinned: Vec<OsString>,
    /// Files that must not exist. No mount can say that, so they are removed when they appear.
    pub forbidden: Vec<OsString>,
}

/// Asks a runner to start a program. Its stdin, stdout and stderr are attached.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub program: OsString,
    pub arguments: Vec<String>,
    pub cwd: OsString,
    /// Added to the supervisor's environment.
    pub variables: Vec<(String, OsString)>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Failed(Failure),
    /// The program ended. Unless it was `alone`, `Gone` follows when the processes that it left have ended too.
    Exited {
        code: i32,
        alone: bool,
    },
    Gone,
}

/// A supervisor's answer to `Setup` and to `Guards`.
pub type Outcome = Result<(), Failure>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    /// With the system's error number.
    Shortage(i32),
    Other(String),
}

impl From<&io::Error> for Failure {
    fn from(error: &io::Error) -> Self {
        match error.raw_os_error() {
            Some(number) if is_shortage(error) => Self::Shortage(number),
            _ => Self::Other(error.to_string()),
        }
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Shortage(number) => Self::from_raw_os_error(number),
            Failure::Other(cause) => Self::other(cause),
        }
    }
}

/// Whether the system has run out of something that comes back: open files, processes or memory.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM)
    )
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Sends the start of `bytes` with at most three descriptors, and returns how many bytes went.
pub fn send_start(
    socket: impl AsFd,
    bytes: &[u8],
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        attached.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    Ok(retry_on_intr(|| {
        sendmsg(&socket, &[IoSlice::new(bytes)], &mut attached, SEND_FLAGS)
    })?)
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all(&encode(message)?)
}

/// Reads at least one byte, and the descriptors that came with it.
pub fn receive_start(socket: &UnixStream, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let got = retry_on_intr(|| {
        recvmsg(
            socket,
            &mut [IoSliceMut::new(buffer)],
            &mut attached,
            RecvFlags::empty(),
        )
    })?;
    if got.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut descriptors = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    // The receivers of descriptors have one thread, so nothing can be spawned before this.
    descriptors
        .iter()
        .try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::CLOEXEC))?;
    Ok((got.bytes, descriptors))
}

/// Reads one message. The sender must wait for an answer before it sends the next.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut buffer = [0; 8192];
    let (length, descriptors) = receive_start(socket, &mut buffer)?;
    let mut line = buffer[..length].to_vec();
    while !line.ends_with(b"\n") {
        match socket.read(&mut buffer)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => line.extend_from_slice(&buffer[..length]),
        }
    }
    Ok((serde_json::from_slice(&line)?, descriptors))
}
