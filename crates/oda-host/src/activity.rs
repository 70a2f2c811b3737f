//! What a helper had done when it was stopped, in words for its parent.

use oda_core::text::{head_and_tail, is_blank, one_line};
use oda_core::{Body, CallStatus, Entry, Progress};

const MAX_SUMMARY_BYTES: usize = 6000;

pub(crate) fn summary(entries: &[Entry]) -> String {
    let mut lines = String::new();
    for entry in entries {
        match &entry.body {
            Body::Reply { text, .. } if !is_blank(text) => {
                lines += &format!("- said: {}\n", one_line(text, 400))
            }
            Body::Call(call) => {
                let name = one_line(&call.name, 64);
                lines += &format!("- {name} {} ({})\n", call.subject, state(&call.progress));
            }
            _ => {}
        }
    }
    if lines.is_empty() {
        return "The helper had done nothing yet.".to_owned();
    }
    format!(
        "What the helper had done:\n{}",
        head_and_tail(&lines, MAX_SUMMARY_BYTES)
    )
}

fn state(progress: &Progress) -> &'static str {
    match progress.result.as_ref().map(|result| result.status) {
        Some(CallStatus::Ok) => "done",
        Some(CallStatus::Error) => "failed",
        _ if progress.started_at.is_some() => "started, outcome unknown",
        _ => "not run",
    }
}
