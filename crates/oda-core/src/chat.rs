//! One chat's state machine: inputs in, records and effects out.

use std::collections::BTreeSet;

use crate::turn::{Phase, Running};
use crate::{
    Accepted, CallId, Command, Effect, Header, Input, Job, Line, Piece, PreflightRequest, Record,
    Refusal, Rules, State, Ticket, Time, TurnId, Usage, Waiting,
};

/// The rules of one chat. Its driver has these duties, in this order:
///
/// 1. Give it one [`command`](Self::command) or [`input`](Self::input).
/// 2. While it has an [`inquiry`](Self::inquiry), answer with [`planned`](Self::planned).
/// 3. Save its [`unsaved`](Self::unsaved) records, then call [`saved`](Self::saved) or
///    [`save_failed`](Self::save_failed). Only now may a command be acknowledged.
/// 4. Go back to 1 for whatever came in meanwhile, which is how a Stop overtakes a command.
/// 5. Carry out its [`effects`](Self::effects).
/// 6. Send [`Input::Tick`] at its [`deadline`](Self::deadline).
#[derive(Debug)]
pub struct Chat {
    pub rules: Rules,
    pub(crate) header: Header,
    pub(crate) state: State,
    pub(crate) live: Live,
    pub(crate) now: Time,
    pub(crate) unsaved: Vec<Line>,
    pub(crate) effects: Vec<Effect>,
}

/// What is true only of this process, and is never saved.
#[derive(Debug, Default)]
pub(crate) struct Live {
    /// Waiting messages may start. It is off after a restart, a Stop or a failure.
    pub queue_runs: bool,
    /// Set while the goal is going: the moment up to which its time has been counted.
    pub going: Option<Time>,
    pub waiting: Option<Waiting>,
    pub turn: Option<Running>,
    /// Calls whose processes may still exist.
    pub in_flight: BTreeSet<CallId>,
    pub surveying: Option<TurnId>,
    pub piece: Option<Piece>,
    pub last_ticket: Ticket,
    pub jobs: Vec<Job>,
    /// Ends of jobs that the model has not heard of.
    pub job_news: Vec<String>,
    pub shutting_down: bool,
    /// The last turn whose start this process saved.
    pub own_turn: Option<TurnId>,
    /// The turn that a failed save left open, and why.
    pub failed: Option<(TurnId, Refusal)>,
    pub notices: Vec<Refusal>,
}

