//! The one reader of errors: what a provider said, in whatever shape, and whether trying again can help.

use std::borrow::Cow;
use std::time::Duration;

use oda_core::text::root_cause;
use oda_core::{Cause, ModelErrorKind};
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::{overflow, wait};

/// A failure whose message may still hold the key. `Endpoint::error` makes it fit to be shown.
#[derive(Debug, PartialEq)]
pub(crate) struct Fault {
    pub kind: ModelErrorKind,
    pub status: Option<u16>,
    pub message: String,
    /// What the user can do. Empty where that follows from the status. `{address}` stands for the base URL.
    pub advice: Cow<'static, str>,
    /// The error's type and code, in lower case.
    labels: String,
}

const PASSING: ModelErrorKind = ModelErrorKind::Passing { wait_ms: None };

const NO_MONEY_CODES: &[&str] = &["insufficient_quota", "spend_limit_reached", "billing_error"];
/// Limits by the minute use these words too, but come with a time to wait.
const NO_MONEY_WORDS: &[&str] = &[
    "billing",
    "insufficient balance",
    "credit balance",
    "insufficient credits",
];
const RATE_LIMIT: &[&str] = &["rate limit", "rate_limit", "too many requests"];
const UNKNOWN_MODEL: &[&str] = &[
    "model_not_found",
    "not found",
    "not exist",
    "invalid model",
    "not a valid model",
    "unknown model",
    "no such model",
];
const CONTENT_REFUSED: &[&str] = &[
    "policy",
    "content_filter",
    "content filter",
    "moderation",
    "flagged",
    "inappropriate",
    "sensitive",
];
const REASONING_REFUSED: &[&str] = &[
    "`signature` in `thinking`",
    "`thinking` or `redacted_thinking`",
    "`redacted_thinking` block",
    "bound to a different conversation",
    "invalid_encrypted_content",
    "items are not persisted",
    "without its required",
    "thought_signature",
    "thought signature",
    "'reasoning_content' is unsupported",
    "'reasoning' is unsupported",
];
/// Local servers answer 500 to an image that they can never take. Any other 500 may pass.
const CANNOT_TAKE: &[&str] = &[
    "not support",
    "n't support",
    "unsupported",
    "mmproj",
    "missing data required",
    "unknown format",
];
/// In a stream there is no status, so the type has to tell.
const FINAL_TYPES: &[&str] = &[
    "invalid_",
    "authentication_error",
    "permission_error",
    "not_found",
    "_policy",
];

impl Fault {
    pub fn new(kind: ModelErrorKind, message: impl Into<String>, advice: &'static str) -> Self {
        Self {
            kind,
            status: None,
            message: message.into(),
            advice: advice.into(),
            labels: String::new(),
        }
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self::new(PASSING, message, "")
    }

    pub fn broke_off() -> Self {
        Self::passing("the reply broke off before its end")
    }

    pub fn window_full() -> Self {
        Self::new(
            ModelErrorKind::Overflow { window: None },
            "the context window filled up during the reply",
            "",
        )
    }

    /// The provider ended the reply for what it or the request held. `reason` is the protocol's word for that.
    pub fn filtered(reason: &str) -> Self {
        let message = format!("the provider's content filter ended the reply (\"{reason}\")");
        Self::new(
            ModelErrorKind::Final,
            message,
            "Change the request, or choose another model.",
        )
    }

    pub fn too_large(what: &str) -> Self {
        Self::new(
            ModelErrorKind::Final,
            format!("the reply has more than {what}"),
            "Ask for less at a time.",
        )
    }

    pub fn wrong_server(message: impl Into<String>) -> Self {
        Self::new(
            ModelErrorKind::Final,
            message,
            "Check the address, {address}.",
        )
    }

    pub fn timed_out(waited: Duration) -> Self {
        let message = format!("nothing came for {} seconds", waited.as_secs_f64());
        Self::new(
            PASSING,
            message,
            "Check the server at {address}; a slow one needs a longer idle timeout in the configuration.",
        )
    }

    pub fn transport(error: reqwest::Error) -> Self {
        let connecting = error.is_connect();
        let unusable = error.is_builder();
        let cause = root_cause(&error.without_url());
        if cause.contains("InvalidContentType") {
            Self::new(
                ModelErrorKind::Final,
                "the server does not speak https",
                "Try http:// in place of {address}.",
            )
        } else if unusable || cause.contains("certificate") {
            let advice =
                "Check {address} and the system's certificates; SSL_CERT_FILE names others.";
            Self::new(
                ModelErrorKind::Final,
                format!("no secure connection: {cause}"),
                advice,
            )
        } else if connecting {
            Self::new(
                PASSING,
                format!("cannot connect: {cause}"),
                "Check that {address} is running and reachable.",
            )
        } else {
            Self::passing(format!("the connection broke: {cause}"))
        }
    }

