//! The tool with which the model searches what compaction took out of its context.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use oda_core::text::is_blank;
use oda_core::{Body, Entry, Refusal, Tool, ToolKind, ToolResult};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{CallContext, HostAction, HostTool};
use crate::blocking;
use crate::feed::Feed;
use crate::literal_search::{MAX_QUERY_BYTES, around, literal};

const MAX_MATCHES: usize = 12;
const CONTEXT_BYTES: usize = 400;

#[derive(Deserialize)]
pub(super) struct History {
    query: String,
}

impl Tool for History {
    const NAME: &'static str = "history";
    const LABEL: &'static str = "Recall";
    const KIND: ToolKind = ToolKind::Search;
    const PROMPT: &'static str = include_str!("../../prompts/tools/history.json");
    const READ_ONLY: bool = true;

    fn subject(&self) -> &str {
        &self.query
    }
}

impl HostTool for History {
    const FOR_HELPERS: bool = true;

    fn preflight(self, context: CallContext) -> Result<HostAction, ToolResult> {
        if is_blank(&self.query) || self.query.len() > MAX_QUERY_BYTES {
            return Err(ToolResult::error(format!(
                "give a query of 1 to {MAX_QUERY_BYTES} bytes"
            )));
        }
        let shared = context.as_parent.shared;
        Ok(HostAction {
            intent: None,
            work: Box::new(move |cancel, _| {
                let feed = shared.feed.borrow().clone();
                let searched = blocking(move || search(&feed, &self.query, &cancel));
                Box::pin(async { searched.await.unwrap_or_else(ToolResult::from) })
            }),
        })
    }
}

fn search(feed: &Feed, query: &str, cancel: &CancellationToken) -> Result<ToolResult, Refusal> {
    let pattern = literal(query);
    let mut last_matches = VecDeque::new();
    let mut count = 0;
    feed.walk(|entries| {
        for (speaker, text) in entries.into_iter().filter_map(speaker_and_text) {
            let Some(found) = pattern.find(&text) else {
                continue;
            };
            count += 1;
            let excerpt = around(&text, found.range(), CONTEXT_BYTES).concat();
            last_matches.push_back(format!("--- {speaker}\n{excerpt}"));
            if last_matches.len() > MAX_MATCHES {
                last_matches.pop_front();
            }
        }
        if cancel.is_cancelled() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    if cancel.is_cancelled() {
        return Ok(ToolResult::aborted());
    }
    if count == 0 {
        return Ok(ToolResult::ok("Nothing in this chat holds that text."));
    }
    let shown = last_matches.len();
    let matches = Vec::from(last_matches).join("\n");
    Ok(ToolResult::ok(format!(
        "The last {shown} of {count} matches:\n{matches}"
    )))
}

fn speaker_and_text(entry: Entry) -> Option<(String, String)> {
    match entry.body {
        Body::User { text, .. } => Some(("the user".to_owned(), text)),
        Body::Reply { text, .. } => Some(("you".to_owned(), text)),
        Body::Call(call) if call.name != History::NAME => {
            let result = call
                .progress
                .result
                .map(|result| result.text)
                .unwrap_or_default();
            let speaker = format!("{} {}", call.name, call.subject);
            Some((speaker, format!("{}\n{result}", call.arguments)))
        }
        _ => None,
    }
}
