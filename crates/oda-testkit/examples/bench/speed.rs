//! Launch, steps, and the answer to a send and a Stop, beside what the machine costs at the least.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::Instant;

use oda_testkit::{Answer, Computer, Gate, HANG};
use serde_json::{Value, json};

use crate::{median, memory, ms_between, report, timed, with_window};

pub const COMMAND: &str = "head -c 2000 text";

pub fn write_text(oda: &Computer) {
    fs::write(
        oda.work.join("text"),
        "a line of \"text\", much like one of source code\n".repeat(50),
    )
    .expect("a file");
}

fn sync_ms(oda: &Computer) -> f64 {
    let mut file = File::create(oda.home.join("floor")).expect("a file");
    timed(200, || {
        file.write_all(&[1; 4096])
            .and_then(|()| file.sync_data())
            .expect("a sync")
    })
}

pub struct Turn {
    pub launch_ms: f64,
    /// From each request to the next.
    steps_ms: Vec<f64>,
    peak_mib: f64,
    proportional_mib: f64,
}

/// Has the model run `steps` commands, and then wait at `gate`. Gives the time of each request.
fn script_steps(oda: &Computer, steps: usize, gate: &Gate) -> mpsc::Receiver<Instant> {
    let (sender, arrivals) = mpsc::channel();
    let mut count = 0;
    let last = Answer::say("done").held(gate);
    oda.model.otherwise(move |_| {
        count += 1;
        sender.send(Instant::now()).expect("the benchmark listens");
        if count <= steps {
            Answer::bash(&format!("{COMMAND} # {count}"))
        } else {
            last.clone()
        }
    });
    arrivals
}

fn ms_between_each(times: &[Instant]) -> Vec<f64> {
    times
        .windows(2)
        .map(|pair| ms_between(pair[0], pair[1]))
        .collect()
}

/// One `oda run` of `steps` commands.
pub fn turn(oda: &Computer, arguments: &[&str], steps: usize) -> Turn {
    let gate = Gate::default();
    let arrivals = script_steps(oda, steps, &gate);
    let start = Instant::now();
    let mut running = oda.start(&[&["run"], arguments, &["go"]].concat());
    let arrivals: Vec<_> = arrivals.iter().take(steps + 1).collect();
    let peak_mib = memory::peak_mib(running.id());
    let proportional_mib = memory::proportional_mib(running.id());
    gate.open();
    assert!(
        running.exit_code() == Some(0)
            && oda.model.last().text().matches("a line of").count() >= steps
    );
    Turn {
        launch_ms: ms_between(start, arrivals[0]),
        steps_ms: ms_between_each(&arrivals),
        peak_mib,
        proportional_mib,
    }
}

pub fn turns(program: &Path) {
    let oda = with_window(program, 100_000_000);
    write_text(&oda);
    let bash_ms = timed(200, || {
        Command::new("/bin/bash")
            .args(["-c", COMMAND])
            .current_dir(&oda.work)
            .env_clear()
            .output()
            .expect("bash")
    });
    report(
        "floor of a step: one bash and two syncs",
        bash_ms + 2.0 * sync_ms(&oda),
        "ms",
    );
    report(
        "launch to first request",
        median((0..21).map(|_| turn(&oda, &[], 0).launch_ms)),
        "ms",
    );
    let long = turn(&oda, &[], 200);
    report("step, over 200", median(long.steps_ms), "ms");
    report(
        "peak memory, summed over Oda's processes",
        long.peak_mib,
        "MiB",
    );
    report(
        "memory at the end, shared pages counted once",
        long.proportional_mib,
        "MiB",
    );
    report(
        "resume after 200 steps",
        median((0..11).map(|_| turn(&oda, &["--continue"], 0).launch_ms)),
        "ms",
    );
    report(
        "step, over 200, without the sandbox",
        median(turn(&oda, &["--permissions", "full"], 200).steps_ms),
        "ms",
    );
    report(
        "size of the program",
        fs::metadata(program).expect("the program").len() as f64 / 1e6,
        "MB",
    );
}

