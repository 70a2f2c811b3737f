//! What mounts cannot forbid: capabilities, pipes and sockets on read-only mounts, and some system calls.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};
use rustix::io::Errno;
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::os::Sandbox;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Before this version of Landlock, no file could be moved to another folder.
const OLDEST_ABI: i64 = 2;

/// From this version on, Landlock tells the sandbox's own Unix sockets from the machine's.
const SOCKET_ABI: i64 = 9;

/// What root keeps, so that it can work on files that others own.
const KEPT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER);

fn landlock_abi() -> i64 {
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

/// What the sandbox would be built from, as far as one system call can tell.
pub fn sandbox_means() -> Result<String, String> {
    match landlock_abi() {
        ..OLDEST_ABI => Err("it needs Linux 5.19 or later with Landlock turned on".to_owned()),
        abi @ ..SOCKET_ABI => Ok(format!(
            "namespaces, seccomp and Landlock ABI {abi}, without Unix sockets"
        )),
        abi => Ok(format!("namespaces, seccomp and Landlock ABI {abi}")),
    }
}

pub fn give_up(sandbox: &Sandbox) -> io::Result<()> {
    drop_capabilities()?;
    restrict_files(sandbox).map_err(io::Error::other)?;
    restrict_calls(landlock_abi() >= SOCKET_ABI).map_err(io::Error::other)
}

fn drop_capabilities() -> io::Result<()> {
    for capability in (0..64)
        .map(|bit| CapabilitySet::from_bits_retain(1 << bit))
        .filter(|&one| !KEPT.contains(one))
    {
        match remove_capability_from_bounding_set(capability) {
            Err(Errno::INVAL) => break,
            removed => removed?,
        }
    }
    let kept = rustix::thread::capabilities(None)?.permitted & KEPT;
    Ok(set_capabilities(
        None,
        CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        },
    )?)
}

fn restrict_files(sandbox: &Sandbox) -> Fallible<()> {
    // Sockets that the sandbox made are always in reach. Others are not, even in the chat's folder.
    let changes = AccessFs::from_write(ABI::V4);
    let places = sandbox
        .writable
        .iter()
        .map(Path::new)
        .chain([Path::new("/dev")]);
    let named_sockets = sandbox
        .writable
        .iter()
        .map(Path::new)
        .filter(|path| !path.is_dir());
    let status = Ruleset::default()
        .handle_access(changes | AccessFs::ResolveUnix)?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .add_rules(path_beneath_rules(places, changes))?
        .add_rules(path_beneath_rules(named_sockets, AccessFs::ResolveUnix))?
        .restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced {
        Err("Landlock is off".into())
    } else {
        Ok(())
    }
}

fn restrict_calls(unix_sockets: bool) -> Fallible<()> {
    let when = |argument: u8, mask: u64, value: libc::c_int| -> Fallible<SeccompRule> {
        let test = SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(mask),
            value as u64,
        );
        Ok(SeccompRule::new(vec![test?])?)
    };
    // The kernel's key rings hold secrets, io_uring would get around this filter, and no namespace holds back vsock.
    let always = [
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_io_uring_setup,
    ];
    let mut refused: BTreeMap<i64, Vec<SeccompRule>> = always.map(|call| (call, Vec::new())).into();
    let mut families = vec![when(0, 0xffff_ffff, libc::AF_VSOCK)?];
    if !unix_sockets {
        families.push(when(0, 0xffff_ffff, libc::AF_UNIX)?);
        // Either end of a datagram pair can send to any path.
        refused.insert(
            libc::SYS_socketpair,
            vec![
                when(1, 0xf, libc::SOCK_DGRAM)?,
                when(1, 0xf, libc::SOCK_RAW)?,
            ],
        );
    }
    refused.insert(libc::SYS_socket, families);
    if cfg!(target_arch = "x86_64") {
        // The x32 interface has the same calls under other numbers.
        refused.extend(
            refused
                .clone()
                .into_iter()
                .map(|(call, rules)| (call | 0x4000_0000, rules)),
        );
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::{UnixDatagram, UnixStream};

    #[test]
    fn with_an_old_landlock_only_connected_pairs_of_unix_sockets_can_be_made() {
        // A filter binds only the thread that applies it.
        let made = std::thread::spawn(|| {
            super::restrict_calls(false).unwrap();
            (
                UnixDatagram::unbound().is_ok(),
                UnixDatagram::pair().is_ok(),
                UnixStream::pair().is_ok(),
            )
        });
        assert_eq!(made.join().unwrap(), (false, false, true));
    }
}
