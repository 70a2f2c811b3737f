//! One MCP server of a chat: keeping it connected, and calling its tools.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oda_core::text::one_line;
use oda_core::{Grant, Permissions, ToolResult, parse_object};
use reqwest::Url;
use rmcp::model::{CallToolRequestParams, JsonObject};
use rmcp::{Peer, RoleClient};
use serde_json::Value;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, Stderr};
use super::failure::{self, NeedsSignIn};
use super::listing::{Listing, McpTool, list_tools};
use super::result;
use crate::workspace::Workspace;
use crate::{Access, Action, McpConfig, Reach, lock};

const WANTS_SIGN_IN: &str = "it wants the user to sign in";
const STARTUP_SECONDS: u32 = 30;
const CALL_SECONDS: u32 = 300;

/// How long a server that is connected has to list its tools again.
const TIME_TO_LIST: Duration = Duration::from_secs(2);

pub struct Server {
    pub name: String,
    pub config: McpConfig,
    pub workspace: Arc<Workspace>,
    pub connection: tokio::sync::Mutex<Option<Connection>>,
    pub status: Mutex<ServerStatus>,
}

/// What the attempts to connect to a server have found.
#[derive(Default)]
pub struct ServerStatus {
    /// The tools stay when the server dies, so that requests keep their start.
    pub listing: Listing,
    pub failure: Option<String>,
    pub needs_sign_in: bool,
    stderr: Option<Stderr>,
    /// A call was given up, and the server may be stuck in it.
    may_hang: bool,
}

struct McpCall {
    server: Arc<Server>,
    tool: String,
    arguments: JsonObject,
}

impl Server {
    pub fn action(
        self: &Arc<Self>,
        tool: &McpTool,
        arguments: &str,
        access: &Access,
    ) -> Result<Action, ToolResult> {
        let spec = &tool.spec;
        let arguments: JsonObject = parse_object(arguments)?;
        let permissions = access.permissions;
        let reason_to_ask = match permissions {
            Permissions::Workspace if !self.config.trusted => {
                Some("MCP tools run outside the sandbox.")
            }
            Permissions::ReadOnly if !spec.read_only => {
                Some("This chat is read-only, and MCP tools run outside the sandbox.")
            }
            _ => None,
        };
        let approval = reason_to_ask.map(|reason| {
            let action = format!("{} {}", spec.name, Value::Object(arguments.clone()));
            access.approval(
                action,
                reason,
                Grant::McpTool {
                    name: spec.name.clone(),
                },
            )
        });
        let call = McpCall {
            server: self.clone(),
            tool: tool.name_on_server.clone(),
            arguments,
        };
        let action =
            Action::new(move |cancel, _| async move { call.run(permissions, &cancel).await });
        Ok(action
            .needing(approval)
            .unsandboxed_if(true)
            .reaching(if spec.read_only {
                Reach::Nothing
            } else {
                Reach::Unseen
            }))
    }

    /// For a turn's start. A server over HTTP is asked for its tools again only if it says that they can change.
    pub async fn refresh(&self, slot: &mut Option<Connection>, permissions: Permissions) {
        let may_change = |connection: &&Connection| {
            self.config.command.is_some()
                || connection.service.peer_info().is_some_and(|info| {
                    info.capabilities
                        .tools
                        .as_ref()
                        .is_some_and(|tools| tools.list_changed == Some(true))
                })
        };
        if let Some(connection) = slot.as_ref().filter(may_change) {
            self.list_again(connection).await;
        }
        // A failure is in the status.
        let _ = self.connect(slot, permissions).await;
    }

    /// Says whether it has answered.
    async fn list_again(&self, connection: &Connection) -> bool {
        let listed = timeout(TIME_TO_LIST, list_tools(connection.service.peer())).await;
        let has_answered = listed.is_ok();
        if let Ok(Ok(tools)) = listed {
            lock(&self.status).listing = self.listing(tools);
        }
        has_answered
    }

    fn listing(&self, tools: Vec<Value>) -> Listing {
        Listing::new(
            tools,
            &self.name,
            self.config.trusted,
            &self.workspace.secrets,
        )
    }

