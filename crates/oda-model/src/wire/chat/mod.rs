//! Chat Completions requests.
//!
//! A reply's own form is an object: `message` has the members to put back on the assistant's message, `thinking` a
//! part to put before its text, and `calls` the members to put back on each call.

mod decode;

use oda_core::RequestPrefix;
use serde_json::{Value, json};

use super::{Codec, Content, Decoder, Step, data_url};
use crate::Model;
use crate::dialect::Dialect;

const BRIDGE: &str = include_str!("../../../prompts/bridge.txt");
const RESULT_IMAGES: &str = include_str!("../../../prompts/result_images.txt");

pub(super) struct Chat;

impl Codec for Chat {
    fn request_head(&self, model: &Model, prefix: &RequestPrefix) -> (Value, Option<Value>) {
        let mut members = json!({"model": model.id});
        if !prefix.tools.is_empty() {
            let tools = prefix.tools.iter().map(|tool| {
                let function =
                    json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
                json!({"type": "function", "function": function})
            });
            members["tools"] = tools.collect();
        }
        (
            members,
            (!prefix.system.is_empty())
                .then(|| json!({"role": "system", "content": prefix.system})),
        )
    }

    fn prompt(&self, dialect: &Dialect, content: &[Content], after_results: bool) -> Vec<Value> {
        bridge(dialect)
            .filter(|_| after_results)
            .into_iter()
            .chain([user_message(content.iter())])
            .collect()
    }

    fn step(&self, dialect: &Dialect, step: &Step<'_>) -> Vec<Value> {
        let mut items = vec![assistant_message(dialect, step)];
        let results = step.results.iter();
        items.extend(results.map(
            |result| json!({"role": "tool", "tool_call_id": result.id, "content": result.text}),
        ));
        // A result holds only text, and nothing may come between two results.
        if step.results.iter().any(|result| !result.images.is_empty()) {
            let caption = Content::Text(RESULT_IMAGES.to_owned());
            items.extend(bridge(dialect));
            items.push(user_message(
                [&caption]
                    .into_iter()
                    .chain(step.results.iter().flat_map(|result| &result.images)),
            ));
        }
        items
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::ChatDecoder>::default()
    }
}

fn bridge(dialect: &Dialect) -> Option<Value> {
    dialect
        .strict_history
        .then(|| json!({"role": "assistant", "content": BRIDGE}))
}

/// Text alone goes as one string, which every server takes.
fn user_message<'a>(content: impl Iterator<Item = &'a Content> + Clone) -> Value {
    let as_text = |content: &'a Content| match content {
        Content::Text(text) => Some(text.as_str()),
        Content::Image { .. } => None,
    };
    let as_part = |content: &Content| match content {
        Content::Text(text) => json!({"type": "text", "text": text}),
        Content::Image { media_type, base64 } => {
            json!({"type": "image_url", "image_url": {"url": data_url(media_type, base64)}})
        }
    };
    let content: Value = match content.clone().map(as_text).collect::<Option<Vec<&str>>>() {
        Some(texts) => texts.join("\n\n").into(),
        None => content.map(as_part).collect(),
    };
    json!({"role": "user", "content": content})
}

fn assistant_message(dialect: &Dialect, step: &Step<'_>) -> Value {
    let native = step.native.unwrap_or(&Value::Null);
    let mut message = json!({"role": "assistant", "content": step.text});
    if let Some(thinking) = native.get("thinking") {
        let text = (!step.text.is_empty()).then(|| json!({"type": "text", "text": step.text}));
        message["content"] = [thinking.clone()].into_iter().chain(text).collect();
    }
    if let Some(member) = dialect.required_reasoning {
        message[member] = "".into();
    }
    copy_members(&mut message, &native["message"]);
    let calls = step.calls.iter().enumerate().map(|(index, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut sent = json!({"id": call.id, "type": "function", "function": function});
        if let (0, Some(signature)) = (index, dialect.stand_in_signature) {
            sent["extra_content"] = json!({"google": {"thought_signature": signature}});
        }
        copy_members(&mut sent, &native["calls"][index]);
        sent
    });
    if !step.calls.is_empty() {
        message["tool_calls"] = calls.collect();
    }
    message
}

fn copy_members(object: &mut Value, members: &Value) {
    for (name, value) in members.as_object().into_iter().flatten() {
        object[name] = value.clone();
    }
}
