//! The calls that make, bind and connect sockets.
//!
//! A command reaches only the Unix sockets that the sandbox has made. Where the sandbox has no network
//! of its own, the same holds for TCP, apart from Oda's proxy, and nothing else can be sent.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, fcntl_getfl, fstat};
use rustix::io::Errno;
use rustix::process::Pid;

use super::caller::{Caller, Reply, checked};
use super::locate::{Located, locate, own_path};
use super::socket_access::SocketAccess;
use super::write_policy::{Change, WritePolicy};
use crate::os::platform::tcp_table::{listeners, socket_inode};
use crate::os::{Isolation, NetworkAccess, Sandbox};

pub const SOCKET_CALLS: &[i64] = &[
    libc::SYS_socket,
    libc::SYS_socketpair,
    libc::SYS_bind,
    libc::SYS_connect,
    libc::SYS_listen,
];

const CHECK_LASTS: Duration = Duration::from_secs(1);
const TYPE_BITS: i32 = 0xf;
/// How many of the latest listeners count as the sandbox's own, besides those that still listen.
const MAX_LISTENERS: usize = 4096;

pub struct Sockets {
    access: SocketAccess,
    /// Commands use the user's loopback, on which they must reach only their own servers.
    shares_loopback: bool,
    proxy_port: Option<u16>,
    reserved_ports: Vec<u16>,
    /// The port that a server got in place of a reserved one.
    moved_ports: HashMap<u16, u16>,
    /// By inode.
    own_listeners: HashMap<u64, PathBuf>,
    /// When each was last found to have only own listeners, and one of those.
    checked_ports: HashMap<u16, (Instant, u64)>,
    /// A handle on each, so that no other file can get its inode.
    own_socket_files: Vec<OwnedFd>,
    own_abstract_names: VecDeque<Vec<u8>>,
}

/// The bytes of a `sockaddr`.
struct Address(Vec<u8>);

