//! Anthropic's Messages protocol.
//!
//! A reply's own form is its blocks in order, kept when there is thinking among them. A `tool_use` block there holds
//! only the place of the reply's next call, so that long arguments are not saved twice.

use std::collections::BTreeMap;

use oda_core::text::is_blank;
use oda_core::{Call, Channel, Effort, Message, Reply, Request, RequestPrefix};
use serde_json::{Map, Value, json};

use super::{
    Codec, Content, Decoded, Decoder, Flow, ReasoningOptions, ReplySoFar, SentCall, Step,
    append_to_member, check_part_count, list, text,
};
use crate::Model;
use crate::dialect::Dialect;
use crate::fault::Fault;
use crate::price::Tokens;

/// The protocol demands an output limit. These are for a model whose own is unknown, and for one whose own is vast.
const DEFAULT_OUTPUT_LIMIT: u64 = 32_000;
const MAX_OUTPUT_LIMIT: u64 = 64_000;
const MIN_THINKING_BUDGET: u64 = 1024;

pub(super) struct Messages;

impl Codec for Messages {
    fn request_head(&self, model: &Model, prefix: &RequestPrefix) -> (Value, Option<Value>) {
        let mut members = json!({"model": model.id});
        if !prefix.tools.is_empty() {
            let tools = prefix.tools.iter();
            members["tools"] = tools
                .map(
                    |tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}),
                )
                .collect();
        }
        if !is_blank(&prefix.system) {
            // This mark lets other chats, and this one after a compaction, share the cache of the prefix.
            members["system"] = json!([{"type": "text", "text": prefix.system, "cache_control": {"type": "ephemeral"}}]);
        }
        (members, None)
    }

    fn prompt(&self, _: &Dialect, content: &[Content], _: bool) -> Vec<Value> {
        vec![json!({"role": "user", "content": content.iter().map(block).collect::<Value>()})]
    }

    fn step(&self, _: &Dialect, step: &Step<'_>) -> Vec<Value> {
        let tool_use = |call: &SentCall<'_>| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input});
        let (mut calls, mut blocks) = (step.calls.iter(), Vec::new());
        for saved in step.native.map_or(&[][..], list) {
            match text(&saved["type"]) {
                "tool_use" => blocks.extend(calls.next().map(tool_use)),
                "text" if is_blank(text(&saved["text"])) => {}
                _ => blocks.push(saved.clone()),
            }
        }
        if !step.text.is_empty() && !blocks.iter().any(|block| block["type"] == "text") {
            blocks.push(json!({"type": "text", "text": step.text}));
        }
        blocks.extend(calls.map(tool_use));
        while blocks.pop_if(|last| is_thinking(last)).is_some() {}

        let mut results = Vec::new();
        let mut images_of_errors = Vec::new();
        for result in &step.results {
            let mut sent =
                json!({"type": "tool_result", "tool_use_id": result.id, "content": result.text});
            if result.failed {
                sent["is_error"] = true.into();
                images_of_errors.extend(result.images.iter().map(block));
            } else if !result.images.is_empty() {
                let words =
                    (!is_blank(&result.text)).then(|| json!({"type": "text", "text": result.text}));
                sent["content"] = words
                    .into_iter()
                    .chain(result.images.iter().map(block))
                    .collect();
            }
            results.push(sent);
        }
        results.append(&mut images_of_errors);
        let messages = [("assistant", blocks), ("user", results)].into_iter();
        let messages = messages.filter(|(_, content)| !content.is_empty());
        messages
            .map(|(role, content)| json!({"role": role, "content": content}))
            .collect()
    }

    fn adjust(
        &self,
        options: &mut Value,
        model: &Model,
        reasoning: ReasoningOptions,
        request: &Request,
    ) {
        if let Some(choice) = options.get_mut("tool_choice") {
            *choice = json!({"type": "none"});
        }
        let facts = model.facts();
        // The limit counts toward the window, of which a fifth is free until the core compacts.
        let room = model
            .window()
            .map_or(u64::MAX, |window| (window / 5).max(256));
        let usual = facts
            .max_output
            .map_or(DEFAULT_OUTPUT_LIMIT, |cap| cap.min(MAX_OUTPUT_LIMIT))
            .min(room);
        let cap = model.provider.config.max_output_tokens.unwrap_or(usual);
        options["max_tokens"] = cap.into();

        let ReasoningOptions::Effort(effort) = reasoning else {
            return;
        };
        let takes = |path: &str| {
            facts
                .capabilities
                .pointer(&format!("/{path}/supported"))
                .and_then(Value::as_bool)
        };
        let adaptive = takes("thinking/types/adaptive").unwrap_or(effort.is_some());
        let (level, budget) = match effort {
            None => (None, 0),
            Some(Effort::None) if takes("thinking/types/disabled") != Some(false) => {
                options["thinking"] = json!({"type": "disabled"});
                return;
            }
            Some(Effort::None | Effort::Low) => (Some("low"), 2048),
            Some(Effort::Medium) => (Some("medium"), 8192),
            Some(Effort::Max) if takes("effort/max") != Some(false) => (Some("max"), 32_000),
            Some(Effort::High | Effort::Max) => (Some("high"), 16_000),
        };
        let budget = budget.min(cap / 2);
        if adaptive {
            options["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        } else if takes("thinking/types/enabled") == Some(true)
            && budget >= MIN_THINKING_BUDGET
            && loop_began_with_thinking(model, request)
        {
            options["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
        if let Some(level) = level.filter(|_| takes("effort") != Some(false)) {
            options["output_config"] = json!({"effort": level});
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<MessagesDecoder>::default()
    }
}

fn block(content: &Content) -> Value {
    match content {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image { media_type, base64 } => {
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
        }
    }
}

fn is_thinking(block: &Value) -> bool {
    matches!(text(&block["type"]), "thinking" | "redacted_thinking")
}

/// Thinking with a budget cannot be turned on in the middle of a run of calls.
fn loop_began_with_thinking(model: &Model, request: &Request) -> bool {
    let replies = request
        .messages
        .iter()
        .rev()
        .filter_map(|message| match &**message {
            Message::Assistant { reply, .. } => Some(reply),
            _ => None,
        });
    let first = replies.take_while(|reply| !reply.calls.is_empty()).last();
    first.is_none_or(|reply| {
        reply
            .native
            .as_ref()
            .is_some_and(|native| native.origin == model.origin)
    })
}

#[derive(Default)]
struct MessagesDecoder {
    /// By index, each with the JSON of its input so far.
    blocks: BTreeMap<u64, (Map<String, Value>, String)>,
    reply: Reply,
    /// The counts are running totals, so a later one replaces an earlier.
    usage: BTreeMap<&'static str, u64>,
    stop_reason: Option<String>,
    stopped: bool,
}

const COUNTS: [&str; 4] = [
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "output_tokens",
];

impl Decoder for MessagesDecoder {
    fn event(&mut self, event: Value, so_far: &mut ReplySoFar<'_>) -> Result<Flow, Fault> {
        for usage in [&event["message"]["usage"], &event["usage"]] {
            self.usage.extend(
                COUNTS
                    .into_iter()
                    .filter_map(|name| Some((name, usage[name].as_u64()?))),
            );
        }
        let (index, delta) = (event["index"].as_u64().unwrap_or_default(), &event["delta"]);
        match text(&event["type"]) {
            "content_block_start" => {
                check_part_count(self.blocks.len())?;
                let block = &event["content_block"];
                match text(&block["type"]) {
                    "tool_use" => so_far.open_call(text(&block["name"]))?,
                    "thinking" if !self.reply.reasoning.is_empty() => {
                        so_far.add(Channel::Reasoning, &mut self.reply.reasoning, "\n\n")?;
                    }
                    _ => {}
                }
                self.show(block, so_far)?;
                self.blocks.insert(
                    index,
                    (
                        block.as_object().cloned().unwrap_or_default(),
                        String::new(),
                    ),
                );
            }
            "content_block_delta" => {
                self.show(delta, so_far)?;
                let (block, input) = self
                    .blocks
                    .get_mut(&index)
                    .ok_or_else(|| Fault::passing("a block of the reply had no start"))?;
                so_far.add(Channel::Draft, input, text(&delta["partial_json"]))?;
                for member in ["text", "thinking", "signature"] {
                    if let Some(piece) = delta[member].as_str() {
                        append_to_member(block, member, piece);
                    }
                }
            }
            "message_delta" if delta["stop_reason"].is_string() => {
                self.stop_reason = Some(text(&delta["stop_reason"]).to_owned());
            }
            "message_stop" => {
                self.stopped = true;
                return Ok(Flow::Ended);
            }
            _ => {}
        }
        Ok(Flow::Open)
    }

    fn is_complete(&self) -> bool {
        self.stopped || self.stop_reason.is_some()
    }

    fn finish(mut self: Box<Self>, _: &mut ReplySoFar<'_>) -> Result<Decoded, Fault> {
        let cut_off = match self.stop_reason.as_deref() {
            None if !self.stopped => return Err(Fault::broke_off()),
            Some("model_context_window_exceeded") => return Err(Fault::window_full()),
            Some("schema_enforcement_failed") => {
                return Err(Fault::passing("the reply did not keep to its schema"));
            }
            Some(reason @ "refusal") => return Err(Fault::filtered(reason)),
            reason => reason == Some("max_tokens"),
        };
        let mut saved = Vec::new();
        for (block, mut arguments) in self.blocks.into_values() {
            let block = Value::Object(block);
            match text(&block["type"]) {
                "tool_use" => {
                    if arguments.trim().is_empty() && block["input"].is_object() {
                        arguments = block["input"].to_string();
                    }
                    let (provider_id, name) = (
                        text(&block["id"]).to_owned(),
                        text(&block["name"]).to_owned(),
                    );
                    self.reply.calls.push(Call {
                        provider_id,
                        name,
                        arguments,
                    });
                    saved.push(json!({"type": "tool_use"}));
                }
                "text" => saved.push(json!({"type": "text", "text": block["text"]})),
                "thinking" => {
                    let (thinking, signature) =
                        (text(&block["thinking"]), text(&block["signature"]));
                    saved.push(
                        json!({"type": "thinking", "thinking": thinking, "signature": signature}),
                    );
                }
                "redacted_thinking" => saved.push(block),
                _ => {}
            }
        }
        // Unlike elsewhere, the input here leaves out what was read from or written to the cache.
        let [fresh, cache_read, cache_write, output] =
            COUNTS.map(|name| self.usage.get(name).copied().unwrap_or(0));
        let input = fresh.saturating_add(cache_read).saturating_add(cache_write);
        let tokens = Some(Tokens {
            input,
            cache_read,
            cache_write,
            output,
            cost: None,
        });
        Ok(Decoded {
            reply: self.reply,
            native: saved.iter().any(is_thinking).then(|| saved.into()),
            tokens,
            cut_off,
        })
    }
}

impl MessagesDecoder {
    fn show(&mut self, piece: &Value, so_far: &mut ReplySoFar<'_>) -> Result<(), Fault> {
        so_far.add(
            Channel::Reasoning,
            &mut self.reply.reasoning,
            text(&piece["thinking"]),
        )?;
        so_far.add(Channel::Text, &mut self.reply.text, text(&piece["text"]))
    }
}
