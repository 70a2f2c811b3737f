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
    /// What the user can do. Empty where that follows from the status. `{address}` stands for the base URL.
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
        let connecting = error.is_connect();
        let unusable = error.is_builder();
        let cause = root_cause(&error.without_url());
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
            || (self.status == Some(500) && self.mentions(CANNOT_TAKE));
        too_large || (refused && self.mentions(&["image", "multimodal", "multi-modal", " vision"]))
    }

    /// Whether the provider refused what the request asked of the model's reasoning.
    pub fn blames_effort(&self) -> bool {
        self.kind == ModelErrorKind::Final
            && matches!(self.status, Some(400 | 422))
            && self.mentions(&["reasoning", "thinking", "effort"])
    }

    fn mentions(&self, needles: &[&str]) -> bool {
        contains_any(&self.message.to_lowercase(), needles)
    }
}

fn contains_any(text: &str, needles: &[&str]) -> bool {
    needles.iter().any(|needle| text.contains(needle))
}

fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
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
    let text = format!("{} {message}", error_labels(error)).to_lowercase();
    let has = |needles: &[&str]| contains_any(&text, needles);
    let status = status.or(status_in_body(error));
    let wait_ms = wait_hint(headers, error);

    let sounds_like_no_money = status == Some(402) || has(NO_MONEY_WORDS);
    let mut advice = "";
    let kind = if has(NO_MONEY_CODES) || (sounds_like_no_money && wait_ms.is_none()) {
        advice = "Add credit or raise the limit with the provider, or choose another model.";
        ModelErrorKind::Final
    } else if has(&["request too large"]) && has(&["tokens per min"]) {
        advice = "Lower context_window and max_output_tokens to fit the plan, or raise the plan.";
        ModelErrorKind::Final
    } else if has(RATE_LIMIT) {
        ModelErrorKind::Passing { wait_ms }
    } else if has(OVERFLOW) || status == Some(413) {
        let window = error["n_ctx"].as_u64().or_else(|| named_window(&text));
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
        advice,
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

/// The size of the window, if an overflow's message gives it.
fn named_window(text: &str) -> Option<u64> {
    for phrase in BEFORE_WINDOW {
        let Some((_, after)) = text.split_once(phrase) else {
            continue;
        };
        let digits: String = after
            .chars()
            .filter(|c| *c != ',')
            .take_while(char::is_ascii_digit)
            .collect();
        if let Ok(tokens) = digits.parse::<u64>()
            && tokens > 0
        {
            return Some(tokens);
        }
    }
    None
}

/// How many milliseconds the provider asks Oda to wait.
fn wait_hint(headers: &HeaderMap, error: &Value) -> Option<u64> {
    if let Some(text) = header(headers, "retry-after-ms")
        && let Some(wait_ms) = parse_ms(text, 1.0)
    {
        return Some(wait_ms);
    }
    if let Some(text) = header(headers, "retry-after")
        && let Some(wait_ms) = parse_ms(text, 1000.0).or_else(|| ms_until(text))
    {
        return Some(wait_ms);
    }
    let details = error["details"].as_array()?;
    let delay = details
        .iter()
        .find_map(|detail| detail["retryDelay"].as_str())?;
    parse_ms(delay.strip_suffix('s')?, 1000.0)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Reads a number of units, each `unit_ms` long, as milliseconds.
fn parse_ms(text: &str, unit_ms: f64) -> Option<u64> {
    let number: f64 = text.trim().parse().ok()?;
    if !number.is_finite() || number < 0.0 {
        return None;
    }
    Some((number * unit_ms).ceil() as u64)
}

fn ms_until(http_date: &str) -> Option<u64> {
    let time = httpdate::parse_http_date(http_date).ok()?;
    let wait = time.duration_since(SystemTime::now()).unwrap_or_default();
    u64::try_from(wait.as_millis()).ok()
}
