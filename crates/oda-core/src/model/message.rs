//! The history that a model reads, in a form that belongs to no provider.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{CallId, Hash, StepId, ToolResult};

/// One item of the context. The results of a reply's calls follow it at once, all of them, in call order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "role", rename_all = "camelCase")]
pub enum Message {
    /// Never empty, and no text part is blank.
    User { parts: Vec<Part> },
    /// Has text that is not blank, or calls. The call at `index` has the id `CallId { step, index }`.
    Assistant { step: StepId, reply: Reply },
    /// Its text is never empty.
    Result { call: CallId, result: ToolResult },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Part {
    Text {
        text: String,
    },
    /// The whole of one of the chat's stored files, which is UTF-8 and not blank.
    TextFile {
        hash: Hash,
        bytes: u64,
    },
    Image(Image),
}

/// One of the chat's stored files, checked and scaled so that every provider takes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub hash: Hash,
    pub media_type: String,
}

/// What a model answered to one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Reply {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// For people to read. What goes back to the model is in `native`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// As it came: it may be empty, or repeat an earlier one.
    pub provider_id: String,
    pub name: String,
    /// As they came: they may be blank, or not JSON at all.
    pub arguments: String,
}

/// A provider's own form of a reply, such as signed reasoning. It is replayed only to the origin that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Native {
    /// Protocol, endpoint and model.
    pub origin: String,
    pub data: serde_json::Value,
}

/// Tokens and their price, for one request or summed over many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// All input tokens, those read from a cache included.
    pub input: u64,
    /// The part of `input` that was read from a cache.
    pub cached: u64,
    /// All output tokens, reasoning included.
    pub output: u64,
    /// US dollars. Null when the price of any request in the sum is unknown.
    pub cost: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// What has been added to this sum since it was `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            cached: self.cached.saturating_sub(earlier.cached),
            output: self.output.saturating_sub(earlier.output),
            cost: self.cost.map(|cost| cost - earlier.cost.unwrap_or(0.0)),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.cost = match (self.tokens(), more.tokens()) {
            (0, _) => more.cost,
            (_, 0) => self.cost,
            _ => self.cost.zip(more.cost).map(|(cost, more)| cost + more),
        };
        self.input = self.input.saturating_add(more.input);
        self.cached = self.cached.saturating_add(more.cached);
        self.output = self.output.saturating_add(more.output);
    }
}
