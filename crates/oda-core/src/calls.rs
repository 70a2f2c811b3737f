//! A step's calls: in order, read-only ones side by side, each looked at, allowed, started and ended.

use crate::step::{OpenCall, Stage};
use crate::text::{is_blank, one_line};
use crate::turn::RoundEnding;
use crate::{
    Answer, Approval, Call, CallId, CallStatus, Chat, Code, Effect, Intent, Outcome, Preflight,
    PreflightRequest, Question, Record, Refusal, ToolResult, check_prompt, own_tools,
};

const MAX_SIDE_BY_SIDE: usize = 8;

impl Call {
    /// The argument that says most, on one line.
    pub fn subject(&self) -> String {
        const TELLING: [&str; 8] = [
            "command",
            "pattern",
            "path",
            "task",
            "question",
            "query",
            "action",
            "objective",
        ];
        let arguments: serde_json::Value =
            serde_json::from_str(&self.arguments).unwrap_or_default();
        one_line(
            TELLING
                .iter()
                .find_map(|name| arguments[name].as_str())
                .unwrap_or_default(),
            200,
        )
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} {}", one_line(&self.name, 64), self.subject())
            .trim_end()
            .to_owned()
    }
}

impl Chat {
    /// Moves the first call that can move, and says whether there was one.
    pub(crate) fn advance_calls(&mut self) -> bool {
        let Some(turn) = self
            .live
            .turn
            .as_ref()
            .filter(|turn| turn.inquiry.is_none())
        else {
            return false;
        };
        let Some(next) = self
            .state
            .open_calls()
            .find(|open| !matches!(open.stage, Stage::Started(_)))
        else {
            return false;
        };
        let running: Vec<_> = self
            .state
            .open_calls()
            .take_while(|open| open.id != next.id)
            .collect();
        let side_by_side = running.len() < MAX_SIDE_BY_SIDE
            && running
                .iter()
                .chain([&next])
                .all(|open| self.is_read_only(open));
        if matches!(next.stage, Stage::Asking(_)) || !(running.is_empty() || side_by_side) {
            return false;
        }
        let (id, call, approved) = (next.id, next.call.clone(), next.stage == Stage::Allowed);
        let not_run = match turn.finale {
            Some(RoundEnding::Wait) => Some("the round has ended in order to wait"),
            Some(RoundEnding::ClosingDue | RoundEnding::ClosingAsked) => Some("the goal has ended"),
            None if turn.failing.verdict().is_some() => Some("too many calls in a row have failed"),
            None if turn.cut_off => {
                Some("your reply was cut off, so the call may be incomplete. Do less in one reply")
            }
            None => None,
        };
        if let Some(reason) = not_run {
            self.end_call(
                id,
                ToolResult::new(CallStatus::Refused, format!("Error: not run: {reason}.")),
            );
        } else if !self.run_own_tool(id, &call, approved) {
            self.inquire(PreflightRequest {
                call: id,
                name: call.name,
                arguments: call.arguments,
                approved,
            });
        }
        true
    }

    fn is_read_only(&self, open: &OpenCall) -> bool {
        self.state
            .saved
            .prefix
            .tools
            .iter()
            .any(|tool| tool.read_only && tool.name == open.call.name)
    }

    pub(crate) fn inquire(&mut self, inquiry: PreflightRequest) {
        if let Some(turn) = &mut self.live.turn {
            turn.inquiry = Some(inquiry);
        }
    }

    /// Answers the [`inquiry`](Self::inquiry).
    pub fn preflight_done(&mut self, plan: Preflight) {
        let Some(inquiry) = self.live.turn.as_mut().and_then(|turn| turn.inquiry.take()) else {
            return;
        };
        match plan {
            Preflight::Run(intent) => self.start_call(inquiry.call, intent),
            Preflight::Done(result) => self.end_call(inquiry.call, result),
            Preflight::Ask(approval) => self.seek_approval(inquiry, approval),
        }
        self.advance();
    }

    fn seek_approval(&mut self, inquiry: PreflightRequest, approval: Approval) {
        let granted = self
            .state
            .saved
            .grants
            .iter()
            .chain(&self.rules.grants)
            .any(|scope| *scope == approval.scope);
        if granted && !inquiry.approved {
            self.inquire(PreflightRequest {
                approved: true,
                ..inquiry
            });
        } else if self.can_ask() {
            self.record(Record::Asked {
                call: inquiry.call,
                question: Question::Approval(approval),
            });
        } else {
            let text = format!(
                include_str!("../prompts/unattended.md"),
                reason = approval.reason
            );
            self.end_call(inquiry.call, ToolResult::new(CallStatus::Refused, text));
        }
    }

    pub(crate) fn can_ask(&self) -> bool {
        self.rules.attended && self.rules.helper.is_none()
    }

