//! Making room in the window: first trim old tool output, then summarise the oldest part, in pieces if need be.

use std::fmt::Write as _;
use std::sync::Arc;

use crate::context::{bytes_in, tokens_in};
use crate::text::{head_and_tail, is_blank};
use crate::turn::Phase;
use crate::{
    CallStatus, Chat, Code, Completion, Message, Outcome, Part, Record, Refusal, ToolResult,
};

// In percent of the window. All but the first are of the room that the system prompt and the tools leave.
const COMPACT_AT: u64 = 80;
const TRIMMING_SUFFICES_AT: u64 = 45;
const KEEP_RECENT: u64 = 20;
const PIECE: u64 = 50;

const TRIMMED_RESULT_BYTES: usize = 240;
/// How much of a call's arguments, and of a result, the summary is written from.
const SUMMARISED_BYTES: usize = 2000;
const MAX_FAILURES: u32 = 2;
/// A summary of less would not be smaller.
const MIN_SUMMARISED_TOKENS: u64 = 256;

#[derive(Debug, Default)]
pub(crate) struct Compacting {
    /// The window as an overflow showed it, which beats what was configured.
    window: Option<u64>,
    /// Overflows since the last reply.
    overflows: u32,
    /// The next request needs a compaction first, whatever the estimate says.
    forced: bool,
    /// Enough has been done for the next request to be tried.
    done: bool,
    failures: u32,
    job: Option<Summarising>,
}

#[derive(Debug)]
struct Summarising {
    /// How many messages the summary replaces, and their size.
    count: usize,
    tokens: u64,
    text: String,
    /// The piece of `text` that is being asked about. Everything before it is in `summary`.
    piece: std::ops::Range<usize>,
    summary: String,
}

impl Compacting {
    pub fn after_reply(&self) -> Self {
        Self {
            window: self.window,
            ..Self::default()
        }
    }

    pub fn is_summarising(&self) -> bool {
        self.job.is_some()
    }
}

impl Chat {
    /// Says whether it took the turn over: by compacting, by asking for a summary, or by ending it.
    pub(crate) fn compact_if_needed(&mut self) -> bool {
        let Some(turn) = &self.live.turn else {
            return false;
        };
        let Compacting {
            forced,
            done,
            ref job,
            overflows,
            ..
        } = turn.compacting;
        let manual = turn.compact_focus.is_some();
        let full = self
            .window()
            .is_some_and(|window| self.state.context.tokens() >= window / 100 * COMPACT_AT);
        if job.is_some() {
            self.ask_for_summary();
        } else if manual && done {
            self.end_turn(Outcome::Completed, None);
        } else if forced || ((manual || full) && !done) {
            self.set_compacting(|compacting| (compacting.forced, compacting.done) = (false, true));
            self.set_phase(Phase::Ready);
            if !self.compact(manual, overflows) && forced {
                self.too_large("the latest message alone does not fit");
            }
        } else {
            return false;
        }
        true
    }

    fn window(&self) -> Option<u64> {
        self.live
            .turn
            .as_ref()
            .and_then(|turn| turn.compacting.window)
            .or(self.state.saved.window)
    }

    /// A share of the room for messages, in estimated tokens.
    fn room(&self, percent: u64) -> u64 {
        let context = &self.state.context;
        let window = self.window().unwrap_or(2 * context.tokens().max(16_000));
        let window = u128::from(window) * u128::from(context.estimate())
            / u128::from(context.tokens().max(1));
        (window as u64).saturating_sub(context.prefix_tokens()) / 100 * percent
    }

    fn set_compacting(&mut self, change: impl FnOnce(&mut Compacting)) {
        if let Some(turn) = &mut self.live.turn {
            change(&mut turn.compacting);
        }
    }

