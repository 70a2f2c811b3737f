//! The output that people watch while a command runs. All of it goes into the log, so it is paced and capped.

use std::time::Duration;

use tokio::time::Instant;

use crate::output::{Capture, from_character, whole_characters};

const BUDGET_BYTES: usize = 100_000;
const PAUSE: Duration = Duration::from_millis(50);

/// Once the budget is spent, only the latest lines are shown, and less often.
const SAMPLE_BYTES: usize = 400;
const SAMPLE_PAUSE: Duration = Duration::from_secs(1);

pub struct LiveOutput<'a> {
    output: &'a (dyn Fn(String) + Sync),
    /// The position in the capture up to which output was shown or skipped.
    shown: u64,
    budget: usize,
    next: Instant,
}

impl<'a> LiveOutput<'a> {
    pub fn new(output: &'a (dyn Fn(String) + Sync)) -> Self {
        Self {
            output,
            shown: 0,
            budget: BUDGET_BYTES,
            next: Instant::now(),
        }
    }

    /// When there is news, the time to show it.
    pub fn due(&self, capture: &Capture) -> Option<Instant> {
        (capture.total() > self.shown).then_some(self.next)
    }

    pub fn show_if_due(&mut self, capture: &Capture) {
        if self.due(capture).is_some_and(|due| due <= Instant::now()) {
            self.show(capture);
        }
    }

    pub fn show(&mut self, capture: &Capture) {
        let mut bytes = capture.bytes(self.shown, self.budget);
        let mut overflows = self.shown + (bytes.len() as u64) < capture.total();
        let mut affordable = 0;
        for &byte in &bytes {
            // In the log's JSON, a control character takes six bytes.
            let cost = if byte < b' ' && !byte.is_ascii_whitespace() {
                6
            } else {
                1
            };
            if cost > self.budget {
                overflows = true;
                break;
            }
            self.budget -= cost;
            affordable += 1;
        }
        if overflows {
            bytes.truncate(whole_characters(&bytes[..affordable]));
        }
        self.shown += bytes.len() as u64;
        let mut text = String::from_utf8_lossy(&bytes).into_owned();
        if overflows {
            self.budget = 0;
            text.push_str(&self.sample(capture));
        }

        self.next = Instant::now() + if overflows { SAMPLE_PAUSE } else { PAUSE };
        if !text.is_empty() {
            (self.output)(text);
        }
    }

    fn sample(&mut self, capture: &Capture) -> String {
        let from = capture
            .total()
            .saturating_sub(SAMPLE_BYTES as u64)
            .max(self.shown);
        let bytes = capture.bytes(from, SAMPLE_BYTES);
        let mut lines = bytes.as_slice();
        let skips = from > self.shown;
        self.shown = capture.total();
        if skips {
            let line_start = memchr::memchr(b'\n', lines.trim_ascii_end()).map_or(0, |at| at + 1);
            lines = from_character(&lines[line_start..]);
        }
        let gap = if skips { "\n[…]\n" } else { "" };
        format!("{gap}{}", String::from_utf8_lossy(lines))
    }
}
