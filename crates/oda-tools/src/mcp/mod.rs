//! The tools of MCP servers. A server that is slow or dead gives a notice or a tool error, never a hung chat.

mod connection;
mod failure;
mod listing;
mod mend;
mod result;
mod schema;
mod server;
mod sign_in;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oda_core::{Permissions, ToolResult, ToolSpec};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::server::Server;
pub use self::sign_in::Tokens;
use crate::workspace::Workspace;
use crate::{Access, Action, McpConfig, lock};

/// How long a turn waits for a server that has failed before. The attempt goes on without it.
const RETRY_WAIT: Duration = Duration::from_millis(500);

pub struct Servers {
    servers: Vec<Arc<Server>>,
    /// Attempts to connect, which outlive a `prepare` that stopped waiting.
    attempts: Mutex<JoinSet<()>>,
}

/// What the last attempt to connect to a server has found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct McpState {
    pub name: String,
    pub tools: usize,
    pub left_out: usize,
    pub failure: Option<String>,
    pub needs_sign_in: bool,
}

impl McpState {
    pub fn problems(&self) -> Vec<String> {
        let Self { name, left_out, .. } = self;
        let failure = self
            .failure
            .as_ref()
            .map(|cause| format!("The MCP server \"{name}\" is not available: {cause}"));
        let shortfall = (*left_out > 0).then(|| format!("{left_out} tools of the MCP server \"{name}\" are left out: too many, too large or without a name."));
        failure.into_iter().chain(shortfall).collect()
    }
}

impl Servers {
    pub fn new(workspace: &Arc<Workspace>) -> Self {
        let server = |(name, config): (&String, &McpConfig)| {
            Arc::new(Server {
                name: name.clone(),
                config: config.clone(),
                workspace: workspace.clone(),
                connection: None.into(),
                status: Mutex::default(),
            })
        };
        Self {
            servers: workspace.options.mcp.iter().map(server).collect(),
            attempts: Mutex::default(),
        }
    }

    /// Connects to all servers side by side.
    pub async fn prepare(&self, permissions: Permissions) -> Vec<McpState> {
        self.connect_all(permissions).await;
        let state = |server: &Arc<Server>| {
            let status = lock(&server.status);
            McpState {
                name: server.name.clone(),
                tools: status.listing.tools.len(),
                left_out: status.listing.left_out,
                failure: status.failure.clone(),
                needs_sign_in: status.needs_sign_in,
            }
        };
        self.servers.iter().map(state).collect()
    }

    pub fn tools(&self) -> Vec<ToolSpec> {
        let mut tools: Vec<ToolSpec> = Vec::new();
        for server in &self.servers {
            for tool in &lock(&server.status).listing.tools {
                if tools.iter().all(|other| other.name != tool.spec.name) {
                    tools.push(tool.spec.clone());
                }
            }
        }
        tools
    }

    async fn connect_all(&self, permissions: Permissions) {
        let retry_until = tokio::time::Instant::now() + RETRY_WAIT;
        let mut waits = Vec::new();
        for server in &self.servers {
            let server = server.clone();
            let done = CancellationToken::new();
            let has_failed = lock(&server.status).failure.is_some();
            waits.push((done.clone(), has_failed));
            let mut attempts = lock(&self.attempts);
            // Attempts that have ended are forgotten.
            while attempts.try_join_next().is_some() {}
            attempts.spawn(async move {
                let _done = done.drop_guard();
                if let Ok(mut connection) = server.connection.try_lock() {
                    server.refresh(&mut connection, permissions).await;
                } else {
                    // Another task holds the connection, so wait for its outcome.
                    let _connection = server.connection.lock().await;
                }
            });
        }
        for (done, has_failed) in waits {
            if has_failed {
                let _ = tokio::time::timeout_at(retry_until, done.cancelled()).await;
            } else {
                done.cancelled().await;
            }
        }
    }

    /// None if no server has a tool of that name.
    pub fn preflight(
        &self,
        name: &str,
        arguments: &str,
        access: &Access,
    ) -> Option<Result<Action, ToolResult>> {
        for server in &self.servers {
            let status = lock(&server.status);
            if let Some(tool) = status
                .listing
                .tools
                .iter()
                .find(|tool| tool.spec.name == name)
            {
                return Some(server.action(tool, arguments, access));
            }
        }
        None
    }

    pub async fn shut_down(&self) {
        let mut tasks = std::mem::take(&mut *lock(&self.attempts));
        tasks.shutdown().await;
        for server in &self.servers {
            if let Ok(mut slot) = server.connection.try_lock()
                && let Some(connection) = slot.take()
            {
                tasks.spawn(connection.close());
            }
        }
        while tasks.join_next().await.is_some() {}
    }
}
