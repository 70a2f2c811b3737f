//! The ways in which messages are made smaller.

use std::sync::Arc;

use crate::saved::bytes_in;
use crate::text::head_and_tail;
use crate::{CallStatus, Message, Part, ToolResult};

/// How much of a call's arguments, and of a result, the summary is written from.
const SUMMARISED_BYTES: usize = 2000;

pub(super) fn tokens_of(messages: &[Arc<Message>]) -> u64 {
    messages.iter().map(|message| message.tokens()).sum()
}

/// Where the latest `room` tokens begin: never at a result, and never after the last message that is not one.
pub(super) fn start_of_recent(messages: &[Arc<Message>], room: u64) -> usize {
    let (mut start, mut tokens) = (messages.len(), 0);
    for (index, message) in messages.iter().enumerate().rev() {
        tokens += message.tokens();
        if tokens > room && start < messages.len() {
            break;
        }
        if !matches!(**message, Message::Result { .. }) {
            start = index;
        }
    }
    start
}

pub(super) fn trim(message: &Arc<Message>, max_bytes: usize) -> Arc<Message> {
    match &**message {
        Message::Result { call, result }
            if bytes_in(message.tokens()) > max_bytes.saturating_mul(3) / 2
                && result.status != CallStatus::ToolOutcomeUnknown =>
        {
            let text = head_and_tail(&result.text, max_bytes).into_owned();
            Arc::new(Message::Result {
                call: *call,
                result: ToolResult::new(result.status, text),
            })
        }
        _ => message.clone(),
    }
}

/// History as text, which can be cut anywhere and is valid for every provider.
pub(super) fn as_text(messages: &[Arc<Message>]) -> String {
    let mut text = String::new();
    for message in messages {
        match &**message {
            Message::User { parts } => {
                for part in parts {
                    if let Part::Text { text: said } = part {
                        text += &format!("USER: {said}\n");
                    }
                }
            }
            Message::Assistant { reply, .. } => {
                text += &format!("YOU: {}\n", reply.text);
                for call in &reply.calls {
                    let arguments = head_and_tail(&call.arguments, SUMMARISED_BYTES);
                    text += &format!("CALL {}: {arguments}\n", call.name);
                }
            }
            Message::Result { result, .. } => {
                text += &format!(
                    "RESULT: {}\n",
                    head_and_tail(&result.text, SUMMARISED_BYTES)
                );
            }
        }
    }
    text
}
