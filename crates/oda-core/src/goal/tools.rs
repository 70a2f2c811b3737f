//! The model's goal tools, and the limits of its authority.
//!
//! | The model, in | create, edit, pause, resume | complete | block |
//! |---|---|---|---|
//! | a turn with a user's prompt or steer | yes | yes | at once |
//! | a round | no | yes | when the blocker has lasted |
//! | a helper | no | no | no |

use serde::Deserialize;

use crate::own_tools::{CREATE_GOAL, GET_GOAL};
use crate::text::{head_and_tail, is_blank, shorten};
use crate::turn::RoundEnding;
use crate::{
    Actor, BlockerCode, Call, CallId, CallStatus, Chat, CheckResult, Code, Goal, GoalCommand,
    GoalEdit, GoalEvent, GoalState, PreflightRequest, Refusal, Streak, ToolResult, Waiting,
    parse_arguments,
};

const CHECK_TIMEOUT_SECONDS: u32 = 1800;
const CHECK_OUTPUT_BYTES: usize = 2000;
const MAX_BLOCKER_BYTES: usize = 2000;
const MAX_WAIT_SECONDS: f64 = 7.0 * 24.0 * 3600.0;

#[derive(Deserialize)]
struct Arguments {
    action: Option<Action>,
    objective: Option<String>,
    blocker: Option<String>,
    same_blocker: Option<bool>,
    seconds: Option<f64>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Edit,
    Pause,
    Resume,
    Complete,
    Blocked,
    Wait,
}

impl From<Refusal> for ToolResult {
    fn from(refusal: Refusal) -> Self {
        Self::error(refusal)
    }
}

fn not_allowed(message: &str) -> ToolResult {
    Refusal::new(Code::GoalNotAllowed, message).into()
}

/// The same text, apart from case and spacing.
fn same_text(one: &str, other: &str) -> bool {
    one.to_lowercase()
        .split_whitespace()
        .eq(other.to_lowercase().split_whitespace())
}

impl Chat {
    /// None while the goal's check has yet to run.
    pub(crate) fn run_goal_tool(
        &mut self,
        id: CallId,
        call: &Call,
        approved: bool,
    ) -> Result<Option<ToolResult>, ToolResult> {
        if self.rules.helper.is_some() {
            return Err(not_allowed(
                "a helper has no access to the goal; report what you found instead",
            ));
        }
        if call.name == GET_GOAL {
            return Ok(Some(ToolResult::ok(self.goal().map_or_else(
                |_| "There is no goal.".to_owned(),
                |goal| goal.describe(),
            ))));
        }
        let Arguments {
            action,
            objective,
            blocker,
            same_blocker,
            seconds,
        } = parse_arguments(&call.arguments)?;
        self.check_known_revision()?;
        let edit = GoalEdit {
            objective,
            ..GoalEdit::default()
        };
        let text = match action {
            _ if call.name == CREATE_GOAL => {
                self.change_for_user(GoalCommand::Create(edit))?
                    + include_str!("../../prompts/created.md")
            }
            None => return Err(ToolResult::error("`action` is missing")),
            Some(Action::Edit) => self.change_for_user(GoalCommand::Edit(edit))?,
            Some(Action::Pause) => self.change_for_user(GoalCommand::Pause)?,
            Some(Action::Resume) => self.change_for_user(GoalCommand::Resume)?,
            Some(Action::Blocked) => {
                self.report_blocker(blocker.unwrap_or_default(), same_blocker == Some(true))?
            }
            Some(Action::Wait) => self.wait(seconds)?,
            Some(Action::Complete) => {
                let goal = self.goal()?;
                goal.check_unfinished("completed")?;
                let Some(command) = &goal.check else {
                    return Ok(Some(ToolResult::ok(self.complete(goal))));
                };
                let arguments =
                    serde_json::json!({ "command": command, "timeout": CHECK_TIMEOUT_SECONDS })
                        .to_string();
                self.inquire(PreflightRequest {
                    call: id,
                    name: "bash".to_owned(),
                    arguments,
                    approved,
                });
                return Ok(None);
            }
        };
        Ok(Some(ToolResult::ok(text)))
    }

    fn check_known_revision(&self) -> Result<(), Refusal> {
        self.check_revision(self.live.turn.as_ref().map(|turn| turn.known_revision))
    }

    fn has_user(&self) -> bool {
        self.live.turn.as_ref().is_some_and(|turn| turn.has_user)
    }

