//! One chat's tools, as the host sees them.

use std::io;
use std::sync::{Arc, LazyLock, Mutex};

use oda_core::text::{head_and_tail, one_line};
use oda_core::{
    Approval, Code, FileChange, Hash, Permissions, Preflight, Refusal, ToolResult, ToolSpec,
    parse_arguments,
};
use tokio_util::sync::CancellationToken;

use crate::changes::Changes;
use crate::files::{Read, Write};
use crate::mcp::{McpCall, Servers};
use crate::search::Search;
use crate::shell::{Bash, Jobs, JobsArguments};
use crate::workspace::Workspace;
use crate::{Options, instructions, lock};

const MAX_NOTICES: usize = 20;
const MAX_RESULT_BYTES: usize = 80_000;

static BUILT_IN: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../prompts/tools.json")).expect("a test reads this file")
});

/// What a turn starts with.
#[derive(Clone, Debug, PartialEq)]
pub struct Prepared {
    /// The same in every mode, and in a stable order.
    pub tools: Vec<ToolSpec>,
    /// `AGENTS.md` files and the list of skills, ready for the model.
    pub instructions: Option<String>,
    pub notices: Vec<Refusal>,
}

pub struct Access<'a> {
    pub permissions: Permissions,
    /// The user allowed what planning this call asked for.
    pub approved: bool,
    /// The hash in the last `SeenFile` for a path.
    pub seen: &'a dyn Fn(&str) -> Option<Hash>,
}

impl Access<'_> {
    pub(crate) fn require(&self, approval: Approval) -> Result<(), Halt> {
        if self.approved {
            Ok(())
        } else {
            Err(Halt::Ask(approval))
        }
    }
}

/// Why planning gave no action.
pub(crate) enum Halt {
    Ask(Approval),
    Done(ToolResult),
}

impl From<ToolResult> for Halt {
    fn from(result: ToolResult) -> Self {
        Self::Done(result)
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Done(ToolResult::error(error))
    }
}

/// A call that has been planned and may run.
pub struct Action {
    work: Work,
    permissions: Permissions,
}

enum Work {
    Bash(Bash),
    Read(Read),
    Write(Write),
    Search(Box<Search>),
    Jobs(JobsArguments),
    Mcp(McpCall),
}

/// Dropping it ends the chat's jobs and MCP servers.
pub struct Toolbox {
    workspace: Arc<Workspace>,
    jobs: Arc<Jobs>,
    changes: Arc<Changes>,
    servers: Servers,
    /// The last question, with the name and arguments of its call.
    asked: Mutex<Option<(String, String, Approval)>>,
}

impl Toolbox {
    /// Does no I/O and needs no runtime.
    pub fn new(options: Options) -> Self {
        let workspace = Arc::new(Workspace::new(options));
        let (jobs, changes) = (
            Jobs::new(workspace.clone()).into(),
            Changes::new(workspace.clone()).into(),
        );
        Self {
            servers: Servers::new(&workspace),
            jobs,
            changes,
            workspace,
            asked: None.into(),
        }
    }

    /// From now on, `secret` is scrubbed from every result, live output, diff and stored output.
    pub fn hide(&self, secret: &str) {
        self.workspace.secrets.add(secret);
    }

    /// Call it at each turn's start. It may be dropped midway.
    pub async fn prepare(&self, permissions: Permissions) -> Prepared {
        self.workspace.forget_guards();
        let (served, mut problems) = self.servers.prepare(permissions).await;
        if let Some(cause) = self
            .workspace
            .sandbox_failure()
            .filter(|_| permissions != Permissions::Full)
        {
            problems.push(format!(
                "There is no sandbox: {cause}. Every command asks for approval."
            ));
        }
        let instructions = instructions::gather(&self.workspace, &mut problems);
        let notice =
            |problem| Refusal::new(Code::ToolsUnavailable, self.workspace.secrets.text(problem));
        Prepared {
            tools: BUILT_IN.iter().cloned().chain(served).collect(),
            instructions,
            notices: problems.into_iter().take(MAX_NOTICES).map(notice).collect(),
        }
    }

    /// Looks at a call without acting on it. It may block for some milliseconds, as when it starts the sandbox.
    pub fn plan(
        &self,
        name: &str,
        arguments: &str,
        access: &Access,
    ) -> (Preflight, Option<Action>) {
        match self.plan_as_asked(name, arguments, access) {
            Ok(work) => {
                let intent = if let Work::Write(write) = &work {
                    Some(write.intent())
                } else {
                    None
                };
                (
                    Preflight::Run(intent),
                    Some(Action {
                        work,
                        permissions: access.permissions,
                    }),
                )
            }
            Err(Halt::Ask(approval)) => {
                *lock(&self.asked) =
                    Some((name.to_owned(), arguments.to_owned(), approval.clone()));
                (Preflight::Ask(approval), None)
            }
            Err(Halt::Done(result)) => (Preflight::Done(self.scrubbed(result)), None),
        }
    }

