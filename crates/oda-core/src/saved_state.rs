//! All of a chat's saved state except its context. A compaction saves it whole, so it is part of the log format.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Goal, LastTurn, MessageId, Mode, PlanItem, RequestPrefix, Settings, StepId, TurnId, Usage,
    UserMessage,
};

/// How many of the latest message ids are remembered, to make a repeated send harmless.
const REMEMBERED_IDS: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedState {
    pub title: String,
    pub settings: Settings,
    pub archived: bool,
    /// The scopes that the user has allowed for this chat.
    pub grants: Vec<String>,
    pub accepted: VecDeque<MessageId>,
    pub queue: Vec<Pending>,

    pub last_turn_id: TurnId,
    pub last_step_id: StepId,
    pub turn: Option<Turn>,
    pub last_turn: Option<LastTurn>,

    pub goal: Option<Goal>,
    /// Outlives a goal that is cleared.
    pub goal_revision: u64,
    /// The goal has changed, and the model has not been told.
    pub goal_untold: bool,

    #[serde(rename = "brief")]
    pub prefix: Arc<RequestPrefix>,
    pub model: String,
    pub window: Option<u64>,
    pub instructions: Option<String>,
    pub plan: Vec<PlanItem>,
    /// The latest calls with an unknown outcome, which a summary must not lose.
    pub unknown_calls: VecDeque<String>,
    pub usage: Usage,
}

/// A message in the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub message: Arc<UserMessage>,
    pub mode: Mode,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Turn {
    pub id: TurnId,
    /// In a round: the id of its goal.
    pub round_of: Option<u64>,
    pub usage: Usage,
    /// A Stop has reached it, which decides how it ends even if Oda dies first.
    pub stopped: bool,
    /// Records were dropped, so a call that seems not to have started may have.
    pub in_doubt: bool,
    /// The round's goal has ended, and its closing message has not been written.
    pub owes_closing: bool,
}

impl SavedState {
    pub(crate) fn accept(&mut self, id: &MessageId) {
        if !self.has_accepted(id) {
            if self.accepted.len() >= REMEMBERED_IDS {
                self.accepted.pop_front();
            }
            self.accepted.push_back(id.clone());
        }
    }

    pub(crate) fn has_accepted(&self, id: &MessageId) -> bool {
        self.accepted.contains(id)
    }

    pub(crate) fn pending(&mut self, id: &MessageId) -> Option<&mut Pending> {
        self.queue
            .iter_mut()
            .find(|pending| pending.message.id == *id)
    }

    pub(crate) fn dequeue(&mut self, id: &MessageId) {
        self.queue.retain(|pending| pending.message.id != *id);
    }

    pub(crate) fn first_steer(&self) -> Option<&Pending> {
        self.queue
            .iter()
            .find(|pending| pending.mode == Mode::Steer)
    }

    pub(crate) fn in_round(&self) -> bool {
        self.turn
            .as_ref()
            .is_some_and(|turn| turn.round_of.is_some())
    }

    /// The goal, if the open turn is one of its rounds.
    pub(crate) fn round_goal(&self) -> Option<&Goal> {
        self.goal.as_ref().filter(|goal| {
            self.turn
                .as_ref()
                .is_some_and(|turn| turn.round_of == Some(goal.id))
        })
    }

    /// A round's request is charged to its goal by the record that reports it, so that no cut can come between them.
    pub(crate) fn count(&mut self, usage: Usage) {
        self.usage += usage;
        if self.round_goal().is_some() {
            self.goal
                .iter_mut()
                .for_each(|goal| goal.spent.usage += usage);
        }
        if let Some(turn) = &mut self.turn {
            turn.usage += usage;
        }
    }
}
