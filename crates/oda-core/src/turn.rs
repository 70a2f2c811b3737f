//! A turn: prepare, then request and run calls, step after step, until there is nothing left to answer.

use std::sync::Arc;

use crate::compaction::Compacting;
use crate::context::tokens_in;
use crate::estimate::Meter;
use crate::failing::Failing;
use crate::retry::Failures;
use crate::text::is_blank;
use crate::{
    CallId, Chat, Code, Completion, Cut, Effect, FileChange, Message, ModelError, Opening, Outcome,
    PreflightRequest, Preparation, Record, Refusal, Request, Time, Topic,
};

/// What only matters while a turn runs. No turn goes on after a restart, so none of it is saved.
#[derive(Debug, Default)]
pub(crate) struct Running {
    pub phase: Phase,
    pub inquiry: Option<PreflightRequest>,
    /// Set by the first Stop or shutdown: how the turn ends once its calls are gone.
    pub halt: Option<Outcome>,
    pub finale: Option<RoundEnding>,
    /// It has a prompt or a steer, which gives the model the user's authority over the goal.
    pub has_user: bool,
    pub has_reply: bool,
    /// A call other than a goal tool has succeeded.
    pub made_progress: bool,
    /// A call that can change files has started.
    pub acted: bool,
    /// The goal's revision as the model knows it.
    pub known_revision: u64,
    /// The last reply was cut off, so its calls may be incomplete.
    pub cut_off: bool,
    pub failing: Failing,
    pub meter: Meter,
    pub ended_by_user: Vec<CallId>,
    pub failures: Failures,
    pub compacting: Compacting,
    /// Set in a turn that only compacts.
    pub compact_focus: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    #[default]
    Preparing,
    /// Between steps.
    Ready,
    Replying,
    Summarising,
    Retrying {
        at: Time,
    },
    Calling,
}

/// Why the step's remaining calls do not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RoundEnding {
    Wait,
    /// The goal has ended in this round, and one more request will ask for the closing message.
    ClosingDue,
    ClosingAsked,
}

impl Running {
    pub fn is_closing(&self) -> bool {
        matches!(
            self.finale,
            Some(RoundEnding::ClosingDue | RoundEnding::ClosingAsked)
        )
    }
}

impl Chat {
    pub(crate) fn open_turn(&mut self, opening: Opening) {
        let (has_user, compact_focus) = match &opening {
            Opening::Prompt { .. } => (true, None),
            Opening::Round { .. } => (false, None),
            Opening::Compact { message } => (false, message.compact_focus().map(str::to_owned)),
        };
        self.record(Record::TurnStarted {
            turn: self.state.saved.last_turn_id + 1,
            opening,
        });
        self.live.turn = Some(Running {
            has_user,
            compact_focus,
            ..Running::default()
        });
        self.live.notices.clear();
        let ticket = self.next_ticket();
        self.effects.push(Effect::Prepare { ticket });
    }

    pub(crate) fn set_phase(&mut self, phase: Phase) {
        self.live
            .turn
            .iter_mut()
            .for_each(|turn| turn.phase = phase);
    }

    /// Takes the turn one move further, and says whether there was one.
    pub(crate) fn advance_turn(&mut self) -> bool {
        let Some(turn) = &self.live.turn else {
            return false;
        };
        match (turn.halt, turn.phase) {
            (Some(outcome), _) if self.live.in_flight.is_empty() => self.end_turn(outcome, None),
            (Some(_), _) | (None, Phase::Preparing | Phase::Replying | Phase::Summarising) => {
                return false;
            }
            (None, Phase::Retrying { at }) if self.now < at && self.spent_budget().is_none() => {
                return false;
            }
            (None, Phase::Retrying { .. } | Phase::Ready) => self.take_step(),
            (None, Phase::Calling) if self.state.step.is_some() => return self.advance_calls(),
            (None, Phase::Calling) => self.end_step(true),
        }
        true
    }

    pub(crate) fn prepared(&mut self, result: Result<Preparation, Refusal>) {
        let Preparation {
            model,
            prefix,
            instructions,
            notices,
        } = match result {
            Ok(preparation) => preparation,
            Err(refusal) => return self.fail_turn(refusal),
        };
        self.live.notices = notices;
        if (&model.name, model.window) != (&self.state.saved.model, self.state.saved.window) {
            self.record(Record::ModelChosen {
                name: model.name,
                window: model.window,
            });
        }
        // While the tools stay the same, so does the system prompt that the chat began with.
        if prefix.tools != self.state.saved.prefix.tools
            || self.state.saved.prefix.system.is_empty()
        {
            self.record(Record::PrefixSet(prefix));
            if self
                .state
                .context
                .replies()
                .any(|reply| reply.native.is_some())
            {
                self.record(Record::ReasoningDropped);
            }
        }
        let told = self.state.saved.instructions.as_ref();
        let withdrawn = told.map(|_| include_str!("../prompts/no-instructions.md").to_owned());
        if let Some(text) = instructions.or(withdrawn).filter(|text| Some(text) != told) {
            self.record(Record::Noted {
                topic: Topic::Instructions,
                text,
            });
        }
        self.set_phase(Phase::Ready);
    }

