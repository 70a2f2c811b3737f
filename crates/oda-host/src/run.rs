//! What a chat's present run brings with it.

use std::collections::BTreeMap;

use oda_core::{HostPattern, Settings};
use oda_tools::{McpConfig, Variables};

/// What whoever started a chat's work has decided for it. It stays in memory and is never saved.
#[derive(Clone, Debug)]
pub struct Run {
    /// Someone can answer approvals and questions.
    pub attended: bool,
    /// These beat the chat's own settings.
    pub overrides: Settings,
    /// The environment of its commands and MCP servers, before secrets are taken out.
    pub variables: Variables,
    /// MCP servers besides those of the configuration.
    pub mcp: BTreeMap<String, McpConfig>,
    /// Hosts that its commands can reach in full, besides those of the configuration.
    pub hosts: Vec<HostPattern>,
}

impl Run {
    /// With this process's environment, and nobody to ask.
    pub fn unattended() -> Self {
        Self {
            attended: false,
            overrides: Settings::default(),
            variables: Variables::of_this_process(),
            mcp: BTreeMap::new(),
            hosts: Vec::new(),
        }
    }

    /// With this process's environment, and someone to ask.
    pub fn attended() -> Self {
        Self {
            attended: true,
            ..Self::unattended()
        }
    }
}
