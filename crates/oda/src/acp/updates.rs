//! A chat's events as the protocol's session updates.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ContentChunk, Cost,
    CurrentModeUpdate, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionInfoUpdate,
    SessionUpdate, UnstructuredCommandInput, UsageUpdate,
};
use oda_core::{
    Body, COMMANDS, CallEntry, CallId, Channel, Cut, Entry, Event, GoalEvent, MessageId, Outcome,
    PlanStatus, View,
};

use super::calls;
use crate::cli::spelling;

#[derive(Default)]
pub struct Updates {
    cwd: PathBuf,
    /// Messages that the editor sent, and so shows already.
    own: HashSet<MessageId>,
    /// How much of the streaming reply's text and reasoning is out.
    sent_bytes: [usize; 2],
    /// The last update was the agent's text, which more text would run on from.
    in_text: bool,
    /// By entry. Each keeps only the end of its output.
    open_calls: HashMap<String, CallEntry>,
    view: Option<View>,
    pub was_cut_off: bool,
}

/// A command's name is one word, so `/goal pause` is `/goal` with an input.
pub fn commands() -> SessionUpdate {
    let commands = COMMANDS
        .iter()
        .filter(|command| !command.name.contains(' '))
        .map(|command| {
            let forms = COMMANDS
                .iter()
                .filter_map(|form| form.usage.strip_prefix(command.name))
                .map(str::trim);
            let hint = UnstructuredCommandInput::new(forms.collect::<Vec<_>>().join(" | "));
            AvailableCommand::new(&command.name[1..], command.description)
                .input(AvailableCommandInput::Unstructured(hint))
        });
    SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands.collect()))
}

impl Updates {
    pub fn new(cwd: &str) -> Self {
        Self {
            cwd: cwd.into(),
            ..Self::default()
        }
    }

    /// An id for a message from the editor.
    pub fn own_message(&mut self) -> MessageId {
        let id: MessageId = oda_host::new_id();
        self.own.insert(id.clone());
        id
    }

    pub fn call(&self, id: CallId) -> Option<&CallEntry> {
        self.open_calls.values().find(|call| call.call == id)
    }

    /// Oda's own words, as a paragraph.
    pub fn say(&mut self, text: &str) -> SessionUpdate {
        self.text(text, true)
    }

    fn text(&mut self, text: &str, begins: bool) -> SessionUpdate {
        let gap = if std::mem::replace(&mut self.in_text, true) && begins {
            "\n\n"
        } else {
            ""
        };
        SessionUpdate::AgentMessageChunk(ContentChunk::new(format!("{gap}{text}").into()))
    }

    fn stream(&mut self, channel: Channel, more: &str) -> Option<SessionUpdate> {
        let sent = &mut self.sent_bytes[usize::from(channel == Channel::Reasoning)];
        let begins = std::mem::replace(sent, *sent + more.len()) == 0;
        (!more.is_empty()).then(|| match channel {
            Channel::Reasoning => SessionUpdate::AgentThoughtChunk(ContentChunk::new(more.into())),
            _ => self.text(more, begins),
        })
    }

    /// In a replay, a call's output is sent only with its result.
    pub fn of(&mut self, event: &Event, is_replay: bool) -> Vec<SessionUpdate> {
        match event {
            Event::Entries { entries } => {
                entries.iter().flat_map(|entry| self.entry(entry)).collect()
            }
            Event::Delta {
                channel: Channel::Draft,
                ..
            } => Vec::new(),
            Event::Delta {
                channel: Channel::Output,
                entry,
                text,
            } => {
                let update = self
                    .open_calls
                    .get_mut(entry)
                    .map(|call| calls::printed(call, text));
                update.filter(|_| !is_replay).into_iter().collect()
            }
            Event::Delta { channel, text, .. } => self.stream(*channel, text).into_iter().collect(),
            Event::Progress {
                entry, progress, ..
            } => {
                let update = self
                    .open_calls
                    .get(entry)
                    .and_then(|call| calls::progress(call, progress, &self.cwd));
                if progress.result.is_some() {
                    self.open_calls.remove(entry);
                }
                update.into_iter().collect()
            }
            Event::View { view } => self.view(view),
            Event::Reset => {
                let calls = std::mem::take(&mut self.open_calls)
                    .into_values()
                    .map(|call| calls::lost(&call));
                calls
                    .chain([self.say(
                        "Not all of the above was saved. Load the chat again to see what was.",
                    )])
                    .collect()
            }
        }
    }

