//! The `bash` tool.

mod capture;
mod jobs;
mod live;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use oda_core::text::{is_blank, one_line};
use oda_core::{Approval, CallStatus, FILES_VARIABLE, Permissions, ToolResult};
use serde::Deserialize;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub use self::capture::{Capture, Pipe, with_note};
use self::jobs::StartedCommand;
pub use self::jobs::{Jobs, JobsArguments};
use self::live::LiveOutput;
use crate::os::{Exit, Launcher, Spawn};
use crate::policy::Places;
use crate::toolbox::{Access, Halt};
use crate::workspace::Workspace;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
const MAX_COMMAND_BYTES: usize = 1 << 20;

/// Linux takes at most 128 KiB in one argument.
const ARGUMENT_BYTES: usize = 100_000;

/// Nothing may wait for a person, and messages are in the language of the signs below.
const UNATTENDED: [(&str, &str); 10] = [
    ("LANGUAGE", "en"),
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];

/// These tools fail outright when their cache is read-only.
const CACHES: [(&str, &str); 2] = [("GOCACHE", "go-build"), ("UV_CACHE_DIR", "uv")];

/// A longer command is cut in an approval's scope, which is shown on a button.
const SCOPE_BYTES: usize = 80;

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

#[derive(Deserialize)]
pub struct BashArguments {
    command: String,
    timeout: Option<f64>,
    background: Option<bool>,
    leave_sandbox: Option<String>,
}

pub struct Bash {
    command: String,
    timeout: Option<Duration>,
    background: bool,
    permissions: Permissions,
    launcher: Arc<Launcher>,
    places: Arc<Places>,
}

/// A number of seconds from the model. Zero counts as none given, as some models fill in every argument.
fn seconds(value: Option<f64>) -> Result<Option<Duration>, ToolResult> {
    match value {
        None | Some(0.0) => Ok(None),
        Some(value) if value > 0.0 => Ok(Some(Duration::from_secs_f64(
            value.min(MAX_TIMEOUT_SECONDS),
        ))),
        Some(value) => Err(ToolResult::error(format!(
            "{value} is not a number of seconds above 0"
        ))),
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// How to run `script` in the chat's folder.
pub fn script(script: &str, places: &Places, permissions: Permissions) -> Spawn {
    let mut arguments = vec![
        "-c".to_owned(),
        "--".to_owned(),
        script.to_owned(),
        "bash".to_owned(),
    ];
    if script.len() > ARGUMENT_BYTES {
        // In pieces rather than in a file, which a job could change after the user has approved the script.
        let (mut rest, mut joined) = (script, String::new());
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(ARGUMENT_BYTES));
            arguments.push(piece.to_owned());
            joined += &format!("${{{}}}", arguments.len() - 4);
            rest = after;
        }
        arguments[2] = format!("eval \"set --;{joined}\"");
    }
    let mut variables: Vec<(String, OsString)> = UNATTENDED
        .map(|(name, value)| (name.into(), value.into()))
        .into();
    let paths = [
        ("TMPDIR", places.scratch()),
        (FILES_VARIABLE, &places.files),
        ("PWD", &places.cwd),
    ];
    variables.extend(paths.map(|(name, path)| (name.into(), path.into())));
    if permissions != Permissions::Full {
        let unset = CACHES
            .into_iter()
            .filter(|(name, _)| std::env::var_os(name).is_none());
        variables.extend(
            unset.map(|(name, folder)| (name.into(), places.scratch().join(folder).into())),
        );
    }
    let program = if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "bash"
    };
    Spawn {
        program: program.into(),
        arguments,
        cwd: places.cwd.clone().into(),
        variables,
    }
}

impl Bash {
    pub fn plan(
        arguments: BashArguments,
        workspace: &Workspace,
        access: &Access,
    ) -> Result<Self, Halt> {
        let BashArguments {
            command,
            timeout,
            background,
            leave_sandbox,
        } = arguments;
        if is_blank(&command) || command.len() > MAX_COMMAND_BYTES || command.contains('\0') {
            return Err(ToolResult::error(
                "a command must not be blank, hold a NUL or be longer than 1 MiB",
            )
            .into());
        }
        let background = background.unwrap_or(false);
        let timeout = seconds(timeout)?.or((!background).then_some(DEFAULT_TIMEOUT));
        let places = workspace.places()?;
        if !places.cwd.is_dir() {
            return Err(ToolResult::error(format!(
                "the folder {} no longer exists",
                places.cwd.display()
            ))
            .into());
        }
        let mut sandboxed = None;
        if access.permissions != Permissions::Full {
            let ask = |reason, scope| {
                access.require(Approval {
                    action: command.clone(),
                    reason,
                    scope,
                })
            };
            let filler = |reason: &str| {
                ["", "false", "no", "none", "null"].contains(&&*reason.trim().to_lowercase())
            };
            if let Some(reason) = leave_sandbox.filter(|reason| !filler(reason)) {
                ask(
                    one_line(&reason, 1000),
                    format!("running {} outside the sandbox", label(&command)),
                )?;
            } else {
                match workspace.launcher(access.permissions) {
                    Ok(launcher) => sandboxed = Some((access.permissions, launcher)),
                    Err(cause) => ask(
                        format!("There is no sandbox: {cause}."),
                        "running any command without a sandbox".into(),
                    )?,
                }
            }
        }
        let (permissions, launcher) = match sandboxed {
            Some(sandboxed) => sandboxed,
            None => (Permissions::Full, workspace.launcher(Permissions::Full)?),
        };
        Ok(Self {
            command,
            timeout,
            background,
            permissions,
            launcher,
            places,
        })
    }

    async fn start(&self) -> io::Result<StartedCommand> {
        let ((pipe, writer), nothing) = (Pipe::new()?, File::open("/dev/null")?);
        let spawn = script(&self.command, &self.places, self.permissions);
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
                return ToolResult::error(format!("the command could not be started: {error}"));
            }
        };
        let (mut capture, mut live) = (Capture::whole(workspace.clone()), LiveOutput::new(output));
        if self.background {
            return ToolResult::ok(format!(
                "Started job {}.",
                jobs.add(&self.command, running, capture.sequel())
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
            let id = jobs.add(&self.command, running, capture.sequel());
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
            Ending::Exited(Err(error)) => {
                (None, Some(format!("Error: the command failed: {error}")))
            }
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

/// Names a command in an approval's scope, so that no other command has the same name.
fn label(command: &str) -> String {
    if command.len() <= SCOPE_BYTES
        && !command.contains(|c: char| c == '⏎' || c.is_control() && c != '\n')
    {
        return format!("`{}`", command.replace('\n', "⏎"));
    }
    // The model writes both of any two commands, so a shorter hash could be made to collide.
    let hash = BASE64_URL_SAFE_NO_PAD.encode(&blake3::hash(command.as_bytes()).as_bytes()[..16]);
    format!("exactly `{}` ({hash})", one_line(command, SCOPE_BYTES / 2))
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
