//! The tools that run commands: `bash` and `jobs`.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use oda_core::text::{is_blank, one_line};
use oda_core::{Grant, Permissions, Preview, Syntax, Tool, ToolKind, ToolResult};
use serde::Deserialize;

use super::{BuiltIn, Preflighted, Registered, ToolState};
use crate::action::failure;
use crate::shell::ShellCommand;
use crate::workspace::LaunchError;
use crate::{Access, Action};

pub(super) const TOOLS: &[Registered] = &[Registered::of::<Bash>(), Registered::of::<Jobs>()];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const CHECK_TIMEOUT_SECONDS: f64 = 1800.0;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;
const MAX_COMMAND_BYTES: usize = 1 << 20;

/// A grant is shown on a button, so it names a longer command by its start and a digest.
const GRANT_COMMAND_BYTES: usize = 80;

#[derive(Default, Deserialize)]
struct Bash {
    command: String,
    timeout: Option<f64>,
    background: Option<bool>,
    leave_sandbox: Option<String>,
}

impl Tool for Bash {
    const NAME: &'static str = "bash";
    const LABEL: &'static str = "Run";
    const KIND: ToolKind = ToolKind::Command;
    const PROMPT: &'static str = include_str!("../../prompts/tools/bash.json");

    fn subject(&self) -> &str {
        &self.command
    }

    fn preview(&self) -> Option<Preview> {
        Some(Preview::new(&self.command, Syntax::Shell))
    }
}

impl BuiltIn for Bash {
    fn preflight(self, state: Arc<ToolState>, access: &Access) -> Preflighted {
        let script = self.command;
        if is_blank(&script) || script.len() > MAX_COMMAND_BYTES || script.contains('\0') {
            return Err(ToolResult::error(
                "a command must not be blank, hold a NUL or be longer than 1 MiB",
            ));
        }
        let background = self.background == Some(true);
        let timeout = match seconds(self.timeout)? {
            None if !background => Some(DEFAULT_TIMEOUT),
            timeout => timeout,
        };
        let workspace = &state.workspace;
        let places = workspace.places()?;
        if !places.cwd.is_dir() {
            return Err(ToolResult::error(format!(
                "the folder {} no longer exists",
                places.cwd.display()
            )));
        }

        let not_started = |error| failure("the command could not be started", error);
        let approval = if access.permissions == Permissions::Full {
            None
        } else if let Some(reason) = self.leave_sandbox.filter(|reason| !is_filler(reason)) {
            Some(access.approval(&script, one_line(&reason, 1000), exact_command(&script)))
        } else {
            match workspace.launcher(access.permissions) {
                Ok(_) => None,
                Err(LaunchError::Failed(error)) => return Err(not_started(error)),
                Err(LaunchError::NoSandbox(cause)) => Some(access.approval(
                    &script,
                    format!("There is no sandbox: {cause}."),
                    Grant::NoSandbox,
                )),
            }
        };
        let permissions = if approval.is_some() {
            Permissions::Full
        } else {
            access.permissions
        };
        let launcher = workspace
            .launcher(permissions)
            .map_err(|error| not_started(error.into()))?;
        let command = ShellCommand {
            script,
            timeout,
            background,
            permissions,
            launcher,
            places,
        };
        let action = Action::new(|cancel, output| async move {
            command
                .run(&state.workspace, &state.jobs, &cancel, &*output)
                .await
        });
        Ok(action.needing(approval).changing_files(access))
    }
}

/// A goal's check runs like any command of the model's, with more time.
pub fn check_action(command: &str, state: Arc<ToolState>, access: &Access) -> Preflighted {
    let check = Bash {
        command: command.to_owned(),
        timeout: Some(CHECK_TIMEOUT_SECONDS),
        ..Bash::default()
    };
    check.preflight(state, access)
}

/// Some models fill in every argument, whether they mean it or not.
fn is_filler(reason: &str) -> bool {
    ["", "false", "no", "none", "null"].contains(&reason.trim().to_lowercase().as_str())
}

/// The grant for this command and no other.
fn exact_command(command: &str) -> Grant {
    let is_unclear = |c: char| c == '⏎' || (c.is_control() && c != '\n');
    if command.len() <= GRANT_COMMAND_BYTES && !command.contains(is_unclear) {
        return Grant::Command {
            start: command.to_owned(),
            digest: None,
        };
    }
    // The model writes both of any two commands, so a shorter digest could be made to collide.
    let digest = BASE64_URL_SAFE_NO_PAD.encode(&blake3::hash(command.as_bytes()).as_bytes()[..16]);
    Grant::Command {
        start: one_line(command, GRANT_COMMAND_BYTES / 2),
        digest: Some(digest),
    }
}

/// A number of seconds from the model. Zero is a filler, and counts as none given.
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

#[derive(Deserialize)]
struct Jobs {
    action: JobAction,
    id: Option<u32>,
    wait: Option<f64>,
}

#[derive(Clone, Copy, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum JobAction {
    List,
    Read,
    End,
}

impl Tool for Jobs {
    const NAME: &'static str = "jobs";
    const LABEL: &'static str = "Jobs";
    const KIND: ToolKind = ToolKind::Jobs;
    const PROMPT: &'static str = include_str!("../../prompts/tools/jobs.json");

    fn subject(&self) -> &str {
        self.action.into()
    }
}

impl BuiltIn for Jobs {
    fn preflight(self, state: Arc<ToolState>, _: &Access) -> Preflighted {
        let id = self.id.unwrap_or(0);
        let wait = seconds(self.wait)?;
        Ok(Action::new(move |cancel, _| async move {
            match self.action {
                JobAction::List => state.jobs.list(),
                JobAction::Read => state.jobs.read(id, wait, &cancel).await,
                JobAction::End => state.jobs.end_and_read(id).await,
            }
        }))
    }
}
