//! OpenAI's Responses protocol, with nothing stored at the provider.
//!
//! A reply's own form is its output items in order. A call's `arguments` are blank there, so that they are not saved
//! twice.

use std::collections::BTreeMap;

use oda_core::{Call, Channel, Reply, RequestPrefix};
use serde_json::{Value, json};

use super::{
    Codec, Content, Decoded, Decoder, Flow, ReplySoFar, SentCall, Step, check_part_count, count,
    data_url, list, text,
};
use crate::Model;
use crate::dialect::Dialect;
use crate::fault::Fault;
use crate::price::Tokens;

pub(super) struct Responses;

impl Codec for Responses {
    fn list_member(&self) -> &'static str {
        "input"
    }

    fn request_head(&self, model: &Model, prefix: &RequestPrefix) -> (Value, Option<Value>) {
        let mut members = json!({"model": model.id});
        if !prefix.tools.is_empty() {
            let tools = prefix.tools.iter().map(|tool| {
                let (name, description, parameters) = (&tool.name, &tool.description, &tool.parameters);
                json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false})
            });
            members["tools"] = tools.collect();
        }
        if !prefix.system.is_empty() {
            members["instructions"] = prefix.system.as_str().into();
        }
        (members, None)
    }

    fn prompt(&self, _: &Dialect, content: &[Content], _: bool) -> Vec<Value> {
        vec![json!({"role": "user", "content": content.iter().map(part).collect::<Value>()})]
    }

    fn step(&self, _: &Dialect, step: &Step<'_>) -> Vec<Value> {
        let saved = step.native.map_or(&[][..], list);
        let mut items = replayed(saved, step).unwrap_or_else(|| {
            // Without its reasoning an item may not have its id.
            let mut message = json!({"type": "message", "role": "assistant", "content": step.text});
            if let Some(phase) = saved.iter().rev().find_map(|item| item["phase"].as_str()) {
                message["phase"] = phase.into();
            }
            let calls = step
                .calls
                .iter()
                .map(|call| with_call(json!({"type": "function_call"}), call));
            (!step.text.is_empty())
                .then_some(message)
                .into_iter()
                .chain(calls)
                .collect()
        });
        for result in &step.results {
            let mut output = Value::from(result.text.as_str());
            if !result.images.is_empty() {
                let words = json!({"type": "input_text", "text": result.text});
                output = [words]
                    .into_iter()
                    .chain(result.images.iter().map(part))
                    .collect();
            }
            items.push(
                json!({"type": "function_call_output", "call_id": result.id, "output": output}),
            );
        }
        items
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<ResponsesDecoder>::default()
    }
}

fn part(content: &Content) -> Value {
    match content {
        Content::Text(text) => json!({"type": "input_text", "text": text}),
        Content::Image { media_type, base64 } => {
            json!({"type": "input_image", "image_url": data_url(media_type, base64), "detail": "auto"})
        }
    }
}

fn with_call(mut item: Value, call: &SentCall<'_>) -> Value {
    item["call_id"] = call.id.as_str().into();
    item["name"] = call.name.as_str().into();
    item["arguments"] = call.arguments.into();
    item
}

/// The saved items as they came. None if the provider would not take them so.
fn replayed(saved: &[Value], step: &Step<'_>) -> Option<Vec<Value>> {
    let (mut calls, mut items) = (step.calls.iter(), Vec::new());
    for item in saved {
        items.push(match text(&item["type"]) {
            "function_call" => with_call(item.clone(), calls.next()?),
            // An id alone points at what was never stored.
            "reasoning"
                if text(&item["encrypted_content"]).is_empty()
                    && list(&item["content"]).is_empty() =>
            {
                return None;
            }
            _ => item.clone(),
        });
    }
    while items.pop_if(|last| last["type"] == "reasoning").is_some() {}
    (!items.is_empty() && calls.next().is_none()).then_some(items)
}

#[derive(Default)]
struct ResponsesDecoder {
    /// The items that are done, by their place in the output.
    items: BTreeMap<u64, Value>,
    /// What was shown. Some servers send only whole items, and some leave reasoning out of them.
    shown: Reply,
    /// A part of the reasoning has ended, so the next one starts a paragraph.
    new_paragraph: bool,
    calls_begun: usize,
    response: Option<Value>,
    incomplete: bool,
}

