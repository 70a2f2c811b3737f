//! Closing a turn that nothing is running any more, without inventing what it did.
//!
//! | The call | Its result |
//! |---|---|
//! | was inherited by a branch | `TOOL_OUTCOME_UNKNOWN`, with the note about the parent |
//! | was recorded as started | `TOOL_OUTCOME_UNKNOWN`, with evidence |
//! | lies before records that were dropped | `TOOL_OUTCOME_UNKNOWN` |
//! | any other | `TOOL_NOT_STARTED` |

use std::collections::BTreeMap;

use crate::step::{OpenCall, Stage};
use crate::{
    CallId, CallStatus, Chat, Cut, Effect, Intent, Outcome, Parent, Record, Refusal, State,
    ToolResult,
};

/// What the outside shows of the calls in [`Chat::open_intents`].
pub type Evidence = BTreeMap<CallId, String>;

impl ToolResult {
    pub(crate) fn not_started() -> Self {
        Self::new(
            CallStatus::ToolNotStarted,
            include_str!("../prompts/not-started.md").trim_end(),
        )
    }
}

impl OpenCall {
    pub(crate) fn interrupted(&self, found: Option<String>) -> ToolResult {
        self.unknown(include_str!("../prompts/unknown.md"), found)
    }

    fn unknown(&self, note: &str, found: Option<String>) -> ToolResult {
        let output = Some(self.output()).filter(|output| !output.is_empty());
        let evidence = found.or(output.map(|output| format!("Its output so far:\n{output}")));
        let text = format!("{note}{}", evidence.as_deref().unwrap_or_default());
        ToolResult {
            evidence,
            ..ToolResult::new(CallStatus::ToolOutcomeUnknown, text.trim_end())
        }
    }
}

impl Chat {
    /// What the started calls without a result meant to do.
    pub fn open_intents(&self) -> impl Iterator<Item = (CallId, &Intent)> {
        self.state
            .open_calls()
            .filter_map(|open| match &open.stage {
                Stage::Started(intent) => Some((open.id, intent.as_ref()?)),
                _ => None,
            })
    }

    /// Whether an unsaved repair rests on evidence, which may have changed since.
    pub fn has_evidence(&self) -> bool {
        self.unsaved
            .iter()
            .any(|line| matches!(&line.record, Record::CallEnded { result, .. } if result.evidence.is_some()))
    }

    /// Whether the unsaved records close a turn that a failed save left open.
    pub fn has_failed_turn(&self) -> bool {
        self.unsaved.iter().any(|line| {
            matches!(
                line.record,
                Record::TurnEnded {
                    outcome: Outcome::Failed,
                    ..
                }
            )
        })
    }

    /// Closes the open turn, if there is one. `dropped` is the notice of records that the log had to leave out.
    /// The records bear the time of the last one before them, so that every copy makes the same ones.
    pub fn repair(&mut self, dropped: Option<Refusal>, evidence: &Evidence) {
        self.now = self.state.time;
        dropped
            .into_iter()
            .for_each(|notice| self.record(Record::Dropped { notice }));
        let Some(turn) = &self.state.saved.turn else {
            return;
        };
        let error = self
            .live
            .failed
            .clone()
            .filter(|(failed, _)| *failed == turn.id)
            .map(|(_, error)| error);
        let in_doubt = turn.in_doubt;
        self.close(error, |open| match open.stage {
            Stage::Started(_) => open.interrupted(evidence.get(&open.id).cloned()),
            _ if in_doubt => open.interrupted(None),
            _ => ToolResult::not_started(),
        });
    }

    /// Marks everything so far as inherited, and closes the turn that the parent had open.
    pub fn branch(&mut self, parent: Parent, dropped: Option<Refusal>) {
        self.now = self.header.created;
        dropped
            .into_iter()
            .for_each(|notice| self.record(Record::Dropped { notice }));
        self.close(None, |open| {
            open.unknown(include_str!("../prompts/inherited.md"), None)
        });
        self.record(Record::Branched { parent });
    }

    fn close(&mut self, error: Option<Refusal>, result_of: impl Fn(&OpenCall) -> ToolResult) {
        let stopped = self
            .state
            .saved
            .turn
            .as_ref()
            .is_some_and(|turn| turn.stopped);
        self.cut_reply(if stopped {
            Cut::Stopped
        } else {
            Cut::Interrupted
        });
        let results: Vec<_> = self
            .state
            .open_calls()
            .map(|open| (open.id, result_of(open)))
            .collect();
        results
            .into_iter()
            .for_each(|(call, result)| self.end_call(call, result));
        match error {
            _ if stopped => self.end_turn(Outcome::Stopped, None),
            Some(_) => self.end_turn(Outcome::Failed, error),
            None => self.end_turn(Outcome::Interrupted, None),
        }
    }

    /// Goes back to `saved` and cancels all that is running. A [`repair`](Self::repair) then fails the open turn.
    pub fn save_failed(&mut self, saved: State, error: Refusal) {
        // A turn that an earlier process left open was interrupted, whatever becomes of its repair.
        if let Some(turn) = saved
            .saved
            .turn
            .as_ref()
            .filter(|turn| self.live.own_turn == Some(turn.id))
        {
            self.live.failed.get_or_insert((turn.id, error));
        }
        self.live.turn = None;
        for effect in std::mem::take(&mut self.effects) {
            if let Effect::Run { call, .. } = effect {
                self.live.in_flight.remove(&call);
            }
        }
        self.effects.push(Effect::CancelModel);
        self.effects.extend(
            self.live
                .in_flight
                .iter()
                .map(|call| Effect::CancelCall { call: *call }),
        );
        (
            self.live.going,
            self.live.waiting,
            self.live.surveying,
            self.live.piece,
        ) = (None, None, None, None);
        self.reload(saved);
    }
}