    pub fn from_response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let text = || String::from_utf8_lossy(body).trim().to_owned();
        let body = serde_json::from_slice(body).unwrap_or_else(|_| Value::String(text()));
        let mut fault = classify(&body, Some(status.as_u16()), headers);
        // A gateway's page says nothing that its status does not.
        if fault.message.is_empty() || fault.message.starts_with('<') {
            fault.message = status
                .canonical_reason()
                .unwrap_or("the request failed")
                .to_owned();
        }
        fault
    }

    /// An error that came after HTTP 200.
    pub fn from_event(event: &Value) -> Self {
        classify(event, None, &HeaderMap::new())
    }

    /// Whether the provider refused the request for its images. Such a request would fail for ever.
    pub fn blames_images(&self) -> bool {
        // A 413 that names no window counts bytes, and images are most of those.
        let too_large =
            self.status == Some(413) && self.kind == ModelErrorKind::Overflow { window: None };
        let refused = self.kind == ModelErrorKind::Final
            || (self.status == Some(500) && self.mentions(CANNOT_TAKE));
        too_large || (refused && self.mentions(&["image", "multimodal", "multi-modal", " vision"]))
    }

    /// Whether the provider refused what the request asked of the model's reasoning.
    pub fn blames_effort(&self) -> bool {
        let is_refused =
            self.kind == ModelErrorKind::Final && matches!(self.status, Some(400 | 422));
        // A chat template that refuses it fails with 500.
        (is_refused && self.mentions(&["reasoning", "think", "effort"]))
            || (self.status == Some(500)
                && self.mentions(&["reasoning effort", "reasoning_effort"]))
    }

    /// Whether the provider refused the request for no cause that Oda knows.
    pub fn is_unexplained(&self) -> bool {
        self.kind == ModelErrorKind::Final
            && matches!(self.status, Some(400 | 422))
            && self.advice.is_empty()
            && self.cause().is_none()
            && !self.mentions(CONTENT_REFUSED)
    }

    /// Which of the user's choices is wrong.
    pub fn cause(&self) -> Option<Cause> {
        match self.status {
            Some(401 | 403) => Some(Cause::Key),
            // Gemini and xAI answer a wrong key so.
            Some(400) if self.mentions(&["api key", "api_key_invalid"]) => Some(Cause::Key),
            Some(400 | 404 | 422)
                if self.mentions(&["model", "deployment"])
                    && (self.mentions(UNKNOWN_MODEL) || self.labels.contains("not_found")) =>
            {
                Some(Cause::Model)
            }
            Some(300..=399 | 404 | 405) => Some(Cause::Address),
            _ => self.advice.contains("{address}").then_some(Cause::Address),
        }
    }

    fn mentions(&self, needles: &[&str]) -> bool {
        contains_any(&self.message.to_lowercase(), needles) || contains_any(&self.labels, needles)
    }
}

fn contains_any(text: &str, needles: &[&str]) -> bool {
    needles.iter().any(|needle| text.contains(needle))
}

/// Decides what kind of failure an error's body describes. `status` is None for an error within a stream.
fn classify(body: &Value, status: Option<u16>, headers: &HeaderMap) -> Fault {
    // Some providers wrap the error in an array, and most wrap it in an `error` member.
    let body = body.get(0).unwrap_or(body);
    let error = match &body["error"] {
        Value::Null => body,
        inner => inner,
    };
    let message = error_message(error);
    let labels = error_labels(error).to_lowercase();
    let text = format!("{labels} {}", message.to_lowercase());
    let has = |needles: &[&str]| contains_any(&text, needles);
    let status = status.or(status_in_body(error));
    let wait_ms = wait::hint(headers, error, &text);

    let sounds_like_no_money = status == Some(402) || (has(NO_MONEY_WORDS) && !has(RATE_LIMIT));
    let mut advice = "";
    let kind = if overflow::is_over_plan(&text) {
        ModelErrorKind::Overflow {
            window: overflow::named_window(&text),
        }
    } else if has(NO_MONEY_CODES) || (sounds_like_no_money && wait_ms.is_none()) {
        advice = "Add credit or raise the limit with the provider, or choose another model.";
        ModelErrorKind::Final
    } else if has(&["limit: 0,", "limit: 0\n"]) || text.ends_with("limit: 0") {
        advice = "The plan does not include this model. Choose another, or raise the plan.";
        ModelErrorKind::Final
    } else if has(&["anthropic-workspace-id"]) {
        advice = "Name the workspace in this provider's headers, in config.toml.";
        ModelErrorKind::Final
    } else if has(RATE_LIMIT) {
        ModelErrorKind::Passing { wait_ms }
    } else if overflow::is_named(&text) || status == Some(413) {
        let window = error["n_ctx"]
            .as_u64()
            .or_else(|| overflow::named_window(&text));
        ModelErrorKind::Overflow { window }
    } else if has(REASONING_REFUSED) {
        ModelErrorKind::ReasoningRefused
    } else if is_retryable(&text, status, headers) {
        ModelErrorKind::Passing { wait_ms }
    } else {
        ModelErrorKind::Final
    };
    Fault {
        kind,
        status,
        message,
        advice: advice.into(),
        labels,
    }
}

fn error_message(error: &Value) -> String {
    let places = [error, &error["message"], &error["detail"]];
    let message = match places.into_iter().find_map(Value::as_str) {
        Some(message) => message.to_owned(),
        None => error.to_string(),
    };
    // A gateway passes on what the provider behind it said.
    match error["metadata"]["raw"].as_str() {
        Some(upstream) => format!("{message}: {upstream}"),
        None => message,
    }
}

/// The error's type and code, from all the places where providers put them.
fn error_labels(error: &Value) -> String {
    let labels = [
        &error["type"],
        &error["code"],
        &error["status"],
        &error["metadata"]["error_type"],
        &error["details"]["error_code"],
    ];
    labels
        .map(|label| label.as_str().unwrap_or_default())
        .join(" ")
}

fn status_in_body(error: &Value) -> Option<u16> {
    let code = u16::try_from(error["code"].as_u64()?).ok()?;
    (400..600).contains(&code).then_some(code)
}

/// Whether an error of no known kind may pass. The provider's own header counts first.
fn is_retryable(text: &str, status: Option<u16>, headers: &HeaderMap) -> bool {
    match header(headers, "x-should-retry") {
        Some("true") => return true,
        Some("false") => return false,
        _ => {}
    }
    match status {
        Some(501) => false,
        _ if text.contains("tool_use_failed") => true,
        Some(status) => matches!(status, 402 | 408 | 409 | 429 | 500..),
        None => !contains_any(text, FINAL_TYPES),
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
