//! From records to the transcript's events, and from events to its entries.

use std::collections::HashMap;

use crate::{
    Body, CallEntry, CallId, Channel, Entry, Event, GoalEvent, Line, Opening, Piece, Progress,
    Record, Reply, Seq, StepId, UserMessage,
};

fn step_entry(step: StepId) -> String {
    format!("s{step}")
}

fn call_entry(call: CallId) -> String {
    format!("c{call}")
}

fn delta(step: StepId, index: Option<usize>, channel: Channel, text: &str) -> Event {
    let entry = index.map_or_else(
        || step_entry(step),
        |index| call_entry(CallId { step, index }),
    );
    Event::Delta {
        entry,
        channel,
        text: text.to_owned(),
    }
}

impl Piece {
    /// The event for the text after the first `seen` bytes, if there is any.
    pub fn event(&self, seen: usize) -> Option<Event> {
        let text = self.text.get(seen..).filter(|text| !text.is_empty())?;
        Some(delta(self.step, self.index, self.channel, text))
    }
}

fn user(message: &UserMessage, steer: bool) -> Body {
    let UserMessage {
        id,
        text,
        attachments,
        ..
    } = message.clone();
    Body::User {
        message_id: id,
        text,
        attachments,
        steer,
    }
}

impl Line {
    /// No entry that began before such a record changes after it, so a page of the transcript can start here.
    pub fn starts_page(&self) -> bool {
        matches!(
            self.record,
            Record::TurnStarted { .. } | Record::StepStarted { .. }
        )
    }

    pub fn event(&self) -> Option<Event> {
        let Self { seq, time, .. } = *self;
        let entry = |id: String, body: Body| Entry {
            id,
            seq,
            time,
            body,
        };
        let progress = |call: &CallId, progress: Progress| {
            Some(Event::Progress {
                entry: call_entry(*call),
                seq,
                progress: Box::new(progress),
            })
        };
        let reply = |Reply {
                         text, reasoning, ..
                     }: &Reply,
                     streaming,
                     cut| Body::Reply {
            text: text.clone(),
            reasoning: reasoning.clone(),
            draft: String::new(),
            streaming,
            cut,
        };
        let (mut id, nothing) = (format!("r{seq}"), Progress::default());
        let body = match &self.record {
            Record::TurnStarted {
                opening: Opening::Prompt { message } | Opening::Compact { message },
                ..
            } => user(message, false),
            Record::TurnStarted {
                opening:
                    Opening::Round {
                        round, max_rounds, ..
                    },
                ..
            } => Body::Round {
                round: *round,
                max_rounds: *max_rounds,
            },
            Record::Steered { message } => user(message, true),
            Record::TurnEnded {
                turn,
                outcome,
                usage,
                error,
            } => Body::TurnEnd {
                turn: *turn,
                outcome: *outcome,
                usage: *usage,
                error: error.clone(),
            },
            Record::FilesChanged { turn, files } => Body::Changes {
                turn: *turn,
                files: files.clone(),
            },
            Record::StepStarted { step } => {
                id = step_entry(*step);
                reply(&Reply::default(), true, None)
            }
            Record::Streamed {
                step,
                index,
                channel,
                text,
            } => return Some(delta(*step, *index, *channel, text)),
            Record::Replied {
                step,
                reply: replied,
                cut,
                ..
            } => {
                let calls = replied.calls.iter().enumerate().map(|(index, call)| {
                    let (id, subject) = (CallId { step: *step, index }, call.subject());
                    let (name, arguments) = (call.name.clone(), call.arguments.clone());
                    let call = CallEntry {
                        call: id,
                        name,
                        arguments,
                        subject,
                        output: String::new(),
                        progress: Progress::default(),
                    };
                    entry(call_entry(id), Body::Call(Box::new(call)))
                });
                let entries = [entry(step_entry(*step), reply(replied, false, *cut))]
                    .into_iter()
                    .chain(calls);
                return Some(Event::Entries {
                    entries: entries.collect(),
                });
            }
            Record::StepFailed {
                step,
                message,
                retry_at,
            } => {
                id = step_entry(*step);
                Body::FailedRequest {
                    message: message.clone(),
                    retry_at: *retry_at,
                }
            }
            Record::Asked { call, question } => {
                return progress(
                    call,
                    Progress {
                        question: Some(question.clone()),
                        ..nothing
                    },
                );
            }
            Record::Answered { call, answer } => {
                return progress(
                    call,
                    Progress {
                        answer: Some(answer.clone()),
                        ..nothing
                    },
                );
            }
            Record::CallStarted { call, intent } => {
                return progress(
                    call,
                    Progress {
                        started_at: Some(time),
                        intent: intent.clone(),
                        ..nothing
                    },
                );
            }
            Record::CallEnded { call, result } => {
                return progress(
                    call,
                    Progress {
                        ended_at: Some(time),
                        result: Some(result.clone()),
                        ..nothing
                    },
                );
            }
            Record::GoalChanged {
                event, by, goal, ..
            } if *event != GoalEvent::Counted => Body::Goal {
                event: *event,
                by: *by,
                goal: goal.clone().map(Box::new),
            },
            Record::Concluded { text } => Body::Closing { text: text.clone() },
            Record::Compacted { summary, .. } => Body::Compaction {
                summary: summary.clone(),
            },
            Record::Branched { parent } => Body::Branch {
                parent: parent.clone(),
            },
            Record::Dropped { notice } => Body::Notice {
                notice: notice.clone(),
            },
            _ => return None,
        };
        Some(Event::Entries {
            entries: vec![entry(id, body)],
        })
    }
}