impl Chat {
    /// Runs nothing. If `state` has an open turn that no other copy is running, [`repair`](Self::repair) it.
    pub fn new(header: Header, state: State, rules: Rules) -> Self {
        let now = state.time.max(header.created);
        Self {
            rules,
            header,
            state,
            live: Live::default(),
            now,
            unsaved: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Includes the unsaved records.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// A refused command changes nothing.
    pub fn command(&mut self, now: Time, command: Command) -> Result<Accepted, Refusal> {
        if self.live.shutting_down {
            return Err(Refusal::shutting_down());
        }
        self.now = now;
        let accepted = match command {
            Command::Send { message, mode } => self.send(message, mode),
            Command::Goal {
                command,
                revision,
                message,
            } => self.goal_command(command, revision, message),
            Command::Edit { id, text } => self.edit(id, text).map(|()| Accepted::Done),
            Command::Remove { id } => self.remove(id).map(|()| Accepted::Done),
            Command::Steer { id } => self.steer(id).map(|()| Accepted::Done),
            Command::RunQueue => self.run_queue().map(|()| Accepted::Done),
            Command::Stop { turn } => Ok(self.stop(turn)),
            Command::EndCall { call } => self.end_early(call).map(|()| Accepted::Done),
            Command::Answer { call, answer } => self.answer(call, answer).map(|()| Accepted::Done),
            Command::Rename { title } => self.rename(&title).map(|()| Accepted::Done),
            Command::Configure { settings } => Ok(self.configure(settings)),
            Command::Archive => Ok(self.archive()),
            Command::Unarchive => Ok(self.unarchive()),
        }?;
        self.advance();
        Ok(accepted)
    }

    pub fn input(&mut self, now: Time, input: Input) {
        self.now = now;
        match input {
            Input::Prepared { ticket, result } if self.awaits(ticket) => self.prepared(result),
            Input::Delta {
                ticket,
                channel,
                text,
            } if self.awaits(ticket) => self.stream_reply(channel, &text),
            Input::Completed { ticket, result } if self.awaits(ticket) => self.completed(result),
            Input::Learned {
                ticket,
                window,
                rates,
            } if self.awaits(ticket) => self.learned(window, rates),
            Input::Prepared { .. }
            | Input::Learned { .. }
            | Input::Delta { .. }
            | Input::Completed { .. }
            | Input::Tick => {}
            Input::Output { call, text } => self.stream_output(call, &text),
            Input::CallEnded { call, result } => self.call_returned(call, result),
            Input::HelperUsed { usage } if self.live.turn.is_some() => self.used(usage),
            Input::HelperUsed { .. } => {}
            Input::ChangesCollected { files } => self.surveyed(files),
            Input::Jobs(jobs) => self.jobs_changed(jobs),
            Input::Shutdown => self.shut_down(),
        }
        self.advance();
    }

    /// Does everything that can be done without waiting.
    pub(crate) fn advance(&mut self) {
        while if self.live.turn.is_some() {
            self.advance_turn()
        } else {
            self.start_work()
        } {}
        if self.time_count_due().is_some_and(|due| due <= self.now) {
            self.charge_goal(Usage::default());
        }
        if self
            .live
            .piece
            .as_ref()
            .is_some_and(|piece| piece.is_due(self.now))
        {
            self.flush_piece();
        }
    }

    pub fn preflight_request(&self) -> Option<&PreflightRequest> {
        self.live.turn.as_ref()?.inquiry.as_ref()
    }

    pub fn unsaved(&self) -> &[Line] {
        &self.unsaved
    }

    pub fn saved(&mut self) -> Vec<Line> {
        if self.live.turn.is_some() {
            (self.live.own_turn, self.live.failed) = (Some(self.state.saved.last_turn_id), None);
        }
        std::mem::take(&mut self.unsaved)
    }

    /// Nothing comes out while a record is unsaved, except the cancelling of work that a failed save has orphaned.
    pub fn effects(&mut self) -> Vec<Effect> {
        let saved = self.unsaved.is_empty();
        let cancels =
            |effect: &Effect| matches!(effect, Effect::CancelModel | Effect::CancelCall { .. });
        self.effects
            .extract_if(.., |effect| saved || cancels(effect))
            .collect()
    }

    pub fn deadline(&self) -> Option<Time> {
        let retry = self.retry_at();
        let idle = self.live.turn.is_none() && self.is_free();
        let goal = if idle || retry.is_some() {
            self.goal_deadline()
        } else {
            None
        };
        [
            self.live.piece.as_ref().map(Piece::due),
            retry,
            goal,
            self.time_count_due(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// While this is true, the writer's lock must be kept.
    pub fn is_busy(&self) -> bool {
        self.live.turn.is_some() || self.live.going.is_some() || !self.is_free()
    }

    pub fn has_running_jobs(&self) -> bool {
        self.live.jobs.iter().any(|job| job.ended.is_none())
    }

    /// Nothing of an earlier turn is still winding down.
    pub(crate) fn is_free(&self) -> bool {
        self.live.in_flight.is_empty() && self.live.surveying.is_none()
    }

    pub(crate) fn retry_at(&self) -> Option<Time> {
        match self.live.turn.as_ref()?.phase {
            Phase::Retrying { at } => Some(at),
            _ => None,
        }
    }

    fn awaits(&self, ticket: Ticket) -> bool {
        let awaiting = |turn: &Running| {
            matches!(
                turn.phase,
                Phase::Preparing | Phase::Replying | Phase::Summarising
            )
        };
        ticket == self.live.last_ticket && self.live.turn.as_ref().is_some_and(awaiting)
    }

    pub(crate) fn next_ticket(&mut self) -> Ticket {
        self.live.last_ticket += 1;
        self.live.last_ticket
    }

    /// Takes back effects that have not left yet, and says whether there were any.
    pub(crate) fn withdraw(&mut self, matches: impl Fn(&Effect) -> bool) -> bool {
        self.effects
            .extract_if(.., |effect| matches(effect))
            .count()
            > 0
    }

    pub(crate) fn record(&mut self, record: Record) {
        self.flush_piece();
        self.record_at(self.now, record);
    }

    pub(crate) fn record_at(&mut self, time: Time, record: Record) {
        let line = Line {
            seq: self.state.seq + 1,
            record,
            time,
        };
        self.state.apply(&line);
        self.unsaved.push(line);
    }

    /// Takes a record that another copy wrote.
    pub fn follow(&mut self, line: &Line) {
        self.state.apply(line);
        self.live.queue_runs = false;
    }

    /// Starts again from what is saved. The chat must not be busy.
    pub fn reload(&mut self, saved: State) {
        self.state = saved;
        self.unsaved.clear();
        self.live.queue_runs = false;
    }
}
