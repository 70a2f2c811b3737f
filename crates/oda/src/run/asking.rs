//! Approvals and the model's questions, asked on the terminal.

use std::collections::HashMap;

use oda_core::{Answer, Approval, Asking, Body, CallId, Command, Entry, Question, View};
use oda_host::ChatHandle;

use crate::hidden::{Change, visible};
use crate::output::{ask, note};

#[derive(Default)]
pub struct Asker {
    asked: Option<CallId>,
    /// Of the last step's calls.
    changes: HashMap<CallId, Change>,
}

impl Asker {
    pub fn see(&mut self, entries: &[Entry]) {
        for entry in entries {
            match &entry.body {
                Body::Reply {
                    streaming: true, ..
                } => self.changes.clear(),
                Body::Call(call) => self
                    .changes
                    .extend(Change::of(call).map(|change| (call.call, change))),
                _ => {}
            }
        }
    }

    /// Puts the view's question to the user once, without holding up the events or Ctrl-C.
    pub fn ask(&mut self, chat: &ChatHandle, view: &View) {
        let Some(Asking { call, question }) = view
            .asking
            .clone()
            .filter(|asking| self.asked != Some(asking.call))
        else {
            return;
        };
        self.asked = Some(call);
        let (chat, change) = (chat.clone(), self.changes.remove(&call));
        tokio::spawn(async move {
            let answer = tokio::task::spawn_blocking(move || put(&question, change))
                .await
                .ok()
                .flatten()
                .unwrap_or(Answer::Refuse);
            if let Err(refusal) = chat.command(Command::Answer { call, answer }).await {
                note(refusal.to_string());
            }
        });
    }
}

/// None if the user gives no answer.
fn put(question: &Question, change: Option<Change>) -> Option<Answer> {
    let exact = |lead: &str, text: &str| {
        text.split_terminator('\n')
            .for_each(|line| note(format!("{lead}{}", visible(line))))
    };
    match question {
        Question::Approval(approval) => {
            note(format!(
                "Oda asks to go beyond its permissions: {}",
                approval.reason
            ));
            exact("  │ ", &approval.action);
            if let Some(change) = change {
                exact("  - ", &change.old_string);
                exact("  + ", &change.new_string);
                change.remark().into_iter().for_each(note);
            }
            choices(approval)
                .iter()
                .for_each(|(key, does)| note(format!("  {key}  {does}")));
        }
        Question::Open { text, options } => {
            note(text);
            options
                .iter()
                .enumerate()
                .for_each(|(index, option)| note(format!("{:3}  {option}", index + 1)));
        }
    }
    ask(">")
        .ok()?
        .filter(|line| !line.is_empty())
        .map(|line| answer(question, &line))
}

/// What can be typed to an approval, and what each does. The count warns of lines that have scrolled away.
pub fn choices(approval: &Approval) -> [(&'static str, String); 3] {
    let lines = approval.action.lines().count();
    let once = if lines > 1 {
        format!("allow once (all {lines} lines)")
    } else {
        "allow once".to_owned()
    };
    [
        ("y", once),
        (
            "a",
            format!("allow for this chat: {}", visible(&approval.scope)),
        ),
        ("n", "refuse".to_owned()),
    ]
}

/// What typed words mean as the answer to `question`.
pub fn answer(question: &Question, typed: &str) -> Answer {
    let typed = typed.trim();
    match (question, typed.to_lowercase().as_str()) {
        (Question::Approval(_), "y" | "yes") => Answer::AllowOnce,
        (Question::Approval(_), "a" | "always") => Answer::AllowForChat,
        (Question::Approval(_), "n" | "no") => Answer::Refuse,
        (Question::Approval(_), _) => Answer::Text {
            text: typed.to_owned(),
        },
        (Question::Open { options, .. }, number) => {
            let chosen = number
                .parse::<usize>()
                .ok()
                .and_then(|number| options.get(number.checked_sub(1)?));
            Answer::Text {
                text: chosen.map_or(typed, String::as_str).to_owned(),
            }
        }
    }
}