/// Entries as the events so far have left them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    entries: Vec<Entry>,
    places: HashMap<String, usize>,
}

impl Transcript {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.entries.get(*self.places.get(id)?)
    }

    /// Hands over the entries and starts afresh.
    pub fn take(&mut self) -> Vec<Entry> {
        std::mem::take(self).entries
    }

    /// An event about an entry that is not here changes nothing.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Entries { entries } => entries.iter().for_each(|entry| self.put(entry.clone())),
            Event::Delta {
                entry,
                channel,
                text,
            } => self.extend(entry, *channel, text),
            Event::Progress {
                entry,
                seq,
                progress,
            } => self.progress(entry, *seq, Progress::clone(progress)),
            Event::Reset => *self = Self::default(),
            Event::View { .. } => {}
        }
    }

    fn put(&mut self, mut entry: Entry) {
        let Some(old) = self.get_mut(&entry.id) else {
            self.places.insert(entry.id.clone(), self.entries.len());
            return self.entries.push(entry);
        };
        if let (
            Body::Reply { draft: shown, .. },
            Body::Reply {
                draft,
                cut: Some(_),
                ..
            },
        ) = (&mut old.body, &mut entry.body)
        {
            *draft = std::mem::take(shown);
        }
        *old = entry;
    }

    fn get_mut(&mut self, id: &str) -> Option<&mut Entry> {
        self.entries.get_mut(*self.places.get(id)?)
    }

    fn extend(&mut self, id: &str, channel: Channel, more: &str) {
        match (self.get_mut(id).map(|entry| &mut entry.body), channel) {
            (Some(Body::Reply { text, .. }), Channel::Text) => text.push_str(more),
            (Some(Body::Reply { reasoning, .. }), Channel::Reasoning) => reasoning.push_str(more),
            (Some(Body::Reply { draft, .. }), Channel::Draft) => draft.push_str(more),
            (Some(Body::Call(call)), Channel::Output) => call.output.push_str(more),
            _ => {}
        }
    }

    fn progress(&mut self, id: &str, new_seq: Seq, new: Progress) {
        let Some(Entry {
            seq,
            body: Body::Call(call),
            ..
        }) = self.get_mut(id)
        else {
            return;
        };
        let old = std::mem::take(&mut call.progress);
        *seq = new_seq;
        call.progress = Progress {
            question: new.question.or(old.question),
            answer: new.answer.or(old.answer),
            started_at: new.started_at.or(old.started_at),
            intent: new.intent.or(old.intent),
            ended_at: new.ended_at.or(old.ended_at),
            result: new.result.or(old.result),
        };
    }
}
