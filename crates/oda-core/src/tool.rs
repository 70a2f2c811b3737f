//! What passes between the core and the tools.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ChatId, Hash, Image, Time};

/// The variable that names a chat's stored files, in commands and at the start of a tool's path.
pub const FILES_VARIABLE: &str = "ODA_FILES";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    ReadOnly,
    #[default]
    Workspace,
    Full,
}

/// What looking at a call, without acting on it, found.
#[derive(Clone, Debug, PartialEq)]
pub enum Preflight {
    Run(Option<Intent>),
    Ask(Approval),
    /// The call is over without having started: bad arguments, or an edit that does not match.
    Done(ToolResult),
}

/// What a call is about to do. It is saved before the action, so that evidence can be found after a crash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Intent {
    /// Replaces the file at an absolute path. `before` is null for a new file.
    Write {
        path: String,
        before: Option<Hash>,
        after: Hash,
    },
    Helper {
        chat: ChatId,
    },
    /// Runs the goal's check.
    Check {
        command: String,
    },
}

/// A request to go beyond the chat's permissions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    /// Exactly what would be done: the whole command, the path, or the MCP tool with its arguments.
    pub action: String,
    pub reason: String,
    /// What "allow for this chat" allows from then on, in words. Approvals with the same scope are not asked again.
    pub scope: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Question {
    Approval(Approval),
    /// The model's own question. The answer may be any text; `options` are suggestions.
    Open {
        text: String,
        options: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Answer {
    AllowOnce,
    AllowForChat,
    Refuse,
    Text { text: String },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CallStatus {
    #[default]
    Ok,
    Error,
    /// Cancelled while it ran.
    Aborted,
    AbortedBeforeDispatch,
    ToolOutcomeUnknown,
    ToolNotStarted,
    /// Not run, because the user refused it or a rule of the turn did.
    Refused,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    pub status: CallStatus,
    /// What the model reads.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// For the apps; the model does not see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<FileChange>,
    /// The content of a file as the model now knows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<SeenFile>,
    /// For an unknown outcome: the part of `text` that says what could be found out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
}

impl ToolResult {
    pub fn new(status: CallStatus, text: impl Into<String>) -> Self {
        Self {
            status,
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn ok(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Ok, text)
    }

    /// Some protocols have no error flag, so the text says it too.
    pub fn error(cause: impl std::fmt::Display) -> Self {
        Self::new(CallStatus::Error, format!("Error: {cause}"))
    }

    pub fn aborted() -> Self {
        Self::new(CallStatus::Aborted, "Error: tool call aborted")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SeenFile {
    /// Absolute, with links resolved.
    pub path: String,
    pub hash: Hash,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    /// Relative to the chat's folder if it lies inside.
    pub path: String,
    pub added: u64,
    pub removed: u64,
    /// The hunks of a unified diff, from the first `@@` line on. Null if the file is binary or the diff too long.
    pub diff: Option<String>,
}

/// A command that runs in the background.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub id: u32,
    pub command: String,
    pub started_at: Time,
    /// Null while it runs; then how it ended, such as "exit code 0".
    pub ended: Option<String>,
}

/// One line of the model's plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlanItem {
    pub text: String,
    pub status: PlanStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum PlanStatus {
    Todo,
    Doing,
    Done,
}

/// Reads a call's arguments, of which blank ones count as `{}`. The error is the call's result.
pub fn parse_arguments<T: serde::de::DeserializeOwned>(arguments: &str) -> Result<T, ToolResult> {
    serde_json::from_str(if arguments.trim().is_empty() {
        "{}"
    } else {
        arguments
    })
    .map_err(|error| {
        ToolResult::error(format!(
            "the arguments are not valid: {error}. Nothing was run."
        ))
    })
}
