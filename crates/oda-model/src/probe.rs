//! Asking a server for its models, and for the window and abilities of one of them.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::Protocol;
use crate::dialect::Probe;
use crate::fault::Fault;
use crate::http::{Endpoint, fetch_json, is_loopback};

const LOCAL_TIMEOUT: Duration = Duration::from_secs(2);
const REMOTE_TIMEOUT: Duration = Duration::from_secs(6);
const LOAD_TIMEOUT: Duration = Duration::from_secs(300);

/// What a server said of a model. None is not known.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub images: Option<bool>,
    /// The `capabilities` of the model's entry in the list, or null.
    pub capabilities: Value,
    /// The window is the one that the model was loaded with, and the next load may bring another.
    pub may_change: bool,
}

fn time_limit(endpoint: &Endpoint) -> Duration {
    if is_loopback(&endpoint.base) {
        LOCAL_TIMEOUT
    } else {
        REMOTE_TIMEOUT
    }
}

async fn get(endpoint: &Endpoint, url: reqwest::Url) -> Result<Value, Fault> {
    fetch_json(endpoint.request(Method::GET, url), time_limit(endpoint)).await
}

async fn entries(endpoint: &Endpoint) -> Result<Vec<Value>, Fault> {
    let mut url = endpoint.url("/models");
    if endpoint.dialect.protocol == Protocol::Anthropic {
        url.query_pairs_mut().append_pair("limit", "1000");
    }
    let mut list = get(endpoint, url).await?;
    match list.get_mut("data").map(Value::take).unwrap_or(list) {
        Value::Array(entries) => Ok(entries),
        // Ollama's answer when it has no model yet.
        Value::Null => Ok(Vec::new()),
        _ => Err(Fault::wrong_server("the answer is not a list of models")),
    }
}

/// Gemini lists its ids under `models/`, and takes them without.
fn id_of(entry: &Value) -> Option<&str> {
    let id = entry["id"].as_str()?;
    match id.strip_prefix("models/") {
        Some(bare) if bare.starts_with("gem") => Some(bare),
        _ => Some(id),
    }
}

pub(crate) async fn model_ids(endpoint: &Endpoint) -> Result<Vec<String>, Fault> {
    let entries = entries(endpoint).await?;
    let usable = entries
        .iter()
        .filter(|entry| entry["lifecycle"] != "retired")
        .filter_map(id_of);
    Ok(usable
        .filter(|id| !id.is_empty() && !id.contains(char::is_control))
        .map(str::to_owned)
        .collect())
}

/// A server that does not answer leaves everything unknown: the first request will say what is wrong.
pub(crate) async fn facts(
    endpoint: &Endpoint,
    id: &str,
    progress: &(dyn Fn(String) + Sync),
) -> Facts {
    let found = match endpoint.dialect.probe {
        Probe::None => None,
        Probe::List => listed(endpoint, id, progress).await,
        Probe::Gemini => gemini(endpoint, id).await,
        Probe::LmStudio => lm_studio(endpoint, id).await,
        Probe::Ollama => ollama(endpoint, id, progress).await,
    };
    found.unwrap_or_default()
}

/// The first count above 0 at one of these JSON pointers.
fn tokens(entry: &Value, paths: &[&str]) -> Option<u64> {
    paths
        .iter()
        .find_map(|path| entry.pointer(path)?.as_u64().filter(|tokens| *tokens > 0))
}

