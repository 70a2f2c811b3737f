//! What `workspace` and `read-only` allow. Every target is a file, a socket or a server that the test
//! has made.

#![allow(clippy::unwrap_used, reason = "a panic in a helper fails its test")]

mod files;
mod git;
mod limits;
mod network;
mod scratch;
mod secrets;
mod sockets;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use oda_core::Permissions::{self, ReadOnly, Workspace};
use oda_core::Preflight;
use oda_tools::Options;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::chat::*;

/// By the calls that each refuses.
const SYSTEMS: [(&str, &[i64]); 3] = [
    ("this machine", &[]),
    ("no namespaces", &[libc::SYS_unshare]),
    ("like Docker", &[libc::SYS_unshare, libc::SYS_pidfd_getfd]),
];

/// Runs `test` once for each system, on a thread whose children are refused what that system refuses.
fn in_each_system(test: impl AsyncFn() + Sync) {
    for (name, refused_calls) in SYSTEMS {
        let run = || {
            let rules: BTreeMap<_, _> = refused_calls
                .iter()
                .map(|&call| (call, Vec::new()))
                .collect();
            let refusal = SeccompAction::Errno(libc::EPERM as u32);
            let architecture = std::env::consts::ARCH.try_into().unwrap();
            let filter =
                SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture).unwrap();
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.unwrap().block_on(test());
        };
        let thread = std::thread::Builder::new().name(name.to_owned());
        let outcome = std::thread::scope(|scope| thread.spawn_scoped(scope, run).unwrap().join());
        assert!(outcome.is_ok(), "it failed on: {name}");
    }
}

fn chat_at_home(permissions: Permissions) -> Chat {
    chat_with(permissions, |_| ())
}

/// The chat's `root` is the user's home, and nothing of the real user's environment is there.
fn chat_with(permissions: Permissions, adjust: impl FnOnce(&mut Options)) -> Chat {
    Chat::with(permissions, |options| {
        let home = options.cwd.parent().unwrap().as_os_str();
        options.variables = [("HOME", home), ("PATH", "/usr/bin:/bin".as_ref())]
            .into_iter()
            .collect();
        adjust(options);
    })
}

fn set_variable(options: &mut Options, name: &str, value: impl Into<OsString>) {
    let old = options
        .variables
        .iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    options.variables = old.chain([(name.into(), value.into())]).collect();
}

fn status() -> oda_tools::SandboxStatus {
    let mut status = None;
    chat_with(ReadOnly, |options| {
        let same = Options {
            files_dir: options.cwd.with_file_name("files"),
            config_dir: options.data_dir.clone(),
            ..options.clone()
        };
        status = Some(oda_tools::sandbox_status(same).unwrap());
    });
    status.unwrap()
}

fn has_namespaces() -> bool {
    status().shortfall.is_none()
}

async fn refused(chat: &Chat, commands: &[&str]) {
    for command in commands {
        let result = chat.bash(command).await;
        assert!(
            result
                .exit_code
                .is_some_and(|code| code != 0 && code != 127),
            "{command}: {result:?}"
        );
    }
}

fn write(path: &str) -> Value {
    json!({"path": path, "content": "x"})
}

fn python(code: &str) -> String {
    format!("python3 - <<'END'\n{code}\nEND")
}

#[test]
fn this_machine_has_a_sandbox() {
    let means = status().means.unwrap();
    println!("sandbox: {means}");
    assert!(means.contains("Landlock"));
}

#[test]
fn the_user_and_the_model_hear_once_of_what_a_sandbox_lacks() {
    in_each_system(async || {
        let chat = chat_at_home(Workspace);
        for _ in 0..2 {
            assert_eq!(ok(chat.bash("true").await), "(no output)");
        }
        let shortfall = Vec::from_iter(status().shortfall);
        assert_eq!(*chat.notices.lock().unwrap(), shortfall);
        assert_eq!(*chat.told_to_model.lock().unwrap(), shortfall);
    });
}