    /// Says whether there was anything to make smaller.
    fn compact(&mut self, manual: bool, overflows: u32) -> bool {
        let messages = self.state.context.messages();
        let count = if manual {
            messages.len()
        } else {
            start_of_recent(messages, self.room(KEEP_RECENT))
        };
        let (old, recent) = messages.split_at(count);
        let trimmed: Vec<_> = old
            .iter()
            .map(|message| trim(message, TRIMMED_RESULT_BYTES))
            .chain(self.fitted(recent))
            .collect();
        let (before, after, tokens) = (tokens_of(messages), tokens_of(&trimmed), tokens_of(old));
        let can_summarise = tokens >= MIN_SUMMARISED_TOKENS;
        let suffices = !manual && overflows < 2 && after <= self.room(TRIMMING_SUFFICES_AT);
        if after < before && (suffices || !can_summarise) {
            self.record_compaction(None, trimmed);
        } else if can_summarise {
            let job = Summarising {
                count,
                tokens,
                text: as_text(old),
                piece: 0..0,
                summary: String::new(),
            };
            self.set_compacting(|compacting| compacting.job = Some(job));
            self.ask_for_summary();
        } else {
            return false;
        }
        true
    }

    /// The recent messages stay whole, unless the results of the last step alone fill the window.
    fn fitted(&self, recent: &[Arc<Message>]) -> Vec<Arc<Message>> {
        let room = self.room(TRIMMING_SUFFICES_AT);
        let share = if tokens_of(recent) <= room {
            usize::MAX
        } else {
            bytes_in(room) / recent.len().max(1)
        };
        recent
            .iter()
            .map(|message| trim(message, share.max(TRIMMED_RESULT_BYTES)))
            .collect()
    }

    fn ask_for_summary(&mut self) {
        let room = bytes_in(self.room(PIECE));
        let Some(turn) = &mut self.live.turn else {
            return;
        };
        let (failures, focus) = (
            turn.compacting.failures,
            turn.compact_focus.as_deref().unwrap_or_default(),
        );
        let Some(job) = &mut turn.compacting.job else {
            return;
        };
        let bytes = (room >> failures)
            .saturating_sub(job.summary.len())
            .max(room / 8)
            .max(1024);
        job.piece.end = job
            .text
            .floor_char_boundary(job.piece.start.saturating_add(bytes));
        let earlier = if job.summary.is_empty() {
            String::new()
        } else {
            format!("[Summary of what came before]\n{}\n\n", job.summary)
        };
        let text = format!(
            include_str!("../prompts/summarise.md"),
            earlier = earlier,
            history = &job.text[job.piece.clone()],
            words = (room / 32).clamp(100, 1500),
            focus = if focus.is_empty() {
                String::new()
            } else {
                format!("The user asks you to keep this above all: {focus}")
            },
        );
        self.request(
            Phase::Summarising,
            vec![Arc::new(Message::note(text))],
            false,
        );
    }

    pub(crate) fn summarised(
        &mut self,
        Completion {
            reply,
            usage,
            cut_off,
        }: Completion,
    ) {
        let usage = usage.unwrap_or_else(|| self.estimate(reply.tokens()));
        let Some(job) = self
            .live
            .turn
            .as_mut()
            .and_then(|turn| turn.compacting.job.as_mut())
        else {
            return;
        };
        let fault = match () {
            () if is_blank(&reply.text) => Some("the model's summary was empty"),
            () if cut_off => Some("the model's summary was cut off"),
            () if tokens_in(reply.text.len()) >= job.tokens => {
                Some("the model's summary was no smaller")
            }
            () => None,
        };
        if fault.is_none() {
            (job.summary, job.piece.start) = (reply.text, job.piece.end);
        }
        self.used(usage);
        self.set_phase(Phase::Ready);
        if let Some(fault) = fault {
            return self.compaction_failed(fault);
        }
        let Some(compacting) = self.live.turn.as_mut().map(|turn| &mut turn.compacting) else {
            return;
        };
        compacting.failures = 0;
        if let Some(job) = compacting
            .job
            .take_if(|job| job.piece.end == job.text.len())
        {
            let recent = self.fitted(&self.state.context.messages()[job.count..]);
            let context = self
                .restated(&job.summary, &recent)
                .into_iter()
                .map(|text| Arc::new(Message::note(text)))
                .chain(recent)
                .collect();
            self.record_compaction(Some(job.summary), context);
        }
    }