/// The same steps as the page has them run: through the server, with a reader on the chat's events.
pub fn app(program: &Path) {
    let oda = with_window(program, 100_000_000);
    write_text(&oda);
    let launches = (0..21).map(|_| {
        let start = Instant::now();
        let server = oda.serve();
        server.get("/sessions");
        ms_between(start, Instant::now())
    });
    report(
        "launch to the server's first answer",
        median(launches),
        "ms",
    );

    let gate = Gate::default();
    let arrivals = script_steps(&oda, 200, &gate);
    let server = oda.serve();
    let chat = server.new_chat();
    let mut events = server.events(&chat, "0");
    let reader = std::thread::spawn(move || {
        events.any(|event| event["entries"][0]["outcome"] == "completed")
    });
    server.say(&chat, "go");
    let arrivals: Vec<_> = arrivals.iter().take(201).collect();
    let proportional_mib = memory::proportional_mib(server.process.id());
    gate.open();
    assert!(reader.join().expect("the reader ends"));
    report("step, over 200", median(ms_between_each(&arrivals)), "ms");
    report(
        "memory at the end, shared pages counted once",
        proportional_mib,
        "MiB",
    );
}

pub fn extremes(program: &Path) {
    let oda = with_window(program, 100_000_000);
    write_text(&oda);
    report(
        "step, at the end of 2,000",
        median(turn(&oda, &[], 2000).steps_ms.split_off(1980)),
        "ms",
    );

    let gate = Gate::default();
    oda.model.then([
        Answer::bash("yes | head -c 1000000000"),
        Answer::say("done").held(&gate),
    ]);
    let running = oda.start(&["run", "go"]);
    oda_testkit::until(|| oda.model.last().text().contains("y\\ny\\n"));
    report(
        "peak memory with 1 GB of output",
        memory::peak_mib(running.id()),
        "MiB",
    );
}

pub fn latency(program: &Path) {
    let oda = with_window(program, 1_000_000);
    let never = Gate::default();
    oda.model.otherwise(move |_| Answer::default().held(&never));
    let server = oda.serve();
    let chat = server.new_chat();
    report("one sync", sync_ms(&oda), "ms");
    let to_idle = (0..100).map(|_| {
        let sent = timed(1, || server.say(&chat, "hello"));
        server.ok("POST", &format!("{chat}/stop"), Value::Null);
        sent
    });
    report("send acknowledged, to an idle chat", median(to_idle), "ms");
    report(
        "send acknowledged, into the queue",
        timed(100, || server.say(&chat, "hello")),
        "ms",
    );

    let chat = server.new_chat();
    let mut events = server.events(&chat, "0");
    let stops: Vec<_> = (0..30)
        .map(|_| {
            oda.model
                .then([Answer::bash(&format!("trap '' TERM; {HANG}"))]);
            server.say(&chat, "go");
            oda.until_started();
            fs::remove_file(oda.work.join("started")).expect("the marker");
            timed(1, || {
                server.ok("POST", &format!("{chat}/stop"), json!({}));
                assert!(events.any(|event| event["entries"][0]["outcome"] == "stopped"));
            })
        })
        .collect();
    report(
        "Stop to the turn's end, for a command that ignores TERM",
        median(stops.iter().copied()),
        "ms",
    );
    report(
        "the slowest of 30",
        stops.into_iter().fold(0.0, f64::max),
        "ms",
    );
}

/// How much later a screen that has joined sees an event than one on the holder itself.
pub fn joined(program: &Path) {
    let oda = Computer::new(program);
    let (holder, second) = (oda.serve(), oda.serve());
    let chat = holder.new_chat();
    oda.model.then([Answer::bash(HANG)]);
    holder.say(&chat, "go");
    oda.until_started();
    second.ok("POST", &format!("{chat}/join"), json!({}));
    let arrivals = [&holder, &second].map(|server| {
        let (sender, arrivals) = mpsc::channel();
        let events = server.events(&chat, "");
        std::thread::spawn(move || {
            events
                .into_iter()
                .try_for_each(|_| sender.send(Instant::now()))
        });
        arrivals.recv().expect("the first view");
        arrivals
    });
    let lags: Vec<f64> = (0..200)
        .map(|number| {
            holder.ok("PATCH", &chat, json!({ "title": number.to_string() }));
            let [direct, joined] = arrivals
                .each_ref()
                .map(|arrivals| arrivals.recv().expect("a view"));
            joined.saturating_duration_since(direct).as_secs_f64() * 1000.0
        })
        .collect();
    report(
        "a joined screen is behind by, at worst",
        lags.iter().copied().fold(0.0, f64::max),
        "ms",
    );
    report("a joined screen is behind by", median(lags), "ms");
}
