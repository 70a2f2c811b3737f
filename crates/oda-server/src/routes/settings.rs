//! What an app's settings show and change, beyond the defaults of new chats.

use std::collections::BTreeMap;

use axum::Json;
use oda_core::{Refusal, Settings};
use oda_host::{DefaultName, McpConfig, McpServer, Preferences, PreferencesChange, Spending};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::computer::resolve;
use super::table::routes;
use crate::error::ApiResult;
use crate::extract::{Body, Path, Query};

routes!(
    preferences,
    change_preferences,
    forget_default,
    update_prices,
    spending,
    mcp_servers,
    add_mcp_server,
    remove_mcp_server,
    sign_in,
    sign_out
);

/// The allowed hosts, the notifications and the fallback model.
#[utoipa::path(get, path = "/preferences", responses((status = OK, body = Preferences)))]
async fn preferences(app: State) -> Json<Preferences> {
    Json(app.host.preferences())
}

/// Saves the changes in `config.toml`.
#[utoipa::path(patch, path = "/preferences", request_body = PreferencesChange, responses((status = OK, body = Preferences)))]
async fn change_preferences(
    app: State,
    Body(change): Body<PreferencesChange>,
) -> ApiResult<Json<Preferences>> {
    app.host.change_preferences(change).await?;
    Ok(Json(app.host.preferences()))
}

/// Removes one default, and answers with those in force.
#[utoipa::path(delete, path = "/config/{name}", params(("name" = inline(DefaultName), Path)), responses((status = OK, body = Settings)))]
async fn forget_default(app: State, Path(name): Path<DefaultName>) -> ApiResult<Json<Settings>> {
    app.host.forget_default(name).await?;
    Ok(Json(app.host.settings(&Settings::default())))
}

/// Fetches the newest price list.
#[utoipa::path(post, path = "/prices/update", responses((status = OK, body = Preferences)))]
async fn update_prices(app: State) -> ApiResult<Json<Preferences>> {
    app.host.update_prices(None).await?;
    Ok(Json(app.host.preferences()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SpendingQuery {
    /// An IANA name. The default is this computer's.
    zone: Option<String>,
}

/// What the chats that exist have used, by day and model, newest first.
#[utoipa::path(get, path = "/spending", params(SpendingQuery), responses((status = OK, body = Vec<Spending>)))]
async fn spending(
    app: State,
    Query(query): Query<SpendingQuery>,
) -> ApiResult<Json<Vec<Spending>>> {
    Ok(Json(app.host.spending(query.zone).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct McpQuery {
    /// The folder whose trusted `.mcp.json` counts too. The default is the one that Oda was started in.
    cwd: Option<String>,
}

/// Starts each MCP server, says how that went, and ends it again.
#[utoipa::path(get, path = "/mcp", params(McpQuery), responses((status = OK, body = Vec<McpServer>)))]
async fn mcp_servers(app: State, Query(query): Query<McpQuery>) -> ApiResult<Json<Vec<McpServer>>> {
    Ok(Json(
        app.host
            .try_mcp_servers(&resolve(&app, query.cwd), None)
            .await?,
    ))
}

/// It has either `command` or `url`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMcpServer {
    name: String,
    /// The program and its arguments, quoted as for a shell.
    command: Option<String>,
    url: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Its tools run without asking.
    #[serde(default)]
    trusted: bool,
}

/// Saves a server in `config.toml`, and tries it.
#[utoipa::path(post, path = "/mcp", request_body = NewMcpServer, responses((status = OK, body = Vec<McpServer>)))]
async fn add_mcp_server(
    app: State,
    Body(new): Body<NewMcpServer>,
) -> ApiResult<Json<Vec<McpServer>>> {
    let words = shlex::split(new.command.as_deref().unwrap_or_default());
    let mut words = words
        .ok_or_else(|| Refusal::invalid("a quote in the command is never closed"))?
        .into_iter();
    let server = McpConfig {
        command: words.next(),
        args: words.collect(),
        url: new.url,
        env: new.env,
        headers: new.headers,
        trusted: new.trusted,
        ..McpConfig::default()
    };
    app.host.add_mcp_server(new.name.clone(), server).await?;
    Ok(Json(
        app.host.try_mcp_servers(&app.cwd, Some(&new.name)).await?,
    ))
}

/// Removes a server from `config.toml`, with its tokens.
#[utoipa::path(delete, path = "/mcp/{name}", params(("name" = String, Path)), responses((status = OK)))]
async fn remove_mcp_server(app: State, Path(name): Path<String>) -> ApiResult<()> {
    Ok(app.host.remove_mcp_server(name).await?)
}

#[derive(Serialize, ToSchema)]
struct SignIn {
    /// An http or https address to open in a browser on Oda's computer. Null if none was needed.
    address: Option<String>,
}

/// Begins a sign-in. `/events` has `configured` once it has ended.
#[utoipa::path(post, path = "/mcp/{name}/sign-in", params(("name" = String, Path), McpQuery), responses((status = OK, body = SignIn)))]
async fn sign_in(
    app: State,
    Path(name): Path<String>,
    Query(query): Query<McpQuery>,
) -> ApiResult<Json<SignIn>> {
    let (host, cwd) = (app.host.clone(), resolve(&app, query.cwd));
    let (show, shown) = oneshot::channel();
    let signing_in = tokio::spawn(async move {
        host.sign_in_to_mcp_server(&name, &cwd, |address| drop(show.send(address.to_owned())))
            .await
    });
    let address = shown.await.ok();
    if address.is_none() {
        signing_in.await.map_err(|_| Refusal::fault())??;
    }
    Ok(Json(SignIn { address }))
}

/// Removes a server's tokens.
#[utoipa::path(post, path = "/mcp/{name}/sign-out", params(("name" = String, Path), McpQuery), responses((status = OK)))]
async fn sign_out(
    app: State,
    Path(name): Path<String>,
    Query(query): Query<McpQuery>,
) -> ApiResult<()> {
    Ok(app
        .host
        .sign_out_of_mcp_server(&name, &resolve(&app, query.cwd))?)
}