    /// The summary, and what must not depend on it.
    fn restated(&self, summary: &str, recent: &[Arc<Message>]) -> Vec<String> {
        let saved = &self.state.saved;
        let mut text = format!(
            include_str!("../prompts/summary.md"),
            summary = summary.trim()
        );
        if let Some(goal) = &saved.goal {
            let _ = write!(text, "\n{}\n", goal.describe());
        }
        if !saved.unknown_calls.is_empty() {
            let calls: String = saved
                .unknown_calls
                .iter()
                .map(|call| format!("- {call}\n"))
                .collect();
            let _ = write!(
                text,
                include_str!("../prompts/unknown-calls.md"),
                calls = calls
            );
        }
        let is_kept = |text: &String| {
            recent
                .iter()
                .any(|message| **message == Message::note(text.clone()))
        };
        saved
            .instructions
            .clone()
            .filter(|text| !is_kept(text))
            .into_iter()
            .chain([text])
            .collect()
    }

    fn record_compaction(&mut self, summary: Option<String>, context: Vec<Arc<Message>>) {
        let context = context.iter().map(Message::without_reasoning).collect();
        self.record(Record::Compacted {
            summary,
            context,
            saved: Box::new(self.state.saved.clone()),
        });
    }

    pub(crate) fn overflowed(&mut self, window: Option<u64>, message: &str) {
        let tokens = self.state.context.tokens();
        let Some(turn) = &mut self.live.turn else {
            return;
        };
        let compacting = &mut turn.compacting;
        turn.phase = Phase::Ready;
        if compacting.job.is_some() {
            return self.compaction_failed(message);
        }
        // The estimate was too low, so the window is at most that in the estimate's own terms.
        compacting.window = Some(
            window
                .or(self.state.saved.window)
                .unwrap_or(tokens)
                .min(tokens),
        );
        (compacting.forced, compacting.overflows) = (true, compacting.overflows + 1);
        if compacting.overflows > MAX_FAILURES {
            self.too_large(message);
        }
    }

    fn compaction_failed(&mut self, cause: &str) {
        self.set_compacting(|compacting| compacting.failures += 1);
        if self
            .live
            .turn
            .as_ref()
            .is_some_and(|turn| turn.compacting.failures >= MAX_FAILURES)
        {
            self.too_large(cause);
        }
    }

    fn too_large(&mut self, cause: &str) {
        let context = &self.state.context;
        let largest = context
            .messages()
            .iter()
            .map(|message| message.tokens())
            .max()
            .unwrap_or(0);
        let message = format!(
            "the chat could not be made to fit the model's window: {cause}. It takes about {} tokens, of which the \
             system prompt and tools take {} and the largest message {largest}. Nothing was lost. Choose a model with \
             a larger window, or start a new chat.",
            context.tokens(),
            context.prefix_tokens(),
        );
        self.fail_turn(Refusal::new(Code::ContextTooLarge, message));
    }
}

fn tokens_of(messages: &[Arc<Message>]) -> u64 {
    messages.iter().map(|message| message.tokens()).sum()
}

/// Where the latest `room` tokens begin: never at a result, and never after the last message that is not one.
fn start_of_recent(messages: &[Arc<Message>], room: u64) -> usize {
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

fn trim(message: &Arc<Message>, max_bytes: usize) -> Arc<Message> {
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
fn as_text(messages: &[Arc<Message>]) -> String {
    let mut text = String::new();
    for message in messages {
        let _ = match &**message {
            Message::User { parts } => parts.iter().try_for_each(|part| match part {
                Part::Text { text: said } => writeln!(text, "USER: {said}"),
                Part::TextFile { .. } | Part::Image(_) => Ok(()),
            }),
            Message::Assistant { reply, .. } => {
                writeln!(text, "YOU: {}", reply.text).and_then(|()| {
                    reply.calls.iter().try_for_each(|call| {
                        writeln!(
                            text,
                            "CALL {}: {}",
                            call.name,
                            head_and_tail(&call.arguments, SUMMARISED_BYTES)
                        )
                    })
                })
            }
            Message::Result { result, .. } => {
                writeln!(
                    text,
                    "RESULT: {}",
                    head_and_tail(&result.text, SUMMARISED_BYTES)
                )
            }
        };
    }
    text
}
