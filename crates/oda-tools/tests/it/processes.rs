//! No process of a command outlives it, in any mode.

use std::path::Path;
use std::process::{Command, Stdio};

use oda_core::Permissions::{self, Full, Workspace};
use oda_core::ToolResult;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::chat::*;

const MODES: [Permissions; 2] = [Full, Workspace];

#[tokio::test]
async fn stop_returns_only_when_the_whole_tree_is_gone() {
    for mode in MODES {
        let (chat, cancel) = (Chat::new(mode), CancellationToken::new());
        let planned = chat.preflight(
            "bash",
            &json!({"command": format!("echo early; {STUBBORN}; sleep 60")}),
            false,
        );
        let stop = async {
            until(|| chat.has("started")).await;
            cancel.cancel();
        };
        let (result, ()) = tokio::join!(chat.finish(planned, cancel.clone()), stop);
        assert_eq!(result, ToolResult::aborted());
        assert!(!chat.is_held());
        assert_eq!(chat.shown(), "early\n");
        assert_eq!(ok(chat.bash("echo next").await), "next\n");
    }
}

#[tokio::test]
async fn a_timeout_ends_the_tree_and_keeps_the_output() {
    for mode in MODES {
        let chat = Chat::new(mode);
        let result = chat
            .call(
                "bash",
                json!({"command": format!("echo early; {STUBBORN}; sleep 60"), "timeout": 1}),
            )
            .await;
        fails(result, "early\nError: timed out after 1 s");
        assert!(!chat.is_held());
    }
}

#[tokio::test]
async fn a_command_that_kills_its_runner_takes_only_its_own_processes_along() {
    for (mode, signal) in [(Full, "KILL"), (Workspace, "KILL"), (Workspace, "STOP")] {
        let chat = Chat::new(mode);
        ok(chat
            .call("bash", json!({"command": "sleep 60", "background": true}))
            .await);
        let script = format!(
            "{STUBBORN}; until [ -e started ]; do sleep 0.01; done; kill -{signal} $PPID; sleep 60"
        );
        fails(chat.bash(&script).await, "was killed");
        assert!(!chat.is_held());
        assert_eq!(
            ok(chat.call("jobs", json!({"action": "list"})).await),
            "Job 1: running: sleep 60"
        );
    }
}

#[tokio::test]
async fn what_a_command_leaves_running_becomes_a_job() {
    for mode in MODES {
        let chat = Chat::new(mode);
        assert_eq!(
            ok(chat.bash(&format!("{STUBBORN}; echo done")).await),
            "done\n[It left processes running. They are now job 1.]"
        );
        assert!(chat.is_held());
        assert!(
            ok(chat.call("jobs", json!({"action": "end", "id": 1})).await)
                .contains("Job 1: stopped")
        );
        assert!(!chat.is_held());
    }
}

#[tokio::test]
async fn shutdown_ends_jobs_and_the_scratch_folder_goes_with_its_root() {
    for mode in MODES {
        let chat = Chat::new(mode);
        let scratch = ok(chat.bash("touch $TMPDIR/x; printf %s $TMPDIR").await);
        ok(chat.bash(STUBBORN).await);
        chat.tools.shut_down().await;
        assert!(!chat.is_held());
        assert_eq!(
            chat.jobs.lock().unwrap()[0].ended.as_deref(),
            Some("stopped")
        );
        drop(chat);
        until(|| !Path::new(&scratch).exists()).await;
    }
}

#[tokio::test]
async fn dropping_the_toolbox_ends_jobs() {
    let chat = Chat::new(Full);
    ok(chat.bash(STUBBORN).await);
    drop(chat.tools);
    until(|| !is_held(&chat.work)).await;
}

#[tokio::test]
async fn a_command_has_no_descriptor_group_or_session_of_odas() {
    let inheritable = rustix::io::dup(std::io::stderr()).unwrap();
    for mode in MODES {
        assert_eq!(
            ok(Chat::new(mode).bash("ls /proc/$$/fd; true").await),
            "0\n1\n2\n"
        );
    }
    drop(inheritable);
    let theirs = ok(Chat::new(Full)
        .bash("cut -d' ' -f5,6 /proc/$$/stat; true")
        .await);
    // Read as text: under a bare init or in a container, our group and session are 0, which is no `Pid`.
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let ours: Vec<_> = stat
        .rsplit(')')
        .next()
        .unwrap()
        .split_whitespace()
        .skip(2)
        .take(2)
        .collect();
    assert_eq!(
        theirs
            .split_whitespace()
            .filter(|id| !ours.contains(id))
            .count(),
        2,
        "{theirs} {ours:?}"
    );
}

#[tokio::test]
async fn commands_end_when_oda_is_killed_and_never_see_its_keys() {
    if let Some(work) = std::env::var_os("VICTIM_FOLDER") {
        let mode = if std::env::var_os("VICTIM_FULL").is_some() {
            Full
        } else {
            Workspace
        };
        let chat = Chat::with(mode, |options| {
            options.hidden_variables = vec!["HIDDEN".into()];
            (options.data_dir, options.cwd) = (Path::new(&work).join("data"), work.into());
        });
        std::fs::remove_dir(&chat.root).unwrap();
        let others = if mode == Full {
            ""
        } else {
            "cat /proc/*/environ >>env"
        };
        chat.bash(&format!(
            "env >env; {others}\nprintf %s $TMPDIR >scratch; {STUBBORN}; sleep 60"
        ))
        .await;
        return;
    }
    for variable in ["VICTIM_FULL", "VICTIM_SANDBOXED"] {
        let work = tempfile::tempdir().unwrap();
        let mut oda = Command::new(std::env::current_exe().unwrap());
        oda.arg("commands_end_when_oda_is_killed")
            .env("VICTIM_FOLDER", work.path())
            .env(variable, "1");
        let mut oda = oda
            .env("HIDDEN", "hush")
            .env("ALIAS", format!("Bearer {KEY}"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        until(|| work.path().join("started").exists()).await;
        oda.kill().unwrap();
        oda.wait().unwrap();
        let read = |name| {
            String::from_utf8_lossy(&std::fs::read(work.path().join(name)).unwrap()).into_owned()
        };
        until(|| !is_held(work.path())).await;
        // The next Oda that needs a scratch folder removes the one that was left.
        let next = Chat::new(Full);
        ok(next.bash("true").await);
        until(|| !Path::new(&read("scratch")).exists()).await;
        assert!(
            read("env").contains("VICTIM_FOLDER")
                && !read("env").contains("hush")
                && !read("env").contains(KEY)
        );
    }
}
