//! `oda sessions`.

use std::io::{self, BufWriter};

use oda_core::{ChatId, Command, Mark, Summary, View};
use oda_host::{Format, Host};

use crate::cli::{Named, Sessions};
use crate::current_folder;
use crate::exit::{Ending, Exit, Failure};
use crate::output::{note, say, say_json};

pub async fn run(host: &Host, command: Sessions) -> Ending {
    let obey =
        async |chat: Named, command| host.chat(&chat.id).await?.command(command).await.map(drop);
    match command {
        Sessions::List(form) => list(&host.list().await?, form.json, "There are no chats yet.")?,
        Sessions::Search { text, form } => list(
            &host.search(text).await?,
            form.json,
            "No chat holds that text.",
        )?,
        Sessions::Show { chat, form } if form.json => {
            say_json(&host.chat(&chat.id).await?.view().await?)?
        }
        Sessions::Show { chat, .. } => {
            let chat = host.chat(&chat.id).await?;
            chat.export(Format::Text, BufWriter::new(io::stdout()))
                .await??;
            standing(&chat.view().await?)?;
        }
        Sessions::Export { chat, format } => {
            host.chat(&chat.id)
                .await?
                .export(format, BufWriter::new(io::stdout()))
                .await??
        }
        Sessions::Verify { id: Some(id) } => return verify(host, &id),
        Sessions::Verify { id: None } => {
            return host
                .list()
                .await?
                .iter()
                .try_fold(Exit::Done, |worst, chat| {
                    Ok(worst.max(verify(host, &chat.id)?))
                });
        }
        Sessions::Branch { chat, seq } => say(host.branch(&chat.id, seq).await?.id().as_str())?,
        Sessions::Salvage(chat) => {
            let salvaged = host.salvage(&chat.id, &current_folder()?).await?;
            note(salvaged.report);
            say(salvaged.id.as_str())?;
        }
        Sessions::Rename { chat, title } => obey(chat, Command::Rename { title }).await?,
        Sessions::Archive(chat) => obey(chat, Command::Archive).await?,
        Sessions::Unarchive(chat) => obey(chat, Command::Unarchive).await?,
        Sessions::Delete(chat) => host.delete(&chat.id).await?,
    }
    Ok(Exit::Done)
}

fn list(chats: &[Summary], json: bool, if_none: &str) -> io::Result<()> {
    if json {
        return say_json(&chats);
    }
    if chats.is_empty() {
        note(if_none);
    }
    let (now, width) = (
        oda_host::now() as i64,
        chats
            .iter()
            .map(|chat| chat.id.as_str().len())
            .max()
            .unwrap_or(0),
    );
    let rows = chats.iter().map(|chat| {
        let mark = mark(chat);
        let about = chat.problem.as_ref().map_or_else(
            || format!("{}  ({})", chat.title, chat.cwd),
            ToString::to_string,
        );
        let found = chat
            .found
            .as_ref()
            .map(|found| format!("\n    {}{}{}", found.before, found.text, found.after));
        format!(
            "{:width$}  {:>8}  {mark:9}  {about}{}",
            chat.id,
            ago(now - chat.updated as i64),
            found.unwrap_or_default()
        )
    });
    rows.collect::<Vec<_>>()
        .chunks(256)
        .try_for_each(|rows| say(rows.join("\n")))
}

pub fn mark(chat: &Summary) -> &'static str {
    match chat.mark {
        _ if chat.damaged => "damaged",
        Mark::Idle => "",
        Mark::Working => "working",
        Mark::NeedsYou => "needs you",
        Mark::OnHold => "on hold",
        Mark::Archived => "archived",
    }
}

pub fn ago(elapsed_ms: i64) -> String {
    match elapsed_ms / 60_000 {
        ..1 => "now".to_owned(),
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..1440 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

/// What is still open, after the transcript.
fn standing(view: &View) -> io::Result<()> {
    view.queue
        .iter()
        .try_for_each(|item| say(format!("Waiting: {}", item.text)))?;
    view.goal
        .iter()
        .try_for_each(|goal| say(goal.goal.describe()))?;
    view.notices
        .iter()
        .for_each(|notice| note(notice.to_string()));
    if view.held_elsewhere {
        note("Another copy of Oda is working in this chat.");
    }
    Ok(())
}

fn verify(host: &Host, id: &ChatId) -> Ending {
    match host.store().verify(id) {
        Ok(verified) => {
            say(format!(
                "{id}: {} records, all whole and in order",
                verified.records
            ))?;
            verified
                .notices
                .iter()
                .for_each(|notice| note(notice.to_string()));
            Ok(Exit::Done)
        }
        Err(refusal) => Ok(Failure::from(refusal).report()),
    }
}
