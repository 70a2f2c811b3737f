//! What idle chats cost, and what happens when the system runs short.

use std::fs;
use std::os::unix::process::CommandExt;

use oda_testkit::{Answer, WebServer, until};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::{assert_has, computer};

fn count(server: &WebServer, what: &str) -> usize {
    fs::read_dir(format!("/proc/{}/{what}", server.process.id()))
        .expect("the server runs")
        .count()
}

fn children(server: &WebServer) -> usize {
    let parent = format!("\nPPid:\t{}\n", server.process.id());
    let is_child = |entry: &fs::DirEntry| {
        fs::read_to_string(entry.path().join("status")).is_ok_and(|status| status.contains(&parent))
    };
    fs::read_dir("/proc")
        .expect("/proc")
        .flatten()
        .filter(is_child)
        .count()
}

/// Sets the soft limit, and returns the one that was there.
fn limit(server: &WebServer, resource: Resource, current: Option<u64>) -> Option<u64> {
    let maximum = rustix::process::getrlimit(resource).maximum;
    let server = Pid::from_child(&server.process);
    prlimit(Some(server), resource, Rlimit { current, maximum })
        .expect("a new limit")
        .current
}

fn echo_in_new_chat(oda: &oda_testkit::Computer, server: &WebServer) -> String {
    oda.model.then([
        Answer::bash("echo kept | tee $TMPDIR/note"),
        Answer::say("ok"),
    ]);
    let chat = server.new_chat();
    server.say(&chat, "go");
    assert_eq!(server.idle(&chat)["lastTurn"]["outcome"], "completed");
    assert_eq!(oda.model.last().results(), ["kept\n"]);
    chat
}

#[test]
fn idle_chats_keep_no_thread_process_or_descriptor_but_keep_their_scratch_files() {
    let oda = computer();
    let server = oda.serve();
    let first = echo_in_new_chat(&oda, &server);
    for _ in 0..9 {
        echo_in_new_chat(&oda, &server);
    }
    let threads = count(&server, "task");
    let descriptors = count(&server, "fd");
    for _ in 0..30 {
        echo_in_new_chat(&oda, &server);
    }
    until(|| count(&server, "task") <= threads + 2 && count(&server, "fd") <= descriptors + 2);
    until(|| children(&server) == 0);

    oda.model
        .then([Answer::bash("cat $TMPDIR/note"), Answer::say("ok")]);
    server.say(&first, "again");
    server.idle(&first);
    assert_eq!(oda.model.last().results(), ["kept\n", "kept\n"]);
}

#[test]
fn a_shortage_of_descriptors_is_named_and_never_offers_to_leave_the_sandbox() {
    let oda = computer();
    let server = oda.serve();
    let chat = echo_in_new_chat(&oda, &server);
    let mut results = String::new();
    for spare in 0..8 {
        let gate = oda_testkit::Gate::default();
        let requests = oda.model.requests().len();
        oda.model
            .then([Answer::bash("echo ran").held(&gate), Answer::say("ok")]);
        server.say(&chat, "go");
        until(|| oda.model.requests().len() > requests);
        let usual = limit(
            &server,
            Resource::Nofile,
            Some(count(&server, "fd") as u64 + spare),
        );
        gate.open();
        let is_over = |view: &Value| view["status"] == "idle" || !view["asking"].is_null();
        until(|| is_over(&server.request("GET", &chat, Value::Null).1));
        limit(&server, Resource::Nofile, usual);

        let view = server.get(&chat);
        assert_eq!(view["asking"], Value::Null);
        results += &format!(
            "{} {:?}",
            view["notices"],
            oda.model.last().results().last()
        );
    }
    assert_has(&results, &["short of open files"]);
    assert!(
        !results.contains("no sandbox") && !results.contains("disk"),
        "{results}"
    );
}

#[test]
fn at_the_process_limit_a_request_is_refused_with_the_cause_and_later_ones_work() {
    const NOBODY: u32 = 65534;
    let oda = computer();
    let mut command = oda.command(&["web", "--port", "0", "--no-open"]);
    // The limit does not bind root.
    if rustix::process::geteuid().is_root() {
        let program = oda.home.join("oda");
        fs::copy(env!("CARGO_BIN_EXE_oda"), &program).unwrap();
        let mut chown = std::process::Command::new("chown");
        assert!(
            chown
                .arg("-R")
                .arg(NOBODY.to_string())
                .arg(oda.home.parent().unwrap())
                .status()
                .unwrap()
                .success()
        );
        let mut copy = std::process::Command::new(program);
        copy.args(command.get_args())
            .env_clear()
            .env("ODA_HOME", &oda.home)
            .current_dir(&oda.work)
            .uid(NOBODY)
            .gid(NOBODY);
        command = copy;
    }
    let server = WebServer::start(command);
    let chat = server.new_chat();
    let set_limit = |soft: &str| {
        let mut command = std::process::Command::new("prlimit");
        command
            .arg(format!("--pid={}", server.process.id()))
            .arg(format!("--nproc={soft}:"));
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        assert!(command.status().unwrap().success());
    };

    set_limit("1");
    let (status, answer) = server.request("GET", "/sessions", Value::Null);
    assert_eq!(status, 503);
    assert_eq!(answer["error"]["code"], "oda/shortage");

    let hard = rustix::process::getrlimit(Resource::Nproc).maximum;
    set_limit(&hard.map_or("unlimited".to_owned(), |hard| hard.to_string()));
    server.ok("GET", "/sessions", Value::Null);
    server.ok(
        "PUT",
        &format!("{chat}/settings"),
        json!({ "effort": "low" }),
    );
}

#[test]
fn the_diagnostic_log_tells_a_turn_without_its_text_and_the_doctor_names_it() {
    let oda = computer();
    oda.model.then([
        Answer::bash("echo private-output"),
        Answer::error(400, "private-error"),
    ]);
    oda.run("private-prompt", 1);
    let path = oda.home.join("diagnostics.log");
    let log = fs::read_to_string(&path).unwrap();
    assert_has(&log, &["turn started", "turn ended", "model/failed"]);
    assert!(!log.contains("private"), "{log}");
    let report = oda.command(&["doctor"]).output().unwrap().stdout;
    assert_has(&String::from_utf8_lossy(&report), &[path.to_str().unwrap()]);
}
