//! The one reader of errors: what a provider said, in whatever shape, and whether trying again can help.

use std::error::Error;
use std::time::{Duration, SystemTime};

use oda_core::ModelErrorKind;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

/// A failure whose message may still hold the key. `Endpoint::error` makes it fit to be shown.
#[derive(Debug, PartialEq)]
pub(crate) struct Fault {
    pub kind: ModelErrorKind,
    pub status: Option<u16>,
    pub message: String,
    /// Empty where the status tells the way out. `{address}` stands for the base URL.
    pub advice: &'static str,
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
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "exceed_context_size",
    "exceeds the context window",
    "exceeds the available context size",
    "context size has been exceeded",
    "exceed context limit",
    "maximum context length",
    "max context length",
    "than the context length",
    "prompt is too long",
    "prompt too long",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "request_too_large",
];
/// What comes right before the size of the window, in an overflow's message.
const BEFORE_WINDOW: &[&str] = &[
    "maximum context length is ",
    "tokens > ",
    "tokens allowed (",
    "for model with ",
    "available context size (",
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
            advice,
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
            "Check the protocol and the base_url, {address}.",
        )
    }

    pub fn timed_out(waited: Duration) -> Self {
        let message = format!("nothing came for {} seconds", waited.as_secs_f64());
        Self::new(
            PASSING,
            message,
            "Check the server at {address}; a slow one needs a longer idle_timeout.",
        )
    }

    pub fn transport(error: reqwest::Error) -> Self {
        let (connecting, unusable) = (error.is_connect(), error.is_builder());
        let error = error.without_url();
        let cause =
            std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
        let cause = cause.map(ToString::to_string).unwrap_or_default();
        if unusable || cause.contains("certificate") {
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
            || self.status == Some(500) && self.mentions(CANNOT_TAKE);
        too_large || refused && self.mentions(&["image", "multimodal", "multi-modal", " vision"])
    }

    /// Whether the provider refused what the request asked of the model's reasoning.
    pub fn blames_effort(&self) -> bool {
        self.kind == ModelErrorKind::Final
            && matches!(self.status, Some(400 | 422))
            && self.mentions(&["reasoning", "thinking", "effort"])
    }

    fn mentions(&self, needles: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        needles.iter().any(|needle| message.contains(needle))
    }
}

fn classify(body: &Value, status: Option<u16>, headers: &HeaderMap) -> Fault {
    let body = body.get(0).unwrap_or(body);
    let error = body
        .get("error")
        .filter(|error| !error.is_null())
        .unwrap_or(body);
    let said = [error, &error["message"], &error["detail"]]
        .into_iter()
        .find_map(Value::as_str);
    let mut message = said.map_or_else(|| error.to_string(), str::to_owned);
    if let Some(upstream) = error["metadata"]["raw"].as_str() {
        message = format!("{message}: {upstream}");
    }
    let labels = [
        "/type",
        "/code",
        "/status",
        "/metadata/error_type",
        "/details/error_code",
    ];
    let labels = labels.map(|path| {
        error
            .pointer(path)
            .and_then(Value::as_str)
            .unwrap_or_default()
    });
    let text = format!("{} {message}", labels.join(" ")).to_lowercase();
    let has = |needles: &[&str]| needles.iter().any(|needle| text.contains(needle));

    let numbered = error["code"]
        .as_u64()
        .and_then(|code| u16::try_from(code).ok());
    let code = status.or(numbered.filter(|code| (400..600).contains(code)));
    let wait_ms = wait_hint(headers, error);
    let passing = ModelErrorKind::Passing { wait_ms };
    let (kind, advice) = if has(NO_MONEY_CODES)
        || (wait_ms.is_none() && (code == Some(402) || has(NO_MONEY_WORDS)))
    {
        (
            ModelErrorKind::Final,
            "Add credit or raise the limit with the provider, or choose another model.",
        )
    } else if has(&["request too large"]) && has(&["tokens per min"]) {
        (
            ModelErrorKind::Final,
            "Lower context_window and max_output_tokens to fit the plan, or raise the plan.",
        )
    } else if has(RATE_LIMIT) {
        (passing, "")
    } else if has(OVERFLOW) || code == Some(413) {
        (
            ModelErrorKind::Overflow {
                window: error["n_ctx"].as_u64().or_else(|| named_window(&text)),
            },
            "",
        )
    } else if has(REASONING_REFUSED) {
        (ModelErrorKind::ReasoningRefused, "")
    } else {
        let again = match (
            headers.get("x-should-retry").map(|value| value.as_bytes()),
            code,
        ) {
            (Some(b"true"), _) => true,
            (Some(b"false"), _) | (_, Some(501)) => false,
            _ if has(&["tool_use_failed"]) => true,
            (_, Some(code)) => matches!(code, 402 | 408 | 409 | 429 | 500..),
            (_, None) => !has(FINAL_TYPES),
        };
        (
            if again {
                passing
            } else {
                ModelErrorKind::Final
            },
            "",
        )
    };
    Fault {
        kind,
        status: code,
        message,
        advice,
    }
}

fn named_window(text: &str) -> Option<u64> {
    BEFORE_WINDOW.iter().find_map(|before| {
        let after = text
            .split_once(before)?
            .1
            .chars()
            .take_while(|c| c.is_ascii_digit() || *c == ',');
        after
            .filter(char::is_ascii_digit)
            .collect::<String>()
            .parse()
            .ok()
            .filter(|tokens| *tokens > 0)
    })
}

fn wait_hint(headers: &HeaderMap, error: &Value) -> Option<u64> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let scaled = |text: &str, unit_ms: f64| {
        let number = text
            .trim()
            .parse::<f64>()
            .ok()
            .filter(|number| number.is_finite() && *number >= 0.0)?;
        Some((number * unit_ms).ceil() as u64)
    };
    let until = |date: &str| {
        let wait = httpdate::parse_http_date(date)
            .ok()?
            .duration_since(SystemTime::now())
            .unwrap_or_default();
        u64::try_from(wait.as_millis()).ok()
    };
    let in_body = || {
        error["details"]
            .as_array()?
            .iter()
            .find_map(|detail| detail["retryDelay"].as_str())
    };
    header("retry-after-ms")
        .and_then(|text| scaled(text, 1.0))
        .or_else(|| {
            header("retry-after").and_then(|text| scaled(text, 1000.0).or_else(|| until(text)))
        })
        .or_else(|| scaled(in_body()?.strip_suffix('s')?, 1000.0))
}
