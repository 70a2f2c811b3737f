//! A chat's events as lines: replies on standard output, progress on standard error.

use std::collections::HashMap;
use std::io::{self, Write};

use oda_core::text::{is_blank, one_line};
use oda_core::{
    Body, CallStatus, Channel, Code, Cut, Entry, Event, GoalEvent, Outcome, Progress, Refusal,
    Time, View,
};
use oda_host::ControlStripper;

use crate::output::{note, say, say_json};

const LINE_BYTES: usize = 160;

#[derive(Default)]
pub struct Printer {
    json: bool,
    /// The streaming reply as far as it has come, and whether its last line is unfinished.
    reply: String,
    reply_line_open: bool,
    stripper: ControlStripper,
    /// The step's calls that have not been announced.
    calls: HashMap<String, String>,
    /// The view as it was last.
    notices: Vec<Refusal>,
    spend: Option<String>,
    waiting: bool,
    retry_at: Option<Time>,
}

impl Printer {
    pub fn new(json: bool, before: &View) -> Self {
        Self {
            json,
            notices: before.notices.clone(),
            ..Self::default()
        }
    }

    pub fn print(&mut self, event: &Event) -> io::Result<()> {
        match event {
            _ if self.json => return say_json(event),
            Event::Entries { entries } => entries.iter().try_for_each(|entry| self.entry(entry))?,
            Event::Delta {
                channel: Channel::Text,
                text,
                ..
            } => self.stream(text)?,
            Event::Progress {
                entry, progress, ..
            } => self.progress(entry, progress),
            Event::View { view } => self.view(view),
            Event::Reset => self.end_reply()?,
            Event::Delta { .. } => {}
        }
        Ok(())
    }

    fn stream(&mut self, text: &str) -> io::Result<()> {
        let was_blank = is_blank(&self.reply);
        self.reply.push_str(text);
        let clean = self.stripper.clean(if was_blank {
            self.reply.trim_start()
        } else {
            text
        });
        self.reply_line_open = clean
            .chars()
            .last()
            .map_or(self.reply_line_open, |last| last != '\n');
        io::stdout()
            .write_all(clean.as_bytes())
            .and_then(|()| io::stdout().flush())
    }

    fn end_reply(&mut self) -> io::Result<()> {
        (self.reply, self.stripper) = (String::new(), ControlStripper::default());
        if std::mem::take(&mut self.reply_line_open) {
            say("")
        } else {
            Ok(())
        }
    }

    fn entry(&mut self, entry: &Entry) -> io::Result<()> {
        match &entry.body {
            Body::Reply {
                streaming: false,
                text,
                cut,
                ..
            } => {
                self.stream(text.get(self.reply.len()..).unwrap_or_default())?;
                self.end_reply()?;
                if *cut == Some(Cut::Limit) {
                    note("The reply was cut off by the model's output limit.");
                }
            }
            Body::FailedRequest { message, retry_at } => {
                self.end_reply()?;
                match retry_at {
                    Some(at) if *at > entry.time => note(format!(
                        "{message} Trying again in {}.",
                        span(entry.time, *at)
                    )),
                    Some(_) => note(message),
                    None => {}
                }
            }
            Body::Call(call) => drop(self.calls.insert(
                entry.id.clone(),
                format!("· {} {}", call.name, call.subject),
            )),
            Body::Round { round, max_rounds } => {
                let spend = self
                    .spend
                    .as_ref()
                    .filter(|_| *round > 1)
                    .map(|spend| format!(" · {spend}"));
                note(format!(
                    "── Round {round} of {max_rounds}{}",
                    spend.unwrap_or_default()
                ));
            }
            Body::Goal {
                event: event @ (GoalEvent::Completed | GoalEvent::Blocked),
                goal: Some(goal),
                ..
            } => {
                note(format!(
                    "── Goal {} in round {} · {}",
                    event.as_str(),
                    goal.rounds,
                    goal.spend()
                ));
            }
            Body::Closing { text } => say(text)?,
            Body::Compaction { .. } => note("The context was compacted."),
            Body::TurnEnd {
                outcome: Outcome::Stopped,
                ..
            } => note("Stopped."),
            Body::Changes { files, .. } => {
                let files: Vec<_> = files
                    .iter()
                    .map(|file| format!("{} +{} −{}", file.path, file.added, file.removed))
                    .collect();
                note(format!(
                    "Changed: {}",
                    one_line(&files.join(", "), 4 * LINE_BYTES)
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn progress(&mut self, entry: &str, progress: &Progress) {
        if let Some(line) = self.calls.remove(entry) {
            note(one_line(&line, LINE_BYTES));
        }
        match progress
            .result
            .as_ref()
            .map(|result| (result.status, result.exit_code, &result.text))
        {
            None | Some((CallStatus::Ok, ..)) => {}
            Some((_, Some(code), _)) => note(format!("  exit code {code}")),
            Some((.., text)) => note(format!("  {}", one_line(text, 2 * LINE_BYTES))),
        }
    }

    fn view(&mut self, view: &View) {
        // A failed save is reported once, at the end.
        let new = view.notices.iter().filter(|notice| {
            !self.notices.contains(notice) && notice.code != Code::SessionSaveFailed
        });
        new.for_each(|notice| note(notice.to_string()));
        self.notices.clone_from(&view.notices);
        self.spend = view.goal.as_ref().map(|goal| goal.goal.spend());
        let now = oda_host::now();
        let waiting = view.goal.as_ref().and_then(|goal| goal.waiting);
        if let Some(waiting) = waiting.filter(|_| !self.waiting) {
            note(waiting.until.map_or_else(
                || "Waiting for a job.".to_owned(),
                |until| format!("Waiting for {}.", span(now, until)),
            ));
        }
        self.waiting = waiting.is_some();
        // A request for a summary has no entry to say so.
        if view.compacting && std::mem::replace(&mut self.retry_at, view.retry_at) != view.retry_at
        {
            view.retry_at.iter().for_each(|at| {
                note(format!(
                    "The summary failed. Trying again in {}.",
                    span(now, *at)
                ))
            });
        }
    }
}

fn span(from: Time, to: Time) -> String {
    format!(
        "{:#}",
        jiff::SignedDuration::from_secs(to.saturating_sub(from).div_ceil(1000) as i64)
    )
}
