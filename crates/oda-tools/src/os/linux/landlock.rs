//! Landlock, in three layers: the broker's, the commands', and each runner's.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetStatus, Scope, path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};

use crate::os::sandbox::Reach;
use crate::os::{Isolation, Sandbox};

/// Before this version, no file could be moved to another folder.
const OLDEST_ABI: i64 = 2;
/// From this version on, Landlock keeps signals inside the sandbox.
const SIGNAL_ABI: i64 = 6;

pub const HARMLESS_DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];

pub fn abi() -> i64 {
    // SAFETY: with the flag that asks for the version, no memory is read.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            1_u32,
        )
    }
}

pub fn check_version() -> io::Result<()> {
    if abi() < OLDEST_ABI {
        return Err(io::Error::other(
            "it needs Linux 5.19 or later with Landlock turned on",
        ));
    }
    Ok(())
}

pub fn scopes_signals() -> bool {
    abi() >= SIGNAL_ABI
}

fn changes() -> BitFlags<AccessFs> {
    AccessFs::from_write(ABI::V3)
}

/// Whatever the broker is talked into, it can write only where commands may.
pub fn confine_broker(sandbox: &Sandbox) -> io::Result<()> {
    let places = sandbox
        .writable
        .iter()
        .chain(&sandbox.checkout)
        .map(PathBuf::as_path);
    let ruleset = || {
        Ruleset::default()
            .handle_access(changes())?
            .create()?
            .add_rules(path_beneath_rules(
                places.chain([Path::new("/dev")]),
                changes(),
            ))
    };
    enforce(ruleset())
}

/// By themselves, commands can write only to devices. The broker makes every other change for them.
pub fn confine_commands(sandbox: &Sandbox) -> io::Result<()> {
    let mut places = usable_devices(sandbox);
    if sandbox.isolation == Isolation::Namespaces {
        places.push("/dev".into());
    }
    let ruleset = || {
        Ruleset::default()
            .handle_access(changes())?
            .scope(Scope::Signal)?
            .create()?
            .add_rules(path_beneath_rules(places, changes()))
    };
    enforce(ruleset())
}

fn usable_devices(sandbox: &Sandbox) -> Vec<PathBuf> {
    let is_device = |path: &&PathBuf| path.starts_with("/dev") && !path.starts_with("/dev/shm");
    let granted = sandbox.writable.iter().filter(is_device).cloned();
    HARMLESS_DEVICES
        .iter()
        .map(PathBuf::from)
        .chain(granted)
        .collect()
}

/// Landlock can only allow, so this allows reading everything beside the hidden paths. That also
/// covers a secret that is made or replaced later. A harmless file that appears beside one needs a
/// new runner, which is why this layer is the runner's.
pub fn hide_secrets(sandbox: &Sandbox) -> io::Result<()> {
    let mut readable = sandbox.shown.clone();
    let mut closed = sandbox.hidden.clone();
    let own_places = sandbox.writable.iter().chain(&sandbox.checkout).cloned();
    if sandbox.isolation == Isolation::Namespaces {
        // New files must be readable in these. What is hidden inside them is covered by mounts.
        readable.extend(own_places);
        readable.extend(
            sandbox
                .overlays
                .iter()
                .map(|overlay| overlay.folder.clone()),
        );
        readable.push("/dev".into());
    } else {
        // In a place that holds a secret, the broker opens new files for reading too.
        readable.extend(
            own_places.filter(|place| !closed.iter().any(|hidden| hidden.starts_with(place))),
        );
        // The user's terminals and disks are there.
        closed.push("/dev".into());
        readable.extend(usable_devices(sandbox));
        if !closed.iter().any(|hidden| hidden.starts_with("/dev/shm")) {
            readable.push("/dev/shm".into());
        }
    }
    let mut beside = Vec::new();
    list_beside(Path::new("/"), &closed, &readable, &mut beside);
    readable.extend(
        beside
            .into_iter()
            .filter(|path| sandbox.reach(path) != Reach::Hidden),
    );

    // Any layer forbids moving files between folders unless it says otherwise.
    let ruleset = || {
        let mut ruleset = Ruleset::default()
            .handle_access(AccessFs::ReadFile | AccessFs::Refer)?
            .create()?;
        ruleset = ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?;
        for path in readable {
            // A link is not followed, as it may lead to a secret. Its target has a rule of its own.
            if let Ok(entry) = rustix::fs::open(
                &path,
                OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
                Mode::empty(),
            ) {
                ruleset = ruleset.add_rule(PathBeneath::new(entry, AccessFs::ReadFile))?;
            }
        }
        Ok(ruleset)
    };
    enforce(ruleset())
}

/// Adds to `found` the entries of `folder` that neither are nor hold one of `closed`, and goes on in
/// those that hold one.
fn list_beside(folder: &Path, closed: &[PathBuf], readable: &[PathBuf], found: &mut Vec<PathBuf>) {
    let mut on_the_way: Vec<PathBuf> = Vec::new();
    for path in closed {
        if let Some(name) = path
            .strip_prefix(folder)
            .ok()
            .and_then(|below| below.iter().next())
        {
            on_the_way.push(folder.join(name));
        }
    }
    on_the_way.sort();
    on_the_way.dedup();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        if !is_link && !on_the_way.contains(&entry.path()) {
            found.push(entry.path());
        }
    }
    for path in on_the_way {
        if !closed.contains(&path) && !readable.contains(&path) && !path.is_symlink() {
            list_beside(&path, closed, readable, found);
        }
    }
}

fn enforce(ruleset: Result<RulesetCreated, landlock::RulesetError>) -> io::Result<()> {
    let status = ruleset
        .and_then(RulesetCreated::restrict_self)
        .map_err(io::Error::other)?;
    if status.ruleset == RulesetStatus::NotEnforced {
        return Err(io::Error::other("Landlock is off"));
    }
    Ok(())
}
