//! Goals and helpers, through `oda run`.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use oda_testkit::{Answer, Gate, HANG, until};
use serde_json::{Value, json};

use crate::{assert_has, complete, computer};

#[test]
fn a_goal_of_200_rounds_survives_50_kills_and_runs_no_command_twice() {
    let (oda, mut rng) = (computer(), fastrand::Rng::with_seed(200));
    let (mut commands, mut last_round) = (0, 0);
    // The model hangs in this round, or a fast machine would finish the goal with kills to spare.
    let (hang_round, reached_round) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let (hang, reached) = (hang_round.clone(), reached_round.clone());
    oda.model.forget_requests();
    oda.model.otherwise(move |seen| {
        let opening = seen.text().rsplit_once("[Goal round ").unwrap().1;
        let round = opening.split(' ').next().unwrap().parse().unwrap();
        reached.fetch_max(round, SeqCst);
        match (std::mem::replace(&mut last_round, round) == round, round) {
            _ if round >= hang.load(SeqCst) => Answer::default().held(&Gate::default()),
            (true, _) => Answer::say("done"),
            (false, 200) => complete(),
            (false, _) => {
                commands += 1;
                Answer::bash(&format!("echo {commands} >> ran"))
            }
        }
    });
    let run = ["run", "--session", "a", "/goal --check 'test -s ran' count"];
    let log = || fs::read_to_string(oda.log("a")).unwrap_or_default();
    for last in (2..200).step_by(4) {
        hang_round.store(last, SeqCst);
        let grown = log().len() as u64 + rng.u64(..5000);
        let _running = oda.start(&run);
        until(|| {
            reached_round.load(SeqCst) >= last
                || fs::metadata(oda.log("a")).is_ok_and(|log| log.len() > grown)
        });
        // Not a wait for anything: it moves the kill off the moment of a write.
        std::thread::sleep(Duration::from_micros(rng.u64(..3000)));
    }
    hang_round.store(u32::MAX, SeqCst);
    assert_has(
        &oda.oda(&run, 0).1,
        &["── Round 200 of 256", "── Goal completed in round 200"],
    );

    let records: Vec<Value> = log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        records
            .iter()
            .filter_map(|record| record["opening"]["round"].as_u64())
            .eq(1..=200)
    );
    assert!(
        records
            .iter()
            .filter(|record| record["outcome"] == "interrupted")
            .count()
            > 10,
        "the kills missed the work"
    );
    let ran = fs::read_to_string(oda.work.join("ran")).unwrap();
    assert_eq!(
        ran.lines().collect::<BTreeSet<_>>().len(),
        ran.lines().count(),
        "a command ran twice"
    );
    for number in ran.lines() {
        let made = records.iter().find(|record| {
            record["reply"]["calls"][0]["arguments"]
                .as_str()
                .is_some_and(|text| text.contains(&format!("echo {number} ")))
        });
        let call = format!(
            "{}.0",
            made.expect("every command that ran is in the log")["step"]
        );
        assert!(
            records
                .iter()
                .any(|record| record["type"] == "callStarted" && record["call"] == call),
            "{number} is not marked as started"
        );
    }
}

#[test]
fn a_supervisors_command_says_how_the_goal_stands_each_time() {
    let oda = computer();
    oda.model.then([
        Answer::bash(HANG),
        Answer::bash("true"),
        Answer::say("more to do"),
    ]);
    let mut running = oda.start(&["run", "--session", "a", "/goal --rounds 2 paint"]);
    oda.until_started();
    running.signal("INT");
    assert_eq!(running.exit_code(), Some(130));
    assert_has(
        &oda.run("/goal --rounds 2 paint", 2).1,
        &["paused", "/goal resume"],
    );
    assert_has(
        &oda.run("/goal resume", 3).0,
        &["The goal is blocked", "/goal edit --rounds"],
    );
    oda.run("/goal --rounds 2 paint", 3);
    assert_has(&oda.run("/goal", 0).0, &["Goal (blocked): paint", "2 of 2"]);
    assert_eq!(oda.model.requests().len(), 3);
}

#[test]
fn a_helper_works_in_its_own_log_and_counts_toward_the_budget() {
    let oda = computer();
    oda.model
        .then([Answer::call("helper", json!({ "task": "look around" }))]);
    oda.model.otherwise(|_| Answer::bash("echo looking"));
    oda.run("/goal --tokens 9000 paint the fence", 3);
    let requests = oda.model.requests();
    assert!(
        requests[1].said().contains("look around")
            && !requests[1].text().contains("paint the fence")
    );
    let tokens: Vec<_> = requests
        .iter()
        .map(|request| request.text().len() as u64 / 4 + 10)
        .collect();
    let goal = &oda.view("a")["goal"];
    assert_eq!(
        goal["spent"]["usage"]["input"].as_u64().unwrap()
            + goal["spent"]["usage"]["output"].as_u64().unwrap(),
        tokens.iter().sum::<u64>()
    );
    assert!(
        goal["blocker"]["code"] == "budget"
            && tokens[..tokens.len() - 1].iter().sum::<u64>() < 9000
    );

    assert_eq!(
        (
            oda.oda(&["sessions", "list"], 0).0.lines().count(),
            fs::read_dir(oda.home.join("sessions")).unwrap().count()
        ),
        (1, 2)
    );
    oda.oda(&["sessions", "delete", "a"], 0);
    assert_eq!(fs::read_dir(oda.home.join("sessions")).unwrap().count(), 0);
}

#[test]
fn a_helper_ends_with_its_parent_and_what_it_did_is_the_evidence() {
    for (signal, parts) in [
        (
            "KILL",
            &[
                "TOOL_OUTCOME_UNKNOWN",
                "touch one (done)",
                "outcome unknown",
            ][..],
        ),
        ("TERM", &["TOOL_OUTCOME_UNKNOWN", "touch one (done)"]),
        ("INT", &["Error: tool call aborted"]),
    ] {
        let oda = computer();
        oda.model.then([
            Answer::call("helper", json!({ "task": "look" })),
            Answer::bash("touch one"),
            Answer::bash(HANG),
        ]);
        let mut running = oda.start(&["run", "--session", "a", "go"]);
        oda.until_started();
        running.signal(signal);
        running.exit_code();
        oda.run("next", 0);
        assert_has(&oda.model.last().results()[0], parts);
    }
}

#[test]
fn a_job_wakes_a_waiting_goal() {
    let oda = computer();
    let job = Answer::call(
        "bash",
        json!({ "command": "until [ -e go ]; do sleep 0.01; done", "background": true }),
    );
    oda.model.then([
        job.and_call("update_goal", json!({ "action": "wait" })),
        complete(),
    ]);
    let mut running = oda.start(&["run", "--session", "a", "/goal watch"]);
    until(|| fs::read_to_string(oda.log("a")).is_ok_and(|log| log.contains("turnEnded")));
    assert_eq!(oda.model.requests().len(), 1);
    fs::write(oda.work.join("go"), "").unwrap();
    assert_eq!(running.exit_code(), Some(0));
    assert_has(
        &oda.model.requests()[1].said(),
        &["[Job 1 ended", "round 2"],
    );
}
