//! What goes into a [`Chat`](crate::Chat) and what comes out.

use std::sync::Arc;

use crate::{
    Answer, Budget, CallId, Channel, Completion, FileChange, GoalCommand, Job, MessageId, Mode,
    ModelError, ModelInfo, Rates, Refusal, Request, RequestPrefix, Settings, ToolResult, TurnId,
    Usage, UserMessage,
};

/// Names one piece of work with the model, so that a late answer to an earlier one is ignored.
pub type Ticket = u64;

/// Something that the user asks for. It is accepted or refused.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Send {
        message: UserMessage,
        mode: Mode,
    },
    Edit {
        id: MessageId,
        text: String,
    },
    Remove {
        id: MessageId,
    },
    Steer {
        id: MessageId,
    },
    RunQueue,
    /// With a turn, it stops only that one.
    Stop {
        turn: Option<TurnId>,
    },
    /// Ends one running call and lets the turn go on.
    EndCall {
        call: CallId,
    },
    Answer {
        call: CallId,
        answer: Answer,
    },
    /// With a revision, it is refused if the goal is no longer at that one.
    Goal {
        command: GoalCommand,
        revision: Option<u64>,
        message: Option<MessageId>,
    },
    Rename {
        title: String,
    },
    Configure {
        settings: Settings,
    },
    Archive,
    Unarchive,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Accepted {
    Done,
    Sent {
        id: MessageId,
        mode: Mode,
    },
    /// The answer to a goal command.
    Reply(String),
}

/// Something that happened outside. One that no longer matters is ignored.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Prepared {
        ticket: Ticket,
        result: Result<Preparation, Refusal>,
    },
    Delta {
        ticket: Ticket,
        channel: Channel,
        text: String,
    },
    Completed {
        ticket: Ticket,
        result: Result<Completion, ModelError>,
    },
    Output {
        call: CallId,
        text: String,
    },
    /// Everything that the call started has ended. For an aborted call, `evidence` may say how far it got.
    CallEnded {
        call: CallId,
        result: ToolResult,
    },
    HelperUsed {
        usage: Usage,
    },
    ChangesCollected {
        files: Vec<FileChange>,
    },
    Jobs(Vec<Job>),
    /// What is known of the model once it answers. Some servers tell their window only then.
    Learned {
        ticket: Ticket,
        window: Option<u64>,
        rates: Option<Rates>,
    },
    /// The time that [`Chat::deadline`](crate::Chat::deadline) named has come.
    Tick,
    /// Oda is ending: close the turn as interrupted and start nothing more.
    Shutdown,
}

/// What a turn works with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preparation {
    pub model: ModelInfo,
    pub prefix: Arc<RequestPrefix>,
    pub instructions: Option<String>,
    pub notices: Vec<Refusal>,
}

/// Something to do, once the records before it are saved.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Find the model and the tools. Answered by [`Input::Prepared`].
    Prepare {
        ticket: Ticket,
    },
    /// Answered by [`Input::Delta`]s and [`Input::Completed`].
    Request {
        ticket: Ticket,
        request: Request,
    },
    /// Drop the preparation or the request. No answer is needed.
    CancelModel,
    /// Do what was planned. Always answered by [`Input::CallEnded`]. A helper may spend up to `allowance`.
    Run {
        call: CallId,
        allowance: Budget,
    },
    CancelCall {
        call: CallId,
    },
    /// Find out which files the last turn changed. Always answered by [`Input::ChangesCollected`].
    CollectChanges,
}

/// A call that must be looked at before it can start. Looking changes nothing, so it need not wait for a save.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreflightRequest {
    pub call: CallId,
    pub name: String,
    pub arguments: String,
    /// The user has allowed what an earlier look asked for.
    pub approved: bool,
}

/// What the configuration and the surroundings decide.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// A new goal's limit.
    pub rounds: u32,
    /// How many rounds in a row must report a blocker.
    pub blocked_rounds: u32,
    /// Someone can answer a question.
    pub attended: bool,
    /// Set in a helper: what it may spend.
    pub helper: Option<Budget>,
    /// In a helper: the scopes that the user has allowed for its parent.
    pub grants: Vec<String>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            rounds: 256,
            blocked_rounds: 3,
            attended: false,
            helper: None,
            grants: Vec::new(),
        }
    }
}