    fn entry(&mut self, entry: &Entry) -> Vec<SessionUpdate> {
        let words = match &entry.body {
            Body::User { message_id, text, attachments, .. } => {
                self.in_text = false;
                let files: String = attachments.iter().map(|file| format!("\n[Attached: {}]", file.name)).collect();
                let chunk = SessionUpdate::UserMessageChunk(ContentChunk::new(format!("{text}{files}").into()));
                return if self.own.remove(message_id) { Vec::new() } else { vec![chunk] };
            }
            Body::Reply { streaming: true, .. } => {
                self.sent_bytes = [0; 2];
                return Vec::new();
            }
            Body::Reply { text, reasoning, cut, .. } => {
                self.was_cut_off = *cut == Some(Cut::Limit);
                let [text_sent, reasoning_sent] = self.sent_bytes;
                let rest =
                    [(Channel::Reasoning, reasoning.get(reasoning_sent..)), (Channel::Text, text.get(text_sent..))];
                return rest.into_iter().filter_map(|(channel, more)| self.stream(channel, more?)).collect();
            }
            Body::Call(call) => {
                self.in_text = false;
                self.open_calls.insert(entry.id.clone(), CallEntry::clone(call));
                return vec![calls::announce(call, &self.cwd)];
            }
            Body::Round { round, max_rounds } => format!("**Round {round} of {max_rounds}**"),
            Body::Goal { event: event @ (GoalEvent::Created | GoalEvent::Edited), goal: Some(goal), .. } => {
                format!("**Goal {}:** {}", event.as_str(), goal.objective)
            }
            Body::Goal { event, .. } => format!("**Goal {}.**", event.as_str()),
            Body::Closing { text } => text.clone(),
            Body::FailedRequest { message, retry_at: Some(_) } => format!("{message} Trying again."),
            Body::Compaction { .. } => "The context was compacted.".to_owned(),
            Body::TurnEnd { outcome: Outcome::Interrupted, .. } => {
                "This turn was interrupted. Everything saved is kept, and nothing is run again by itself.".to_owned()
            }
            Body::Branch { parent } => format!("Branched from {}; both work on the same files.", parent.id),
            Body::Notice { notice } => notice.to_string(),
            Body::FailedRequest { .. } | Body::TurnEnd { .. } | Body::Changes { .. } => return Vec::new(),
        };
        vec![self.say(&words)]
    }

    fn view(&mut self, view: &View) -> Vec<SessionUpdate> {
        let (old, mut updates) = (self.view.replace(view.clone()), Vec::new());
        let old = old.as_ref();
        if old.map_or(!view.plan.is_empty(), |old| old.plan != view.plan) {
            let entries = view.plan.iter().map(|item| {
                let status = match item.status {
                    PlanStatus::Todo => PlanEntryStatus::Pending,
                    PlanStatus::Doing => PlanEntryStatus::InProgress,
                    PlanStatus::Done => PlanEntryStatus::Completed,
                };
                PlanEntry::new(&item.text, PlanEntryPriority::Medium, status)
            });
            updates.push(SessionUpdate::Plan(Plan::new(entries.collect())));
        }
        if old.map_or("", |old| &old.title) != view.title {
            updates.push(SessionUpdate::SessionInfoUpdate(
                SessionInfoUpdate::new().title(view.title.clone()),
            ));
        }
        if old.is_some_and(|old| old.settings.permissions != view.settings.permissions) {
            let mode = spelling(view.settings.permissions.unwrap_or_default());
            updates.push(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(
                mode,
            )));
        }
        if let Some(window) = view
            .context
            .window
            .filter(|_| old.is_none_or(|old| old.usage != view.usage))
        {
            let cost = view.usage.cost.map(|cost| Cost::new(cost, "USD"));
            updates.push(SessionUpdate::UsageUpdate(
                UsageUpdate::new(view.context.tokens, window).cost(cost),
            ));
        }
        let notices = view
            .notices
            .iter()
            .filter(|notice| old.is_none_or(|old| !old.notices.contains(notice)));
        updates.extend(notices.map(|notice| self.say(&notice.to_string())));
        updates
    }
}
