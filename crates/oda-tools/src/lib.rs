//! Oda's tools: the shell with its sandbox and jobs, files, search, the user's instructions and MCP.
//!
//! Nothing here touches a chat's log. A call is first planned, which says what it would do or needs to ask, and is
//! run only after the host has saved that.

#![allow(
    clippy::result_large_err,
    reason = "the error is a call's result, made at most once"
)]

mod changes;
mod files;
mod instructions;
mod mcp;
mod media;
mod options;
mod os;
mod policy;
mod search;
mod secrets;
mod shell;
mod toolbox;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use files::evidence;
pub use media::{Media, classify_media};
pub use options::{McpConfig, Options, SandboxConfig};
pub use search::find_paths;
pub use toolbox::{Access, Action, Prepared, Toolbox};
pub use workspace::sandbox_status;

/// Call this first in `main`, before any thread starts. Oda executes its own program again to watch over commands,
/// and in that process this never returns.
pub fn init() {
    os::take_over_if_supervisor();
}

/// No lock in this crate guards a change of several steps, so a panic elsewhere leaves the value usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
