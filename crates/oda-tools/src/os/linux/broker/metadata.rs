//! The calls that change a file's mode, owner, times or attributes. Landlock covers none of them, so
//! none is ever left to the command.

use std::ffi::CString;

use rustix::fs::{self, AtFlags, Mode, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;
use rustix::process::{Gid, Uid};

use super::caller::{Caller, Reply};
use super::files::PathArgument;
use super::locate::{Object, own_path};
use super::write_policy::{Change, WritePolicy};

pub const METADATA_CALLS: &[i64] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

const MAX_ATTRIBUTE_BYTES: u64 = 64 << 10;

enum NewMetadata {
    Mode(Mode),
    Owner(Option<Uid>, Option<Gid>),
    Times(Timestamps),
    Attribute {
        name: CString,
        value: Vec<u8>,
        flags: XattrFlags,
    },
    NoAttribute(CString),
}

pub fn take_call(caller: &Caller, policy: &mut WritePolicy) -> Result<Reply, Errno> {
    let (object, new) = decode(caller)?;
    if let Some(path) = &object.path {
        // `touch /dev/null` and `install x /dev/null` are common, and need nothing done.
        if path == std::path::Path::new("/dev/null") {
            return Ok(Reply::Done);
        }
        policy.check(caller, path, Change::Metadata)?;
    }
    let path = own_path(&object.handle);
    match new {
        NewMetadata::Mode(mode) => fs::chmod(path, mode)?,
        NewMetadata::Owner(user, group) => {
            fs::chownat(&object.handle, "", user, group, AtFlags::EMPTY_PATH)?
        }
        NewMetadata::Times(times) => {
            fs::utimensat(&object.handle, "", &times, AtFlags::EMPTY_PATH)?
        }
        NewMetadata::Attribute { name, value, flags } => fs::setxattr(path, name, &value, flags)?,
        NewMetadata::NoAttribute(name) => fs::removexattr(path, name)?,
    }
    Ok(Reply::Done)
}

fn decode(caller: &Caller) -> Result<(Object, NewMetadata), Errno> {
    let descriptor = || Object::of(caller.handle(caller.integer(0))?);
    let path = |follow| PathArgument::plain(0).object(caller, follow, 0);
    let path_at = |flags: i32| {
        // The calls that set times take a null path for the descriptor itself.
        if caller.arguments[1] == 0 {
            return descriptor();
        }
        PathArgument::at(caller, 0).object(caller, flags & libc::AT_SYMLINK_NOFOLLOW == 0, flags)
    };
    Ok(match caller.call {
        libc::SYS_fchmod => (descriptor()?, mode(caller, 1)),
        libc::SYS_fchmodat => (path_at(0)?, mode(caller, 2)),
        libc::SYS_fchown => (descriptor()?, owner(caller, 1)),
        libc::SYS_fchownat => (path_at(caller.integer(4))?, owner(caller, 2)),
        libc::SYS_utimensat => (path_at(caller.integer(3))?, times(caller, 2, Some(1))?),
        libc::SYS_setxattr => (path(true)?, attribute(caller)?),
        libc::SYS_lsetxattr => (path(false)?, attribute(caller)?),
        libc::SYS_fsetxattr => (descriptor()?, attribute(caller)?),
        libc::SYS_removexattr => (path(true)?, NewMetadata::NoAttribute(caller.text(1)?)),
        libc::SYS_lremovexattr => (path(false)?, NewMetadata::NoAttribute(caller.text(1)?)),
        libc::SYS_fremovexattr => (descriptor()?, NewMetadata::NoAttribute(caller.text(1)?)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (path(true)?, mode(caller, 1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (path(true)?, owner(caller, 1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (path(false)?, owner(caller, 1)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime => (path(true)?, times(caller, 1, None)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utimes => (path(true)?, times(caller, 1, Some(1000))?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat => (path_at(0)?, times(caller, 2, Some(1000))?),
        _ => return Err(Errno::NOSYS),
    })
}

fn mode(caller: &Caller, position: usize) -> NewMetadata {
    NewMetadata::Mode(Mode::from_raw_mode(caller.arguments[position] as u32))
}

/// An id of -1 leaves that part as it is.
fn owner(caller: &Caller, position: usize) -> NewMetadata {
    let id = |position| {
        Some(caller.integer(position))
            .filter(|id| *id != -1)
            .map(i32::cast_unsigned)
    };
    NewMetadata::Owner(
        id(position).map(Uid::from_raw),
        id(position + 1).map(Gid::from_raw),
    )
}

/// Two times, each of seconds and then of fractions that have `fraction_ns`, if the call has those.
fn times(caller: &Caller, position: usize, fraction_ns: Option<i64>) -> Result<NewMetadata, Errno> {
    let address = caller.arguments[position];
    if address == 0 {
        let now = Timespec {
            tv_sec: 0,
            tv_nsec: fs::UTIME_NOW,
        };
        return Ok(NewMetadata::Times(Timestamps {
            last_access: now,
            last_modification: now,
        }));
    }
    let words_per_time = if fraction_ns.is_some() { 2 } else { 1 };
    let bytes = caller.bytes(address, 2 * words_per_time * size_of::<i64>())?;
    let words: Vec<i64> = bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| i64::from_ne_bytes(*word))
        .collect();
    let time = |index: usize| Timespec {
        tv_sec: words[index * words_per_time],
        tv_nsec: fraction_ns.map_or(0, |unit| {
            words[index * words_per_time + 1].saturating_mul(unit)
        }),
    };
    Ok(NewMetadata::Times(Timestamps {
        last_access: time(0),
        last_modification: time(1),
    }))
}

fn attribute(caller: &Caller) -> Result<NewMetadata, Errno> {
    if caller.arguments[3] > MAX_ATTRIBUTE_BYTES {
        return Err(Errno::TOOBIG);
    }
    Ok(NewMetadata::Attribute {
        name: caller.text(1)?,
        value: caller.bytes(caller.arguments[2], caller.arguments[3] as usize)?,
        flags: XattrFlags::from_bits_retain(caller.arguments[4] as u32),
    })
}
