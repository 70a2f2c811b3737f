//! Reaching one MCP server, over stdio or streamable HTTP.

use std::collections::HashMap;
use std::ffi::OsString;

use std::io;
use std::os::fd::AsFd;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oda_core::Permissions;
use oda_core::text::one_line;
use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinSet;

use super::Tokens;
use super::failure::{self, NeedsSignIn};
use crate::os::Spawn;
use crate::output::{Capture, Pipe};
use crate::policy::{real, trusted_search_path};
use crate::scratch::make_private_folder;
use crate::workspace::Workspace;
use crate::{McpConfig, lock};

const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// How long a server may take to leave by itself before it is killed.
const FAREWELL: Duration = Duration::from_millis(200);

/// How long a server whose greeting failed may take to exit, so that its last words can be told.
const LAST_WORDS: Duration = Duration::from_secs(2);

type Service = RunningService<RoleClient, ClientConfig>;

/// The end of what a server wrote to stderr.
#[derive(Clone)]
pub struct Stderr(Arc<Mutex<Capture>>);

impl Stderr {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        Self(Arc::new(Mutex::new(Self::capture(workspace))))
    }

    fn capture(workspace: &Arc<Workspace>) -> Capture {
        Capture::whole(workspace.clone()).sequel()
    }

    /// `problem`, with the server's last words if it had any.
    pub fn explain(&self, problem: impl std::fmt::Display) -> String {
        let capture = lock(&self.0);
        match one_line(&capture.excerpt(capture.total().saturating_sub(500)), 600) {
            words if words.is_empty() => problem.to_string(),
            words => format!("{problem}; it printed: {words}"),
        }
    }
}

/// Dropping it ends the server's processes.
pub struct Connection {
    pub service: Service,
    /// The task that owns the processes.
    watcher: JoinSet<()>,
}

/// How a server is first spoken to.
#[derive(Clone, Copy, PartialEq)]
enum Greeting {
    /// Asks which protocol it speaks, and then falls back to `initialize`.
    Newest,
    /// Starts with `initialize`. Some servers exit on any other first request, or ignore it.
    Old,
}

impl Connection {
    /// Tries the greeting that has worked before, and then the other, each time with the server started afresh.
    pub async fn open(
        config: &McpConfig,
        workspace: &Arc<Workspace>,
        permissions: Permissions,
        stderr: &Stderr,
    ) -> io::Result<Self> {
        let identity = serde_json::json!([config.command, config.args, config.url]).to_string();
        let memory = workspace.options.data_dir.join("mcp-greetings");
        let mark = memory.join(&blake3::hash(identity.as_bytes()).to_hex()[..32]);
        let [first, second] = if mark.exists() {
            [Greeting::Old, Greeting::Newest]
        } else {
            [Greeting::Newest, Greeting::Old]
        };
        let connection = match Self::open_with(first, config, workspace, permissions, stderr).await
        {
            Err(error) if !NeedsSignIn::is_cause_of(&error) => {
                *lock(&stderr.0) = Stderr::capture(workspace);
                Self::open_with(second, config, workspace, permissions, stderr).await?
            }
            opened => opened?,
        };
        let is_old = connection
            .service
            .peer_info()
            .is_some_and(|info| info.protocol_version <= ProtocolVersion::LATEST_WITH_INITIALIZE);
        // Without the mark, it only takes longer.
        let _ = if is_old {
            make_private_folder(&memory).and_then(|()| std::fs::write(mark, ""))
        } else {
            std::fs::remove_file(mark)
        };
        Ok(connection)
    }

    async fn open_with(
        greeting: Greeting,
        config: &McpConfig,
        workspace: &Arc<Workspace>,
        permissions: Permissions,
        stderr: &Stderr,
    ) -> io::Result<Self> {
        let mut watcher = JoinSet::new();
        let service = match (&config.command, &config.url) {
            (Some(command), None) => {
                let spawn = spawn(command, config, workspace, permissions)?;
                let workspace = workspace.clone();
                let environment =
                    crate::on_thread(move || workspace.environment(Permissions::Full)).await??;
                let ((stdin, requests), (answers, stdout), (pipe, errors)) =
                    (io::pipe()?, io::pipe()?, Pipe::new()?);
                let process = environment
                    .spawn(spawn, [stdin.as_fd(), stdout.as_fd(), errors.as_fd()])
                    .await?;
                drop((stdin, stdout, errors));
                watcher.spawn(watch(process, pipe, stderr.clone()));
                let (answers, requests) = (
                    Receiver::from_owned_fd(answers.into())?,
                    Sender::from_owned_fd(requests.into())?,
                );
                let service = greet(
                    AsyncRwTransport::new_client(answers, requests)
                        .with_max_line_length(MAX_MESSAGE_BYTES),
                    greeting,
                )
                .await;
                if service.is_err() {
                    let _ = tokio::time::timeout(LAST_WORDS, watcher.join_next()).await;
                }
                service
            }
            (None, Some(url)) => greet_over_http(url, config, workspace, greeting).await,
            _ => Err(io::Error::other(
                "its section in the config needs either command or url",
            )),
        };
        Ok(Self {
            service: service?,
            watcher,
        })
    }