enum Target<'a> {
    UnixPath(&'a Path),
    UnixAbstract(&'a [u8]),
    Internet(SocketAddr),
    Other,
}

impl Sockets {
    pub fn new(sandbox: &Sandbox, proxy_port: Option<u16>, supervisor: Pid) -> Self {
        Self {
            access: SocketAccess::find(supervisor),
            shares_loopback: sandbox.isolation != Isolation::Namespaces
                && sandbox.network != NetworkAccess::Machine,
            proxy_port,
            reserved_ports: sandbox.reserved_ports.clone(),
            moved_ports: HashMap::new(),
            own_listeners: HashMap::new(),
            checked_ports: HashMap::new(),
            own_socket_files: Vec::new(),
            own_abstract_names: VecDeque::new(),
        }
    }

    pub fn take_call(&mut self, caller: &Caller, policy: &mut WritePolicy) -> Result<Reply, Errno> {
        match caller.call {
            libc::SYS_socket => self.make(caller.integer(0), caller.integer(1), caller.integer(2)),
            libc::SYS_socketpair => check_pair(caller.integer(0), caller.integer(1)),
            libc::SYS_bind => self.bind(caller, policy),
            libc::SYS_connect => self.connect(caller, policy),
            _ => self.listen(caller),
        }
    }

    fn make(&mut self, family: i32, kind_and_flags: i32, protocol: i32) -> Result<Reply, Errno> {
        let kind = kind_and_flags & TYPE_BITS;
        let flags = kind_and_flags & !TYPE_BITS;
        let is_internet = family == libc::AF_INET || family == libc::AF_INET6;
        let is_tcp = kind == libc::SOCK_STREAM && (protocol == 0 || protocol == libc::IPPROTO_TCP);
        let is_unix_stream =
            family == libc::AF_UNIX && (kind == libc::SOCK_STREAM || kind == libc::SOCK_SEQPACKET);
        let is_allowed = is_unix_stream
            || (family == libc::AF_NETLINK && protocol == libc::NETLINK_ROUTE)
            || (is_internet && (is_tcp || !self.shares_loopback));

        let socket = if is_allowed {
            let is_confined = is_internet && self.shares_loopback;
            if !is_confined && !self.access.must_make_sockets() {
                return Ok(Reply::GoOn);
            }
            let socket = new_socket(family, kind_and_flags, protocol)?;
            if is_confined {
                confine_to_loopback(&socket)?;
            }
            socket
        } else if kind == libc::SOCK_DGRAM && (is_internet || family == libc::AF_UNIX) {
            // A datagram can name any receiver, unseen. But programs also open such a socket only to
            // ask about the interfaces, and for that one that can send nowhere will do.
            new_socket(libc::AF_UNIX, libc::SOCK_SEQPACKET | flags, 0)?
        } else {
            return Err(Errno::AFNOSUPPORT);
        };
        self.access.made(&socket)?;
        Ok(Reply::Descriptor {
            descriptor: socket,
            close_on_exec: flags & libc::SOCK_CLOEXEC != 0,
        })
    }

    fn bind(&mut self, caller: &Caller, policy: &mut WritePolicy) -> Result<Reply, Errno> {
        let address = Address::of(caller)?;
        let socket = self.access.take(caller).map_err(|error| {
            if error == Errno::ISCONN {
                Errno::INVAL
            } else {
                error
            }
        })?;
        let bound = match address.target() {
            Target::UnixPath(path) => self.bind_file(&socket, path, caller, policy),
            Target::UnixAbstract(name) => address.bind(&socket).map(|()| {
                self.own_abstract_names.truncate(MAX_LISTENERS - 1);
                self.own_abstract_names.push_front(name.to_vec());
            }),
            Target::Internet(wanted)
                if self.shares_loopback && self.reserved_ports.contains(&wanted.port()) =>
            {
                self.bind_other_port(&socket, &address, wanted.port(), policy)
            }
            Target::Internet(_) | Target::Other => address.bind(&socket).or_else(|_| {
                self.access.release_bound();
                address.bind(&socket)
            }),
        };
        self.access.put_back(socket, bound.is_ok())?;
        bound.map(|()| Reply::Done)
    }

    fn bind_file(
        &mut self,
        socket: &OwnedFd,
        path: &Path,
        caller: &Caller,
        policy: &mut WritePolicy,
    ) -> Result<(), Errno> {
        let Located::Entry(entry) = locate(caller, libc::AT_FDCWD, path, false)? else {
            return Err(Errno::ADDRINUSE);
        };
        policy.check(caller, &entry.path, Change::Write)?;
        caller.lend_umask();
        // Programs ask a socket for its name and pass that on, so it should be one that they can use.
        let leads_there = |name: &Path| {
            name.is_absolute()
                && name
                    .parent()
                    .and_then(|folder| folder.canonicalize().ok())
                    .as_deref()
                    == entry.path.parent()
        };
        let name = if leads_there(path) { path } else { &entry.path };
        Address::unix(name)
            .or_else(|_| Address::unix(&own_path(&entry.folder).join(&entry.name)))?
            .bind(socket)?;

        self.own_socket_files
            .retain(|file| fstat(file).is_ok_and(|found| found.st_nlink > 0));
        self.own_socket_files
            .push(Located::Entry(entry).into_object()?.handle);
        Ok(())
    }

    fn bind_other_port(
        &mut self,
        socket: &OwnedFd,
        address: &Address,
        wanted: u16,
        policy: &mut WritePolicy,
    ) -> Result<(), Errno> {
        // A server that listens on two addresses, or is started again, keeps its number if it can.
        let earlier = self.moved_ports.get(&wanted).copied().unwrap_or(0);
        address
            .with_port(earlier)
            .bind(socket)
            .or_else(|_| address.with_port(0).bind(socket))?;
        let got = SocketAddr::try_from(rustix::net::getsockname(socket)?)?.port();
        self.moved_ports.insert(wanted, got);
        policy.news.note(format!("port {wanted} is kept for Oda and model servers, so its server got {got}; commands reach it under both"));
        Ok(())
    }

    fn listen(&mut self, caller: &Caller) -> Result<Reply, Errno> {
        if self.own_listeners.len() >= MAX_LISTENERS {
            let still_there: HashSet<u64> =
                listeners().iter().map(|listener| listener.inode).collect();
            self.own_listeners
                .retain(|inode, _| still_there.contains(inode));
        }
        let descriptor = caller.descriptor_path(caller.integer(0));
        if let Some(inode) = socket_inode(&descriptor) {
            self.own_listeners.insert(inode, descriptor);
        }
        if self.access.must_make_sockets() {
            // From now on only the command may hold it.
            let _ = self.access.take(caller);
        }
        // Every socket of a command's may listen, and the kernel notes who called.
        Ok(Reply::GoOn)
    }

    fn connect(&mut self, caller: &Caller, policy: &mut WritePolicy) -> Result<Reply, Errno> {
        let mut address = Address::of(caller)?;
        // Keeps a socket's file open until it has been reached through that handle.
        let mut socket_file = None;
        match address.target() {
            Target::UnixPath(path) => {
                let file = self.allowed_socket_file(path, caller, policy)?;
                address = Address::unix(&own_path(&file))?;
                socket_file = Some(file);
            }
            Target::UnixAbstract(name)
                if !self.own_abstract_names.iter().any(|own| own == name) =>
            {
                return Err(Errno::CONNREFUSED);
            }
            Target::Internet(wanted) if self.shares_loopback => {
                address = address.with_port(self.allowed_port(wanted, policy)?)
            }
            Target::UnixAbstract(_) | Target::Internet(_) | Target::Other => {}
        }
        let socket = self.access.take(caller)?;
        let blocks = !fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        let connect = move || {
            let _open_until_now = socket_file;
            address.connect(&socket).map(|()| Reply::Done)
        };
        if blocks {
            Ok(Reply::Blocking(Box::new(|_| connect())))
        } else {
            connect()
        }
    }

    fn allowed_socket_file(
        &self,
        path: &Path,
        caller: &Caller,
        policy: &mut WritePolicy,
    ) -> Result<OwnedFd, Errno> {
        let object = locate(caller, libc::AT_FDCWD, path, true)?.into_object()?;
        let identity = |file: &OwnedFd| fstat(file).map(|found| (found.st_dev, found.st_ino));
        let wanted = identity(&object.handle)?;
        let is_own = self
            .own_socket_files
            .iter()
            .any(|own| identity(own) == Ok(wanted));
        if is_own
            || object
                .path
                .as_ref()
                .is_some_and(|path| policy.is_listed(path))
        {
            return Ok(object.handle);
        }
        // The C library asks these for every user's name, and then reads the files itself.
        if !["/run/nscd", "/run/systemd"].iter().any(|folder| {
            object
                .path
                .as_ref()
                .is_some_and(|path| path.starts_with(folder))
        }) {
            policy.news.note(format!(
                "the socket {} is not one of this sandbox's, so it cannot be reached",
                path.display()
            ));
        }
        // On this error, a server clears away a socket that an earlier sandbox has left.
        Err(Errno::CONNREFUSED)
    }

    fn allowed_port(&mut self, wanted: SocketAddr, policy: &mut WritePolicy) -> Result<u16, Errno> {
        let ip = wanted.ip().to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        let port = self
            .moved_ports
            .get(&wanted.port())
            .copied()
            .unwrap_or(wanted.port());
        if Some(port) == self.proxy_port && ip == Ipv4Addr::LOCALHOST {
            return Ok(port);
        }
        if self.was_just_checked(port) {
            return Ok(port);
        }
        let on_port: Vec<_> = listeners()
            .into_iter()
            .filter(|listener| listener.address.port() == port)
            .collect();
        if on_port.is_empty() {
            return Err(Errno::CONNREFUSED);
        }
        if on_port
            .iter()
            .any(|listener| !self.own_listeners.contains_key(&listener.inode))
        {
            policy.news.note(format!(
                "the server on port {port} is not one of this sandbox's, so it cannot be reached"
            ));
            return Err(Errno::CONNREFUSED);
        }
        self.checked_ports
            .insert(port, (Instant::now(), on_port[0].inode));
        Ok(port)
    }

    /// The kernel takes many milliseconds to list the listeners. While a command still holds the one
    /// that was found, nobody else can have taken its address.
    fn was_just_checked(&self, port: u16) -> bool {
        let Some((when, inode)) = self.checked_ports.get(&port) else {
            return false;
        };
        let descriptor = self.own_listeners.get(inode);
        when.elapsed() < CHECK_LASTS
            && descriptor.and_then(|descriptor| socket_inode(descriptor)) == Some(*inode)
    }
}

/// Either end of a datagram pair can send to any path.
fn check_pair(family: i32, kind_and_flags: i32) -> Result<Reply, Errno> {
    match (family, kind_and_flags & TYPE_BITS) {
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET) => Ok(Reply::GoOn),
        _ => Err(Errno::PROTONOSUPPORT),
    }
}

