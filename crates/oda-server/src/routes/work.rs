//! Giving a chat work and taking it away: messages, the queue, Stop, answers, grants, jobs and the
//! goal.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use base64::Engine;
use oda_core::{
    Accepted, Budget, BudgetKind, CallId, ChatId, Command, GoalCommand, GoalEdit, Grant, MessageId,
    Mode, Refusal, TurnId, View,
};
use oda_host::{Draft, Upload};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::chats::run_command;
use super::table::routes;
use crate::error::ApiResult;
use crate::extract::{Body, Chat, Path};

routes!(
    send,
    edit,
    remove,
    steer,
    run_queue,
    stop,
    answer,
    allow,
    withdraw,
    end_call,
    job_output,
    end_job,
    change_goal
);

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NewMessage {
    /// Also takes `/goal` commands and `/compact`.
    text: Option<String>,
    /// An id that was already accepted is accepted again, and changes nothing.
    id: Option<MessageId>,
    mode: Option<Mode>,
    client_time_zone: Option<String>,
    attachments: Option<Vec<NewAttachment>>,
    /// If the chat is not working, the environment of its commands from now on. It is never saved.
    variables: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct NewAttachment {
    name: String,
    media_type: Option<String>,
    /// Base64.
    data: String,
}

#[derive(Default, Serialize, ToSchema)]
struct Sent {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<MessageId>,
    /// The path that the message took.
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<Mode>,
    /// The answer to a `/goal` command.
    #[serde(skip_serializing_if = "Option::is_none")]
    reply: Option<String>,
}

impl NewAttachment {
    fn decode(self) -> Result<Upload, Refusal> {
        // Tools such as base64(1) break their output into lines.
        let data: Vec<u8> = self
            .data
            .bytes()
            .filter(|byte| !byte.is_ascii_whitespace())
            .collect();
        let bytes = base64::prelude::BASE64_STANDARD.decode(data);
        let bytes = bytes.map_err(|error| {
            Refusal::invalid(format!("an attachment's data must be base64: {error}"))
        })?;
        Ok(Upload {
            name: self.name,
            media_type: self.media_type,
            bytes,
        })
    }
}

/// Sends a message. It runs now, waits in the queue, or steers the running turn.
#[utoipa::path(post, path = "/sessions/{id}/messages", params(("id" = ChatId, Path)), request_body = NewMessage, responses((status = OK, body = Sent)))]
async fn send(Chat(chat): Chat, Body(new): Body<NewMessage>) -> ApiResult<Json<Sent>> {
    let mut uploads = Vec::new();
    for attachment in new.attachments.unwrap_or_default() {
        uploads.push(attachment.decode()?);
    }
    if let Some(variables) = new.variables
        && !chat.view().await?.is_working()
    {
        if variables
            .iter()
            .any(|(name, value)| name.contains(['=', '\0']) || value.contains('\0'))
        {
            return Err(Refusal::invalid(
                "a variable's name cannot hold =, and neither it nor its value a NUL",
            )
            .into());
        }
        chat.set_variables(variables.into_iter().collect());
    }
    let draft = Draft {
        text: new.text.unwrap_or_default(),
        id: new.id,
        mode: new.mode.unwrap_or_default(),
        time_zone: new.client_time_zone,
        uploads,
        repeatable: false,
    };
    Ok(Json(match chat.send(draft).await? {
        Accepted::Sent { id, mode } => Sent {
            id: Some(id),
            mode: Some(mode),
            reply: None,
        },
        Accepted::Reply(reply) => Sent {
            reply: Some(reply),
            ..Sent::default()
        },
        Accepted::Done => Sent::default(),
    }))
}

#[derive(Deserialize)]
struct ItemParams {
    item: MessageId,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct QueueEdit {
    text: String,
}

/// Rewrites a waiting message where it stands.
#[utoipa::path(patch, path = "/sessions/{id}/queue/{item}", params(("id" = ChatId, Path), ("item" = MessageId, Path)), request_body = QueueEdit, responses((status = OK, body = View)))]
async fn edit(
    Chat(chat): Chat,
    Path(ItemParams { item }): Path<ItemParams>,
    Body(edit): Body<QueueEdit>,
) -> ApiResult<Json<View>> {
    let text = edit.text;
    run_command(&chat, Command::Edit { id: item, text }).await
}

/// Removes a waiting message.
#[utoipa::path(delete, path = "/sessions/{id}/queue/{item}", params(("id" = ChatId, Path), ("item" = MessageId, Path)), responses((status = OK, body = View)))]
async fn remove(
    Chat(chat): Chat,
    Path(ItemParams { item }): Path<ItemParams>,
) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Remove { id: item }).await
}

/// Makes a waiting message join the running turn at its next step.
#[utoipa::path(post, path = "/sessions/{id}/queue/{item}/steer", params(("id" = ChatId, Path), ("item" = MessageId, Path)), responses((status = OK, body = View)))]
async fn steer(
    Chat(chat): Chat,
    Path(ItemParams { item }): Path<ItemParams>,
) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Steer { id: item }).await
}

/// Starts a held queue.
#[utoipa::path(post, path = "/sessions/{id}/queue/run", params(("id" = ChatId, Path)), responses((status = OK, body = View)))]
async fn run_queue(Chat(chat): Chat) -> ApiResult<Json<View>> {
    run_command(&chat, Command::RunQueue).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Stop {
    /// Stops only this turn, and not one that has begun since.
    turn: Option<TurnId>,
}

/// Stops the running turn and holds the queue. It succeeds also when there is nothing to stop.
#[utoipa::path(post, path = "/sessions/{id}/stop", params(("id" = ChatId, Path)), request_body = Stop, responses((status = OK, body = View)))]
async fn stop(Chat(chat): Chat, Body(Stop { turn }): Body<Stop>) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Stop { turn }).await
}

