//! What Oda and its small processes say to each other: lines of JSON, with descriptors attached to
//! the first byte.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::{FromInto, serde_as};

use super::platform::SEND_FLAGS;
use crate::guards::Guards;

/// Set in the environment of a process that is to become a supervisor.
pub const SUPERVISOR_VARIABLE: &str = "ODA_SUPERVISOR";

/// Holds no "oda", so that `pkill -9 oda` leaves the supervisors alive to clean up.
pub const SUPERVISOR_NAME: &str = "command-supervisor";

/// A supervisor's answer to its first message, which is an `Option<Sandbox>`. That message may have
/// a file attached, to which the supervisor appends once it has ended all its programs.
///
/// Attached are the sandbox's root folder if it has mounts of its own, and then the socket on which
/// its commands expect the proxy if it has one.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ready {
    /// The overlays that could be made.
    pub overlaid: Vec<PathBuf>,
}

/// What Oda asks of a sandbox's broker.
#[derive(Debug, Serialize, Deserialize)]
pub enum BrokerRequest {
    /// Replaces the guards, for running programs too. Answered by `()`.
    Guard(Guards),
    /// Answered by `SandboxNews`.
    TakeNews,
    /// Answered by `Touched`. The rest of the news stays.
    TakeTouched,
    /// Answered by `()`, with an unconnected TCP socket of the sandbox's network attached.
    Socket { ipv6: bool },
}

/// Asks a runner to start a program. Its stdin, stdout and stderr are attached.
#[serde_as]
#[derive(Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub program: OsString,
    pub arguments: Vec<String>,
    pub cwd: OsString,
    /// Added to the supervisor's environment.
    #[serde_as(as = "Vec<(_, FromInto<VariableValue>)>")]
    pub variables: Vec<(String, OsString)>,
    /// Its stdin is a terminal, which it gets as its own, in a new session.
    pub has_terminal: bool,
}

/// An `OsString` as it is would be sent as one number for each byte.
#[derive(Serialize, Deserialize)]
enum VariableValue {
    Text(String),
    Bytes(OsString),
}

impl From<OsString> for VariableValue {
    fn from(value: OsString) -> Self {
        value.into_string().map_or_else(Self::Bytes, Self::Text)
    }
}

impl From<VariableValue> for OsString {
    fn from(value: VariableValue) -> Self {
        match value {
            VariableValue::Text(text) => text.into(),
            VariableValue::Bytes(bytes) => bytes,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Failed(Failure),
    /// The command's processes now listen on these addresses, and on no others.
    Listening(Vec<SocketAddr>),
    /// The command has passed a limit, and all its processes are being ended.
    OverLimit(String),
    /// The program ended. Unless it was `alone`, `Gone` follows when the processes that it left have
    /// ended too.
    Exited {
        code: i32,
        alone: bool,
    },
    Gone,
}

/// The form of every answer of a supervisor or a broker.
pub type Answer<T> = Result<T, Failure>;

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

pub fn send(socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    send_with(socket, message, &[])
}

pub fn send_with(
    mut socket: &UnixStream,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let line = encode(message)?;
    let sent = send_start(socket, &line, descriptors)?;
    socket.write_all(&line[sent..])
}

/// Reads at least one byte, and the descriptors that came with it.
pub fn receive_start(socket: &UnixStream, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let got =
        retry_on_intr(|| recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut attached, flags))?;
    if got.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    if got.flags.contains(rustix::net::ReturnFlags::CTRUNC) {
        // The kernel had no room for the descriptors in this process.
        return Err(io::Error::from_raw_os_error(libc::EMFILE));
    }
    let mut descriptors = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    for descriptor in &descriptors {
        fcntl_setfd(descriptor, FdFlags::CLOEXEC)?;
    }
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

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use super::*;

    #[test]
    fn variables_arrive_whole_whether_or_not_they_are_text() {
        let spawn = Spawn {
            program: "bash".into(),
            arguments: Vec::new(),
            cwd: "/".into(),
            variables: vec![
                ("TEXT".to_owned(), "caf\u{e9}\n".into()),
                ("LATIN".to_owned(), OsString::from_vec(b"caf\xe9".into())),
            ],
            has_terminal: false,
        };
        let (sender, receiver) = UnixStream::pair().expect("sockets");
        send(&sender, &spawn).expect("it is sent");
        let (received, _) = receive::<Spawn>(&receiver).expect("it arrives");
        assert_eq!(received.variables, spawn.variables);
    }
}
