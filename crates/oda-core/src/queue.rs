//! The one ordered list of waiting messages, and the choice of what runs next.

use std::sync::Arc;

use crate::text::is_blank;
use crate::{
    Accepted, Chat, Code, GoalCommand, MessageId, Mode, Opening, Pending, Record, Refusal,
    UserMessage, check_prompt,
};

pub const MAX_QUEUED_MESSAGES: usize = 256;
/// Keeps the view, and the record that holds the whole state, small enough to handle.
const MAX_QUEUED_BYTES: usize = 8 << 20;

impl Chat {
    pub(crate) fn send(&mut self, message: UserMessage, mode: Mode) -> Result<Accepted, Refusal> {
        let sizes: Vec<_> = message
            .attachments
            .iter()
            .map(|attachment| attachment.bytes as usize)
            .collect();
        check_prompt(&message.text, &sizes)?;
        let id = message.id.clone();
        if self.state.saved.has_accepted(&id) {
            let mode = self.pending(&id).map_or(mode, |pending| pending.mode);
            return Ok(Accepted::Sent { id, mode });
        }
        self.check_not_archived()?;
        self.check_room(1, message.text.len())?;

        let mode = if self.can_steer(&message) {
            mode
        } else {
            Mode::Queue
        };
        (self.live.queue_runs, self.live.waiting) = (true, None);
        if self.live.turn.is_none() && self.is_free() && self.state.saved.queue.is_empty() {
            self.open_prompt(Arc::new(message));
        } else {
            self.record(Record::Queued {
                message: Arc::new(message),
                mode,
            });
        }
        Ok(Accepted::Sent { id, mode })
    }

    pub(crate) fn edit(&mut self, id: MessageId, text: String) -> Result<(), Refusal> {
        let Pending { message, mode } = self.pending(&id)?;
        if !message.attachments.is_empty() {
            return Err(Refusal::text_only());
        }
        if is_blank(&text) {
            return Err(Refusal::empty_edit());
        }
        check_prompt(&text, &[])?;
        self.check_room(0, text.len().saturating_sub(message.text.len()))?;
        if GoalCommand::parse(&text).is_some() {
            return Err(Refusal::invalid(
                "a /goal command acts at once and cannot wait; send it instead",
            ));
        }
        let edited = UserMessage {
            text,
            ..UserMessage::clone(message)
        };
        if *mode == Mode::Steer && edited.compact_focus().is_some() {
            return Err(Refusal::invalid(
                "/compact cannot steer; send it as a message of its own",
            ));
        }
        self.record(Record::QueueEdited {
            id,
            text: edited.text,
        });
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: MessageId) -> Result<(), Refusal> {
        self.pending(&id)?;
        self.record(Record::QueueRemoved { id });
        Ok(())
    }

    pub(crate) fn steer(&mut self, id: MessageId) -> Result<(), Refusal> {
        let pending = self.pending(&id)?;
        if !self.can_steer(&pending.message) {
            return Err(Refusal::steer_unavailable());
        }
        if pending.mode == Mode::Queue {
            self.record(Record::QueueSteered { id });
        }
        Ok(())
    }

    pub(crate) fn run_queue(&mut self) -> Result<(), Refusal> {
        self.check_not_archived()?;
        self.live.queue_runs = true;
        Ok(())
    }

    /// When the chat is free: the oldest waiting message, else a round if the goal is going, else nothing.
    pub(crate) fn start_work(&mut self) -> bool {
        if self.live.shutting_down || !self.is_free() {
            return false;
        }
        match self
            .state
            .saved
            .queue
            .first()
            .filter(|_| self.live.queue_runs)
        {
            Some(pending) => {
                self.open_prompt(pending.message.clone());
                true
            }
            None => self.advance_goal(),
        }
    }

    /// Whether work starts as soon as the chat is free.
    pub(crate) fn has_work(&self) -> bool {
        let message = self.live.queue_runs && !self.state.saved.queue.is_empty();
        !self.live.shutting_down
            && (message || (self.live.going.is_some() && self.live.waiting.is_none()))
    }

    fn open_prompt(&mut self, message: Arc<UserMessage>) {
        self.open_turn(match message.compact_focus() {
            Some(_) => Opening::Compact { message },
            None => Opening::Prompt { message },
        });
    }

    /// Moves every waiting steer into the running turn.
    pub(crate) fn take_steers(&mut self) {
        while let Some(pending) = self.state.saved.first_steer() {
            self.record(Record::Steered {
                message: pending.message.clone(),
            });
            self.live
                .turn
                .iter_mut()
                .for_each(|turn| turn.has_user = true);
        }
    }

    pub(crate) fn is_steerable(&self) -> bool {
        self.live.turn.as_ref().is_some_and(|turn| {
            turn.halt.is_none() && !turn.is_closing() && turn.compact_focus.is_none()
        })
    }

    fn can_steer(&self, message: &UserMessage) -> bool {
        self.is_steerable() && message.compact_focus().is_none()
    }

    fn pending(&self, id: &MessageId) -> Result<&Pending, Refusal> {
        self.state
            .saved
            .queue
            .iter()
            .find(|pending| pending.message.id == *id)
            .ok_or_else(Refusal::not_pending)
    }

    fn check_room(&self, messages: usize, bytes: usize) -> Result<(), Refusal> {
        let queue = &self.state.saved.queue;
        let queued_bytes: usize = queue.iter().map(|pending| pending.message.text.len()).sum();
        if queue.len() + messages <= MAX_QUEUED_MESSAGES && queued_bytes + bytes <= MAX_QUEUED_BYTES
        {
            return Ok(());
        }
        let limit = format!(
            "{MAX_QUEUED_MESSAGES} messages or {} MiB of text",
            MAX_QUEUED_BYTES >> 20
        );
        Err(Refusal::new(
            Code::QueueFull,
            format!("at most {limit} can wait; remove some, or let them run"),
        ))
    }
}
