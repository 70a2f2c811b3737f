//! Chats as wholes: listing, making, naming, branching and removing them.

use std::path::PathBuf;

use axum::Json;
use axum::http::StatusCode;
use oda_core::{ChatId, Command, Seq, Settings, Summary, View};
use oda_host::{ChatHandle, Salvaged};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::table::routes;
use crate::error::ApiResult;
use crate::extract::{Body, Chat, Path, Query};

routes!(
    list, create, search, view, rename, delete, configure, seen, join, branch, salvage, archive,
    unarchive
);

/// Carries out a command and answers with the view after it.
pub(super) async fn run_command(chat: &ChatHandle, command: Command) -> ApiResult<Json<View>> {
    chat.command(command).await?;
    Ok(Json(chat.view().await?))
}

/// The chats, newest first.
#[utoipa::path(get, path = "/sessions", responses((status = OK, body = Vec<Summary>)))]
async fn list(app: State) -> ApiResult<Json<Vec<Summary>>> {
    Ok(Json(app.host.list().await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Search {
    /// Taken literally, in any letter case. An empty one finds nothing, and brings the index up to date.
    q: String,
}

/// Up to 100 chats that hold a text.
#[utoipa::path(get, path = "/search", params(Search), responses((status = OK, body = Vec<Summary>)))]
async fn search(app: State, Query(Search { q }): Query<Search>) -> ApiResult<Json<Vec<Summary>>> {
    Ok(Json(app.host.search(q).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewChat {
    /// The default is a random one.
    id: Option<ChatId>,
    /// The default is the folder that Oda was started in.
    #[schema(value_type = Option<String>)]
    cwd: Option<PathBuf>,
    settings: Option<Settings>,
    /// Starts it in a git worktree and branch of its own, with the uncommitted changes of `cwd`.
    #[serde(default)]
    worktree: bool,
}

/// Makes an empty chat.
#[utoipa::path(post, path = "/sessions", request_body = NewChat, responses((status = CREATED, body = View)))]
async fn create(app: State, Body(new): Body<NewChat>) -> ApiResult<(StatusCode, Json<View>)> {
    let cwd = app.cwd.join(new.cwd.unwrap_or_default());
    let settings = new.settings.unwrap_or_default();
    let chat = if new.worktree {
        app.host.create_in_worktree(new.id, &cwd, settings).await?
    } else {
        app.host.create(new.id, &cwd, settings).await?
    };
    Ok((StatusCode::CREATED, Json(chat.view().await?)))
}

/// The view. Opening a chat writes nothing and runs nothing.
#[utoipa::path(get, path = "/sessions/{id}", params(("id" = ChatId, Path)), responses((status = OK, body = View)))]
async fn view(Chat(chat): Chat) -> ApiResult<Json<View>> {
    Ok(Json(chat.view().await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Rename {
    title: String,
}

/// Renames the chat.
#[utoipa::path(patch, path = "/sessions/{id}", params(("id" = ChatId, Path)), request_body = Rename, responses((status = OK, body = View)))]
async fn rename(Chat(chat): Chat, Body(Rename { title }): Body<Rename>) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Rename { title }).await
}

/// Ends the chat's work and removes it for good. Its branches stay.
#[utoipa::path(delete, path = "/sessions/{id}", params(("id" = ChatId, Path)), responses((status = NO_CONTENT)))]
async fn delete(app: State, Path(id): Path<ChatId>) -> ApiResult<StatusCode> {
    app.host.delete(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Sets the chat's own choices. The model and effort apply from the next turn, permissions from the next call.
#[utoipa::path(put, path = "/sessions/{id}/settings", params(("id" = ChatId, Path)), request_body = Settings, responses((status = OK, body = View)))]
async fn configure(Chat(chat): Chat, Body(settings): Body<Settings>) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Configure { settings }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Seen {
    /// The id of the announcement that was shown. The default is the present one.
    announcement: Option<String>,
}

/// Says that the user has seen the chat's news. They are then not notified of it.
#[utoipa::path(post, path = "/sessions/{id}/seen", params(("id" = ChatId, Path)), request_body = Seen, responses((status = NO_CONTENT)))]
async fn seen(Chat(chat): Chat, Body(seen): Body<Seen>) -> ApiResult<StatusCode> {
    chat.mark_seen(seen.announcement).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Until the copy that holds the chat lets go, requests for the chat go to that copy. Follow its events afresh.
#[utoipa::path(post, path = "/sessions/{id}/join", params(("id" = ChatId, Path)), responses((status = NO_CONTENT)))]
async fn join(app: State, Path(id): Path<ChatId>) -> ApiResult<StatusCode> {
    app.joined.join(&app, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBranch {
    /// The last record that the branch inherits. The default is now.
    seq: Option<Seq>,
}

/// Cuts a branch, also while the chat runs.
#[utoipa::path(post, path = "/sessions/{id}/branches", params(("id" = ChatId, Path)), request_body = NewBranch, responses((status = CREATED, body = View)))]
async fn branch(
    app: State,
    Path(id): Path<ChatId>,
    Body(new): Body<NewBranch>,
) -> ApiResult<(StatusCode, Json<View>)> {
    let branch = app.host.branch(&id, new.seq).await?;
    Ok((StatusCode::CREATED, Json(branch.view().await?)))
}

/// Makes a new chat from what is whole in a damaged one, which stays as it is.
#[utoipa::path(post, path = "/sessions/{id}/salvage", params(("id" = ChatId, Path)), responses((status = CREATED, body = Salvaged)))]
async fn salvage(app: State, Path(id): Path<ChatId>) -> ApiResult<(StatusCode, Json<Salvaged>)> {
    let salvaged = app.host.salvage(&id, &app.cwd).await?;
    Ok((StatusCode::CREATED, Json(salvaged)))
}

/// Stops the turn, drops the queue and pauses the goal.
#[utoipa::path(post, path = "/sessions/{id}/archive", params(("id" = ChatId, Path)), responses((status = OK, body = View)))]
async fn archive(Chat(chat): Chat) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Archive).await
}

/// Lets the chat take messages again. It starts nothing.
#[utoipa::path(post, path = "/sessions/{id}/unarchive", params(("id" = ChatId, Path)), responses((status = OK, body = View)))]
async fn unarchive(Chat(chat): Chat) -> ApiResult<Json<View>> {
    run_command(&chat, Command::Unarchive).await
}
