//! A tool call as an editor shows it: its kind, its place, its output and its diff.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    Diff, SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus,
    ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use oda_core::text::head_and_tail;
use oda_core::{Approval, CallEntry, CallId, CallStatus, Progress};
use oda_host::strip_controls;
use serde_json::Value;

use crate::hidden::{Change, visible};

/// Each update replaces the call's content, so only the end of a running call's output is sent.
const LIVE_BYTES: usize = 4 << 10;
const RESULT_BYTES: usize = 16 << 10;

fn title(call: &CallEntry) -> String {
    visible(format!("{} {}", call.name, call.subject).trim_end())
}

fn update(call: &CallEntry, fields: ToolCallUpdateFields) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(call.call.to_string(), fields))
}

/// Editors read content as Markdown, so the fence is longer than any that the text holds.
fn verbatim(text: &str) -> ToolCallContent {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", strip_controls(text).trim_end()).into()
}

pub fn announce(call: &CallEntry, cwd: &Path) -> SessionUpdate {
    let kind = match call.name.as_str() {
        "read" => ToolKind::Read,
        "write" | "edit" => ToolKind::Edit,
        "grep" | "glob" | "history" => ToolKind::Search,
        "bash" | "jobs" => ToolKind::Execute,
        "plan" | "helper" => ToolKind::Think,
        _ => ToolKind::Other,
    };
    let arguments: Option<Value> = serde_json::from_str(&call.arguments).ok();
    let path = arguments
        .as_ref()
        .and_then(|arguments| arguments["path"].as_str());
    let place = path
        .filter(|_| matches!(kind, ToolKind::Read | ToolKind::Edit))
        .map(|path| ToolCallLocation::new(cwd.join(path)));
    let shown = ToolCall::new(call.call.to_string(), title(call)).kind(kind);
    SessionUpdate::ToolCall(shown.locations(Vec::from_iter(place)).raw_input(arguments))
}

pub fn printed(call: &mut CallEntry, more: &str) -> SessionUpdate {
    call.output.push_str(more);
    call.output.drain(
        ..call
            .output
            .ceil_char_boundary(call.output.len().saturating_sub(LIVE_BYTES)),
    );
    update(
        call,
        ToolCallUpdateFields::new().content(vec![verbatim(&call.output)]),
    )
}

pub fn lost(call: &CallEntry) -> SessionUpdate {
    update(
        call,
        ToolCallUpdateFields::new().status(ToolCallStatus::Failed),
    )
}

pub fn progress(call: &CallEntry, progress: &Progress, cwd: &Path) -> Option<SessionUpdate> {
    let fields = ToolCallUpdateFields::new();
    let Some(result) = &progress.result else {
        return progress
            .started_at
            .map(|_| update(call, fields.status(ToolCallStatus::InProgress)));
    };
    let with = |words: &str, text: &str| {
        [words.into()]
            .into_iter()
            .chain((!text.is_empty()).then(|| verbatim(text)))
            .collect()
    };
    let diff = result
        .change
        .as_ref()
        .and_then(|change| Some((cwd.join(&change.path), change.diff.as_deref()?)));
    let content = match (result.status, diff) {
        (CallStatus::Ok, Some((path, diff))) => hunks(&path, diff),
        (CallStatus::Aborted, _) => with("Stopped.", &call.output),
        (CallStatus::ToolOutcomeUnknown, _) => with(
            "The outcome is unknown: Oda ended while this ran.",
            result.evidence.as_ref().unwrap_or(&call.output),
        ),
        _ => vec![verbatim(&head_and_tail(&result.text, RESULT_BYTES))],
    };
    let status = if result.status == CallStatus::Ok {
        ToolCallStatus::Completed
    } else {
        ToolCallStatus::Failed
    };
    Some(update(call, fields.status(status).content(content)))
}

/// The log keeps hunks and not whole files, so each hunk is a diff of its own.
fn hunks(path: &Path, diff: &str) -> Vec<ToolCallContent> {
    let hunks = diff.split("\n@@").map(|hunk| {
        let side = |sign: char| -> String {
            hunk.split('\n')
                .skip(1)
                .filter_map(|line| Some(format!("{}\n", line.strip_prefix([sign, ' '])?)))
                .collect()
        };
        Diff::new(path, side('+'))
            .old_text(Some(side('-')).filter(|old| !old.is_empty()))
            .into()
    });
    hunks.collect()
}

pub fn approval(
    id: CallId,
    call: Option<&CallEntry>,
    approval: &Approval,
    cwd: &Path,
) -> ToolCallUpdate {
    let action: Vec<_> = approval.action.split('\n').map(visible).collect();
    // The reason holds the model's words, which must not be able to restyle the card.
    let mut content = vec![verbatim(&action.join("\n")), verbatim(&approval.reason)];
    if let Some(change) = call.and_then(Change::of) {
        let old = Some(change.old_string.clone()).filter(|old| !old.is_empty());
        content.push(
            Diff::new(cwd.join(&change.path), &change.new_string)
                .old_text(old)
                .into(),
        );
        content.extend(change.remark().map(Into::into));
    }
    ToolCallUpdate::new(
        id.to_string(),
        ToolCallUpdateFields::new()
            .title(call.map(title))
            .content(content),
    )
}
