//! Making the servers of a job reachable on the user's loopback.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use oda_core::JobServer;
use tokio::io::copy_bidirectional_with_sizes;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::proxy::{COPY_BYTES, accept_next};
use crate::on_thread;
use crate::os::Launcher;

/// For one job, and for one of its servers.
const MAX_SERVERS: usize = 16;
const MAX_CONNECTIONS: usize = 128;

/// A sandbox with a network of its own, and the ports that its servers must not get outside it.
pub struct Forwarded {
    pub launcher: Arc<Launcher>,
    pub reserved_ports: Vec<u16>,
}

struct Forwarding {
    inside: SocketAddr,
    outside: SocketAddr,
    /// Dropping it closes the port.
    task: JoinSet<()>,
}

/// Follows where a job listens, and tells of each change. Without `forwarded`, the job's ports are
/// the machine's own. It ends only by being dropped.
pub async fn forward_servers(
    mut listening: watch::Receiver<Vec<SocketAddr>>,
    forwarded: Option<Forwarded>,
    tell: impl Fn(Vec<JobServer>),
) {
    let mut open: BTreeMap<u16, Forwarding> = BTreeMap::new();
    while listening.changed().await.is_ok() {
        let wanted = by_port(&listening.borrow_and_update());
        let closed: Vec<_> = open
            .extract_if(.., |port, old| wanted.get(port) != Some(&old.inside))
            .collect();
        for (_, mut forwarding) in closed {
            forwarding.task.shutdown().await;
        }
        for (port, inside) in wanted {
            if !open.contains_key(&port)
                && let Ok(forwarding) = Forwarding::start(inside, forwarded.as_ref()).await
            {
                open.insert(port, forwarding);
            }
        }
        let server = |forwarding: &Forwarding| JobServer {
            port: forwarding.inside.port(),
            url: format!("http://{}", forwarding.outside),
        };
        tell(open.values().map(server).collect());
    }
    std::future::pending().await
}

/// For each port, the address at which to connect to it. IPv4 is preferred.
fn by_port(listening: &[SocketAddr]) -> BTreeMap<u16, SocketAddr> {
    let mut addresses = listening.to_vec();
    addresses.sort_by_key(|address| (address.port(), address.is_ipv6()));
    addresses.dedup_by_key(|address| address.port());
    let reachable = |address: SocketAddr| {
        let ip = match address.ip().to_canonical() {
            IpAddr::V4(ip) if ip.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(ip) if ip.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        (address.port(), SocketAddr::new(ip, address.port()))
    };
    addresses
        .into_iter()
        .take(MAX_SERVERS)
        .map(reachable)
        .collect()
}

impl Forwarding {
    async fn start(inside: SocketAddr, forwarded: Option<&Forwarded>) -> io::Result<Self> {
        let mut task = JoinSet::new();
        let Some(forwarded) = forwarded else {
            return Ok(Self {
                inside,
                outside: inside,
                task,
            });
        };
        let listener = listen_outside(inside.port(), &forwarded.reserved_ports).await?;
        let outside = listener.local_addr()?;
        task.spawn(relay(listener, inside, forwarded.launcher.clone()));
        Ok(Self {
            inside,
            outside,
            task,
        })
    }
}

/// On the same port if that is free and not reserved, and else on any that is.
async fn listen_outside(port: u16, reserved: &[u16]) -> io::Result<TcpListener> {
    if !reserved.contains(&port)
        && let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
    {
        return Ok(listener);
    }
    loop {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        if !reserved.contains(&listener.local_addr()?.port()) {
            return Ok(listener);
        }
    }
}

async fn relay(listener: TcpListener, inside: SocketAddr, launcher: Arc<Launcher>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            user = accept_next(&listener), if connections.len() < MAX_CONNECTIONS => {
                connections.spawn(relay_one(user, inside, launcher.clone()));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn relay_one(
    mut user: TcpStream,
    inside: SocketAddr,
    launcher: Arc<Launcher>,
) -> io::Result<()> {
    let socket = on_thread(move || launcher.socket_inside(inside)).await??;
    let mut server = TcpSocket::from_std_stream(socket).connect(inside).await?;
    server.set_nodelay(true)?;
    copy_bidirectional_with_sizes(&mut user, &mut server, COPY_BYTES, COPY_BYTES).await?;
    Ok(())
}
