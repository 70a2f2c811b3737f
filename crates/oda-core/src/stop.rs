//! Ending a turn early: Stop, and the shutdown of Oda. The first to reach a turn decides how it ends.

use crate::step::Stage;
use crate::{
    Accepted, CallStatus, Chat, Cut, Effect, Outcome, Record, Reply, ToolResult, TurnId, Usage,
};

impl Chat {
    pub(crate) fn stop(&mut self, only: Option<TurnId>) -> Accepted {
        let open = self
            .state
            .saved
            .turn
            .as_ref()
            .map(|turn| turn.id)
            .filter(|_| self.live.turn.is_some());
        if only.is_some_and(|turn| Some(turn) != open)
            || self
                .live
                .turn
                .as_ref()
                .is_some_and(|turn| turn.halt.is_some())
        {
            return Accepted::Done;
        }
        // Between two rounds, and while a goal waits, it is the goal that the user means.
        if self.state.saved.in_round() || (open.is_none() && self.live.going.is_some()) {
            self.pause_goal();
        }
        self.stop_going();
        self.live.queue_runs = false;
        if open.is_some() {
            self.record(Record::Stopped);
            self.halt(Outcome::Stopped);
        }
        Accepted::Done
    }

    /// Leaves the queue and the goal as they are, for the next start.
    pub(crate) fn shut_down(&mut self) {
        (self.live.shutting_down, self.live.queue_runs) = (true, false);
        self.stop_going();
        self.halt(Outcome::Interrupted);
    }

    /// Ends the reply and the calls. The turn ends with `outcome` once their processes are gone.
    pub(crate) fn halt(&mut self, outcome: Outcome) {
        let Some(turn) = self.live.turn.as_mut().filter(|turn| turn.halt.is_none()) else {
            return;
        };
        (turn.halt, turn.inquiry, turn.finale) = (Some(outcome), None, None);
        self.next_ticket();
        self.withdraw(|effect| matches!(effect, Effect::Prepare { .. } | Effect::Request { .. }));
        self.effects.push(Effect::CancelModel);
        self.cut_reply(if outcome == Outcome::Interrupted {
            Cut::Interrupted
        } else {
            Cut::Stopped
        });
        self.count_unfinished_request();
        let open: Vec<_> = self
            .state
            .open_calls()
            .map(|open| (open.id, matches!(open.stage, Stage::Started(_))))
            .collect();
        for (call, started) in open {
            if started {
                self.cancel_call(call)
            } else {
                self.end_call(call, self.never_ran())
            }
        }
    }

    /// Ends a reply that is still streaming with what has been shown of it.
    pub(crate) fn cut_reply(&mut self, cut: Cut) {
        self.flush_piece();
        if let Some(step) = self
            .state
            .step
            .as_ref()
            .filter(|step| step.calls.is_empty())
        {
            let reply = Reply {
                text: step.text.clone(),
                reasoning: step.reasoning.clone(),
                ..Reply::default()
            };
            self.record(Record::Replied {
                step: step.id,
                reply,
                usage: Usage::default(),
                cut: Some(cut),
            });
        }
    }

    pub(crate) fn never_ran(&self) -> ToolResult {
        match self.live.turn.as_ref().and_then(|turn| turn.halt) {
            Some(Outcome::Interrupted) => ToolResult::not_started(),
            _ => ToolResult::new(
                CallStatus::AbortedBeforeDispatch,
                "Error: tool call aborted before dispatch",
            ),
        }
    }
}