    pub async fn close(mut self) {
        let leave = async {
            let _ = self.service.close().await;
            self.watcher.join_next().await;
        };
        let _ = tokio::time::timeout(FAREWELL, leave).await;
    }
}

async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
    transport: impl IntoTransport<RoleClient, E, A>,
    greeting: Greeting,
) -> io::Result<Service> {
    let client = ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new("oda", env!("CARGO_PKG_VERSION")),
    );
    let (client, lifecycle) = match greeting {
        Greeting::Newest => (
            client,
            ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::LATEST],
                legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
            },
        ),
        Greeting::Old => (
            client.with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE),
            ClientLifecycleMode::Initialize,
        ),
    };
    let served = serve_client_with_lifecycle(client, transport, lifecycle).await;
    served.map_err(failure::of_greeting)
}

async fn greet_over_http(
    url: &str,
    config: &McpConfig,
    workspace: &Arc<Workspace>,
    greeting: Greeting,
) -> io::Result<Service> {
    let tokens = Tokens::new(&workspace.options.data_dir, url);
    let url = Url::parse(url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| io::Error::other("its url must start with http:// or https://"))?;
    let mut headers = HashMap::new();
    for (name, value) in &config.headers {
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(value.trim()).ok());
        headers
            .extend([header
                .ok_or_else(|| io::Error::other(format!("its header {name:?} is not valid")))?]);
    }
    let client = (workspace.options.http)(&url).map_err(io::Error::other)?;
    let settings =
        StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    let settings = settings
        .max_sse_event_size(MAX_MESSAGE_BYTES)
        .max_json_response_size(MAX_MESSAGE_BYTES);
    if !tokens.exist() {
        return greet(
            StreamableHttpClientTransport::with_client(client, settings),
            greeting,
        )
        .await;
    }
    let workspace = workspace.clone();
    let mut manager = tokens
        .telling(move |secret| workspace.add_key(secret))
        .manager()
        .await
        .map_err(io::Error::other)?;
    manager
        .initialize_from_store()
        .await
        .map_err(io::Error::other)?;
    greet(
        StreamableHttpClientTransport::with_client(AuthClient::new(client, manager), settings),
        greeting,
    )
    .await
}

/// `npx` and `python -m` run what they find in the folder that they start in. So while commands are confined, a server
/// starts in a folder that they cannot write, and words such as `.` and `./server.js` are made absolute.
fn spawn(
    command: &str,
    config: &McpConfig,
    workspace: &Workspace,
    permissions: Permissions,
) -> io::Result<Spawn> {
    let folder = real(&workspace.options.cwd);
    let base = config.cwd.as_ref().map_or_else(
        || folder.clone(),
        |cwd| workspace.options.variables.expand(&folder, cwd),
    );
    let mut cwd = base.clone();
    if config.cwd.is_none() && permissions != Permissions::Full {
        cwd = workspace.options.data_dir.join("mcp");
        make_private_folder(&cwd)?;
    }
    let absolute = |word: &str| {
        workspace
            .options
            .variables
            .expand(&base, word.as_ref())
            .components()
            .collect::<std::path::PathBuf>()
    };
    let argument = |word: &String| match word.split('/').next() {
        Some("." | ".." | "~") => absolute(word).to_string_lossy().into_owned(),
        _ => word.clone(),
    };
    let mut variables = vec![(
        "PATH".to_owned(),
        trusted_search_path(&workspace.options.variables),
    )];
    variables.extend(
        config
            .env
            .iter()
            .map(|(name, value)| (name.clone(), OsString::from(value))),
    );
    let program = if command.contains('/') {
        absolute(command)
    } else {
        command.into()
    };
    let search_path = variables
        .iter()
        .rfind(|(name, _)| name == "PATH")
        .map(|(_, path)| path);
    let mut folders = search_path.into_iter().flat_map(std::env::split_paths);
    if !folders.any(|folder| cwd.join(folder).join(&program).is_file()) {
        return Err(io::Error::other(format!(
            "the program {command:?} was not found; install it, or give its whole path"
        )));
    }
    Ok(Spawn {
        has_terminal: false,
        program: program.into(),
        arguments: config.args.iter().map(argument).collect(),
        cwd: cwd.into(),
        variables,
    })
}

/// Keeps a server's stderr until it exits, and then ends what it left, which could hold its stdout open.
async fn watch(mut process: crate::os::Process, mut pipe: Pipe, Stderr(stderr): Stderr) {
    let exit = loop {
        tokio::select! {
            exit = process.exit() => break exit,
            bytes = pipe.next() => lock(&stderr).push(bytes),
        }
    };
    process.end().await;
    let mut stderr = lock(&stderr);
    pipe.drain(|bytes| stderr.push(bytes));
    stderr.push(
        exit.map_or_else(
            |error| format!(" ({error})"),
            |exit| format!(" (exit code {})", exit.code),
        )
        .as_bytes(),
    );
    stderr.finish();
}
