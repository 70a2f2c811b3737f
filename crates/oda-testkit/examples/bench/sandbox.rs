//! What the sandbox adds to work with many files, and to a download.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;

use oda_testkit::{Answer, Computer};

use crate::{median, report, with_window};

const FILES: usize = 5000;
const DOWNLOAD_MIB: usize = 200;

/// Serves zeros as fast as loopback takes them, and returns its port.
fn serve_download() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let port = listener.local_addr().expect("an address").port();
    std::thread::spawn(move || {
        let mebibyte = vec![0; 1 << 20];
        for mut stream in listener.incoming().flatten() {
            let head = format!(
                "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
                DOWNLOAD_MIB << 20
            );
            let _ = stream
                .read(&mut [0; 4096])
                .and_then(|_| stream.write_all(head.as_bytes()));
            let _ = (0..DOWNLOAD_MIB).try_for_each(|_| stream.write_all(&mebibyte));
        }
    });
    port
}

/// The median of the milliseconds that bash measures for `script`.
fn ms_of(oda: &Computer, script: &str, flags: &[&str]) -> f64 {
    median((0..5).map(|_| {
        oda.model.then([Answer::bash(&format!(
            "TIMEFORMAT=%R; time {{ {script}; }}"
        ))]);
        oda.oda(&[&["run", "go"], flags].concat(), 0);
        let seconds = oda.model.last().results()[0]
            .lines()
            .next()
            .and_then(|line| line.parse::<f64>().ok());
        seconds.expect("nothing but a time") * 1e3
    }))
}

pub fn work(program: &Path) {
    let oda = with_window(program, 128_000);
    let host = format!("localhost:{}", serve_download());
    let files = format!("mkdir d; for i in {{1..{FILES}}}; do echo >d/$i; done; rm -r d");
    let download = format!("curl -fsS -o /dev/null http://{host}");
    for (how, flags) in [
        ("in the sandbox", ["--allow-host", &host]),
        ("outside", ["--permissions", "full"]),
    ] {
        report(
            format!("write and remove {FILES} files, {how}"),
            ms_of(&oda, &files, &flags),
            "ms",
        );
        report(
            format!("{DOWNLOAD_MIB} MiB from loopback, {how}"),
            ms_of(&oda, &download, &flags),
            "ms",
        );
    }
}