    pub(crate) fn answer(&mut self, call: CallId, answer: Answer) -> Result<(), Refusal> {
        let Some(Stage::Asking(question)) = self.state.call(call).map(|open| &open.stage) else {
            return Err(Refusal::new(
                Code::CallNotWaiting,
                "this call is not waiting for an answer any more",
            ));
        };
        if let Answer::Text { text } = &answer {
            check_prompt(text, &[])?;
        }
        let refused = |text: &str| {
            Some(ToolResult::new(
                CallStatus::Refused,
                format!("Error: the user {text}"),
            ))
        };
        let result = match (question, &answer) {
            (Question::Approval(_), Answer::AllowOnce | Answer::AllowForChat) => None,
            (Question::Approval(_), Answer::Refuse) => {
                refused("refused this. Nothing was run; do not try it another way.")
            }
            (Question::Approval(_), Answer::Text { text }) => {
                refused(&format!("refused this and said: {text}"))
            }
            (Question::Open { .. }, Answer::Text { text }) => {
                Some(ToolResult::ok(format!("The user answered: {text}")))
            }
            (Question::Open { .. }, Answer::Refuse) => {
                refused("chose not to answer. Use your own judgement.")
            }
            (Question::Open { .. }, _) => {
                return Err(Refusal::invalid(
                    "answer this question with text, or refuse it",
                ));
            }
        };
        self.record(Record::Answered { call, answer });
        result
            .into_iter()
            .for_each(|result| self.end_call(call, result));
        Ok(())
    }

    fn start_call(&mut self, call: CallId, intent: Option<Intent>) {
        let Some(open) = self.state.call(call) else {
            return;
        };
        let acts = !self.is_read_only(open);
        let check = self
            .state
            .saved
            .goal
            .as_ref()
            .and_then(|goal| goal.check.clone());
        let check = check
            .filter(|_| open.call.name == own_tools::UPDATE_GOAL)
            .map(|command| Intent::Check { command });
        self.record(Record::CallStarted {
            call,
            intent: check.or(intent),
        });
        self.live
            .turn
            .iter_mut()
            .for_each(|turn| turn.acted |= acts);
        self.live.in_flight.insert(call);
        self.effects.push(Effect::Run {
            call,
            allowance: self.allowance(),
        });
    }

    pub(crate) fn end_early(&mut self, call: CallId) -> Result<(), Refusal> {
        if !self.live.in_flight.contains(&call) {
            return Err(Refusal::new(
                Code::CallNotWaiting,
                "this call is not running any more",
            ));
        }
        self.live
            .turn
            .iter_mut()
            .for_each(|turn| turn.ended_by_user.push(call));
        self.cancel_call(call);
        Ok(())
    }

    /// A call whose start is saved, but which has not left yet, never runs.
    pub(crate) fn cancel_call(&mut self, id: CallId) {
        if self.withdraw(|effect| matches!(effect, Effect::Run { call, .. } if *call == id)) {
            self.live.in_flight.remove(&id);
            self.end_call(id, self.never_ran());
        } else {
            self.effects.push(Effect::CancelCall { call: id });
        }
    }

    pub(crate) fn call_returned(&mut self, call: CallId, result: ToolResult) {
        if !self.live.in_flight.remove(&call) {
            return;
        }
        if result.status == CallStatus::Aborted {
            self.flush_piece();
        } else {
            self.supersede_piece(Some(call.index));
        }
        let (Some(turn), Some(open)) = (&self.live.turn, self.state.call(call)) else {
            return;
        };
        let result = match (result.status, turn.halt, &open.stage) {
            (CallStatus::Aborted, Some(Outcome::Interrupted), _) => {
                open.interrupted(result.evidence)
            }
            (CallStatus::Aborted, None, _) if turn.ended_by_user.contains(&call) => {
                let so_far = result.evidence.unwrap_or_else(|| open.output());
                ToolResult::error(format!(
                    "the user ended this call. Its output so far:\n{so_far}"
                ))
            }
            (CallStatus::Aborted, ..) => ToolResult::aborted(),
            (_, None, Stage::Started(Some(Intent::Check { .. }))) => self.checked(result),
            _ => result,
        };
        self.end_call(call, result);
    }

    pub(crate) fn end_call(&mut self, call: CallId, mut result: ToolResult) {
        let Some(open) = self.state.call(call) else {
            return;
        };
        if let Some(turn) = &mut self.live.turn {
            let worked = result.status == CallStatus::Ok;
            turn.made_progress |= worked && !own_tools::is_goal_tool(&open.call.name);
            // Calls that are cut off differ each time, and fail all the same.
            let identity = if worked || turn.cut_off {
                String::new()
            } else {
                format!("{} {}", open.call.name, open.call.arguments)
            };
            turn.failing.count(identity, !worked);
        }
        if is_blank(&result.text) {
            result.text = "(no output)".to_owned();
        }
        self.record(Record::CallEnded { call, result });
    }
}
