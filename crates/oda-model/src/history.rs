//! A chat's history as the bytes of a request, kept from step to step so that only what is new is encoded.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use oda_core::text::is_blank;
use oda_core::{Hash, Image, Message, Part, Reply, Request, RequestPrefix, StepId};
use serde_json::{Map, Value};

use crate::Model;
use crate::wire::{self, Content, SentCall, SentResult, Step};

/// Pieces are joined up to this size, so that a request is few writes and no byte is copied many times.
const PIECE_BYTES: usize = 256 << 10;

const IMAGE_LEFT_OUT: &str = include_str!("../prompts/image_left_out.txt");
const FILE_MISSING: &str = include_str!("../prompts/file_missing.txt");

/// Everything but the messages that the encoded bytes depend on.
#[derive(PartialEq)]
struct EncodingKey {
    origin: String,
    dialect: &'static str,
    takes_images: bool,
}

#[derive(Default)]
pub(crate) struct History {
    key: Option<(EncodingKey, Arc<RequestPrefix>)>,
    messages: Vec<Arc<Message>>,
    /// The request from its first byte to the end of its last message.
    pieces: Vec<Bytes>,
    has_items: bool,
    after_results: bool,
    call_ids: HashSet<String>,
    /// The images that are in `pieces`.
    images: HashSet<Hash>,
    /// Images that were in a request which this model refused for its images.
    refused: HashSet<Hash>,
}

fn same<T: PartialEq>(a: &Arc<T>, b: &Arc<T>) -> bool {
    Arc::ptr_eq(a, b) || a == b
}

fn is_prompt(message: &Arc<Message>) -> bool {
    matches!(**message, Message::User { .. })
}

impl History {
    /// The request up to its last message, inside the still open array of messages.
    pub fn encode(&mut self, model: &Model, request: &Request, files_dir: &Path) -> Vec<Bytes> {
        let dialect = &model.endpoint.dialect;
        let key = EncodingKey {
            origin: model.origin.clone(),
            dialect: dialect.name,
            takes_images: model.takes_images(),
        };
        let (codec, mut bytes) = (wire::codec(dialect.protocol), Vec::new());
        let same_model = self.key.as_ref().is_some_and(|(old, _)| *old == key);
        if !same_model || !self.is_start_of(request, dialect.joins_prompts) {
            let refused = if same_model {
                std::mem::take(&mut self.refused)
            } else {
                HashSet::new()
            };
            *self = Self {
                key: Some((key, Arc::clone(&request.prefix))),
                refused,
                ..Self::default()
            };
            let (members, first) = codec.request_head(model, &request.prefix);
            bytes.extend(
                format!(
                    "{{{},\"{}\":[",
                    wire::members(&members),
                    codec.list_member()
                )
                .bytes(),
            );
            self.write(&mut bytes, first);
        }
        let new = &request.messages[self.messages.len()..];
        let belong_together = |a: &Arc<Message>, b: &Arc<Message>| {
            matches!(**b, Message::Result { .. })
                || (dialect.joins_prompts && is_prompt(a) && is_prompt(b))
        };
        for group in new.chunk_by(belong_together) {
            let items = match &*group[0] {
                Message::Assistant { step, reply } => {
                    let step = self.step(model, *step, reply, &group[1..], files_dir);
                    self.after_results = !step.results.is_empty();
                    codec.step(dialect, &step)
                }
                _ => {
                    let content = self.prompt(group, files_dir);
                    codec.prompt(dialect, &content, std::mem::take(&mut self.after_results))
                }
            };
            self.write(&mut bytes, items);
        }
        self.messages.extend_from_slice(new);
        self.push(bytes);
        self.pieces.clone()
    }

    /// Leaves the images so far out of later requests. False if there were none.
    pub fn refuse_images(&mut self) -> bool {
        let any = !self.images.is_empty();
        if any {
            self.refused.extend(self.images.drain());
            self.pieces.clear();
        }
        any
    }

    fn is_start_of(&self, request: &Request, joins_prompts: bool) -> bool {
        let Some((start, rest)) = request.messages.split_at_checked(self.messages.len()) else {
            return false;
        };
        let reopens = joins_prompts
            && start.last().is_some_and(is_prompt)
            && rest.first().is_some_and(is_prompt);
        !self.pieces.is_empty()
            && !reopens
            && self
                .key
                .as_ref()
                .is_some_and(|(_, prefix)| same(prefix, &request.prefix))
            && start.iter().zip(&self.messages).all(|(a, b)| same(a, b))
    }

    fn write(&mut self, bytes: &mut Vec<u8>, items: impl IntoIterator<Item = Value>) {
        for item in items {
            if std::mem::replace(&mut self.has_items, true) {
                bytes.push(b',');
            }
            serde_json::to_writer(&mut *bytes, &item).expect("a value can be written to memory");
        }
    }

