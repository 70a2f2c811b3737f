//! Commands that go on in the background, and the `jobs` tool.

use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use oda_core::text::{one_line, shorten};
use oda_core::{Job, ToolResult};
use serde::Deserialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Capture, Pipe, seconds, until, with_note};
use crate::lock;
use crate::os::Process;
use crate::workspace::Workspace;

const MAX_RUNNING: usize = 16;

/// Beyond this, the oldest job that has ended is forgotten.
const MAX_LISTED: usize = 32;

#[derive(Deserialize)]
pub struct JobsArguments {
    action: Verb,
    id: Option<u32>,
    wait: Option<f64>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Verb {
    List,
    Read,
    End,
}

/// A command that has been started.
pub struct StartedCommand {
    pub process: Process,
    pub pipe: Pipe,
    pub deadline: Option<Instant>,
    /// Set once its shell has exited.
    pub code: Option<i32>,
}

struct Entry {
    job: Job,
    output: Arc<Mutex<Capture>>,
    /// How much of the output the model has been given.
    read: u64,
    stop: CancellationToken,
    gone: CancellationToken,
}

pub struct Jobs {
    workspace: Arc<Workspace>,
    entries: Mutex<Vec<Entry>>,
}

impl Jobs {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        Self {
            workspace,
            entries: Mutex::default(),
        }
    }

    pub fn are_full(&self) -> bool {
        lock(&self.entries)
            .iter()
            .filter(|entry| entry.job.ended.is_none())
            .count()
            >= MAX_RUNNING
    }

    /// Reports under the lock, so that lists arrive in the order in which they were true.
    fn change<T>(&self, change: impl FnOnce(&mut Vec<Entry>) -> T) -> T {
        let mut entries = lock(&self.entries);
        let result = change(&mut entries);
        (self.workspace.options.on_jobs)(entries.iter().map(|entry| entry.job.clone()).collect());
        result
    }

    fn with<T>(&self, id: u32, look: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        lock(&self.entries)
            .iter_mut()
            .find(|entry| entry.job.id == id)
            .map(look)
    }

    pub fn add(self: &Arc<Self>, command: &str, running: StartedCommand, output: Capture) -> u32 {
        let command = shorten(&self.workspace.secrets.text(command), 1000).into_owned();
        let started_at = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |time| time.as_millis() as u64);
        let (output, stop, gone) = (
            Arc::new(Mutex::new(output)),
            CancellationToken::new(),
            CancellationToken::new(),
        );
        let id = self.change(|entries| {
            let id = entries.last().map_or(1, |entry| entry.job.id + 1);
            let oldest = entries.iter().position(|entry| entry.job.ended.is_some());
            if let Some(oldest) = oldest.filter(|_| entries.len() >= MAX_LISTED) {
                entries.remove(oldest);
            }
            let job = Job {
                id,
                command,
                started_at,
                ended: None,
            };
            entries.push(Entry {
                job,
                output: output.clone(),
                read: 0,
                stop: stop.clone(),
                gone: gone.clone(),
            });
            id
        });
        let jobs = self.clone();
        tokio::spawn(async move {
            let _gone = gone.drop_guard();
            let how = follow(running, &output, &stop).await;
            jobs.workspace.sweep();
            jobs.change(|entries| {
                let entry = entries.iter_mut().find(|entry| entry.job.id == id);
                entry.map(|entry| entry.job.ended = Some(how))
            });
        });
        id
    }

    pub fn output(&self, id: u32) -> Option<String> {
        self.with(id, |entry| lock(&entry.output).excerpt(0))
    }

    /// False if there is no such job, or it has ended.
    pub fn end(&self, id: u32) -> bool {
        self.with(id, |entry| {
            entry.job.ended.is_none().then(|| entry.stop.cancel())
        })
        .flatten()
        .is_some()
    }

    /// Tells every job to end, and returns a token for each that is cancelled when it is gone.
    pub fn end_all(&self) -> Vec<CancellationToken> {
        lock(&self.entries)
            .iter()
            .inspect(|entry| entry.stop.cancel())
            .map(|entry| entry.gone.clone())
            .collect()
    }

    pub async fn run(&self, arguments: JobsArguments, cancel: &CancellationToken) -> ToolResult {
        let state = |job: &Job| {
            format!(
                "Job {}: {}",
                job.id,
                job.ended.as_deref().unwrap_or("running")
            )
        };
        if arguments.action == Verb::List {
            let line = |entry: &Entry| {
                format!(
                    "{}: {}",
                    state(&entry.job),
                    one_line(&entry.job.command, 200)
                )
            };
            let lines: Vec<String> = lock(&self.entries).iter().map(line).collect();
            return ToolResult::ok(if lines.is_empty() {
                "There are no jobs.".to_owned()
            } else {
                lines.join("\n")
            });
        }
        let missing = || {
            ToolResult::error("there is no job with that id; jobs do not outlast a restart of Oda")
        };
        let id = arguments.id.unwrap_or(0);
        let Some(gone) = self.with(id, |entry| entry.gone.clone()) else {
            return missing();
        };
        match (arguments.action, seconds(arguments.wait)) {
            (Verb::End, _) => {
                self.end(id);
                gone.cancelled().await;
            }
            (_, Ok(Some(wait))) => {
                if cancel
                    .run_until_cancelled(tokio::time::timeout(wait, gone.cancelled()))
                    .await
                    .is_none()
                {
                    return ToolResult::aborted();
                }
            }
            (_, Ok(None)) => {}
            (_, Err(error)) => return error,
        }
        let news = self.with(id, |entry| {
            let output = lock(&entry.output);
            (
                output.text_from(std::mem::replace(&mut entry.read, output.total())),
                state(&entry.job),
            )
        });
        let Some((text, state)) = news else {
            return missing();
        };
        let text = text.await;
        ToolResult::ok(with_note(
            if text.is_empty() {
                "(no new output)".into()
            } else {
                text
            },
            &format!("[{state}]"),
        ))
    }
}

/// Collects a job's output until its last process is gone, and says how it ended.
async fn follow(
    running: StartedCommand,
    output: &Mutex<Capture>,
    stop: &CancellationToken,
) -> String {
    let StartedCommand {
        mut process,
        mut pipe,
        deadline,
        code,
    } = running;
    let how = {
        let mut over = std::pin::pin!(async {
            let code = match code {
                Some(code) => Ok(code),
                None => process.exit().await.map(|exit| exit.code),
            };
            process.gone().await;
            code.map_or_else(
                |error| error.to_string(),
                |code| format!("exit code {code}"),
            )
        });
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break "stopped".to_owned(),
                how = &mut over => break how,
                () = until(deadline) => break "timed out".to_owned(),
                bytes = pipe.next() => lock(output).push(bytes),
            }
        }
    };
    process.end().await;
    let mut output = lock(output);
    pipe.drain(|bytes| output.push(bytes));
    output.finish();
    how
}
