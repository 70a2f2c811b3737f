//! The tool with which the model searches what compaction took out of its context.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use oda_core::text::is_blank;
use oda_core::{Body, Entry, HISTORY_TOOL, ToolResult, parse_arguments};
use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::blocking;
use crate::feed::Feed;

pub(crate) const MAX_QUERY_BYTES: usize = 500;
const MAX_MATCHES: usize = 12;
const CONTEXT_BYTES: usize = 400;

pub(crate) fn query(arguments: &str) -> Result<String, ToolResult> {
    #[derive(Deserialize)]
    struct Arguments {
        query: String,
    }
    let Arguments { query } = parse_arguments(arguments)?;
    if is_blank(&query) || query.len() > MAX_QUERY_BYTES {
        return Err(ToolResult::error(format!(
            "give a query of 1 to {MAX_QUERY_BYTES} bytes"
        )));
    }
    Ok(query)
}

/// Matches `text` as it is, in any letter case.
pub(crate) fn literal(text: &str) -> Regex {
    RegexBuilder::new(&regex::escape(text.trim()))
        .case_insensitive(true)
        .build()
        .expect("a short literal is a valid pattern")
}

/// The text before a match, the match and the text after it.
pub(crate) fn around(text: &str, found: Range<usize>, bytes: usize) -> [&str; 3] {
    let (start, end) = (
        text.ceil_char_boundary(found.start.saturating_sub(bytes)),
        text.floor_char_boundary(found.end + bytes),
    );
    [
        &text[start..found.start],
        &text[found.clone()],
        &text[found.end..end],
    ]
}

pub(crate) async fn search(feed: Feed, query: String, cancel: CancellationToken) -> ToolResult {
    let searched = blocking(move || {
        let (pattern, mut matches, mut count) = (literal(&query), VecDeque::new(), 0);
        feed.walk(|entries| {
            for (who, text) in entries.into_iter().filter_map(said) {
                let Some(found) = pattern.find(&text) else {
                    continue;
                };
                count += 1;
                matches.push_back(format!(
                    "--- {who}\n{}",
                    around(&text, found.range(), CONTEXT_BYTES).concat()
                ));
                matches.drain(..matches.len().saturating_sub(MAX_MATCHES));
            }
            if cancel.is_cancelled() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })?;
        Ok(match count {
            _ if cancel.is_cancelled() => ToolResult::aborted(),
            0 => ToolResult::ok("Nothing in this chat holds that text."),
            _ => ToolResult::ok(format!(
                "The last {} of {count} matches:\n{}",
                matches.len(),
                Vec::from(matches).join("\n")
            )),
        })
    });
    searched.await.unwrap_or_else(Into::into)
}

fn said(entry: Entry) -> Option<(String, String)> {
    match entry.body {
        Body::User { text, .. } => Some(("the user".to_owned(), text)),
        Body::Reply { text, .. } => Some(("you".to_owned(), text)),
        Body::Call(call) if call.name != HISTORY_TOOL => {
            let result = call
                .progress
                .result
                .map(|result| result.text)
                .unwrap_or_default();
            Some((
                format!("{} {}", call.name, call.subject),
                format!("{}\n{result}", call.arguments),
            ))
        }
        _ => None,
    }
}