fn new_socket(family: i32, kind_and_flags: i32, protocol: i32) -> Result<OwnedFd, Errno> {
    // SAFETY: the call reads no memory, and returns a new descriptor.
    unsafe {
        Ok(OwnedFd::from_raw_fd(checked(libc::socket(
            family,
            kind_and_flags | libc::SOCK_CLOEXEC,
            protocol,
        ))?))
    }
}

/// Whatever address it is bound to, no other machine can then reach it. Undoing this takes a capability.
fn confine_to_loopback(socket: &OwnedFd) -> Result<(), Errno> {
    // SAFETY: the pointer is valid for the length that is given.
    let result = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_BINDTODEVICE,
            c"lo".as_ptr().cast(),
            3,
        )
    };
    checked(result).map(|_| ())
}

impl Address {
    const FAMILY_BYTES: usize = size_of::<libc::sa_family_t>();

    /// The call's second and third argument.
    fn of(caller: &Caller) -> Result<Self, Errno> {
        let length = caller.integer(2).cast_unsigned() as usize;
        if !(Self::FAMILY_BYTES..=size_of::<libc::sockaddr_storage>()).contains(&length) {
            return Err(Errno::INVAL);
        }
        caller.bytes(caller.arguments[1], length).map(Self)
    }

    fn unix(path: &Path) -> Result<Self, Errno> {
        let bytes = [
            &(libc::AF_UNIX as libc::sa_family_t).to_ne_bytes(),
            path.as_os_str().as_bytes(),
        ]
        .concat();
        if bytes.len() > size_of::<libc::sockaddr_un>() {
            Err(Errno::NAMETOOLONG)
        } else {
            Ok(Self(bytes))
        }
    }