    /// While the user thinks, a job can point a link elsewhere. An approval holds only for what was shown.
    fn plan_as_asked(&self, name: &str, arguments: &str, access: &Access) -> Result<Work, Halt> {
        let asked = lock(&self.asked)
            .take_if(|asked| access.approved && asked.0 == name && asked.1 == arguments);
        let work = self.plan_work(name, arguments, access)?;
        match (&work, asked) {
            (Work::Write(write), Some((_, _, shown))) if write.approval().is_some_and(|now| *now != shown) => {
                Err(ToolResult::error("the path now leads to another file than the approved one. Nothing was written.")
                    .into())
            }
            _ => Ok(work),
        }
    }

    fn plan_work(&self, name: &str, arguments: &str, access: &Access) -> Result<Work, Halt> {
        let workspace = &self.workspace;
        Ok(match name {
            "bash" => Work::Bash(Bash::plan(parse_arguments(arguments)?, workspace, access)?),
            "read" => Work::Read(Read::plan(parse_arguments(arguments)?, workspace, access)?),
            "write" => Work::Write(Write::plan_write(
                parse_arguments(arguments)?,
                workspace,
                access,
            )?),
            "edit" => Work::Write(Write::plan_edit(
                parse_arguments(arguments)?,
                workspace,
                access,
            )?),
            "grep" => Work::Search(
                Search::plan_grep(parse_arguments(arguments)?, workspace, access)?.into(),
            ),
            "glob" => Work::Search(
                Search::plan_glob(parse_arguments(arguments)?, workspace, access)?.into(),
            ),
            "jobs" => Work::Jobs(parse_arguments(arguments)?),
            _ => {
                let unknown = || {
                    ToolResult::error(format!(
                        "there is no tool named \"{}\"",
                        one_line(name, 100)
                    ))
                };
                Work::Mcp(
                    self.servers
                        .plan(name, arguments, access)
                        .ok_or_else(unknown)??,
                )
            }
        })
    }

    /// When cancelled, it returns `ToolResult::aborted()` once the action's processes are gone, or the real result
    /// if the action had finished. `output` gets a command's output in paced and capped pieces.
    pub async fn run(
        &self,
        action: Action,
        cancel: CancellationToken,
        output: &(dyn Fn(String) + Sync),
    ) -> ToolResult {
        if matches!(action.work, Work::Bash(_) | Work::Write(_) | Work::Mcp(_)) {
            cancel
                .run_until_cancelled(self.changes.begin(action.permissions))
                .await;
        }
        if cancel.is_cancelled() {
            return ToolResult::aborted();
        }
        let (workspace, changes) = (self.workspace.clone(), self.changes.clone());
        self.scrubbed(match action.work {
            Work::Bash(bash) => bash.run(&workspace, &self.jobs, &cancel, output).await,
            Work::Read(read) => {
                looking(cancel.clone(), move || read.run(&workspace, &cancel)).await
            }
            Work::Write(write) => blocking(move || write.run(&workspace, &changes)).await,
            Work::Search(search) => {
                looking(cancel.clone(), move || {
                    search.run(&workspace.secrets, &cancel)
                })
                .await
            }
            Work::Jobs(arguments) => self.jobs.run(arguments, &cancel).await,
            Work::Mcp(call) => call.run(action.permissions, &cancel).await,
        })
    }

    /// Tools scrub what they cut before they cut it. This covers the rest, such as names and errors.
    fn scrubbed(&self, result: ToolResult) -> ToolResult {
        let text = self.workspace.secrets.text(&result.text);
        ToolResult {
            text: head_and_tail(&text, MAX_RESULT_BYTES).into_owned(),
            ..result
        }
    }

    /// What changed since the last call of this: by `write` and `edit`, and in a git repository by anything.
    pub async fn changes(&self) -> Vec<FileChange> {
        self.changes.take().await
    }

    /// The start and the end of a job's output.
    pub fn job_output(&self, id: u32) -> Option<String> {
        self.jobs.output(id)
    }

    /// False if no such job is running. `on_jobs` tells when it is gone.
    pub fn end_job(&self, id: u32) -> bool {
        self.jobs.end(id)
    }

    /// Ends jobs and MCP servers, waits until they are gone, and removes the private `TMPDIR`.
    pub async fn shutdown(&self) {
        let jobs = self.jobs.end_all();
        self.servers.shutdown().await;
        for gone in jobs {
            gone.cancelled().await;
        }
        let _ = tokio::task::spawn_blocking(self.workspace.close()).await;
    }
}

impl Drop for Toolbox {
    fn drop(&mut self) {
        self.jobs.end_all();
        drop(self.workspace.close());
    }
}

/// Runs a tool's blocking part off the runtime.
async fn blocking(work: impl FnOnce() -> ToolResult + Send + 'static) -> ToolResult {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| ToolResult::error(format!("the tool failed: {error}")))
}

/// Work that changes nothing is not waited for after a Stop: it may be stuck on a slow disk or a pipe.
async fn looking(
    cancel: CancellationToken,
    work: impl FnOnce() -> ToolResult + Send + 'static,
) -> ToolResult {
    cancel
        .run_until_cancelled(blocking(work))
        .await
        .unwrap_or_else(ToolResult::aborted)
}
