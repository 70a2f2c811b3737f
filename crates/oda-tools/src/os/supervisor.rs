//! The process that forks runners for Oda, and cleans up after a runner or after Oda.

use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, setsid};

use super::tree::{Children, exit, fork};
use super::wire::{self, Outcome, SUPERVISOR_VARIABLE, Setup};
use super::{platform, runner};

/// Never returns in a process that was started as a supervisor. There must be no other thread yet.
pub fn take_over_if_supervisor() {
    if std::env::var_os(SUPERVISOR_VARIABLE).is_none() {
        return;
    }
    // SAFETY: Oda passes two sockets as stdin and stdout, and nothing else in this process uses them.
    let (control, guards) = unsafe { (UnixStream::from_raw_fd(0), UnixStream::from_raw_fd(1)) };
    let result = keep(&control, guards);
    if let Err(error) = &result {
        let _ = wire::send(&control, &Outcome::Err(error.into()));
    }
    exit(result.is_ok())
}

fn keep(control: &UnixStream, guards: UnixStream) -> io::Result<()> {
    setsid()?;
    platform::disown()?;
    reset_signals();
    let (setup, _) = wire::receive::<Setup>(control)?;
    if let Some(sandbox) = &setup.sandbox {
        platform::enter_sandbox(sandbox, guards)?;
    }
    let children = Children::adopt()?;
    wire::send(control, &Outcome::Ok(()))?;
    serve(control, &children);
    children.kill_all(&mut Vec::new());

    Ok(())
}

/// Commands must not inherit what Oda's own parent, such as `nohup`, ignored or blocked.
fn reset_signals() {
    // SAFETY: these calls install no handler, and the set is initialised before it is read.
    unsafe {
        for signal in 1..32 {
            libc::signal(
                signal,
                if signal == libc::SIGPIPE {
                    libc::SIG_IGN
                } else {
                    libc::SIG_DFL
                },
            );
        }
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&raw mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut());
    }
}

/// Forks a runner for each socket that Oda sends, until Oda is gone.
fn serve(control: &UnixStream, children: &Children) {
    // A copy of each socket stays here, so that Oda sees it close only when all of that runner's processes are gone,
    // even if a command killed or stopped the runner.
    let mut runners: Vec<(Pid, UnixStream)> = Vec::new();
    loop {
        let mut sound: Vec<Pid> = runners.iter().map(|(runner, _)| *runner).collect();
        let mut orphans = false;
        children.reap(|child, status| {
            orphans |= status.exit_status() != Some(0);
            sound.retain(|&runner| runner != child);
        });
        while orphans {
            let before = sound.len();
            children.kill_all(&mut sound);
            orphans = sound.len() < before;
        }
        runners.retain(|(runner, _)| sound.contains(runner));

        if children.wait(Some(control), None) {
            let Ok((_, mut sockets)) = wire::receive_start(control, &mut [0]) else {
                return;
            };
            let Some(socket) = sockets.pop().map(UnixStream::from) else {
                continue;
            };
            match fork() {
                Ok(Some(runner)) => runners.push((runner, socket)),
                Ok(None) => {
                    drop(runners);
                    // SAFETY: this process never returns to the owner of `control`. Oda must see it close with the supervisor.
                    unsafe { libc::dup2(2, 0) };
                    let _ = runner::serve(&socket);
                    exit(true)
                }
                Err(error) => drop(wire::send(&socket, &wire::Report::Failed((&error).into()))),
            }
        }
    }
}