    fn target(&self) -> Target<'_> {
        let (family, rest) = self.0.split_at(Self::FAMILY_BYTES);
        let internet = |ip: Option<IpAddr>| match (ip, rest.first_chunk()) {
            (Some(ip), Some(port)) => {
                Target::Internet(SocketAddr::new(ip, u16::from_be_bytes(*port)))
            }
            // The kernel refuses an address that is this short.
            _ => Target::Other,
        };
        match i32::from(u16::from_ne_bytes([family[0], family[1]])) {
            libc::AF_UNIX if rest.first().is_none_or(|first| *first == 0) => {
                Target::UnixAbstract(rest)
            }
            libc::AF_UNIX => {
                let path = rest.split(|&byte| byte == 0).next().unwrap_or(rest);
                Target::UnixPath(Path::new(OsStr::from_bytes(path)))
            }
            libc::AF_INET => internet(
                rest.get(2..)
                    .and_then(<[u8]>::first_chunk::<4>)
                    .map(|ip| Ipv4Addr::from(*ip).into()),
            ),
            libc::AF_INET6 => internet(
                rest.get(6..)
                    .and_then(<[u8]>::first_chunk::<16>)
                    .map(|ip| Ipv6Addr::from(*ip).into()),
            ),
            // To `bind`, a family of 0 means every IPv4 address.
            libc::AF_UNSPEC if rest.first_chunk().is_some_and(|port| *port != [0, 0]) => {
                internet(Some(Ipv4Addr::UNSPECIFIED.into()))
            }
            _ => Target::Other,
        }
    }

    /// For an internet address.
    fn with_port(&self, port: u16) -> Self {
        let mut bytes = self.0.clone();
        bytes[Self::FAMILY_BYTES..][..2].copy_from_slice(&port.to_be_bytes());
        Self(bytes)
    }

    fn bind(&self, socket: &OwnedFd) -> Result<(), Errno> {
        // SAFETY: the kernel copies that many bytes, whatever their alignment.
        checked(unsafe {
            libc::bind(
                socket.as_raw_fd(),
                self.0.as_ptr().cast(),
                self.0.len() as u32,
            )
        })
        .map(|_| ())
    }

    fn connect(&self, socket: &OwnedFd) -> Result<(), Errno> {
        // SAFETY: as for `bind`.
        checked(unsafe {
            libc::connect(
                socket.as_raw_fd(),
                self.0.as_ptr().cast(),
                self.0.len() as u32,
            )
        })
        .map(|_| ())
    }
}
