//! A chat's folder: its changes, taking them back, and its worktree.

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use oda_core::{
    Attachment, ChangeList, ChatId, FolderReport, FolderTask, MessageId, Seq, TurnId, View,
};
use oda_host::{ChangeQuery, ChatHandle, FileSide, Prompt};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::reading::{AS_DOWNLOAD, download};
use super::table::routes;
use crate::error::ApiResult;
use crate::extract::{Body, Chat, Path, Query};

routes!(
    changes,
    diff,
    content,
    undo,
    redo,
    rewind,
    merge,
    resolve,
    remove_worktree,
    folder_work,
    checkpoints
);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct WithDiffs {
    /// Gives each file its diff, up to 64 KB of each and 4 MiB in all.
    #[serde(default)]
    diffs: bool,
}

/// The files that the chat, its goal or one turn has changed: at most 5,000, and the total of the rest.
#[utoipa::path(get, path = "/sessions/{id}/changes", params(("id" = ChatId, Path), ChangeQuery, WithDiffs), responses((status = OK, body = ChangeList)))]
async fn changes(
    Chat(chat): Chat,
    Query(query): Query<ChangeQuery>,
    Query(with): Query<WithDiffs>,
) -> ApiResult<Json<ChangeList>> {
    Ok(Json(chat.changes(query, with.diffs).await?))
}

