//! A helper: a chat with one task, a log of its own, and its parent's tools, permissions and budget.

use std::fmt::Write as _;
use std::ops::ControlFlow;
use std::sync::Arc;

use oda_core::text::{head_and_tail, is_blank, one_line};
use oda_core::{
    Body, Budget, CallId, CallStatus, Chat, ChatId, Command, Event, Header, Input, Mode, Outcome,
    Refusal, Rules, Settings, Status, ToolResult, Usage, UserMessage, check_prompt,
    parse_arguments,
};
use oda_tools::Toolbox;
use serde::Deserialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::clock::{new_id, now};
use crate::feed::Feed;
use crate::worker::Post;
use crate::{ChatHandle, Host, Store, codec, draft};

const MAX_REPORT_BYTES: usize = 40_000;
const MAX_EVIDENCE_BYTES: usize = 6000;

/// What a helper has of its parent's.
pub(crate) struct ParentContext {
    pub toolbox: Arc<Toolbox>,
    parent: watch::Sender<Feed>,
    settings: Settings,
}

impl ParentContext {
    pub fn new(toolbox: Arc<Toolbox>, parent: watch::Sender<Feed>, settings: Settings) -> Self {
        Self {
            toolbox,
            parent,
            settings,
        }
    }

    /// Permissions follow the parent's, so that taking some away reaches a helper that is running.
    pub fn settings(&self) -> Settings {
        let permissions = self
            .parent
            .borrow()
            .view
            .as_ref()
            .ok()
            .and_then(|view| view.settings.permissions);
        Settings {
            permissions,
            ..self.settings.clone()
        }
    }
}

pub(crate) struct Assignment {
    pub id: ChatId,
    task: String,
}

impl Assignment {
    pub fn new(arguments: &str) -> Result<Self, ToolResult> {
        #[derive(Deserialize)]
        struct Arguments {
            task: String,
        }
        let Arguments { task } = parse_arguments(arguments)?;
        check_prompt(&task, &[])?;
        Ok(Self { id: new_id(), task })
    }

    pub fn start(
        self,
        host: &Host,
        parent: &Chat,
        allowance: Budget,
        parent_context: ParentContext,
    ) -> Result<(ChatHandle, String), Refusal> {
        let Header {
            id: parent_id, cwd, ..
        } = parent.header().clone();
        let header = Header {
            id: self.id,
            created: now(),
            cwd,
            parent: None,
            helper_of: Some(parent_id),
        };
        let rules = Rules {
            helper: Some(allowance),
            grants: parent.state().saved.grants.clone(),
            ..parent.rules.clone()
        };
        Ok((
            host.adopt(host.unsaved(header, rules), Some(parent_context))?,
            self.task,
        ))
    }
}

/// Runs a helper to its end. Its parent hears of each call that it makes and of everything that it spends.
pub(crate) async fn supervise(
    helper: Result<(ChatHandle, String), Refusal>,
    call: CallId,
    post: Post,
    cancel: CancellationToken,
) -> ToolResult {
    let (helper, task) = match helper {
        Ok(started) => started,
        Err(refusal) => return refusal.into(),
    };
    let ended = watch_over(&helper, task, call, &post, &cancel).await;
    helper.close().await;
    let (store, id) = (helper.host().store().clone(), helper.id().clone());
    let activity_summary = || crate::blocking(move || Ok(activity_summary(&store, &id)));
    match ended {
        Ok(Some(report)) => ToolResult::ok(head_and_tail(&report, MAX_REPORT_BYTES)),
        Ok(None) => ToolResult {
            evidence: activity_summary().await.ok().flatten(),
            ..ToolResult::aborted()
        },
        Err(refusal) => ToolResult::error(format!(
            "the helper failed: {}\n{}",
            refusal.message,
            activity_summary().await.ok().flatten().unwrap_or_default()
        )),
    }
}

/// Its last message, or None if it was stopped.
async fn watch_over(
    helper: &ChatHandle,
    task: String,
    call: CallId,
    post: &Post,
    cancel: &CancellationToken,
) -> Result<Option<String>, Refusal> {
    let mut follower = helper.follow(None).await?;
    let message = UserMessage {
        id: new_id(),
        text: task,
        sent: draft::stamp(None),
        time_zone: None,
        attachments: Vec::new(),
    };
    helper
        .mail(Command::Send {
            message,
            mode: Mode::Queue,
        })
        .await?;
    let (mut report, mut counted, mut stopping) = (String::new(), Usage::default(), false);
    loop {
        let event = tokio::select! {
            next = follower.next() => next?.1,
            () = cancel.cancelled(), if !stopping => {
                stopping = true;
                helper.interrupt_or_stop().await;
                continue;
            }
        };
        match event {
            Event::Entries { entries } => entries.into_iter().for_each(|entry| match entry.body {
                Body::Reply { text, .. } if !is_blank(&text) => report = text,
                Body::Call(made) => post.send(Input::Output {
                    call,
                    text: format!("{} {}\n", one_line(&made.name, 64), made.subject),
                }),
                _ => {}
            }),
            Event::View { view } => {
                if view.usage != counted {
                    post.send(Input::HelperUsed {
                        usage: view.usage.since(counted),
                    });
                    counted = view.usage;
                }
                match view
                    .last_turn
                    .filter(|_| view.status == Status::Idle)
                    .map(|turn| (turn.outcome, turn.error))
                {
                    None => {}
                    Some((_, Some(error))) => return Err(error),
                    Some((outcome, None)) => {
                        return Ok((outcome == Outcome::Completed).then_some(report));
                    }
                }
            }
            Event::Delta { .. } | Event::Progress { .. } | Event::Reset => {}
        }
    }
}

/// What a helper's log shows that it did.
pub(crate) fn activity_summary(store: &Store, helper: &ChatId) -> Option<String> {
    let (mut transcript, mut text) = (oda_core::Transcript::default(), String::new());
    codec::read(helper, &store.open(helper).ok()?.reader(), 1, |line| {
        line.event()
            .iter()
            .for_each(|event| transcript.apply(event));
        ControlFlow::Continue(())
    })
    .ok()?;
    for entry in transcript.take() {
        let _ = match entry.body {
            Body::Reply { text: said, .. } if !is_blank(&said) => {
                writeln!(text, "- said: {}", one_line(&said, 400))
            }
            Body::Call(call) => {
                let state = match (
                    call.progress.started_at,
                    call.progress.result.map(|result| result.status),
                ) {
                    (_, Some(CallStatus::Ok)) => "done",
                    (_, Some(CallStatus::Error)) => "failed",
                    (Some(_), _) => "started, outcome unknown",
                    (None, _) => "not run",
                };
                writeln!(
                    text,
                    "- {} {} ({state})",
                    one_line(&call.name, 64),
                    call.subject
                )
            }
            _ => Ok(()),
        };
    }
    Some(match text.as_str() {
        "" => "The helper had done nothing yet.".to_owned(),
        text => format!(
            "What the helper had done:\n{}",
            head_and_tail(text, MAX_EVIDENCE_BYTES)
        ),
    })
}