    fn take_step(&mut self) {
        if !self.enforce_budget() {
            return;
        }
        let Some(turn) = &mut self.live.turn else {
            return;
        };
        let closing = turn.is_closing();
        if closing {
            turn.finale = Some(RoundEnding::ClosingAsked);
            self.take_steers();
            self.ask_for_closing();
        } else {
            if turn.compact_focus.is_none() {
                self.tell_news();
                self.take_steers();
            }
            if self.compact_if_needed() {
                return;
            }
        }
        let revision = self.state.saved.goal_revision;
        self.live
            .turn
            .iter_mut()
            .for_each(|turn| turn.known_revision = revision);
        self.record(Record::StepStarted {
            step: self.state.saved.last_step_id + 1,
        });
        self.request(
            Phase::Replying,
            self.state.context.messages().to_vec(),
            !closing,
        );
    }

    pub(crate) fn request(&mut self, phase: Phase, messages: Vec<Arc<Message>>, may_call: bool) {
        let sent_tokens = self.state.context.prefix_tokens()
            + messages.iter().map(|message| message.tokens()).sum::<u64>();
        if let Some(turn) = &mut self.live.turn {
            (turn.phase, turn.meter.sent_tokens) = (phase, sent_tokens);
        }
        let request = Request {
            prefix: self.state.saved.prefix.clone(),
            messages,
            may_call,
        };
        let ticket = self.next_ticket();
        self.effects.push(Effect::Request { ticket, request });
    }

    fn tell_news(&mut self) {
        if self.state.saved.goal_untold {
            self.record(Record::Noted {
                topic: Topic::Goal,
                text: self.goal_news(),
            });
        }
        if !self.live.job_news.is_empty() {
            let text = std::mem::take(&mut self.live.job_news).join("\n");
            self.record(Record::Noted {
                topic: Topic::Job,
                text,
            });
        }
    }

    pub(crate) fn completed(&mut self, result: Result<Completion, ModelError>) {
        let Some(turn) = &mut self.live.turn else {
            return;
        };
        if result.is_ok() {
            (turn.failures, turn.meter.streamed_bytes) = (Failures::default(), 0);
        }
        match (turn.phase, result) {
            (Phase::Summarising, Ok(completion)) => self.summarised(completion),
            (_, Ok(completion)) => self.replied(completion),
            (_, Err(error)) => self.request_failed(error),
        }
    }

    fn replied(
        &mut self,
        Completion {
            reply,
            usage,
            cut_off,
        }: Completion,
    ) {
        let Some(turn) = &mut self.live.turn else {
            return;
        };
        (turn.has_reply, turn.cut_off, turn.compacting) =
            (true, cut_off, turn.compacting.after_reply());
        let (has_calls, has_text) = (!reply.calls.is_empty(), !is_blank(&reply.text));
        let closing = turn.is_closing();
        let usage = usage
            .unwrap_or_else(|| self.estimate(reply.tokens() + tokens_in(reply.reasoning.len())));
        self.supersede_piece(None);
        let step = self.state.saved.last_step_id;
        self.record(Record::Replied {
            step,
            reply,
            usage,
            cut: cut_off.then_some(Cut::Limit),
        });
        self.charge_goal(usage);
        if has_calls {
            self.set_phase(Phase::Calling);
        } else if cut_off && !has_text && !closing {
            let message = "the model reached its output limit before it said anything; lower the reasoning effort, \
                           or raise the provider's max_output_tokens";
            self.fail_turn(Refusal::new(Code::ModelFailed, message));
        } else {
            self.end_step(false);
        }
    }

    fn end_step(&mut self, had_calls: bool) {
        let Some(turn) = &mut self.live.turn else {
            return;
        };
        let steer_waits = self.state.saved.first_steer().is_some();
        turn.phase = Phase::Ready;
        match (turn.finale, turn.failing.verdict()) {
            (Some(RoundEnding::ClosingDue), _) => {}
            (Some(RoundEnding::Wait), _) if steer_waits => {
                (turn.finale, self.live.waiting) = (None, None)
            }
            (Some(RoundEnding::ClosingAsked | RoundEnding::Wait), _) => {
                self.end_turn(Outcome::Completed, None)
            }
            (None, Some(verdict)) => self.fail_turn(Refusal::new(Code::TurnNoProgress, verdict)),
            (None, None) if had_calls || steer_waits => {}
            (None, None) => {
                self.judge_round();
                self.end_turn(Outcome::Completed, None);
            }
        }
    }

    /// Ends the turn between steps, and starts nothing after it.
    pub(crate) fn fail_turn(&mut self, error: Refusal) {
        self.block_failed_round(&error);
        self.stop_going();
        self.live.queue_runs = false;
        self.end_turn(Outcome::Failed, Some(error));
    }

    pub(crate) fn end_turn(&mut self, outcome: Outcome, error: Option<Refusal>) {
        if self
            .live
            .turn
            .as_ref()
            .is_some_and(|turn| turn.finale == Some(RoundEnding::Wait))
        {
            self.judge_round();
        }
        let Some(turn) = self.state.saved.turn.clone() else {
            return;
        };
        if turn.owes_closing {
            self.conclude();
        }
        self.record(Record::TurnEnded {
            turn: turn.id,
            outcome,
            usage: turn.usage,
            error,
        });
        if self.live.turn.take().is_some_and(|running| running.acted) && !self.live.shutting_down {
            self.live.surveying = Some(turn.id);
            self.effects.push(Effect::CollectChanges);
        }
    }

    pub(crate) fn surveyed(&mut self, files: Vec<FileChange>) {
        if let Some(turn) = self.live.surveying.take().filter(|_| !files.is_empty()) {
            self.record(Record::FilesChanged { turn, files });
        }
    }
}
