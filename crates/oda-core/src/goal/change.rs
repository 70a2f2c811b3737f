//! Every change to the goal, whoever asks: checked first, then saved as one whole record.

use crate::text::is_blank;
use crate::{
    Accepted, Actor, Blocker, BlockerCode, Budget, Chat, Code, Goal, GoalCommand, GoalEdit,
    GoalEvent, GoalState, MessageId, Outcome, Record, Refusal, Spent,
};

/// A change that has passed its checks. The goal is None once it is cleared.
pub(crate) type Change = (GoalEvent, Option<Goal>);

fn wrong_state(goal: &Goal, wanted: &str) -> Refusal {
    let way_out = match goal.state {
        GoalState::Active => "pause or edit it",
        GoalState::Paused | GoalState::Blocked => "/goal resume continues it",
        GoalState::Complete => "set a new one with /goal OBJECTIVE",
    };
    Refusal::new(
        Code::GoalWrongState,
        format!(
            "the goal is {}, so it cannot be {wanted}; {way_out}",
            goal.state.as_str()
        ),
    )
}

impl Goal {
    /// Why a resume would be refused, if it would.
    pub(crate) fn check_resumable(&self) -> Result<(), Refusal> {
        if self.state == GoalState::Complete {
            Err(wrong_state(self, "resumed"))
        } else if self.state == GoalState::Active {
            // It goes, and the brakes then block it with the reason.
            Ok(())
        } else if self.rounds_used() {
            let message = format!(
                "the round limit of {} is used up; /goal edit --rounds N grants more, then /goal resume",
                self.max_rounds
            );
            Err(Refusal::new(Code::GoalRoundsUsed, message))
        } else if let Some(reason) = self.budget.reached(&self.spent) {
            let message = format!(
                "{reason}; raise it with /goal edit and --tokens, --cost or --time, then /goal resume"
            );
            Err(Refusal::new(Code::GoalBudgetSpent, message))
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_unfinished(&self, wanted: &str) -> Result<(), Refusal> {
        if self.state == GoalState::Complete {
            Err(wrong_state(self, wanted))
        } else {
            Ok(())
        }
    }

    pub(crate) fn check_active(&self, wanted: &str) -> Result<(), Refusal> {
        if self.state == GoalState::Active {
            Ok(())
        } else {
            Err(wrong_state(self, wanted))
        }
    }

    fn edited(mut self, edit: GoalEdit) -> Self {
        let Budget {
            tokens,
            cost,
            time_ms,
        } = edit.budget;
        self.objective = edit
            .objective
            .map_or(self.objective, |objective| objective.trim().to_owned());
        self.max_rounds = edit
            .rounds
            .map_or(self.max_rounds, |more| self.rounds.saturating_add(more));
        self.budget = Budget {
            tokens: tokens.or(self.budget.tokens),
            cost: cost.or(self.budget.cost),
            time_ms: time_ms.or(self.budget.time_ms),
        };
        if cost.is_some() && self.spent.usage.tokens() > 0 {
            // What had no price cannot be counted, so a new budget counts from here.
            self.spent.usage.cost.get_or_insert(0.0);
        }
        if let Some(check) = edit
            .check
            .map(|check| (!is_blank(&check)).then_some(check))
            .filter(|check| *check != self.check)
        {
            (self.check, self.last_check) = (check, None);
        }
        Self {
            streak: None,
            idle_rounds: 0,
            ..self
        }
    }
}

impl Chat {
    pub(crate) fn goal_command(
        &mut self,
        command: GoalCommand,
        revision: Option<u64>,
        message: Option<MessageId>,
    ) -> Result<Accepted, Refusal> {
        if command == GoalCommand::Show
            || message
                .as_ref()
                .is_some_and(|id| self.state.saved.has_accepted(id))
        {
            return Ok(self.show_goal());
        }
        self.check_not_archived()?;
        if revision.is_some() {
            self.goal()?;
        }
        self.check_revision(revision)?;
        if let Some(change) = self.check_change(command, Actor::User)? {
            self.change_goal(change, Actor::User, message);
        }
        Ok(self.show_goal())
    }

    /// The answer to `/goal`. It needs no lock.
    pub fn show_goal(&self) -> Accepted {
        Accepted::Reply(self.goal().map_or_else(
            |_| "There is no goal. Set one with /goal OBJECTIVE.".to_owned(),
            |goal| goal.describe(),
        ))
    }

    pub(crate) fn check_revision(&self, known: Option<u64>) -> Result<(), Refusal> {
        match known {
            Some(known) if known != self.state.saved.goal_revision => {
                Err(Refusal::stale(self.state.saved.goal.as_ref()))
            }
            _ => Ok(()),
        }
    }

    /// The goal, with its time counted up to now.
    pub(crate) fn goal(&self) -> Result<Goal, Refusal> {
        let goal = self
            .state
            .saved
            .goal
            .as_ref()
            .ok_or_else(Refusal::no_goal)?;
        Ok(Goal {
            spent: self.spent_by_now(goal),
            ..goal.clone()
        })
    }

    /// None if the goal is already as the command wants it.
    pub(crate) fn check_change(
        &self,
        command: GoalCommand,
        by: Actor,
    ) -> Result<Option<Change>, Refusal> {
        command.edit().map_or(Ok(()), GoalEdit::check)?;
        let (event, goal) = match command {
            GoalCommand::Show => return Ok(None),
            GoalCommand::Ensure(edit) => match self.goal() {
                Ok(goal)
                    if Some(goal.objective.as_str())
                        == edit.objective.as_deref().map(str::trim) =>
                {
                    match goal.state {
                        GoalState::Active => return self.check_change(GoalCommand::Resume, by),
                        GoalState::Paused => {
                            return Err(wrong_state(&goal, "taken up again by repeating it"));
                        }
                        GoalState::Blocked | GoalState::Complete => return Ok(None),
                    }
                }
                _ => (GoalEvent::Created, self.new_goal(edit)?),
            },
            GoalCommand::Create(edit) => (GoalEvent::Created, self.new_goal(edit)?),
            GoalCommand::Edit(mut edit) => {
                let goal = self.goal()?;
                goal.check_unfinished("edited")?;
                if by == Actor::User && goal.rounds_used() && goal.state != GoalState::Active {
                    edit.rounds.get_or_insert(self.rules.rounds);
                }
                if edit == GoalEdit::default() {
                    return Err(Refusal::new(
                        Code::GoalEmpty,
                        "say what to change, as in: /goal edit NEW OBJECTIVE",
                    ));
                }
                (GoalEvent::Edited, goal.edited(edit))
            }
            GoalCommand::Pause => {
                let goal = self.goal()?;
                goal.check_active("paused")?;
                (
                    GoalEvent::Paused,
                    Goal {
                        state: GoalState::Paused,
                        ..goal
                    },
                )
            }
            GoalCommand::Resume => {
                let goal = self.goal()?;
                goal.check_resumable()?;
                if self.live.going.is_some() && self.live.waiting.is_none() {
                    return Ok(None);
                }
                (
                    GoalEvent::Resumed,
                    Goal {
                        state: GoalState::Active,
                        blocker: None,
                        streak: None,
                        idle_rounds: 0,
                        ..goal
                    },
                )
            }
            GoalCommand::Clear => return self.goal().map(|_| Some((GoalEvent::Cleared, None))),
        };
        Ok(Some((event, Some(goal))))
    }

    fn new_goal(&self, edit: GoalEdit) -> Result<Goal, Refusal> {
        if edit.objective.is_none() {
            return Err(GoalEdit::empty());
        }
        if let Some(goal) = self
            .state
            .saved
            .goal
            .as_ref()
            .filter(|goal| goal.state != GoalState::Complete)
        {
            let state = goal.state.as_str();
            let message = format!(
                "this chat's goal is {state} and unfinished; change it with /goal edit, or /goal clear it first"
            );
            return Err(Refusal::new(Code::GoalExists, message));
        }
        let blank = Goal {
            id: self.state.saved.goal_revision + 1,
            objective: String::new(),
            state: GoalState::Active,
            revision: 0,
            rounds: 0,
            max_rounds: self.rules.rounds,
            blocker: None,
            check: None,
            last_check: None,
            budget: Budget::default(),
            spent: Spent::default(),
            streak: None,
            idle_rounds: 0,
        };
        Ok(blank.edited(edit))
    }

    pub(crate) fn change_goal(
        &mut self,
        (event, mut goal): Change,
        by: Actor,
        message: Option<MessageId>,
    ) {
        let saved = &self.state.saved;
        let was_active = saved
            .goal
            .as_ref()
            .is_some_and(|goal| goal.state == GoalState::Active);
        let same = event == GoalEvent::Counted || (event == GoalEvent::Resumed && was_active);
        let revision = saved.goal_revision + u64::from(!same);
        goal.iter_mut().for_each(|goal| goal.revision = revision);

        let starts = matches!(event, GoalEvent::Created | GoalEvent::Resumed);
        let active = goal
            .as_ref()
            .is_some_and(|goal| goal.state == GoalState::Active);
        self.live.going = (starts || (active && self.live.going.is_some())).then_some(self.now);
        self.live.queue_runs |= starts;
        if event != GoalEvent::Counted {
            self.live.waiting = None;
        }
        if let Some(turn) = self.live.turn.as_mut().filter(|_| by == Actor::Model) {
            turn.known_revision = revision;
        }
        self.record(Record::GoalChanged {
            event,
            by,
            revision,
            goal,
            message,
        });
        let overtakes_round = match event {
            GoalEvent::Paused | GoalEvent::Cleared => self.round_has_not_begun(),
            GoalEvent::Edited => {
                self.state.saved.in_round()
                    && self.has_unsent_request()
                    && self.spent_budget().is_some()
            }
            _ => false,
        };
        if overtakes_round {
            self.halt(Outcome::Completed);
        }
    }

    /// Pauses the goal if it is active.
    pub(crate) fn pause_goal(&mut self) {
        if let Some(goal) = self
            .goal()
            .ok()
            .filter(|goal| goal.state == GoalState::Active)
        {
            // What made the pause also ends the turn, and in its own way.
            let turn = self.live.turn.take();
            self.change_goal(
                (
                    GoalEvent::Paused,
                    Some(Goal {
                        state: GoalState::Paused,
                        ..goal
                    }),
                ),
                Actor::User,
                None,
            );
            self.live.turn = turn;
        }
    }

    /// Blocks the goal if it is active. Outside a round, the closing message follows at once.
    pub(crate) fn block_goal(&mut self, code: BlockerCode, message: String, by: Actor) {
        if let Some(goal) = self
            .goal()
            .ok()
            .filter(|goal| goal.state == GoalState::Active)
        {
            let goal = Goal {
                state: GoalState::Blocked,
                blocker: Some(Blocker { code, message }),
                ..goal
            };
            self.change_goal((GoalEvent::Blocked, Some(goal)), by, None);
            if by == Actor::Runtime && !self.state.saved.in_round() {
                self.conclude();
            }
        }
    }
}