#[derive(Deserialize)]
struct CallParams {
    call: CallId,
}

/// Answers the approval or the question in the view's `asking`.
#[utoipa::path(post, path = "/sessions/{id}/calls/{call}/answer", params(("id" = ChatId, Path), ("call" = CallId, Path)), request_body = oda_core::Answer, responses((status = OK, body = View)))]
async fn answer(
    Chat(chat): Chat,
    Path(CallParams { call }): Path<CallParams>,
    Body(answer): Body<oda_core::Answer>,
) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Answer { call, answer }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "camelCase", deny_unknown_fields)]
enum NewGrant {
    Host { host: String },
    CommandPrefix { prefix: String },
}

/// Allows a host or a command prefix for the chat, before any call asks for it.
#[utoipa::path(post, path = "/sessions/{id}/grants", params(("id" = ChatId, Path)), request_body = NewGrant, responses((status = OK, body = View)))]
async fn allow(Chat(chat): Chat, Body(new): Body<NewGrant>) -> ApiResult<Json<View>> {
    let grant = match new {
        NewGrant::Host { host } => Grant::Host {
            host: host.parse().map_err(Refusal::invalid)?,
        },
        NewGrant::CommandPrefix { prefix } => Grant::CommandPrefix { prefix },
    };
    chat.allow(grant).await?;
    Ok(Json(chat.view().await?))
}

/// Withdraws one of the view's `grants`. It succeeds also when that is gone already.
#[utoipa::path(post, path = "/sessions/{id}/grants/withdraw", params(("id" = ChatId, Path)), request_body = Grant, responses((status = OK, body = View)))]
async fn withdraw(Chat(chat): Chat, Body(grant): Body<Grant>) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Withdraw { grant }).await
}

/// Ends one running call, and lets the turn go on.
#[utoipa::path(post, path = "/sessions/{id}/calls/{call}/end", params(("id" = ChatId, Path), ("call" = CallId, Path)), responses((status = OK, body = View)))]
async fn end_call(
    Chat(chat): Chat,
    Path(CallParams { call }): Path<CallParams>,
) -> ApiResult<Json<View>> {
    run_command(&chat, Command::EndCall { call }).await
}

#[derive(Deserialize)]
struct JobParams {
    job: u32,
}

#[derive(Serialize, ToSchema)]
struct JobOutput {
    output: String,
}

/// What a background job has printed.
#[utoipa::path(get, path = "/sessions/{id}/jobs/{job}", params(("id" = ChatId, Path), ("job" = u32, Path)), responses((status = OK, body = JobOutput)))]
async fn job_output(
    Chat(chat): Chat,
    Path(JobParams { job }): Path<JobParams>,
) -> ApiResult<Json<JobOutput>> {
    Ok(Json(JobOutput {
        output: chat.job_output(job)?,
    }))
}

/// Ends a background job.
#[utoipa::path(post, path = "/sessions/{id}/jobs/{job}/end", params(("id" = ChatId, Path), ("job" = u32, Path)), responses((status = NO_CONTENT)))]
async fn end_job(
    Chat(chat): Chat,
    Path(JobParams { job }): Path<JobParams>,
) -> ApiResult<StatusCode> {
    chat.end_job(job)?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GoalChange {
    action: GoalAction,
    /// The revision that the change was made for. Every action but `create` needs it.
    revision: Option<u64>,
    objective: Option<String>,
    /// A new goal's limit, or what an edit adds to the limit.
    rounds: Option<u32>,
    /// An empty one removes the check.
    check: Option<String>,
    tokens: Option<u64>,
    cost: Option<f64>,
    time_ms: Option<u64>,
    /// The budgets to do without.
    remove: Option<Vec<BudgetKind>>,
    /// Replaces the globs of the paths that are read-only for the goal.
    protect: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum GoalAction {
    Create,
    Edit,
    Pause,
    Resume,
    Clear,
}

/// Changes the goal, unless it has changed since `revision`.
#[utoipa::path(patch, path = "/sessions/{id}/goal", params(("id" = ChatId, Path)), request_body = GoalChange, responses((status = OK, body = View)))]
async fn change_goal(Chat(chat): Chat, Body(change): Body<GoalChange>) -> ApiResult<Json<View>> {
    let GoalChange {
        action,
        revision,
        objective,
        rounds,
        check,
        tokens,
        cost,
        time_ms,
        remove,
        protect,
    } = change;
    let revision = match action {
        GoalAction::Create => None,
        _ if revision.is_some() => revision,
        _ => {
            let message = "give the `revision` of the goal that you mean to change";
            return Err(Refusal::invalid(message).into());
        }
    };
    let edit = GoalEdit {
        objective,
        rounds,
        check,
        budget: Budget {
            tokens,
            cost,
            time_ms,
        },
        removed: remove.unwrap_or_default(),
        drops_protection: protect.is_some(),
        protect: protect.unwrap_or_default(),
    };
    let command = match action {
        GoalAction::Pause | GoalAction::Resume | GoalAction::Clear
            if edit != GoalEdit::default() =>
        {
            return Err(Refusal::invalid(
                "this action takes only `revision`; use `edit` to change the goal",
            )
            .into());
        }
        GoalAction::Create => GoalCommand::Create(edit),
        GoalAction::Edit => GoalCommand::Edit(edit),
        GoalAction::Pause => GoalCommand::Pause,
        GoalAction::Resume => GoalCommand::Resume,
        GoalAction::Clear => GoalCommand::Clear,
    };
    let command = Command::Goal {
        command,
        revision,
        message: None,
    };
    run_command(&chat, command).await
}