    fn change_for_user(&mut self, command: GoalCommand) -> Result<String, ToolResult> {
        if !self.has_user() {
            return Err(not_allowed(
                "in a round, only the user can do that. Work on the goal as it stands, or report it blocked",
            ));
        }
        if let Some(change) = self.check_change(command, Actor::Model)? {
            self.change_goal(change, Actor::Model, None);
        }
        Ok(self.goal()?.describe())
    }

    fn complete(&mut self, goal: Goal) -> String {
        let goal = Goal {
            state: GoalState::Complete,
            blocker: None,
            streak: None,
            ..goal
        };
        self.change_goal((GoalEvent::Completed, Some(goal)), Actor::Model, None);
        self.close_round();
        "The goal is complete.".to_owned()
    }

    /// Takes the result of the goal's check, and returns that of the call that asked for it.
    pub(crate) fn checked(&mut self, run: ToolResult) -> ToolResult {
        let goal = match self.check_known_revision().and_then(|()| self.goal()) {
            Ok(goal) => goal,
            Err(refusal) => return refusal.into(),
        };
        let passed = run.status == CallStatus::Ok;
        let output = head_and_tail(&run.text, CHECK_OUTPUT_BYTES).into_owned();
        let goal = Goal {
            last_check: Some(CheckResult {
                passed,
                output: output.clone(),
                at: self.now,
            }),
            ..goal
        };
        if passed {
            return ToolResult {
                text: format!("{} Its check passed:\n{output}", self.complete(goal)),
                ..run
            };
        }
        self.change_goal((GoalEvent::Counted, Some(goal)), Actor::Model, None);
        ToolResult {
            text: format!(
                include_str!("../../prompts/check-failed.md"),
                output = run.text
            ),
            ..run
        }
    }

    fn report_blocker(&mut self, text: String, said_same: bool) -> Result<String, ToolResult> {
        let goal = self.goal()?;
        goal.check_active("blocked")?;
        // A round that passed without a report has ended the streak.
        let earlier = goal
            .streak
            .clone()
            .filter(|streak| streak.round + 1 >= goal.rounds);
        let text = match &earlier {
            Some(streak) if said_same && is_blank(&text) => streak.text.clone(),
            _ if is_blank(&text) => {
                return Err(ToolResult::error(
                    "say in `blocker` what concrete condition stops you",
                ));
            }
            _ => shorten(text.trim(), MAX_BLOCKER_BYTES).into_owned(),
        };
        let earlier = earlier.filter(|streak| said_same || same_text(&streak.text, &text));
        let count = earlier.map_or(1, |streak| {
            streak.count + u32::from(streak.round != goal.rounds)
        });
        let needed = self.rules.blocked_rounds;
        if self.has_user() || count >= needed {
            self.block_goal(BlockerCode::Reported, text, Actor::Model);
            self.close_round();
            return Ok("The goal is blocked.".to_owned());
        }
        let streak = Some(Streak {
            text,
            count,
            round: goal.rounds,
        });
        self.change_goal(
            (GoalEvent::Counted, Some(Goal { streak, ..goal })),
            Actor::Model,
            None,
        );
        Ok(format!(
            include_str!("../../prompts/blocker-noted.md"),
            count = count,
            needed = needed
        ))
    }

    fn close_round(&mut self) {
        if let Some(turn) = self
            .live
            .turn
            .as_mut()
            .filter(|_| self.state.saved.in_round())
        {
            turn.finale = Some(RoundEnding::ClosingDue);
        }
    }

    fn wait(&mut self, seconds: Option<f64>) -> Result<String, ToolResult> {
        self.goal()?.check_active("put to wait")?;
        if self.live.going.is_none() {
            return Err(not_allowed(
                "the goal is on hold until the user resumes it, so there is nothing to wake",
            ));
        }
        let until = match seconds {
            Some(seconds) if seconds > 0.0 && seconds <= MAX_WAIT_SECONDS => {
                Some(self.now + (seconds * 1000.0).ceil() as u64)
            }
            Some(_) => {
                return Err(ToolResult::error(format!(
                    "`seconds` must be above 0 and at most {MAX_WAIT_SECONDS}"
                )));
            }
            None if self.has_running_jobs() || !self.live.job_news.is_empty() => None,
            None => return Err(ToolResult::error("no job is running, so give `seconds`")),
        };
        // A job that has ended unheard of is what the model would be waiting for.
        self.live.waiting = self.live.job_news.is_empty().then_some(Waiting { until });
        self.live
            .turn
            .iter_mut()
            .for_each(|turn| turn.finale = Some(RoundEnding::Wait));
        Ok(
            "Waiting. The next round starts when the time is up, a job ends or the user writes."
                .to_owned(),
        )
    }
}