    fn push(&mut self, mut bytes: Vec<u8>) {
        while let Some(last) = self
            .pieces
            .pop_if(|last| last.len() < PIECE_BYTES && last.len() <= 2 * bytes.len())
        {
            bytes = [&last[..], &bytes].concat();
        }
        if !bytes.is_empty() {
            self.pieces.push(bytes.into_boxed_slice().into());
        }
    }

    fn prompt(&mut self, group: &[Arc<Message>], files_dir: &Path) -> Vec<Content> {
        let parts = group.iter().flat_map(|message| match &**message {
            Message::User { parts } => parts.as_slice(),
            _ => &[],
        });
        let content = |part: &Part| match part {
            Part::Text { text } => Content::Text(text.clone()),
            Part::TextFile { hash, .. } => {
                let text = std::fs::read_to_string(files_dir.join(hash.as_str())).ok();
                Content::Text(
                    text.filter(|text| !is_blank(text))
                        .unwrap_or_else(|| FILE_MISSING.to_owned()),
                )
            }
            Part::Image(image) => self.image(image, files_dir),
        };
        parts.map(content).collect()
    }

    fn image(&mut self, image: &Image, files_dir: &Path) -> Content {
        if self.refused.contains(&image.hash)
            || self.key.as_ref().is_some_and(|(key, _)| !key.takes_images)
        {
            return Content::Text(IMAGE_LEFT_OUT.to_owned());
        }
        match std::fs::read(files_dir.join(image.hash.as_str())) {
            Ok(bytes) if !bytes.is_empty() => {
                self.images.insert(image.hash.clone());
                Content::Image {
                    media_type: image.media_type.clone(),
                    base64: BASE64_STANDARD.encode(bytes),
                }
            }
            _ => Content::Text(FILE_MISSING.to_owned()),
        }
    }

    fn step<'a>(
        &mut self,
        model: &Model,
        step: StepId,
        reply: &'a Reply,
        results: &[Arc<Message>],
        files_dir: &Path,
    ) -> Step<'a> {
        let native = reply
            .native
            .as_ref()
            .filter(|native| native.origin == model.origin)
            .map(|native| &native.data);
        let mut calls = Vec::new();
        for (index, call) in reply.calls.iter().enumerate() {
            let fits = match model.endpoint.dialect.strict_history {
                true => {
                    call.provider_id.len() == 9
                        && call.provider_id.bytes().all(|b| b.is_ascii_alphanumeric())
                }
                false => {
                    wire::is_plain_id(&call.provider_id)
                        || (native.is_some() && !call.provider_id.is_empty())
                }
            };
            let derived = (0..).map(|attempt| derived_id(step, index, attempt));
            let mut ids = fits
                .then(|| call.provider_id.clone())
                .into_iter()
                .chain(derived);
            let id = ids
                .find(|id| self.call_ids.insert(id.clone()))
                .unwrap_or_default();
            // Providers refuse a history with arguments that are no object, or a name that no tool could have.
            let input = serde_json::from_str::<Map<String, Value>>(&call.arguments).ok();
            let arguments = if input.is_some() {
                call.arguments.as_str()
            } else {
                "{}"
            };
            calls.push(SentCall {
                id,
                name: tool_name(&call.name),
                arguments,
                input: input.unwrap_or_default(),
            });
        }
        let mut sent = Vec::new();
        for (call, message) in calls.iter().zip(results) {
            let Message::Result { result, .. } = &**message else {
                continue;
            };
            let (mut text, mut images) = (result.text.clone(), Vec::new());
            for image in &result.images {
                match self.image(image, files_dir) {
                    Content::Text(note) => text = format!("{text}\n{note}"),
                    image => images.push(image),
                }
            }
            let failed = result.status != oda_core::CallStatus::Ok;
            sent.push(SentResult {
                id: call.id.clone(),
                text,
                images,
                failed,
            });
        }
        Step {
            text: if is_blank(&reply.text) {
                ""
            } else {
                &reply.text
            },
            native,
            calls,
            results: sent,
        }
    }
}

/// Nine letters and digits, which every provider takes, from Oda's own id of the call.
fn derived_id(step: StepId, index: usize, attempt: u64) -> String {
    const DIGITS: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
    let number = step
        .wrapping_mul(36 * 36)
        .wrapping_add(index as u64)
        .wrapping_add(attempt << 32);
    let digits = (0..8)
        .rev()
        .map(|place| char::from(DIGITS[(number / 36u64.pow(place) % 36) as usize]));
    std::iter::once('c').chain(digits).collect()
}

fn tool_name(name: &str) -> String {
    let name = name.chars().take(64).map(|c| {
        if c.is_ascii_alphanumeric() || c == '-' {
            c
        } else {
            '_'
        }
    });
    Some(name.collect::<String>())
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "_".to_owned())
}