async fn listed(
    endpoint: &Endpoint,
    id: &str,
    progress: &(dyn Fn(String) + Sync),
) -> Option<Facts> {
    let entries = entries(endpoint).await.ok()?;
    // A section of the user's own may point at one of these without naming its dialect.
    match entries.first().and_then(|entry| entry["owned_by"].as_str()) {
        Some("llamacpp") => return llama_cpp(endpoint, id).await,
        Some("library") => return ollama(endpoint, id, progress).await,
        Some("organization_owner") => return lm_studio(endpoint, id).await,
        _ => {}
    }
    let is_dated = |listed: &str| {
        let date = listed
            .strip_prefix(id)
            .and_then(|rest| rest.strip_prefix('-'));
        date.is_some_and(|date| date.len() == 8 && date.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let exact = entries.iter().find(|entry| id_of(entry) == Some(id));
    let entry = exact.or_else(|| {
        entries
            .iter()
            .find(|entry| id_of(entry).is_some_and(is_dated))
    })?;
    let windows = [
        "/max_input_tokens",
        "/context_length",
        "/max_context_length",
        "/context_window",
        "/max_model_len",
    ];
    Some(Facts {
        window: tokens(entry, &windows),
        max_output: tokens(entry, &["/max_tokens"]),
        images: takes_images(entry),
        capabilities: entry["capabilities"].clone(),
        may_change: false,
    })
}

fn takes_images(entry: &Value) -> Option<bool> {
    let capabilities = &entry["capabilities"];
    if let Some(supported) = capabilities["image_input"]["supported"].as_bool() {
        return Some(supported);
    }
    if let Some(supported) = capabilities["vision"].as_bool() {
        return Some(supported);
    }
    let modalities = entry["architecture"]["input_modalities"].as_array()?;
    Some(modalities.iter().any(|kind| kind == "image"))
}

async fn llama_cpp(endpoint: &Endpoint, id: &str) -> Option<Facts> {
    let mut url = endpoint.sibling_url("/v1", "/props");
    url.query_pairs_mut().append_pair("model", id);
    let props = get(endpoint, url).await.ok()?;
    let window = tokens(&props, &["/default_generation_settings/n_ctx"]);
    Some(Facts {
        window,
        images: props["modalities"]["vision"].as_bool(),
        may_change: true,
        ..Facts::default()
    })
}

async fn gemini(endpoint: &Endpoint, id: &str) -> Option<Facts> {
    let mut native = endpoint.clone();
    native.dialect.key_header = ("x-goog-api-key", "");
    let model = get(
        &native,
        native.sibling_url("/openai", &format!("/models/{id}")),
    )
    .await
    .ok()?;
    Some(Facts {
        window: tokens(&model, &["/inputTokenLimit"]),
        ..Facts::default()
    })
}

async fn lm_studio(endpoint: &Endpoint, id: &str) -> Option<Facts> {
    let list = get(endpoint, endpoint.sibling_url("/v1", "/api/v1/models"))
        .await
        .ok()?;
    let model = list["models"]
        .as_array()?
        .iter()
        .find(|model| model["key"] == id)?;
    let window = tokens(model, &["/loaded_instances/0/config/context_length"]);
    Some(Facts {
        window,
        images: model["capabilities"]["vision"].as_bool(),
        may_change: true,
        ..Facts::default()
    })
}

/// Ollama drops old messages in silence, and tells its real window only of a model that is loaded.
async fn ollama(
    endpoint: &Endpoint,
    id: &str,
    progress: &(dyn Fn(String) + Sync),
) -> Option<Facts> {
    let mut window = ollama_window(endpoint, id).await.ok()?;
    if window.is_none() {
        progress(format!("Loading {id}"));
        let load = endpoint
            .request(Method::POST, endpoint.sibling_url("/v1", "/api/generate"))
            .json(&json!({"model": id, "stream": false}));
        fetch_json(load, LOAD_TIMEOUT).await.ok()?;
        window = ollama_window(endpoint, id).await.ok()?;
    }
    if let Some(tokens) = window
        && tokens < 16_000
    {
        progress(format!(
            "Ollama gives {id} only {tokens} tokens of context; set OLLAMA_CONTEXT_LENGTH=64000 for it"
        ));
    }
    Some(Facts {
        window,
        may_change: true,
        ..Facts::default()
    })
}

/// None if Ollama has not loaded the model.
async fn ollama_window(endpoint: &Endpoint, id: &str) -> Result<Option<u64>, Fault> {
    let loaded = get(endpoint, endpoint.sibling_url("/v1", "/api/ps")).await?;
    let Some(models) = loaded["models"].as_array() else {
        return Ok(None);
    };
    let latest = format!("{id}:latest");
    let model = models
        .iter()
        .find(|model| model["name"] == id || model["name"] == latest);
    Ok(model.and_then(|model| tokens(model, &["/context_length"])))
}
