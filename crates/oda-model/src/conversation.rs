//! One chat's requests to its model: one attempt for each call, since the core does the retrying.

use std::convert::Infallible;
use std::path::PathBuf;

use bytes::Bytes;
use oda_core::text::is_blank;
use oda_core::{
    Channel, ChatId, Completion, Effort, MAX_FOREIGN_DEPTH, Message, ModelError, ModelErrorKind,
    Native, Request, nests_within,
};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Method};
use serde_json::json;

use crate::fault::Fault;
use crate::history::History;
use crate::wire::{self, Decoded, ReasoningOptions};
use crate::{Model, Protocol, http, stream};

pub struct Conversation {
    chat: ChatId,
    files_dir: PathBuf,
    history: History,
    /// The origin that refused an effort, and that effort.
    refused_effort: Option<(String, Option<Effort>)>,
}

impl Conversation {
    /// Attached files and images are read from `files_dir/<hash>`.
    pub fn new(chat: ChatId, files_dir: PathBuf) -> Self {
        Self {
            chat,
            files_dir,
            history: History::default(),
            refused_effort: None,
        }
    }

    /// Makes one attempt. Dropping the future cancels it.
    pub async fn send(
        &mut self,
        model: &Model,
        effort: Option<Effort>,
        request: &Request,
        on_delta: &mut (dyn FnMut(Channel, &str) + Send),
    ) -> Result<Completion, ModelError> {
        let refused = self
            .refused_effort
            .as_ref()
            .is_some_and(|(origin, old)| *origin == model.origin && *old == effort);
        let reasoning = if refused {
            ReasoningOptions::Omitted
        } else {
            ReasoningOptions::Effort(effort)
        };
        let tail = self.request_tail(model, reasoning, request);
        let mut fault = match self.attempt(model, request, tail.clone(), on_delta).await {
            Ok(completion) => return Ok(completion),
            Err(fault) => fault,
        };
        // A request can do without its images or its effort. When the provider refuses one of those, the core is told
        // to retry at once, so that the refusal does not end a chat that nobody is watching.
        let retry_now = ModelErrorKind::Passing { wait_ms: Some(0) };
        if fault.blames_images() && self.history.refuse_images() {
            fault.kind = retry_now;
            fault.advice = "The images so far are left out from now on.";
        } else if fault.blames_effort()
            && tail != self.request_tail(model, ReasoningOptions::Omitted, request)
        {
            self.refused_effort = Some((model.origin.clone(), effort));
            fault.kind = retry_now;
            fault.advice = "The model's own settings for reasoning are used from now on.";
        }
        Err(model.endpoint.error(fault))
    }

    async fn attempt(
        &mut self,
        model: &Model,
        request: &Request,
        tail: Bytes,
        on_delta: &mut (dyn FnMut(Channel, &str) + Send),
    ) -> Result<Completion, Fault> {
        let endpoint = &model.endpoint;
        let protocol = endpoint.dialect.protocol;
        if let Some(server) = &model.server {
            server.ensure_running(endpoint).await?;
        }
        let mut pieces = self.history.encode(model, request, &self.files_dir);
        pieces.push(tail);
        let post = endpoint
            .request(Method::POST, endpoint.url(protocol.path()))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream")
            .header(CONTENT_LENGTH, pieces.iter().map(Bytes::len).sum::<usize>())
            .body(Body::wrap_stream(futures_util::stream::iter(
                pieces.into_iter().map(Ok::<_, Infallible>),
            )));
        let response = http::send(post, model.provider.idle).await?;
        let decoded = stream::read(
            response,
            wire::codec(protocol).decoder(),
            model.provider.idle,
            on_delta,
        )
        .await?;
        model.probe_after_reply().await;
        complete(model, request, decoded)
    }

    /// The end of the request, after its messages. It holds all that may change from one request to the next.
    fn request_tail(&self, model: &Model, reasoning: ReasoningOptions, request: &Request) -> Bytes {
        let dialect = &model.endpoint.dialect;
        let mut options = json!({"stream": true});
        if let Some(cap) = model.provider.config.max_output_tokens {
            options[dialect.max_tokens_member] = cap.into();
        }
        if let Some(member) = dialect.chat_member {
            options[member] = self.chat.as_str().into();
        }
        if !request.may_call && !request.prefix.tools.is_empty() {
            options["tool_choice"] = "none".into();
        }
        wire::codec(dialect.protocol).adjust(&mut options, model, reasoning, request);
        let effort = match reasoning {
            ReasoningOptions::Effort(effort) => dialect.effort(effort),
            ReasoningOptions::Omitted => "",
        };
        let members = [&wire::members(&options), dialect.members, effort];
        let members: Vec<&str> = members
            .into_iter()
            .filter(|members| !members.is_empty())
            .collect();
        format!("],{}}}", members.join(",")).into()
    }
}

fn complete(model: &Model, request: &Request, decoded: Decoded) -> Result<Completion, Fault> {
    let Decoded {
        mut reply,
        native,
        tokens,
        cut_off,
    } = decoded;
    let usage = tokens
        .filter(|tokens| tokens.input > 0 || tokens.output > 0)
        .map(|tokens| model.usage(tokens));
    if is_blank(&reply.text) && reply.calls.is_empty() {
        // A reply that was cut off within 2% of the window ran into the window, and not into the output limit.
        if cut_off
            && let Some(window) = model.window()
            && let Some(usage) = usage
            && usage.tokens() >= window - window / 50
        {
            return Err(Fault::window_full());
        }
        // Responses and Messages mark a reply's end explicitly, and their models may have nothing to add to a result.
        let nothing_to_add = model.endpoint.dialect.protocol != Protocol::Chat
            && request
                .messages
                .last()
                .is_some_and(|last| matches!(**last, Message::Result { .. }));
        if !cut_off && !nothing_to_add && is_blank(&reply.reasoning) {
            return Err(Fault::passing("the reply was empty"));
        }
    }
    let native = native.filter(|data| nests_within(data, MAX_FOREIGN_DEPTH));
    reply.native = native.map(|data| Native {
        origin: model.origin.clone(),
        data,
    });
    Ok(Completion {
        reply,
        usage,
        cut_off,
    })
}
