//! Embeds Oda's engine, and needs no key: `cargo run --example embed`.
//!
//! The model is scripted, not real. A child process starts a command in a scratch folder and is killed in the middle
//! of it. This process then opens the same chat, finds the command's outcome unknown, and goes on.

use std::error::Error;
use std::path::Path;
use std::process::Command;

use oda_core::{Body, Event};
use oda_host::{ChatHandle, Draft, Host, Options, Paths};
use oda_testkit::{Answer, ScriptedModel, until};

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    // Oda runs this program again to watch over commands, and this is where that takes over.
    oda_host::init();
    let runtime = tokio::runtime::Runtime::new()?;
    if let Some(scratch) = std::env::args().nth(1) {
        return runtime.block_on(work(Path::new(&scratch), "Write the report."));
    }

    let scratch = tempfile::tempdir()?;
    let home = scratch.path().join("home");
    let folder = scratch.path().join("work");
    std::fs::create_dir(&home)?;
    std::fs::create_dir(&folder)?;
    let model = ScriptedModel::start();
    std::fs::write(home.join("config.toml"), model.config(""))?;
    model.then([
        Answer::bash("echo 'first half' > report.txt; sleep 60; echo 'second half' >> report.txt"),
        Answer::say("I cannot tell whether that finished, so I will look.")
            .and_call("read", serde_json::json!({ "path": "report.txt" })),
        Answer::bash("echo 'second half' >> report.txt; cat report.txt"),
        Answer::say("The report is whole, and no part of it was written twice."),
    ]);

    println!("-- The first process, with a scripted model");
    let mut child = Command::new(std::env::current_exe()?)
        .arg(scratch.path())
        .spawn()?;
    until(|| std::fs::read(folder.join("report.txt")).is_ok_and(|report| !report.is_empty()));
    child.kill()?;
    child.wait()?;
    println!("-- It was killed with SIGKILL. The second process opens the chat");
    runtime.block_on(work(scratch.path(), "Check and continue."))
}

async fn work(scratch: &Path, prompt: &str) -> Outcome {
    let host = Host::open(Options::new(Paths::under(scratch.join("home"))))?;
    let chat = host
        .open_or_start(&"report".parse()?, &scratch.join("work"))
        .await?;
    for entry in chat.page(None, 100).await?.entries {
        if let Body::Call(call) = entry.body
            && let Some(result) = call.progress.result
        {
            println!("recovered: {}", result.text);
        }
    }
    let talked = talk(&chat, prompt).await;
    host.shut_down().await;
    talked
}

async fn talk(chat: &ChatHandle, prompt: &str) -> Outcome {
    let mut follower = chat.follow(None).await?;
    chat.send(Draft::new(prompt)).await?;
    loop {
        let (_cursor, event) = follower.next().await?;
        match event {
            Event::Entries { entries } => {
                for entry in entries {
                    print_entry(entry.body);
                }
            }
            Event::Progress { progress, .. } => {
                if let Some(result) = progress.result {
                    println!("result: {}", result.text.trim_end());
                }
            }
            Event::View { view } if !view.is_working() => return Ok(()),
            _ => {}
        }
    }
}

fn print_entry(body: Body) {
    match body {
        Body::User { text, .. } => println!("user: {text}"),
        Body::Reply { text, .. } if !text.is_empty() => println!("scripted model: {text}"),
        Body::Call(call) => println!("call: {} {}", call.name, call.subject),
        _ => {}
    }
}