impl Decoder for ResponsesDecoder {
    fn event(&mut self, mut event: Value, so_far: &mut ReplySoFar<'_>) -> Result<Flow, Fault> {
        let delta = text(&event["delta"]);
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                so_far.add(Channel::Text, &mut self.shown.text, delta)?;
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                if std::mem::take(&mut self.new_paragraph) && !self.shown.reasoning.is_empty() {
                    so_far.add(Channel::Reasoning, &mut self.shown.reasoning, "\n\n")?;
                }
                so_far.add(Channel::Reasoning, &mut self.shown.reasoning, delta)?;
            }
            "response.reasoning_summary_part.added" => self.new_paragraph = true,
            "response.function_call_arguments.delta" => so_far.show(Channel::Draft, delta)?,
            "response.output_item.added" => match text(&event["item"]["type"]) {
                "function_call" => {
                    self.calls_begun += 1;
                    so_far.open_call(text(&event["item"]["name"]))?;
                }
                "message" if !self.shown.text.is_empty() => {
                    so_far.add(Channel::Text, &mut self.shown.text, "\n\n")?
                }
                _ => {}
            },
            "response.output_item.done" => {
                check_part_count(self.items.len())?;
                let next = self
                    .items
                    .last_key_value()
                    .map_or(0, |(index, _)| index.saturating_add(1));
                let index = event["output_index"]
                    .as_u64()
                    .filter(|index| !self.items.contains_key(index));
                self.items
                    .insert(index.unwrap_or(next), event["item"].take());
            }
            "response.failed" => {
                let error = Some(&event["response"]["error"]).filter(|error| !error.is_null());
                return Err(
                    error.map_or_else(|| Fault::passing("the reply failed"), Fault::from_event)
                );
            }
            kind @ ("response.completed" | "response.incomplete") => {
                self.incomplete =
                    kind == "response.incomplete" || event["response"]["status"] == "incomplete";
                self.response = Some(event["response"].take());
                return Ok(Flow::Ended);
            }
            _ => {}
        }
        Ok(Flow::Open)
    }

    fn is_complete(&self) -> bool {
        self.response.is_some()
    }

    fn finish(self: Box<Self>, so_far: &mut ReplySoFar<'_>) -> Result<Decoded, Fault> {
        let response = self.response.ok_or_else(Fault::broke_off)?;
        if let reason @ "content_filter" = text(&response["incomplete_details"]["reason"]) {
            return Err(Fault::filtered(reason));
        }
        let (output, mut items) = (
            list(&response["output"]),
            self.items.into_values().collect::<Vec<_>>(),
        );
        check_part_count(output.len())?;
        if output.len() > items.len() {
            items = output.to_vec();
        }
        items.retain(|item| {
            matches!(
                text(&item["type"]),
                "reasoning" | "message" | "function_call"
            )
        });
        let (mut reply, mut cut_off) = (self.shown, self.incomplete);
        let (mut said, mut thought) = (Vec::new(), Vec::new());
        for item in &mut items {
            match text(&item["type"]) {
                "function_call" => {
                    if reply.calls.len() >= self.calls_begun {
                        so_far.open_call(text(&item["name"]))?;
                    }
                    cut_off |= item["status"] == "incomplete";
                    let arguments = match std::mem::replace(&mut item["arguments"], "".into()) {
                        Value::String(arguments) => arguments,
                        Value::Null => String::new(),
                        whole => whole.to_string(),
                    };
                    let (provider_id, name) = (
                        text(&item["call_id"]).to_owned(),
                        text(&item["name"]).to_owned(),
                    );
                    reply.calls.push(Call {
                        provider_id,
                        name,
                        arguments,
                    });
                }
                "message" => said.push(texts(&item["content"]).collect::<String>()),
                _ => {
                    thought.extend(
                        texts(&item["summary"])
                            .chain(texts(&item["content"]))
                            .map(str::to_owned),
                    );
                    // Azure gives the encrypted content only at the very end.
                    let last = output
                        .iter()
                        .find(|last| last["id"] == item["id"])
                        .unwrap_or(&Value::Null);
                    if text(&item["encrypted_content"]).is_empty()
                        && last["encrypted_content"].is_string()
                    {
                        item["encrypted_content"] = last["encrypted_content"].clone();
                    }
                }
            }
        }
        if reply.calls.len() < self.calls_begun && !cut_off {
            return Err(Fault::broke_off());
        }
        for (channel, whole, parts) in [
            (Channel::Reasoning, &mut reply.reasoning, thought),
            (Channel::Text, &mut reply.text, said),
        ] {
            let joined = parts.join("\n\n");
            so_far.add(
                channel,
                whole,
                joined.strip_prefix(whole.as_str()).unwrap_or_default(),
            )?;
        }
        let (usage, details) = (
            &response["usage"],
            &response["usage"]["input_tokens_details"],
        );
        let tokens = Tokens {
            input: count(&usage["input_tokens"]),
            cache_read: count(&details["cached_tokens"]),
            cache_write: count(&details["cache_write_tokens"]),
            output: count(&usage["output_tokens"]),
            cost: usage["cost"].as_f64(),
        };
        // What was cut off may lack items that were shown, or hold halves of them.
        let has_text = reply.text.is_empty() || items.iter().any(|item| item["type"] == "message");
        let native = (!cut_off && has_text && !items.is_empty()).then(|| items.into());
        Ok(Decoded {
            reply,
            native,
            tokens: Some(tokens),
            cut_off,
        })
    }
}

fn texts(parts: &Value) -> impl Iterator<Item = &str> {
    list(parts)
        .iter()
        .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
}
