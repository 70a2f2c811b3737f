//! What a log's records add up to. [`State::apply`] is the only way in which it changes, live and in replay.

use std::sync::Arc;

use crate::step::{OpenCall, Stage, Step};
use crate::text::{is_blank, one_line};
use crate::{
    Actor, Answer, CallId, CallStatus, Context, Goal, GoalEvent, LastTurn, Line, Message, Mode,
    Opening, Outcome, Pending, Question, Record, Reply, SavedState, Seq, StepId, Time, ToolResult,
    Topic, Turn, TurnId, UserMessage,
};

pub(crate) const TITLE_BYTES: usize = 80;
const RESTATED_UNKNOWN_CALLS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// Of the last record.
    pub seq: Seq,
    pub time: Time,
    pub saved: SavedState,
    pub context: Context,
    pub(crate) step: Option<Step>,
}

impl State {
    /// Takes any record in any state. One that refers to something that is not there changes nothing.
    pub fn apply(&mut self, line: &Line) {
        (self.seq, self.time) = (line.seq, line.time);
        let saved = &mut self.saved;
        match &line.record {
            Record::Queued { message, mode } => {
                saved.accept(&message.id);
                saved.queue.push(Pending {
                    message: message.clone(),
                    mode: *mode,
                });
            }
            Record::QueueEdited { id, text } => {
                if let Some(pending) = saved.pending(id) {
                    Arc::make_mut(&mut pending.message).text.clone_from(text);
                }
            }
            Record::QueueSteered { id } => saved
                .pending(id)
                .into_iter()
                .for_each(|pending| pending.mode = Mode::Steer),
            Record::QueueRemoved { id } => saved.dequeue(id),

            Record::TurnStarted { turn, opening } => self.start_turn(*turn, opening),
            Record::Steered { message } => self.take_in(message),
            Record::TurnEnded {
                turn,
                outcome,
                error,
                ..
            } => {
                saved.turn = None;
                // The model's own change may have been saved without the result that told it so.
                saved.goal_untold |= *outcome == Outcome::Interrupted && saved.goal.is_some();
                saved.last_turn = Some(LastTurn {
                    id: *turn,
                    outcome: *outcome,
                    error: error.clone(),
                });
                saved
                    .queue
                    .iter_mut()
                    .for_each(|pending| pending.mode = Mode::Queue);
            }

            Record::PrefixSet(prefix) => {
                saved.prefix = prefix.clone();
                self.context.set_prefix(prefix);
            }
            Record::ModelChosen { name, window } => {
                (saved.model, saved.window) = (name.clone(), *window)
            }
            Record::Noted { topic, text } => {
                match topic {
                    Topic::Instructions => saved.instructions = Some(text.clone()),
                    Topic::Goal => saved.goal_untold = false,
                    Topic::Closing | Topic::Job => {}
                }
                self.note(text.clone());
            }
            Record::StepStarted { step } => {
                saved.last_step_id = *step;
                self.step = Some(Step {
                    id: *step,
                    ..Step::default()
                });
            }
            Record::Streamed {
                index,
                channel,
                text,
                ..
            } => {
                self.step
                    .iter_mut()
                    .for_each(|step| step.stream(*index, *channel, text));
            }
            Record::Replied {
                step,
                reply,
                usage,
                cut,
            } => {
                saved.count(*usage);
                if let Some(turn) = &mut saved.turn {
                    turn.owes_closing &= cut.is_some() || is_blank(&reply.text);
                }
                self.take_reply(*step, reply);
                self.context.measure(usage);
            }
            Record::StepFailed { .. } => self.close_step(),
            Record::ReasoningDropped => {
                let messages: Vec<_> = self
                    .context
                    .messages()
                    .iter()
                    .map(Message::without_reasoning)
                    .collect();
                self.context.replace(messages);
            }

            Record::Asked { call, question } => {
                self.set_stage(*call, Stage::Asking(question.clone()))
            }
            Record::Answered { call, answer } => self.take_answer(*call, answer),
            Record::CallStarted { call, intent } => {
                self.set_stage(*call, Stage::Started(intent.clone()))
            }
            Record::CallEnded { call, result } => self.end_call(*call, result),
            Record::Planned { items } => saved.plan.clone_from(items),
            Record::Used { usage } => saved.count(*usage),

            Record::GoalChanged {
                event,
                by,
                revision,
                goal,
                message,
            } => {
                message.iter().for_each(|id| saved.accept(id));
                self.change_goal(*event, *by, *revision, goal.as_ref());
            }
            Record::GoalSpent { spent } => {
                saved.goal.iter_mut().for_each(|goal| goal.spent = *spent)
            }
            Record::Concluded { .. } => saved
                .turn
                .iter_mut()
                .for_each(|turn| turn.owes_closing = false),

            Record::Compacted {
                context,
                saved: whole,
                ..
            } => {
                saved.clone_from(whole);
                self.context.set_prefix(&whole.prefix);
                self.context.replace(context.iter().cloned());
            }

            Record::Renamed { title } => saved.title.clone_from(title),
            Record::Configured { settings } => saved.settings = settings.clone(),
            Record::Archived => (saved.archived, saved.queue) = (true, Vec::new()),
            Record::Branched { .. } => {
                // The branch never had these messages, so it may be sent them.
                let queue = std::mem::take(&mut saved.queue);
                saved
                    .accepted
                    .retain(|id| queue.iter().all(|pending| pending.message.id != *id));
                saved.archived = false;
            }
            Record::Unarchived => saved.archived = false,
            Record::Dropped { notice } => {
                saved.turn.iter_mut().for_each(|turn| turn.in_doubt = true);
                self.note(format!(
                    include_str!("../prompts/dropped.md"),
                    notice = notice.message
                ));
            }
            Record::Stopped => saved.turn.iter_mut().for_each(|turn| turn.stopped = true),
            Record::FilesChanged { .. } => {}
        }
    }

