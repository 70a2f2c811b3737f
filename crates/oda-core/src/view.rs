//! What the apps show of a chat, apart from its transcript.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::step::Stage;
use crate::{
    Attachment, CallId, Chat, ChatId, Code, Goal, GoalState, Job, MessageId, Mode, Outcome, Parent,
    Pending, PlanItem, Question, Refusal, Seq, Settings, Time, TurnId, Usage, UserMessage,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub id: ChatId,
    /// Empty until the first prompt.
    pub title: String,
    pub cwd: String,
    pub created: Time,
    pub status: Status,
    /// The running turn, which `/stop` takes.
    pub turn: Option<TurnId>,
    pub last_turn: Option<LastTurn>,
    pub parent: Option<Parent>,
    /// In a helper's log: the chat that started it. Such a log can only be read.
    pub helper_of: Option<ChatId>,
    pub queue: Vec<QueueItem>,
    /// Messages wait, and will not run until the user sends another or runs the queue.
    pub queue_held: bool,
    /// Whether a steer would join the running turn now.
    pub steerable: bool,
    pub goal: Option<GoalView>,
    /// What the turn is waiting for the user to answer.
    pub asking: Option<Asking>,
    /// When a failed request is sent again.
    pub retry_at: Option<Time>,
    pub compacting: bool,
    pub plan: Vec<PlanItem>,
    pub jobs: Vec<Job>,
    /// The choices in force: the chat's own, else those of the configuration.
    pub settings: Settings,
    /// The chat's own choices. To change one, send these with that one changed.
    pub own_settings: Settings,
    /// Summed over the whole chat, helpers included.
    pub usage: Usage,
    pub context: ContextUse,
    /// Another copy of Oda is writing this chat. It can be read, but not changed.
    pub held_elsewhere: bool,
    pub notices: Vec<Refusal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    Idle,
    Running,
    Stopping,
    Archived,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LastTurn {
    pub id: TurnId,
    pub outcome: Outcome,
    pub error: Option<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct QueueItem {
    pub id: MessageId,
    pub text: String,
    pub mode: Mode,
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct GoalView {
    #[serde(flatten)]
    pub goal: Goal,
    /// An active goal that is not going is on hold until the user resumes it.
    pub going: bool,
    /// While it is going: the moment up to which `spent.timeMs` has been counted.
    pub counted_until: Option<Time>,
    pub waiting: Option<Waiting>,
    /// False where a resume would be refused, as when the rounds or a budget are used up.
    pub resumable: bool,
}

/// A going goal that makes no request until a time, the end of a job or a message from the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    pub until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Asking {
    pub call: CallId,
    pub question: Question,
}

/// How full the model's window is, in tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ContextUse {
    pub tokens: u64,
    pub window: Option<u64>,
}

/// A chat's row in a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub id: ChatId,
    pub title: String,
    pub cwd: String,
    pub updated: Time,
    pub parent: Option<ChatId>,
    pub mark: Mark,
    /// The log cannot be opened; `problem` says why.
    pub damaged: bool,
    pub problem: Option<Refusal>,
    /// In the answer to a search: where the text was found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<Found>,
}

/// The one thing about a chat that a list shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Mark {
    Idle,
    Working,
    /// A question is open, the goal is blocked, or the last turn failed.
    NeedsYou,
    /// The last turn was interrupted, the queue is held, or an active goal is not going.
    OnHold,
    Archived,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Found {
    /// The id of the transcript's entry, and the record that wrote it.
    pub entry: String,
    pub seq: Seq,
    /// The match and the text on each side of it.
    pub before: String,
    pub text: String,
    pub after: String,
}

