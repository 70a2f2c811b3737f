//! Sockets and processes: a command reaches its own, and no others.

use std::io::Read;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::*;

fn connect_unix(path: &str) -> String {
    python(&format!(
        "import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
    ))
}

/// Starts a job that answers "hello" on `port`, or on any if that is 0.
async fn serve(chat: &Chat, port: u16) {
    let code = format!(
        "import socket\ns = socket.create_server(('127.0.0.1', {port}))\nwhile True: c = s.accept()[0]; c.send(b'hello'); c.close()"
    );
    ok(chat
        .call(
            "bash",
            json!({"command": python(&code), "background": true}),
        )
        .await);
    until(|| {
        chat.jobs
            .lock()
            .unwrap()
            .last()
            .is_some_and(|job| job.ended.is_some() || !job.servers.is_empty())
    })
    .await;
}

fn greeting(url: &str) -> std::io::Result<String> {
    let mut text = String::new();
    TcpStream::connect(url.trim_start_matches("http://"))?.read_to_string(&mut text)?;
    Ok(text)
}

#[test]
fn the_users_sockets_cannot_be_reached() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let name = chat.root.display().to_string();
        let _abstract =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let _files = ["../outside.sock", "inside.sock"]
            .map(|name| UnixListener::bind(chat.work.join(name)).unwrap());
        let port = tcp.local_addr().unwrap().port();
        let attempts = [
            format!("exec 3<>/dev/tcp/127.0.0.1/{port}"),
            python(&format!(
                "import socket; socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {port}))"
            )),
            connect_unix("../outside.sock"),
            connect_unix("inside.sock"),
            connect_unix(&format!("\\0{name}")),
        ];
        refused(&chat, &attempts.each_ref().map(String::as_str)).await;
        chat.bash(&format!(
            "echo x >/dev/udp/127.0.0.1/{}",
            udp.local_addr().unwrap().port()
        ))
        .await;
        tcp.set_nonblocking(true)
            .and(udp.set_nonblocking(true))
            .unwrap();
        assert!(tcp.accept().is_err() && udp.recv(&mut [0]).is_err());
    });
}

#[test]
fn own_unix_sockets_shared_memory_and_terminals_work() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        let code = "import multiprocessing as m, os, pty, socket
for address in ['own', os.environ['TMPDIR'] + '/own', '\\0own' + os.getcwd()]:
    server = socket.socket(socket.AF_UNIX); server.bind(address); server.listen()
    client = socket.socket(socket.AF_UNIX); client.connect(address); client.send(b'x')
    assert server.accept()[0].recv(1) == b'x'
with m.Manager() as manager, m.Pool(2) as pool:
    print(manager.list(pool.map(abs, [-1, -2])))
pty.spawn(['test', '-t', '0'])";
        assert_eq!(ok(chat.bash(&python(code)).await), "[1, 2]\n");
    });
}

#[test]
fn the_config_can_allow_one_unix_socket() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| {
            options.sandbox.writable = vec!["../allowed.sock".into()]
        });
        let _socket = UnixListener::bind(chat.root.join("allowed.sock")).unwrap();
        ok(chat.bash(&connect_unix("../allowed.sock")).await);
    });
}

#[test]
fn the_config_can_give_the_machines_network() {
    in_each_system(async || {
        let chat = chat_with(Workspace, |options| options.sandbox.network = Some(true));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        ok(chat
            .bash(&format!(
                "exec 3<>/dev/tcp/127.0.0.1/{}",
                listener.local_addr().unwrap().port()
            ))
            .await);
        let _socket = UnixListener::bind(chat.root.join("outside.sock")).unwrap();
        refused(&chat, &[&connect_unix("../outside.sock")]).await;
    });
}

#[test]
fn a_jobs_server_is_reached_by_commands_and_by_the_user_while_it_runs() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        serve(&chat, 0).await;
        let server = chat.jobs.lock().unwrap()[0].servers[0].clone();
        assert_eq!(
            ok(chat
                .bash(&format!("cat </dev/tcp/127.0.0.1/{}; echo", server.port))
                .await),
            "hello\n"
        );
        let url = server.url.clone();
        assert_eq!(
            oda_tools::on_thread(move || greeting(&url))
                .await
                .unwrap()
                .unwrap(),
            "hello"
        );
        assert!(ok(chat.call("jobs", json!({"action": "list"})).await).contains(&server.url));
        ok(chat.call("jobs", json!({"action": "end", "id": 1})).await);
        until(|| TcpStream::connect(server.url.trim_start_matches("http://")).is_err()).await;
    });
}

#[test]
fn a_reserved_port_is_never_a_commands() {
    in_each_system(async || {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let chat = chat_with(Workspace, |options| options.reserved_ports = vec![port]);
        serve(&chat, port).await;
        let servers = chat.jobs.lock().unwrap()[0].servers.clone();
        assert!(!servers[0].url.ends_with(&format!(":{port}")));
        assert_eq!(
            ok(chat.bash(&format!("cat </dev/tcp/127.0.0.1/{port}")).await)
                .lines()
                .next(),
            Some("hello")
        );
    });
}

#[test]
fn commands_have_no_rights_and_no_hold_on_other_processes() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        let mut outside = std::process::Command::new("sleep")
            .arg("60")
            .env("SEEN", "dummy")
            .spawn()
            .unwrap();
        let id = outside.id();
        refused(
            &chat,
            &[
                &format!("kill {id}"),
                &format!("grep SEEN=dummy /proc/{id}/environ"),
                &format!("prlimit --pid {id} --nofile=1"),
            ],
        )
        .await;
        assert!(outside.try_wait().unwrap().is_none());
        outside.kill().and(outside.wait()).unwrap();
        let rights = ok(chat
            .bash("sleep 60 & kill $! && wait; grep -E '^(CapEff|NoNewPrivs)' /proc/self/status")
            .await);
        assert!(
            ["0000000000000000", "000000000000000b"]
                .iter()
                .any(|set| rights == format!("CapEff:\t{set}\nNoNewPrivs:\t1\n")),
            "{rights}"
        );
    });
}
