//! Measures the first frame and the CPU of an idle chat. It judges nothing; docs/terminal.md has the command.

use std::fs;
use std::time::{Duration, Instant};

use oda_testkit::Computer;

use crate::pty::Terminal;

const STARTS: usize = 21;
const IDLE: Duration = Duration::from_secs(10);

/// The time that the scheduler has given to the threads that are alive.
fn cpu_by_thread(process: u32) -> Vec<(std::ffi::OsString, u64)> {
    let threads = fs::read_dir(format!("/proc/{process}/task"))
        .expect("Linux")
        .flatten();
    let times = threads.filter_map(|thread| {
        let stat = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        Some((thread.file_name(), stat.split(' ').next()?.parse().ok()?))
    });
    times.collect()
}

#[test]
#[ignore = "a measurement"]
fn first_frame_and_idle_cpu() {
    let computer =
        Computer::new(std::env::var("ODA_BINARY").unwrap_or(env!("CARGO_BIN_EXE_oda").to_owned()));
    computer.run("hello", 0);
    for place in ["alone", "joined"] {
        let _server = (place == "joined").then(|| computer.serve());
        for arguments in [&["chat"][..], &["chat", "--continue"]] {
            let start = || {
                let began = Instant::now();
                let terminal = Terminal::start(&computer.command(arguments));
                while !terminal.bytes().contains("Message Oda") {
                    assert!(began.elapsed() < IDLE, "no frame came");
                    std::thread::sleep(Duration::from_micros(200));
                }
                (began.elapsed(), terminal)
            };
            let mut times: Vec<_> = (0..STARTS).map(|_| start().0).collect();
            times.sort();
            let (_, terminal) = start();
            std::thread::sleep(Duration::from_secs(1));
            let (before, written) = (cpu_by_thread(terminal.process.id()), terminal.bytes().len());
            std::thread::sleep(IDLE);
            let earlier = |thread| {
                before
                    .iter()
                    .find(|(id, _)| *id == thread)
                    .map_or(0, |(_, time)| *time)
            };
            let used = cpu_by_thread(terminal.process.id())
                .into_iter()
                .map(|(thread, time)| time - earlier(thread));
            println!(
                "{place}, oda {}: first frame {:.1?} (median), {:.1?} (worst); idle for {IDLE:?}: {:.1?} of CPU, {} bytes drawn",
                arguments.join(" "),
                times[STARTS / 2],
                times[STARTS - 1],
                Duration::from_nanos(used.sum()),
                terminal.bytes().len() - written,
            );
        }
    }
}
