//! Rounds, and the brakes on them that do not depend on the model.

use crate::turn::Phase;
use crate::{
    Actor, BlockerCode, Budget, Chat, Code, Effect, Goal, GoalEvent, GoalState, Opening, Outcome,
    Record, Refusal, Spent, Time, Usage,
};

/// This many rounds in a row without a successful call block a goal.
const MAX_IDLE_ROUNDS: u32 = 3;

impl Chat {
    /// When the chat is free and no message waits: opens a round, or blocks the goal. Says whether it did either.
    pub(crate) fn advance_goal(&mut self) -> bool {
        let Some(goal) = self.goal().ok().filter(|_| self.live.going.is_some()) else {
            return false;
        };
        self.live
            .waiting
            .take_if(|waiting| waiting.until.is_some_and(|until| until <= self.now));
        if let Some(reason) = goal.budget.reached(&goal.spent) {
            self.block_goal(BlockerCode::Budget, reason, Actor::Runtime);
        } else if goal.rounds_used() {
            self.block_goal(
                BlockerCode::RoundLimit,
                format!("its round limit of {} is used up", goal.max_rounds),
                Actor::Runtime,
            );
        } else if self.live.waiting.is_none() {
            self.charge_goal(Usage::default());
            let (round, max_rounds) = (goal.rounds + 1, goal.max_rounds);
            self.open_turn(Opening::Round {
                round,
                max_rounds,
                text: self.round_prompt(&goal),
            });
        } else {
            return false;
        }
        true
    }

    /// Its step is saved, but it has not left yet.
    pub(crate) fn has_unsent_request(&self) -> bool {
        self.effects
            .iter()
            .any(|effect| matches!(effect, Effect::Request { .. }))
    }

    /// A round that has had no reply, and has no request out, need not go on when its goal is paused.
    pub(crate) fn round_has_not_begun(&self) -> bool {
        let idle = |phase| self.has_unsent_request() || phase != Phase::Replying;
        self.state.saved.in_round()
            && self
                .live
                .turn
                .as_ref()
                .is_some_and(|turn| !turn.has_reply && !turn.has_user && idle(turn.phase))
    }

    pub(crate) fn goal_deadline(&self) -> Option<Time> {
        let (counted_until, goal) = (self.live.going?, self.state.saved.goal.as_ref()?);
        let budget_end = goal
            .budget
            .less(&goal.spent)
            .time_ms
            .map(|left| counted_until.saturating_add(left));
        let wait_end = self
            .live
            .waiting
            .and_then(|waiting| waiting.until)
            .filter(|_| self.live.turn.is_none());
        budget_end.into_iter().chain(wait_end).min()
    }

    /// When the goal's time must next be saved, so that a crash cannot take much off a time budget's count.
    pub(crate) fn time_count_due(&self) -> Option<Time> {
        let budget_ms = self.state.saved.goal.as_ref()?.budget.time_ms?;
        Some(self.live.going? + (budget_ms / 100).clamp(1000, 60_000))
    }

    /// The goal, if what happens now counts against it: it is going, or one of its rounds is finishing.
    fn paying_goal(&self) -> Option<&Goal> {
        let saved = &self.state.saved;
        saved
            .goal
            .as_ref()
            .filter(|_| self.live.going.is_some())
            .or_else(|| saved.round_goal())
    }

    pub(crate) fn spent_by_now(&self, goal: &Goal) -> Spent {
        let elapsed = self
            .live
            .going
            .map_or(0, |counted_until| self.now.saturating_sub(counted_until));
        Spent {
            time_ms: goal.spent.time_ms.saturating_add(elapsed),
            ..goal.spent
        }
    }

    /// Adds `usage`, and the time since the last count, to what the goal has spent.
    pub(crate) fn charge_goal(&mut self, usage: Usage) {
        let Some(goal) = self.paying_goal() else {
            return;
        };
        let mut spent = self.spent_by_now(goal);
        // In a round, the record that reported it has added it already.
        if self.state.saved.round_goal().is_none() {
            spent.usage += usage;
        }
        if spent != goal.spent {
            self.record(Record::GoalSpent { spent });
        }
        self.live.going = self.live.going.map(|_| self.now);
    }

    /// Leaves the goal in its state, and on hold if that is active.
    pub(crate) fn stop_going(&mut self) {
        if self.live.going.is_some() {
            self.charge_goal(Usage::default());
        }
        (self.live.going, self.live.waiting) = (None, None);
    }

    /// What a helper that starts now may spend.
    pub(crate) fn allowance(&self) -> Budget {
        self.paying_goal()
            .map(|goal| goal.budget.less(&self.spent_by_now(goal)))
            .unwrap_or_default()
    }

    /// Why no more may be spent on the goal, if that is so.
    pub(crate) fn spent_budget(&self) -> Option<String> {
        match &self.rules.helper {
            Some(allowance) => {
                let spent = Spent {
                    usage: self.state.saved.usage,
                    time_ms: self.now.saturating_sub(self.header.created),
                };
                allowance
                    .reached(&spent)
                    .map(|_| "the goal's budget is spent".to_owned())
            }
            None => self
                .paying_goal()
                .and_then(|goal| goal.budget.reached(&self.spent_by_now(goal))),
        }
    }

    /// Comes before each request, and says whether it may go out. A user's own turn outlasts the goal's budget.
    pub(crate) fn enforce_budget(&mut self) -> bool {
        let Some(reason) = self.spent_budget() else {
            return true;
        };
        if self.rules.helper.is_some() {
            self.fail_turn(Refusal::new(Code::GoalBudgetSpent, reason));
            return false;
        }
        self.block_goal(BlockerCode::Budget, reason, Actor::Runtime);
        let in_round = self.state.saved.in_round();
        if in_round {
            self.end_turn(Outcome::Completed, None);
        }
        !in_round
    }

    /// Counts a round that came to its own end without a successful call.
    pub(crate) fn judge_round(&mut self) {
        let ours = self
            .state
            .saved
            .round_goal()
            .is_some_and(|goal| goal.state == GoalState::Active);
        let (Some(turn), Ok(goal), true) = (&self.live.turn, self.goal(), ours) else {
            return;
        };
        let idle_rounds = if turn.made_progress {
            0
        } else {
            goal.idle_rounds + 1
        };
        if idle_rounds >= MAX_IDLE_ROUNDS {
            let message = format!("{MAX_IDLE_ROUNDS} rounds in a row had no successful tool call");
            self.block_goal(BlockerCode::NoProgress, message, Actor::Runtime);
        } else if idle_rounds != goal.idle_rounds {
            self.change_goal(
                (
                    GoalEvent::Counted,
                    Some(Goal {
                        idle_rounds,
                        ..goal
                    }),
                ),
                Actor::Runtime,
                None,
            );
        }
    }

    pub(crate) fn block_failed_round(&mut self, error: &Refusal) {
        if self.state.saved.round_goal().is_some() {
            let code = if error.code == Code::TurnNoProgress {
                BlockerCode::NoProgress
            } else {
                BlockerCode::ModelError
            };
            self.block_goal(code, error.message.clone(), Actor::Runtime);
        }
    }
}
