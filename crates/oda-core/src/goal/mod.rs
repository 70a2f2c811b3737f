//! The goal: one objective, its state, its limits and its blocker. This file has its saved form.

mod change;
mod command;
mod in_turn;
mod runner;
mod wording;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use self::change::GoalChange;
pub use self::command::*;
pub(crate) use self::in_turn::{GoalCompletion, GoalInTurn, RoundEnding};
pub(crate) use self::runner::{GoalRunner, NextRound};
use crate::{Time, Usage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Goal {
    /// The revision at which it was created. It tells a goal from the one that it replaced.
    pub id: u64,
    pub objective: String,
    pub state: GoalState,
    /// Changes when the objective, limits or state do, and never repeats in a chat.
    pub revision: u64,
    pub rounds: u32,
    pub max_rounds: u32,
    pub blocker: Option<Blocker>,
    /// A command that must succeed before the goal is complete.
    pub check: Option<String>,
    pub last_check: Option<CheckResult>,
    pub budget: Budget,
    pub spent: Spent,
    /// The blocker that the model has reported in its latest rounds, not yet often enough to block.
    pub streak: Option<Streak>,
    /// Rounds in a row without a successful call.
    pub idle_rounds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum GoalState {
    Active,
    Paused,
    Blocked,
    Complete,
}

impl GoalState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Paused => "paused",
            Self::Blocked => "blocked",
            Self::Complete => "complete",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Blocker {
    pub code: BlockerCode,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BlockerCode {
    Reported,
    RoundLimit,
    Budget,
    NoProgress,
    ModelError,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CheckResult {
    pub passed: bool,
    /// The start and the end of what it printed.
    pub output: String,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Streak {
    pub text: String,
    pub count: u32,
    /// The last round that reported it.
    pub round: u32,
}

/// Null is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost: Option<f64>,
    pub time_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spent {
    pub usage: Usage,
    /// The time for which the goal was going.
    pub time_ms: u64,
}

/// What a change did to the goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum GoalEvent {
    Created,
    Edited,
    Paused,
    Resumed,
    Cleared,
    Completed,
    Blocked,
    /// Only a count or the check's result changed, so the revision stays.
    Counted,
}

impl GoalEvent {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Edited => "edited",
            Self::Paused => "paused",
            Self::Resumed => "resumed",
            Self::Cleared => "cleared",
            Self::Completed => "completed",
            Self::Blocked => "blocked",
            Self::Counted => "counted",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Actor {
    User,
    Model,
    Runtime,
}

fn duration(time_ms: u64) -> String {
    humantime::format_duration(Duration::from_secs(time_ms / 1000)).to_string()
}

impl Budget {
    /// Says which limit `spent` has reached, if any.
    pub(crate) fn reached(&self, spent: &Spent) -> Option<String> {
        let Spent { usage, time_ms } = spent;
        if let Some(limit) = self.tokens.filter(|limit| usage.tokens() >= *limit) {
            return Some(format!(
                "the budget of {limit} tokens is spent ({} used)",
                usage.tokens()
            ));
        }
        match (self.cost, usage.cost) {
            (Some(limit), Some(cost)) if cost >= limit => {
                return Some(format!("the budget of ${limit} is spent (${cost:.4} used)"));
            }
            (Some(limit), None) if usage.tokens() > 0 => {
                return Some(format!(
                    "the budget of ${limit} cannot be kept, as the price of a request is unknown"
                ));
            }
            _ => {}
        }
        let limit = self.time_ms.filter(|limit| time_ms >= limit)?;
        Some(format!("the time budget of {} is spent", duration(limit)))
    }

    /// What remains after `spent`.
    pub(crate) fn less(&self, spent: &Spent) -> Self {
        Self {
            tokens: self
                .tokens
                .map(|limit| limit.saturating_sub(spent.usage.tokens())),
            cost: self
                .cost
                .map(|limit| limit - spent.usage.cost.unwrap_or(0.0)),
            time_ms: self
                .time_ms
                .map(|limit| limit.saturating_sub(spent.time_ms)),
        }
    }
}

impl Goal {
    pub fn rounds_used(&self) -> bool {
        self.rounds >= self.max_rounds
    }

    /// Tokens, cost and time, each against its budget.
    pub fn spend(&self) -> String {
        let of = |limit: Option<String>| {
            limit
                .map(|limit| format!(" of {limit}"))
                .unwrap_or_default()
        };
        let Self { spent, budget, .. } = self;
        let mut text = format!(
            "{}{} tokens",
            spent.usage.tokens(),
            of(budget.tokens.map(|limit| limit.to_string()))
        );
        if let Some(cost) = spent.usage.cost {
            text += &format!(
                ", ${cost:.2}{}",
                of(budget.cost.map(|limit| format!("${limit:.2}")))
            );
        }
        format!(
            "{text}, {}{}",
            duration(spent.time_ms),
            of(budget.time_ms.map(duration))
        )
    }

    /// The whole goal in words, for the user and the model alike.
    pub fn describe(&self) -> String {
        let Self {
            objective,
            rounds,
            max_rounds,
            ..
        } = self;
        let state = self.state.as_str();
        let spend = self.spend();
        let mut text = format!(
            "Goal ({state}): {objective}\nRounds: {rounds} of {max_rounds}. Spent: {spend}."
        );
        if let Some(check) = &self.check {
            let last = match &self.last_check {
                Some(CheckResult { passed: true, .. }) => " (passed)",
                Some(CheckResult { passed: false, .. }) => " (last run failed)",
                None => "",
            };
            text += &format!("\nCheck: {check}{last}");
        }
        if let Some(blocker) = &self.blocker {
            text += &format!("\nBlocker: {}", blocker.message);
        }
        text
    }
}
