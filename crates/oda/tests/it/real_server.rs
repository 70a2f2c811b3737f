//! The whole program against a server that Oda's authors did not write. `docs/testing.md` says how to start one.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use oda_testkit::{Computer, RunningOda, until};

use crate::{assert_has, computer};

const LONG: &str = "Write a long story about a lighthouse.";

fn with_protocol(protocol: &str, more: &str) -> Computer {
    let (oda, url) = (
        computer(),
        std::env::var("ODA_TEST_URL").expect("ODA_TEST_URL names the server, up to /v1"),
    );
    let config = format!(
        "model = \"real/model\"\n[providers.real]\nprotocol = \"{protocol}\"\nbase_url = \"{url}\"\n{more}"
    );
    fs::write(oda.home.join("config.toml"), config).expect("a config file");
    oda
}

fn mid_reply(oda: &Computer) -> (RunningOda, impl Read + use<>) {
    let mut running = RunningOda(
        oda.command(&["run", "--session", "b", LONG])
            .stdout(Stdio::piped())
            .spawn()
            .expect("oda starts"),
    );
    let mut out = running.stdout.take().expect("a pipe");
    out.read_exact(&mut [0]).expect("the reply begins");
    (running, out)
}

#[test]
#[ignore = "needs ODA_TEST_URL"]
fn each_protocol_runs_a_call_a_stop_and_a_restart() {
    for protocol in ["chat", "anthropic", "responses"] {
        let oda = with_protocol(protocol, "");
        // A tiny model may go on calling for ever, so the call is all that is waited for.
        let running = oda.start(&["run", "--session", "a", "Run: touch a.txt"]);
        until(|| {
            fs::read_to_string(oda.log("a")).is_ok_and(|log| log.matches("\"replied\"").count() > 1)
        });
        assert!(oda.work.join("a.txt").exists(), "{protocol}");
        drop(running);

        let (mut running, _out) = mid_reply(&oda);
        running.signal("INT");
        assert_eq!(running.exit_code(), Some(130), "{protocol}");
        drop(mid_reply(&oda));
        assert_eq!(
            oda.view("b")["lastTurn"]["outcome"],
            "interrupted",
            "{protocol}"
        );
        oda.oda(&["run", "--session", "b", LONG], 0);
    }
}

#[test]
#[ignore = "needs ODA_TEST_URL, with a window of 3,072 tokens"]
fn a_real_overflow_leads_to_a_compaction_or_a_clear_failure() {
    let oda = with_protocol("chat", "context_window = 100000");
    // Digits are a token each, so this is far larger than Oda estimates.
    let digits = "0123456789".repeat(180);
    let output = oda
        .command(&["run", "--session", "a", &digits])
        .output()
        .unwrap();
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &["context/too-large", "Nothing was lost"],
    );
    let output = oda
        .command(&["run", "--session", "a", LONG])
        .output()
        .unwrap();
    let (err, shown) = (
        String::from_utf8_lossy(&output.stderr),
        oda.oda(&["sessions", "show", "a"], 0).0,
    );
    assert!(
        err.contains("The context was compacted") || err.contains("context/too-large"),
        "{err}"
    );
    assert_has(&shown, &[&digits]);
    println!("{err}");
}
