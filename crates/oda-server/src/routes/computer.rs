//! What an app needs to know of this computer: its models, its defaults and its folders.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::Json;
use oda_core::{
    COMMANDS, MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS, MAX_PROMPT_BYTES, Refusal, Settings,
    SlashCommand, UsersCommand,
};
use oda_host::{Choice, Finding, Listing, SetupResult, blocking};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::table::routes;
use crate::App;
use crate::error::ApiResult;
use crate::extract::{Body, Query};

const MAX_FOLDERS: usize = 2000;
const MAX_PATHS: usize = 50;
/// How long `/info` waits for the search for a model. A local model's start is reported instead of awaited.
const FIND_MODEL_TIMEOUT: Duration = Duration::from_secs(5);

routes!(
    info,
    models,
    set_up,
    save_defaults,
    doctor,
    test_notifications,
    folders,
    paths,
    commands
);

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Info {
    version: &'static str,
    /// The folder that Oda was started in.
    cwd: String,
    home: String,
    /// What a new chat would use.
    settings: Settings,
    /// Why there is no model to use. An app then offers set-up.
    problem: Option<Refusal>,
    /// What a local model's download or start is doing.
    starting: Option<String>,
    /// The engine notifies the desktop, so a page need not.
    notifies_desktop: bool,
    commands: Vec<SlashCommand>,
    limits: Limits,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Limits {
    prompt_bytes: usize,
    attachments: usize,
    attachment_bytes: usize,
}

/// The state of this copy of Oda.
#[utoipa::path(get, path = "/info", responses((status = OK, body = Info)))]
async fn info(app: State) -> Json<Info> {
    let mut settings = app.host.settings(&Settings::default());
    let mut starting = app.host.starting();
    let mut problem = app.host.check_model(&settings).err();
    if settings.model.is_none() {
        tokio::select! {
            biased;
            _ = starting.wait_for(Option::is_some) => {}
            found = app.host.default_model() => match found {
                Ok(model) => {
                    settings.model = Some(model);
                    problem = None;
                }
                Err(refusal) => problem = Some(refusal),
            },
            () = tokio::time::sleep(FIND_MODEL_TIMEOUT) => {}
        }
    }
    Json(Info {
        version: env!("CARGO_PKG_VERSION"),
        cwd: app.cwd.to_string_lossy().into_owned(),
        home: std::env::home_dir()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        settings,
        problem,
        starting: starting.borrow().clone(),
        notifies_desktop: app.host.notifies_desktop(),
        commands: COMMANDS.to_vec(),
        limits: Limits {
            prompt_bytes: MAX_PROMPT_BYTES,
            attachments: MAX_ATTACHMENTS,
            attachment_bytes: MAX_ATTACHMENT_BYTES,
        },
    })
}

/// Every provider that Oda knows, and the models of those that it can reach.
#[utoipa::path(get, path = "/models", responses((status = OK, body = Vec<Listing>)))]
async fn models(app: State) -> Json<Vec<Listing>> {
    Json(app.host.models().await)
}

/// Lists a provider's models. With a model, it tests the choice and saves it.
#[utoipa::path(post, path = "/setup", request_body = Choice, responses((status = OK, body = SetupResult)))]
async fn set_up(app: State, Body(choice): Body<Choice>) -> ApiResult<Json<SetupResult>> {
    Ok(Json(app.host.set_up(choice).await?))
}

/// Saves the settings that are given as the defaults, and answers with all of them.
#[utoipa::path(patch, path = "/config", request_body = Settings, responses((status = OK, body = Settings)))]
async fn save_defaults(app: State, Body(settings): Body<Settings>) -> ApiResult<Json<Settings>> {
    app.host.save_defaults(settings).await?;
    Ok(Json(app.host.settings(&Settings::default())))
}

/// Checks the configuration, the model, the sandbox and the data folder. It makes one tiny model request.
#[utoipa::path(get, path = "/doctor", responses((status = OK, body = Vec<Finding>)))]
async fn doctor(app: State) -> Json<Vec<Finding>> {
    Json(app.host.doctor().await)
}

/// Sends a test on each channel that is on, and says how each went.
#[utoipa::path(post, path = "/notifications/test", responses((status = OK, body = Vec<Finding>)))]
async fn test_notifications(app: State) -> Json<Vec<Finding>> {
    Json(app.host.test_notifications().await)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FoldersQuery {
    /// The default is the folder that Oda was started in. `~` is the home folder.
    path: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Folders {
    path: String,
    parent: Option<String>,
    /// The names of up to 2,000 folders in it, hidden ones left out.
    folders: Vec<String>,
}

pub(super) fn resolve(app: &App, path: Option<String>) -> PathBuf {
    oda_host::resolve_path(&app.cwd, &path.unwrap_or_default())
}

/// The folders in a folder, for choosing where a chat works.
#[utoipa::path(get, path = "/folders", params(FoldersQuery), responses((status = OK, body = Folders)))]
async fn folders(
    app: State,
    Query(FoldersQuery { path }): Query<FoldersQuery>,
) -> ApiResult<Json<Folders>> {
    let path = resolve(&app, path);
    Ok(Json(blocking(move || list_folders(&path)).await?))
}

fn list_folders(path: &Path) -> Result<Folders, Refusal> {
    let cannot_open = |error: std::io::Error| {
        let path = path.display();
        Refusal::invalid(match error.kind() {
            ErrorKind::NotFound => format!("there is no folder {path}"),
            ErrorKind::NotADirectory => format!("{path} is a file, not a folder"),
            kind => format!("cannot open the folder {path}: {kind}"),
        })
    };
    let path = path.canonicalize().map_err(cannot_open)?;
    let mut folders = Vec::new();
    for entry in path.read_dir().map_err(cannot_open)? {
        if let Ok(entry) = entry
            && entry.path().is_dir()
            && let Ok(name) = entry.file_name().into_string()
            && !name.starts_with('.')
        {
            folders.push(name);
        }
    }
    folders.sort_by_cached_key(|name| name.to_lowercase());
    folders.truncate(MAX_FOLDERS);
    let parent = path
        .parent()
        .map(|parent| parent.to_string_lossy().into_owned());
    Ok(Folders {
        path: path.to_string_lossy().into_owned(),
        parent,
        folders,
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PathsQuery {
    cwd: Option<String>,
    q: Option<String>,
}

/// Up to 50 paths in a folder that match what was typed after `@`.
#[utoipa::path(get, path = "/paths", params(PathsQuery), responses((status = OK, body = Vec<String>)))]
async fn paths(
    app: State,
    Query(PathsQuery { cwd, q }): Query<PathsQuery>,
) -> ApiResult<Json<Vec<String>>> {
    let cwd = resolve(&app, cwd);
    let typed = q.unwrap_or_default();
    let found = blocking(move || Ok(oda_host::find_paths(&cwd, &typed, MAX_PATHS))).await?;
    Ok(Json(found))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct CommandsQuery {
    cwd: Option<String>,
}

/// The skills and command files that a message in this folder can name after `/`.
#[utoipa::path(get, path = "/commands", params(CommandsQuery), responses((status = OK, body = Vec<UsersCommand>)))]
async fn commands(
    app: State,
    Query(CommandsQuery { cwd }): Query<CommandsQuery>,
) -> ApiResult<Json<Vec<UsersCommand>>> {
    Ok(Json(app.host.users_commands(&resolve(&app, cwd)).await?))
}