impl Chat {
    /// `settings` are the choices in force, and `notices` those that come from outside the core.
    pub fn view(
        &self,
        settings: Settings,
        held_elsewhere: bool,
        mut notices: Vec<Refusal>,
    ) -> View {
        let (saved, live, header) = (&self.state.saved, &self.live, &self.header);
        let status = match &live.turn {
            Some(turn) if turn.halt.is_some() => Status::Stopping,
            Some(_) => Status::Running,
            None if !live.in_flight.is_empty() => Status::Stopping,
            None if saved.turn.is_some() || self.has_work() => Status::Running,
            None if saved.archived => Status::Archived,
            None => Status::Idle,
        };
        notices.extend(live.notices.iter().cloned());
        let item = |pending: &Pending| {
            let UserMessage {
                id,
                text,
                attachments,
                ..
            } = UserMessage::clone(&pending.message);
            QueueItem {
                id,
                text,
                mode: pending.mode,
                attachments,
            }
        };
        // Whether a goal is going is not saved, but another copy keeps the lock outside a user's turn only if it is.
        let going_elsewhere = held_elsewhere && (saved.turn.is_none() || saved.in_round());
        View {
            id: header.id.clone(),
            title: saved.title.clone(),
            cwd: header.cwd.clone(),
            created: header.created,
            status,
            turn: saved.turn.as_ref().map(|turn| turn.id),
            last_turn: saved.last_turn.clone(),
            parent: header.parent.clone(),
            helper_of: header.helper_of.clone(),
            queue: saved.queue.iter().map(item).collect(),
            queue_held: !saved.queue.is_empty() && !live.queue_runs && !held_elsewhere,
            steerable: self.is_steerable(),
            goal: saved.goal.as_ref().map(|goal| GoalView {
                goal: goal.clone(),
                going: live.going.is_some() || (going_elsewhere && goal.state == GoalState::Active),
                counted_until: live.going,
                waiting: live.waiting,
                resumable: goal.check_resumable().is_ok(),
            }),
            asking: self.state.open_calls().find_map(|open| match &open.stage {
                Stage::Asking(question) => Some(Asking {
                    call: open.id,
                    question: question.clone(),
                }),
                _ => None,
            }),
            retry_at: self.retry_at(),
            compacting: live
                .turn
                .as_ref()
                .is_some_and(|turn| turn.compacting.is_summarising()),
            plan: saved.plan.clone(),
            jobs: live.jobs.clone(),
            settings,
            own_settings: saved.settings.clone(),
            usage: saved.usage,
            context: ContextUse {
                tokens: self.state.context.tokens(),
                window: saved.window,
            },
            held_elsewhere,
            notices,
        }
    }
}

impl View {
    /// A turn runs, or the goal is going.
    pub fn is_working(&self) -> bool {
        matches!(self.status, Status::Running | Status::Stopping)
            || self.goal.as_ref().is_some_and(|goal| goal.going)
    }

    /// The work is this copy's own, and not that of another which it is following.
    pub fn is_working_here(&self) -> bool {
        self.is_working() && !self.held_elsewhere
    }

    /// The last turn, if it came after the turn `earlier`.
    pub fn turn_since(&self, earlier: Option<TurnId>) -> Option<&LastTurn> {
        self.last_turn
            .as_ref()
            .filter(|turn| Some(turn.id) > earlier)
    }

    /// Why the work after the turn `earlier` failed, if it did. A failed save may have left no turn to say so.
    pub fn failure_since(&self, earlier: Option<TurnId>) -> Option<&Refusal> {
        let unsaved = || {
            self.notices
                .iter()
                .find(|notice| notice.code == Code::SessionSaveFailed)
        };
        self.turn_since(earlier)
            .and_then(|turn| turn.error.as_ref())
            .or_else(unsaved)
    }

    pub fn summary(&self, updated: Time) -> Summary {
        let goal = self.goal.as_ref().map(|view| view.goal.state);
        let outcome = self.last_turn.as_ref().map(|turn| turn.outcome);
        let mark = match (self.status, goal, outcome) {
            (Status::Archived, ..) => Mark::Archived,
            _ if self.asking.is_some() => Mark::NeedsYou,
            _ if self.is_working() => Mark::Working,
            (_, Some(GoalState::Blocked), _) | (.., Some(Outcome::Failed)) => Mark::NeedsYou,
            (_, Some(GoalState::Active), _) | (.., Some(Outcome::Interrupted)) => Mark::OnHold,
            _ if self.queue_held => Mark::OnHold,
            _ => Mark::Idle,
        };
        let (id, title, cwd) = (self.id.clone(), self.title.clone(), self.cwd.clone());
        let parent = self.parent.as_ref().map(|parent| parent.id.clone());
        Summary {
            id,
            title,
            cwd,
            updated,
            parent,
            mark,
            damaged: false,
            problem: None,
            found: None,
        }
    }
}

impl Summary {
    /// The row of a chat whose log cannot be opened.
    pub fn unreadable(id: ChatId, updated: Time, problem: Refusal) -> Self {
        let (title, cwd) = (String::new(), String::new());
        Self {
            id,
            title,
            cwd,
            updated,
            parent: None,
            mark: Mark::NeedsYou,
            damaged: true,
            problem: Some(problem),
            found: None,
        }
    }
}
