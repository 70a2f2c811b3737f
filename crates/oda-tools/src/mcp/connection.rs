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
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinSet;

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
        Self(Arc::new(Mutex::new(
            Capture::whole(workspace.clone()).sequel(),
        )))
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

impl Connection {
    pub async fn open(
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
                )
                .await;
                if service.is_err() {
                    let _ = tokio::time::timeout(LAST_WORDS, watcher.join_next()).await;
                }
                service
            }
            (None, Some(url)) => greet(http(url, config, workspace)?).await,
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
) -> io::Result<Service> {
    let client = ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new("oda", env!("CARGO_PKG_VERSION")),
    );
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    serve_client_with_lifecycle(client, transport, lifecycle)
        .await
        .map_err(io::Error::other)
}

fn http(
    url: &str,
    config: &McpConfig,
    workspace: &Workspace,
) -> io::Result<StreamableHttpClientTransport<reqwest::Client>> {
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
    Ok(StreamableHttpClientTransport::with_client(client, settings))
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
    Ok(Spawn {
        program: if command.contains('/') {
            absolute(command).into()
        } else {
            command.into()
        },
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
