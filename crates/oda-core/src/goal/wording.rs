//! What is said about a goal: to the model at a round's start and end, and to the user where the model cannot.

use std::fmt::Write as _;

use crate::text::{is_blank, shorten};
use crate::{BlockerCode, Chat, Goal, Record, Topic};

const RECALLED_CALLS: usize = 5;
const RECALLED_TEXT_BYTES: usize = 800;

impl Chat {
    pub(crate) fn round_prompt(&self, goal: &Goal) -> String {
        let mut facts = String::new();
        if let Some(check) = &goal.check {
            let _ = writeln!(
                facts,
                "It counts as complete only if this command succeeds: {check}"
            );
        }
        if let Some(streak) = goal
            .streak
            .as_ref()
            .filter(|streak| streak.round == goal.rounds)
        {
            let (count, needed, blocker) = (streak.count, self.rules.blocked_rounds, &streak.text);
            let _ = write!(
                facts,
                include_str!("../../prompts/open-blocker.md"),
                count = count,
                needed = needed,
                blocker = blocker
            );
        }
        let (round, max_rounds, objective) = (goal.rounds + 1, goal.max_rounds, &goal.objective);
        format!(
            include_str!("../../prompts/round.md"),
            round = round,
            max_rounds = max_rounds,
            objective = objective,
            facts = facts
        )
    }

    pub(crate) fn goal_news(&self) -> String {
        let goal = self.goal().map_or_else(
            |_| "There is no goal any more.".to_owned(),
            |goal| goal.describe(),
        );
        format!(include_str!("../../prompts/goal-changed.md"), goal = goal)
    }

    pub(crate) fn ask_for_closing(&mut self) {
        let text = match self
            .state
            .saved
            .goal
            .as_ref()
            .and_then(|goal| goal.blocker.as_ref())
        {
            Some(_) => include_str!("../../prompts/closing-blocked.md"),
            None => include_str!("../../prompts/closing-complete.md"),
        };
        self.record(Record::Noted {
            topic: Topic::Closing,
            text: text.to_owned(),
        });
    }

    /// Writes the closing message from the records.
    pub(crate) fn conclude(&mut self) {
        let Ok(goal) = self.goal() else { return };
        let mut text = match &goal.blocker {
            Some(blocker) => format!(
                "The goal is blocked: {}",
                blocker.message.trim_end_matches('.')
            ),
            None => format!("The goal is {}", goal.state.as_str()),
        };
        let rounds = if goal.rounds == 1 {
            "1 round".to_owned()
        } else {
            format!("{} rounds", goal.rounds)
        };
        let _ = write!(
            text,
            ".\n\nIt ran {rounds} in {} and used {}.",
            self.header.cwd,
            goal.spend()
        );
        if let Some((check, result)) = goal.check.as_ref().zip(goal.last_check.as_ref()) {
            let _ = write!(
                text,
                " Its check, `{check}`, {}.",
                if result.passed { "passed" } else { "failed" }
            );
        }
        let context = &self.state.context;
        let calls: Vec<_> = context
            .replies()
            .flat_map(|reply| reply.calls.iter().rev())
            .take(RECALLED_CALLS)
            .collect();
        if !calls.is_empty() {
            text.push_str("\n\nThe last things tried:");
            calls
                .iter()
                .rev()
                .for_each(|call| text.push_str(&format!("\n- {}", call.describe())));
        }
        if let Some(reply) = context.replies().find(|reply| !is_blank(&reply.text)) {
            let _ = write!(
                text,
                "\n\nThe last report: {}",
                shorten(reply.text.trim(), RECALLED_TEXT_BYTES)
            );
        }
        if let Some(blocker) = &goal.blocker {
            let needed = match blocker.code {
                BlockerCode::Reported => "remove the obstacle",
                BlockerCode::RoundLimit => "grant more rounds with /goal edit --rounds N",
                BlockerCode::Budget => {
                    "raise the budget with /goal edit and --tokens, --cost or --time"
                }
                BlockerCode::NoProgress => {
                    "say how to go on, or make the objective more concrete with /goal edit"
                }
                BlockerCode::ModelError => {
                    "make sure that the model can be used, or choose another"
                }
            };
            let _ = write!(text, "\n\nTo continue, {needed}, then /goal resume.");
        }
        self.record(Record::Concluded { text });
    }
}