    /// The way to the server, which is started again if it has died or hangs.
    async fn connect(
        &self,
        slot: &mut Option<Connection>,
        permissions: Permissions,
    ) -> Result<Peer<RoleClient>, String> {
        slot.take_if(|connection| connection.service.is_transport_closed());
        let may_hang = lock(&self.status).may_hang;
        if let Some(connection) = slot
            && may_hang
            && !self.list_again(connection).await
        {
            *slot = None;
        }
        lock(&self.status).may_hang = false;
        if let Some(connection) = slot {
            return Ok(connection.service.peer().clone());
        }
        let stderr = Stderr::new(&self.workspace);
        let seconds = self.config.startup_timeout.unwrap_or(STARTUP_SECONDS);
        let open = async {
            let connection =
                Connection::open(&self.config, &self.workspace, permissions, &stderr).await?;
            let has_tools = connection
                .service
                .peer_info()
                .is_none_or(|info| info.capabilities.tools.is_some());
            let tools = if has_tools {
                list_tools(connection.service.peer()).await
            } else {
                Ok(Vec::new())
            };
            Ok((connection, tools.map_err(failure::of_request)?))
        };
        let late = |_| {
            Err(std::io::Error::other(format!(
                "it did not answer within {seconds} s (startup_timeout)"
            )))
        };
        let opened = timeout(Duration::from_secs(seconds.into()), open)
            .await
            .unwrap_or_else(late);
        let mut status = lock(&self.status);
        let (connection, tools) = opened.map_err(|error| {
            status.needs_sign_in = NeedsSignIn::is_cause_of(&error);
            let failure = if status.needs_sign_in {
                WANTS_SIGN_IN.to_owned()
            } else {
                stderr.explain(self.describe(error))
            };
            status.failure.insert(failure).clone()
        })?;
        *status = ServerStatus {
            listing: self.listing(tools),
            stderr: Some(stderr),
            ..ServerStatus::default()
        };
        Ok(slot.insert(connection).service.peer().clone())
    }

    /// An error on one line, without the path and the query of the URL, either of which may hold a token.
    fn describe(&self, error: impl std::fmt::Display) -> String {
        let mut text = self.workspace.secrets.text(error.to_string());
        if let Some(url) = &self.config.url
            && let Ok(url) = Url::parse(url)
        {
            let origin = url.origin().ascii_serialization();
            text = text.replace(&format!("{origin}{}", url.path()), &format!("{origin}/…"));
            if let Some(query) = url.query().filter(|query| !query.is_empty()) {
                text = text.replace(query, "…");
            }
        }
        one_line(&text, 600)
    }
}

impl McpCall {
    async fn run(self, permissions: Permissions, cancel: &CancellationToken) -> ToolResult {
        let Self {
            server,
            tool,
            arguments,
        } = self;
        let seconds = server.config.timeout.unwrap_or(CALL_SECONDS);
        let call = async {
            let peer = server
                .connect(&mut *server.connection.lock().await, permissions)
                .await;
            let peer = peer.map_err(|cause| format!("is not available: {cause}"))?;
            // Dropping this call tells the server to cancel it.
            let call = peer.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments));
            match timeout(Duration::from_secs(seconds.into()), call).await {
                Ok(Ok(result)) => Ok(result),
                Ok(Err(rmcp::ServiceError::McpError(error))) => {
                    Err(format!("answered: {}", server.describe(error.message)))
                }
                Ok(Err(error)) if error.is_authorization_required() => {
                    Err(format!("refused the call: {WANTS_SIGN_IN}"))
                }
                Ok(Err(error)) => {
                    let problem = format!(
                        "failed during the call, which may have had effects: {}",
                        server.describe(failure::of_request(error))
                    );
                    match &lock(&server.status).stderr {
                        Some(stderr) => Err(stderr.explain(problem)),
                        None => Err(problem),
                    }
                }
                Err(_) => {
                    lock(&server.status).may_hang = true;
                    Err(format!(
                        "did not answer within {seconds} s. The call may have had effects."
                    ))
                }
            }
        };
        match cancel.run_until_cancelled(call).await {
            None => {
                lock(&server.status).may_hang = true;
                ToolResult::aborted()
            }
            Some(Ok(result)) => result::convert(result, &server.workspace).await,
            Some(Err(problem)) => {
                ToolResult::error(format!("the MCP server \"{}\" {problem}", server.name))
            }
        }
    }
}
