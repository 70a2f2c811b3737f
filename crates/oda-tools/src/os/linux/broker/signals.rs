//! Keeps signals inside the sandbox, where neither a namespace nor Landlock does.

use rustix::io::Errno;
use rustix::process::getpid;

use super::caller::Reply;
use crate::os::platform::processes::process;
use crate::os::tree::descendants;

/// Each names its target in its first argument.
pub const SIGNAL_CALLS: &[i64] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];

/// Deeper than any real tree of processes.
const MAX_ANCESTORS: usize = 4096;

/// `target` is as for `kill`. It is a number in a register, so the command cannot change it.
pub fn check_target(target: i32) -> Result<Reply, Errno> {
    match target {
        // A group never reaches beyond its session, and each runner has a session of its own.
        0 => Ok(Reply::GoOn),
        -1 => Err(Errno::PERM),
        ..-1 => {
            let is_ours = descendants(&[])
                .iter()
                .any(|process| -process.group.as_raw_nonzero().get() == target);
            if is_ours {
                Ok(Reply::GoOn)
            } else {
                Err(Errno::SRCH)
            }
        }
        1.. => check_descendant(target),
    }
}

fn check_descendant(target: i32) -> Result<Reply, Errno> {
    let mut parent = process(target).ok_or(Errno::SRCH)?.parent;
    for _ in 0..MAX_ANCESTORS {
        if parent == getpid() {
            return Ok(Reply::GoOn);
        }
        parent = process(parent.as_raw_nonzero().get())
            .ok_or(Errno::PERM)?
            .parent;
    }
    Err(Errno::PERM)
}
