//! Running one shell command to its end, or handing it over as a job.

mod jobs;
mod live_output;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use oda_core::text::is_blank;
use oda_core::{CallStatus, Permissions, ToolResult};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::jobs::Jobs;
use self::jobs::{StartedCommand, until};
use self::live_output::LiveOutput;
use crate::action::failure;
use crate::os::{Exit, Launcher};
use crate::output::{Capture, Pipe, with_note};
use crate::policy::Places;
use crate::script::spawn_of;
use crate::workspace::Workspace;

/// A pipeline or a list can hide a failure behind exit code 0, and so does git, so these count even then.
const PLAIN_SIGNS: [&str; 3] = [
    ": Read-only file system",
    ": Device or resource busy",
    GIT_CONFIG_SIGN,
];
const GIT_CONFIG_SIGN: &str = "error: could not write config file";
const FILE_SIGNS: [&str; 5] = [
    "read-only file system",
    "erofs",
    "permission denied",
    "not permitted",
    "resource busy",
];
const NETWORK_SIGNS: [&str; 12] = [
    "network is unreachable",
    "enetunreach",
    "resolve host",
    "name resolution",
    "eai_again",
    "enotfound",
    "no such host",
    "dial tcp",
    "connection refused",
    "econnrefused",
    "failed to connect",
    "couldn't connect",
];

pub struct ShellCommand {
    pub script: String,
    pub timeout: Option<Duration>,
    pub background: bool,
    pub permissions: Permissions,
    pub launcher: Arc<Launcher>,
    pub places: Arc<Places>,
}

impl ShellCommand {
    async fn start(&self) -> io::Result<StartedCommand> {
        let ((pipe, writer), nothing) = (Pipe::new()?, File::open("/dev/null")?);
        let spawn = spawn_of(&self.script, &self.places, self.permissions);
        let process = self
            .launcher
            .spawn(&spawn, [nothing.as_fd(), writer.as_fd(), writer.as_fd()])
            .await?;
        Ok(StartedCommand {
            process,
            pipe,
            deadline: self.timeout.map(|timeout| Instant::now() + timeout),
            code: None,
        })
    }

    pub async fn run(
        self,
        workspace: &Arc<Workspace>,
        jobs: &Arc<Jobs>,
        cancel: &CancellationToken,
        output: &(dyn Fn(String) + Sync),
    ) -> ToolResult {
        if self.background && jobs.are_full() {
            return ToolResult::error("too many jobs are running; end one first. Nothing was run.");
        }
        let mut running = match self.start().await {
            Ok(running) => running,
            Err(error) => {
                return failure("the command could not be started", error);
            }
        };
        let (mut capture, mut live) = (Capture::whole(workspace.clone()), LiveOutput::new(output));
        if self.background {
            return ToolResult::ok(format!(
                "Started job {}.",
                jobs.add(&self.script, running, capture.sequel())
            ));
        }

        let ending = loop {
            tokio::select! {
                biased;
                exit = running.process.exit() => break Ending::Exited(exit),
                () = cancel.cancelled() => break Ending::Cancelled,
                () = until(running.deadline) => break Ending::TimedOut,
                () = until(live.due(&capture)) => live.show(&capture),
                bytes = running.pipe.next() => {
                    capture.push(bytes);
                    live.show_if_due(&capture);
                }
            }
        };
        let mut notes = Vec::new();
        let stays = matches!(ending, Ending::Exited(Ok(Exit { alone: false, .. })));
        let becomes_job = stays && !jobs.are_full() && !cancel.is_cancelled();
        if !becomes_job {
            running.process.end().await;
            notes.extend(
                stays.then(|| "[The processes that it left running were ended.]".to_owned()),
            );
        }
        running.pipe.drain(|bytes| capture.push(bytes));
        if let (true, Ending::Exited(Ok(exit))) = (becomes_job, &ending) {
            (running.deadline, running.code) = (None, Some(exit.code));
            let id = jobs.add(&self.script, running, capture.sequel());
            notes.push(format!(
                "[It left processes running. They are now job {id}.]"
            ));
        }
        capture.finish();
        live.show(&capture);
        let removed = workspace.sweep().into_iter();
        notes.extend(
            removed.map(|path| {
                format!("[{path} was removed: it would replace git's config and hooks.]")
            }),
        );

        let (exit_code, failure) = match ending {
            Ending::Cancelled => return ToolResult::aborted(),
            Ending::Exited(Ok(Exit { code, .. })) => (
                Some(code),
                (code != 0).then(|| format!("Error: exit code {code}")),
            ),
            Ending::Exited(Err(error)) => (
                None,
                Some(crate::action::failure("the command failed", error).text),
            ),
            Ending::TimedOut => {
                let seconds = self.timeout.unwrap_or_default().as_secs_f64();
                (
                    None,
                    Some(format!(
                        "Error: timed out after {seconds} s and was ended. Raise timeout or use background."
                    )),
                )
            }
        };
        let text = capture.into_text().await;
        notes.extend(
            sandbox_hint(&text, failure.is_some(), self.permissions, workspace).map(Into::into),
        );
        let status = if failure.is_some() {
            CallStatus::Error
        } else {
            CallStatus::Ok
        };
        let text = notes
            .iter()
            .chain(&failure)
            .fold(text, |text, note| with_note(text, note));
        ToolResult {
            exit_code,
            ..ToolResult::new(
                status,
                if is_blank(&text) {
                    "(no output)".into()
                } else {
                    text
                },
            )
        }
    }
}

enum Ending {
    Exited(io::Result<Exit>),
    TimedOut,
    Cancelled,
}

fn sandbox_hint(
    output: &str,
    failed: bool,
    permissions: Permissions,
    workspace: &Workspace,
) -> Option<&'static str> {
    if permissions == Permissions::Full
        || !failed && !PLAIN_SIGNS.iter().any(|sign| output.contains(sign))
    {
        return None;
    }
    let output = output.to_ascii_lowercase();
    let shows = |signs: &[&str]| signs.iter().any(|sign| output.contains(sign));
    if !workspace.options.sandbox.network && shows(&NETWORK_SIGNS) {
        Some(include_str!("../../prompts/sandbox-network.txt"))
    } else if permissions == Permissions::ReadOnly {
        shows(&FILE_SIGNS).then_some(include_str!("../../prompts/sandbox-read-only.txt"))
    } else if shows(&[GIT_CONFIG_SIGN]) {
        Some(include_str!("../../prompts/sandbox-git-config.txt"))
    } else {
        shows(&FILE_SIGNS).then_some(include_str!("../../prompts/sandbox-files.txt"))
    }
}
