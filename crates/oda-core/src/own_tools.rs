//! The tools that are about the chat itself, and the system prompt.

use serde::Deserialize;

use crate::text::is_blank;
use crate::{
    Call, CallId, CallStatus, Chat, MAX_FOREIGN_DEPTH, PlanItem, Question, Record, RequestPrefix,
    ToolResult, ToolSpec, nests_within, parse_arguments,
};

/// Planned and run by the host, like the tools that work on files.
pub const HELPER_TOOL: &str = "helper";
pub const HISTORY_TOOL: &str = "history";
pub(crate) const GET_GOAL: &str = "get_goal";
pub(crate) const CREATE_GOAL: &str = "create_goal";
pub(crate) const UPDATE_GOAL: &str = "update_goal";
const PLAN: &str = "plan";
const ASK_USER: &str = "ask_user";

const MAX_PLAN_ITEMS: usize = 30;
const MAX_PLAN_BYTES: usize = 16 << 10;

pub(crate) fn is_goal_tool(name: &str) -> bool {
    [GET_GOAL, CREATE_GOAL, UPDATE_GOAL].contains(&name)
}

impl RequestPrefix {
    /// The system prompt for a chat in `cwd`, and `tools` followed by the chat's own.
    pub fn new(cwd: &str, mut tools: Vec<ToolSpec>, helper: bool) -> Self {
        for tool in tools
            .iter_mut()
            .filter(|tool| !nests_within(&tool.parameters, MAX_FOREIGN_DEPTH))
        {
            tool.parameters = serde_json::json!({ "type": "object" });
        }
        let own: Vec<ToolSpec> =
            serde_json::from_str(include_str!("../prompts/tools.json")).expect("a test reads it");
        tools.extend(
            own.into_iter()
                .filter(|tool| !helper || tool.name == HISTORY_TOOL),
        );
        let role = if helper {
            include_str!("../prompts/role-helper.md")
        } else {
            include_str!("../prompts/role-chat.md")
        };
        let system = format!(
            include_str!("../prompts/system.md"),
            cwd = cwd,
            os = std::env::consts::OS,
            role = role.trim_end()
        );
        Self { system, tools }
    }
}

impl Chat {
    /// Takes the call if it is one that the core answers.
    pub(crate) fn run_own_tool(&mut self, id: CallId, call: &Call, approved: bool) -> bool {
        let outcome = match call.name.as_str() {
            HELPER_TOOL if self.rules.helper.is_some() => {
                Err(ToolResult::error("a helper cannot start helpers"))
            }
            PLAN => self.set_plan(call).map(Some),
            ASK_USER => self.ask_user(id, call).map(|()| None),
            name if is_goal_tool(name) => self.run_goal_tool(id, call, approved),
            _ => return false,
        };
        if let Some(result) = outcome.unwrap_or_else(Some) {
            self.end_call(id, result);
        }
        true
    }

    fn set_plan(&mut self, call: &Call) -> Result<ToolResult, ToolResult> {
        #[derive(Deserialize)]
        struct Arguments {
            items: Vec<PlanItem>,
        }
        let Arguments { items } = parse_arguments(&call.arguments)?;
        if items.len() > MAX_PLAN_ITEMS || call.arguments.len() > MAX_PLAN_BYTES {
            return Err(ToolResult::error(format!(
                "a plan has at most {MAX_PLAN_ITEMS} short items"
            )));
        }
        self.record(Record::Planned { items });
        Ok(ToolResult::ok("The user now sees this plan."))
    }

    fn ask_user(&mut self, id: CallId, call: &Call) -> Result<(), ToolResult> {
        #[derive(Deserialize)]
        struct Arguments {
            question: String,
            options: Option<Vec<String>>,
        }
        let Arguments { question, options } = parse_arguments(&call.arguments)?;
        if is_blank(&question) {
            return Err(ToolResult::error("the question is empty"));
        }
        if !self.can_ask() {
            let text = "Error: nobody is there to answer. Choose what is most sensible, and say what you assumed.";
            return Err(ToolResult::new(CallStatus::Refused, text));
        }
        let question = Question::Open {
            text: question,
            options: options.unwrap_or_default(),
        };
        self.record(Record::Asked { call: id, question });
        Ok(())
    }
}
