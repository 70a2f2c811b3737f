//! Unix systems other than Linux: no sandbox, and a command's processes are found by their group alone.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::fs::OFlags;
use rustix::net::SendFlags;

use super::tree::Listed;
use super::wire::Sandbox;

pub const LISTS_PROCESSES: bool = false;
pub const SEND_FLAGS: SendFlags = SendFlags::empty();
pub const TRAVERSE: OFlags = OFlags::RDONLY;

pub fn sandbox_means() -> Result<String, String> {
    Err("Oda has a sandbox only on Linux".to_owned())
}

pub fn enter_sandbox(_: &Sandbox, _: UnixStream) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}

pub fn disown() -> io::Result<()> {
    for descriptor in 3..1024 {
        // SAFETY: a supervisor has opened nothing yet.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}

pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub fn processes() -> Vec<Listed> {
    Vec::new()
}