/// The same changes as one unified diff, which `git apply` takes.
#[utoipa::path(get, path = "/sessions/{id}/diff", params(("id" = ChatId, Path), ChangeQuery), responses((status = OK, content_type = "text/plain", body = String)))]
async fn diff(Chat(chat): Chat, Query(query): Query<ChangeQuery>) -> ApiResult<Response> {
    chat.check_query(&query).await?;
    let body = download(|out| async move { chat.write_diff(query, out).await });
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Side {
    /// `before` and `after` are of the changes that the other parameters name.
    #[serde(default)]
    #[param(inline)]
    side: FileSide,
}

/// The bytes of the file `path`, up to 16 MiB.
#[utoipa::path(get, path = "/sessions/{id}/content", params(("id" = ChatId, Path), ChangeQuery, Side), responses((status = OK, content_type = "application/octet-stream")))]
async fn content(
    Chat(chat): Chat,
    Query(query): Query<ChangeQuery>,
    Query(Side { side }): Query<Side>,
) -> ApiResult<Response> {
    Ok((AS_DOWNLOAD, chat.content(query, side).await?).into_response())
}

#[derive(Serialize, ToSchema)]
struct TaskAnswer {
    /// The report in one sentence.
    headline: String,
    report: FolderReport,
}

impl TaskAnswer {
    fn new(report: FolderReport, is_dry_run: bool) -> Self {
        Self {
            headline: report.headline(is_dry_run),
            report,
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct TaskRequest {
    /// Only says what it would do.
    #[serde(default)]
    dry_run: bool,
    /// Choose one to make asking again harmless.
    id: Option<MessageId>,
}

async fn answer(
    chat: &ChatHandle,
    task: FolderTask,
    request: TaskRequest,
) -> ApiResult<Json<TaskAnswer>> {
    let report = if request.dry_run {
        chat.preview(task).await?
    } else {
        chat.carry_out(task, request.id).await?
    };
    Ok(Json(TaskAnswer::new(report, request.dry_run)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct UndoRequest {
    /// Takes back this turn and all later ones. The default is the last turn that changed a file.
    turn: Option<TurnId>,
    /// Takes back only this file or folder, relative to the chat's.
    path: Option<String>,
    /// Only says what it would do.
    #[serde(default)]
    dry_run: bool,
    /// Choose one to make asking again harmless.
    id: Option<MessageId>,
}

/// Takes back files that the chat changed. The report names any that it had to leave.
#[utoipa::path(post, path = "/sessions/{id}/undo", params(("id" = ChatId, Path)), request_body = UndoRequest, responses((status = OK, body = TaskAnswer)))]
async fn undo(Chat(chat): Chat, Body(request): Body<UndoRequest>) -> ApiResult<Json<TaskAnswer>> {
    let UndoRequest {
        turn,
        path,
        dry_run,
        id,
    } = request;
    answer(
        &chat,
        FolderTask::Undo { turn, path },
        TaskRequest { dry_run, id },
    )
    .await
}

/// Takes back the last undo.
#[utoipa::path(post, path = "/sessions/{id}/redo", params(("id" = ChatId, Path)), request_body = TaskRequest, responses((status = OK, body = TaskAnswer)))]
async fn redo(Chat(chat): Chat, Body(request): Body<TaskRequest>) -> ApiResult<Json<TaskAnswer>> {
    answer(&chat, FolderTask::Redo, request).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RewindRequest {
    /// Of the prompt's entry in the transcript.
    seq: Seq,
    /// Only says what it would do.
    #[serde(default)]
    dry_run: bool,
    /// Choose one to make asking again harmless.
    id: Option<MessageId>,
}

#[derive(Serialize, ToSchema)]
struct RewindAnswer {
    /// Null if no file had to be taken back.
    undo: Option<TaskAnswer>,
    /// Null in a dry run.
    branch: Option<View>,
    /// The prompt, for the message box.
    text: String,
    attachments: Vec<Attachment>,
}

/// Takes back the files from a prompt on, and cuts a branch that ends just before it.
#[utoipa::path(post, path = "/sessions/{id}/rewind", params(("id" = ChatId, Path)), request_body = RewindRequest, responses((status = OK, body = RewindAnswer)))]
async fn rewind(
    app: State,
    Path(id): Path<ChatId>,
    Body(request): Body<RewindRequest>,
) -> ApiResult<Json<RewindAnswer>> {
    let rewind = app
        .host
        .rewind(&id, Prompt::At(request.seq), request.dry_run, request.id)
        .await?;
    let branch = match rewind.branch {
        Some(branch) => Some(branch.view().await?),
        None => None,
    };
    let undo = rewind
        .report
        .map(|report| TaskAnswer::new(report, request.dry_run));
    Ok(Json(RewindAnswer {
        undo,
        branch,
        text: rewind.text,
        attachments: rewind.attachments,
    }))
}

/// Brings the worktree's work into the folder that it came from. With conflicts, which the report
/// has in `left`, nothing is changed.
#[utoipa::path(post, path = "/sessions/{id}/worktree/merge", params(("id" = ChatId, Path)), request_body = TaskRequest, responses((status = OK, body = TaskAnswer)))]
async fn merge(Chat(chat): Chat, Body(request): Body<TaskRequest>) -> ApiResult<Json<TaskAnswer>> {
    answer(&chat, FolderTask::Merge, request).await
}

/// Brings a merge's conflicts into the worktree, and asks the model to resolve them.
#[utoipa::path(post, path = "/sessions/{id}/worktree/resolve", params(("id" = ChatId, Path)), responses((status = OK, body = View)))]
async fn resolve(Chat(chat): Chat) -> ApiResult<Json<View>> {
    chat.send(chat.bring_conflicts().await?).await?;
    Ok(Json(chat.view().await?))
}

/// Removes the worktree, after a checkpoint of it. Its branch stays.
#[utoipa::path(post, path = "/sessions/{id}/worktree/remove", params(("id" = ChatId, Path)), request_body = TaskRequest, responses((status = OK, body = TaskAnswer)))]
async fn remove_worktree(
    Chat(chat): Chat,
    Body(request): Body<TaskRequest>,
) -> ApiResult<Json<TaskAnswer>> {
    answer(&chat, FolderTask::RemoveWorktree, request).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FolderQuery {
    /// The default is the folder that Oda was started in.
    path: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct FolderWork {
    /// The chats that are working in it, above it or below it, in any copy of Oda.
    working: Vec<ChatId>,
    /// It lies in a git repository, so a chat there can have a worktree.
    in_repository: bool,
}

/// What to know of a folder before a chat starts in it.
#[utoipa::path(get, path = "/folders/work", params(FolderQuery), responses((status = OK, body = FolderWork)))]
async fn folder_work(app: State, Query(query): Query<FolderQuery>) -> Json<FolderWork> {
    let folder = app.cwd.join(query.path.unwrap_or_default());
    Json(FolderWork {
        working: app.host.working_in(&folder),
        in_repository: oda_host::is_in_repository(&folder),
    })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct CheckpointUse {
    bytes: u64,
    /// 0 if checkpoints are turned off.
    max_bytes: u64,
}

/// What the checkpoints of all folders take on the disk.
#[utoipa::path(get, path = "/checkpoints", responses((status = OK, body = CheckpointUse)))]
async fn checkpoints(app: State) -> Json<CheckpointUse> {
    let (bytes, max_bytes) = app.host.checkpoint_bytes();
    Json(CheckpointUse { bytes, max_bytes })
}