    fn start_turn(&mut self, id: TurnId, opening: &Opening) {
        let mut turn = Turn {
            id,
            ..Turn::default()
        };
        match opening {
            Opening::Prompt { message } => self.take_in(message),
            Opening::Compact { message } => {
                self.saved.accept(&message.id);
                self.saved.dequeue(&message.id);
            }
            Opening::Round { round, text, .. } => {
                if let Some(goal) = &mut self.saved.goal {
                    (goal.rounds, turn.round_of) = (*round, Some(goal.id));
                }
                self.saved.goal_untold = false;
                self.note(text.clone());
            }
        }
        (self.saved.last_turn_id, self.saved.turn) = (id, Some(turn));
    }

    fn take_in(&mut self, message: &UserMessage) {
        self.saved.accept(&message.id);
        self.saved.dequeue(&message.id);
        self.entitle(&message.text);
        message
            .attachments
            .iter()
            .for_each(|attachment| self.entitle(&attachment.name));
        self.context.push(Message::User {
            parts: message.parts(),
        });
    }

    fn entitle(&mut self, text: &str) {
        if self.saved.title.is_empty() {
            self.saved.title = one_line(text, TITLE_BYTES);
        }
    }

    fn note(&mut self, text: String) {
        match &mut self.step {
            Some(step) => step.notes.push(Message::note(text)),
            None => self.context.push(Message::note(text)),
        }
    }

    fn take_reply(&mut self, step: StepId, reply: &Reply) {
        let Some(open) = self
            .step
            .as_mut()
            .filter(|open| open.id == step && open.calls.is_empty())
        else {
            return;
        };
        if !is_blank(&reply.text) || !reply.calls.is_empty() {
            let Reply {
                text,
                calls,
                native,
                ..
            } = reply;
            let reply = Reply {
                text: text.clone(),
                reasoning: String::new(),
                calls: calls.clone(),
                native: native.clone(),
            };
            self.context.push(Message::Assistant { step, reply });
        }
        let calls = reply.calls.iter().enumerate();
        open.calls = calls
            .map(|(index, call)| OpenCall::new(CallId { step, index }, call.clone()))
            .collect();
        if open.calls.is_empty() {
            self.close_step();
        }
    }

    pub(crate) fn call(&self, id: CallId) -> Option<&OpenCall> {
        let call = self
            .step
            .as_ref()
            .filter(|step| step.id == id.step)?
            .calls
            .get(id.index);
        call.filter(|call| !matches!(call.stage, Stage::Ended(_)))
    }

    /// The calls of the open step that have no result, in order.
    pub(crate) fn open_calls(&self) -> impl Iterator<Item = &OpenCall> {
        self.step.iter().flat_map(Step::unended)
    }

    fn set_stage(&mut self, id: CallId, stage: Stage) {
        if self.call(id).is_some()
            && let Some(step) = &mut self.step
        {
            step.calls[id.index].stage = stage;
        }
    }

    fn take_answer(&mut self, id: CallId, answer: &Answer) {
        let Some(Stage::Asking(Question::Approval(approval))) =
            self.call(id).map(|call| &call.stage)
        else {
            return;
        };
        if *answer == Answer::AllowForChat {
            self.saved.grants.push(approval.scope.clone());
        }
        if matches!(answer, Answer::AllowOnce | Answer::AllowForChat) {
            self.set_stage(id, Stage::Allowed);
        }
    }

    fn end_call(&mut self, id: CallId, result: &ToolResult) {
        let Some(open) = self.call(id) else { return };
        if result.status == CallStatus::ToolOutcomeUnknown {
            let call = open.call.describe();
            let unknown = &mut self.saved.unknown_calls;
            unknown.drain(..(unknown.len() + 1).saturating_sub(RESTATED_UNKNOWN_CALLS));
            unknown.push_back(call);
        }
        // The model never sees these two, so they need not stay in memory.
        self.set_stage(
            id,
            Stage::Ended(Box::new(ToolResult {
                change: None,
                evidence: None,
                ..result.clone()
            })),
        );
        if self.open_calls().next().is_none() {
            self.close_step();
        }
    }

    /// Results enter the context together and in call order, whatever order they came in.
    fn close_step(&mut self) {
        let Some(step) = self.step.take() else { return };
        for open in step.calls {
            if let Stage::Ended(result) = open.stage {
                self.context.push(Message::Result {
                    call: open.id,
                    result: *result,
                });
            }
        }
        step.notes
            .into_iter()
            .for_each(|note| self.context.push(note));
    }

    fn change_goal(&mut self, event: GoalEvent, by: Actor, revision: u64, goal: Option<&Goal>) {
        goal.iter().for_each(|goal| self.entitle(&goal.objective));
        let saved = &mut self.saved;
        saved.goal_untold |= by != Actor::Model && revision != saved.goal_revision;
        (saved.goal, saved.goal_revision) = (goal.cloned(), revision);
        if let Some(turn) = saved.turn.as_mut().filter(|turn| turn.round_of.is_some()) {
            turn.owes_closing |= matches!(event, GoalEvent::Completed | GoalEvent::Blocked);
        }
    }
}
