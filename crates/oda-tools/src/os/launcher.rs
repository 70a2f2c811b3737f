//! Oda's end of a supervisor and of its runners.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest, Lines};

use super::platform;
use super::wire::{
    self, Failure, Guards, Outcome, Report, SUPERVISOR_NAME, SUPERVISOR_VARIABLE, Sandbox, Setup,
    Spawn,
};
use crate::{Variables, lock};

/// A supervisor answers within milliseconds, unless the system is in trouble.
const PATIENCE: Duration = Duration::from_secs(10);

type Runner = Lines<BufReader<tokio::net::UnixStream>>;

pub enum StartError {
    /// The system does not allow a sandbox, for this reason.
    Refused(String),
    Failed(io::Error),
}

/// Starts programs, all under the same confinement. Dropping it ends them.
pub struct Launcher {
    control: UnixStream,
    guards: Mutex<UnixStream>,
    supervisor: Mutex<Option<Child>>,
    idle: Mutex<Option<Runner>>,
}

impl Launcher {
    /// Blocks for a few milliseconds. The supervisor and its programs get `variables` and no others.
    pub fn start(sandbox: Option<Sandbox>, variables: &Variables) -> Result<Self, StartError> {
        /// Once a sandbox has started, no later failure shows that this machine can have none.
        static SANDBOX_HAS_STARTED: AtomicBool = AtomicBool::new(false);
        let is_sandbox = sandbox.is_some();
        let launcher = Self::start_supervisor(variables).map_err(StartError::Failed)?;
        match ask(&launcher.control, &Setup { sandbox }).map_err(StartError::Failed)? {
            Ok(()) => {
                SANDBOX_HAS_STARTED.fetch_or(is_sandbox, Ordering::Relaxed);
                Ok(launcher)
            }
            Err(Failure::Other(cause))
                if is_sandbox && !SANDBOX_HAS_STARTED.load(Ordering::Relaxed) =>
            {
                Err(StartError::Refused(cause))
            }
            Err(failure) => Err(StartError::Failed(failure.into())),
        }
    }

    fn start_supervisor(variables: &Variables) -> io::Result<Self> {
        let ((control, their_control), (guards, their_guards)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        control.set_read_timeout(Some(PATIENCE))?;
        guards.set_read_timeout(Some(PATIENCE))?;
        let mut command = Command::new(platform::own_program()?);
        command.env_clear().envs(variables.iter());
        command
            .arg0(SUPERVISOR_NAME)
            .env(SUPERVISOR_VARIABLE, "1")
            .current_dir("/")
            .stderr(Stdio::null());
        let supervisor = command
            .stdin(OwnedFd::from(their_control))
            .stdout(OwnedFd::from(their_guards))
            .spawn()?;
        drop(command);
        let launcher = Self {
            control,
            guards: guards.into(),
            supervisor: Some(supervisor).into(),
            idle: None.into(),
        };

        Ok(launcher)
    }

    /// Adds to the sandbox's exceptions, for running programs too. Blocks briefly.
    pub fn guard(&self, guards: &Guards) -> io::Result<()> {
        Ok(ask(&lock(&self.guards), guards)??)
    }

    pub fn is_alive(&self) -> bool {
        lock(&self.supervisor)
            .as_mut()
            .is_some_and(|supervisor| matches!(supervisor.try_wait(), Ok(None)))
    }

    pub async fn spawn(
        self: &Arc<Self>,
        spawn: &Spawn,
        streams: [BorrowedFd<'_>; 3],
    ) -> io::Result<Process> {
        let request = wire::encode(spawn)?;
        let idle = lock(&self.idle).take();
        // An idle runner may have been killed by a command.
        if let Some(mut runner) = idle
            && deliver(&mut runner, &request, &streams).await.is_ok()
        {
            return Ok(Process {
                launcher: self.clone(),
                runner: Some(runner),
            });
        }
        let (ours, theirs) = UnixStream::pair()?;
        wire::send_start(&self.control, &[0], &[theirs.as_fd()])?;
        drop(theirs);
        ours.set_nonblocking(true)?;
        let mut runner =
            BufReader::with_capacity(256, tokio::net::UnixStream::from_std(ours)?).lines();
        deliver(&mut runner, &request, &streams).await?;
        Ok(Process {
            launcher: self.clone(),
            runner: Some(runner),
        })
    }

    /// Has the supervisor end all programs, without waiting for it.
    pub fn close(&self) {
        let _ = self.control.shutdown(Shutdown::Both);
        let _ = lock(&self.guards).shutdown(Shutdown::Both);
    }

    /// Blocks until the supervisor, which must have been closed, and all programs are gone.
    pub fn wait(&self) {
        let supervisor = lock(&self.supervisor).take();
        let _ = supervisor.map(|mut supervisor| supervisor.wait());
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.close();
        if let Some(mut supervisor) = lock(&self.supervisor).take() {
            let _ = std::thread::Builder::new().spawn(move || supervisor.wait());
        }
    }
}

fn ask(socket: &UnixStream, message: &impl serde::Serialize) -> io::Result<Outcome> {
    wire::send(socket, message)?;
    Ok(wire::receive(socket)?.0)
}

async fn deliver(
    runner: &mut Runner,
    request: &[u8],
    streams: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let socket = runner.get_mut().get_mut();
    let sent = socket
        .async_io(Interest::WRITABLE, || {
            wire::send_start(&*socket, request, streams)
        })
        .await?;
    socket.write_all(&request[sent..]).await
}

pub struct Exit {
    /// As a shell gives it: 128 plus the number of a fatal signal.
    pub code: i32,
    /// Whether the program left no process running.
    pub alone: bool,
}

/// A program and all that it starts. Dropping it ends them.
pub struct Process {
    launcher: Arc<Launcher>,
    /// None once every process is gone.
    runner: Option<Runner>,
}

impl Process {
    /// Waits for the program itself to end. Cancel safe.
    pub async fn exit(&mut self) -> io::Result<Exit> {
        match self.report().await {
            Some(Report::Exited { code, alone }) => Ok(Exit { code, alone }),
            Some(Report::Failed(failure)) => Err(failure.into()),
            _ => Err(io::Error::other(
                "the process that watched over it was killed, so it was ended",
            )),
        }
    }

    /// Waits until no process is left. Cancel safe.
    pub async fn gone(&mut self) {
        while self.report().await.is_some() {}
    }

    /// Ends every process, and waits until they are gone.
    pub async fn end(&mut self) {
        if let Some(mut runner) = self.runner.take() {
            let _ = runner.get_mut().get_mut().shutdown().await;
            let closed = async { while let Ok(Some(_)) = runner.next_line().await {} };
            let _ = tokio::time::timeout(PATIENCE, closed).await;
        }
    }

    async fn report(&mut self) -> Option<Report> {
        let line = self.runner.as_mut()?.next_line().await.ok().flatten();
        let report = line.and_then(|line| serde_json::from_str(&line).ok());
        match report {
            Some(Report::Exited { alone: false, .. }) => {}
            Some(_) => *lock(&self.launcher.idle) = self.runner.take(),
            None => self.runner = None,
        }
        report
    }
}
