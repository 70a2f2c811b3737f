//! Making the sandbox's namespaces, and giving up the rights that this takes.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, WaitOptions};
use rustix::thread::{
    CapabilitySet, CapabilitySets, UnshareFlags, remove_capability_from_bounding_set,
    set_capabilities, unshare_unsafe,
};

use crate::os::NetworkAccess;
use crate::os::supervisor::close_control_socket;
use crate::os::tree::{exit, fork};

/// What root keeps, so that it can work on files that others own.
const KEPT_BY_ROOT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER);

const APPARMOR_RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

pub fn enter(network: NetworkAccess) -> io::Result<()> {
    let has_own_network = network != NetworkAccess::Machine;
    let mut kinds = UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    kinds.set(UnshareFlags::NEWNET, has_own_network);
    // SAFETY: only unsharing the table of descriptors is unsafe.
    let unshare = |kinds| unsafe { unshare_unsafe(kinds) };
    let user = process::geteuid();
    let group = process::getegid();
    // Root does without a user namespace if it can: in one, it could not work on others' files.
    if !user.is_root() || unshare(kinds).is_err() {
        unshare(kinds | UnshareFlags::NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", user.as_raw()))?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", group.as_raw()))?;
    }
    if has_own_network {
        start_loopback()
    } else {
        Ok(())
    }
}

fn start_loopback() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    // SAFETY: all zeros is a valid `ifreq`, and the request reads no more than one.
    let result = unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// Returns in a child that is the first process of the new PID namespace: when it ends, the kernel
/// ends all the others. The calling process only waits for that, so that Oda can.
pub fn become_first_process() -> io::Result<()> {
    let Some(child) = fork()? else {
        return Ok(());
    };
    close_control_socket();
    // SAFETY: stdout is Oda's way to the broker, and this process never returns to its owner.
    unsafe { libc::dup2(2, 1) };
    let _ = retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
    exit(true)
}

/// Leaves the broker with exactly the rights that commands have, as it acts in their name.
pub fn drop_capabilities() -> io::Result<()> {
    let held = rustix::thread::capabilities(None)?.permitted;
    if held.contains(CapabilitySet::SETPCAP) {
        let all = (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
        for capability in all.filter(|&capability| !KEPT_BY_ROOT.contains(capability)) {
            match remove_capability_from_bounding_set(capability) {
                Err(Errno::INVAL) => break,
                removed => removed?,
            }
        }
    }
    // Anyone else loses all capabilities by executing a program.
    let kept = if process::geteuid().is_root() {
        held & KEPT_BY_ROOT
    } else {
        CapabilitySet::empty()
    };
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    Ok(set_capabilities(None, sets)?)
}

/// What the user can do to let Oda have namespaces, if that is known for this machine.
pub fn advice_without_namespaces() -> Option<String> {
    let is_restricted =
        fs::read_to_string(APPARMOR_RESTRICTION).is_ok_and(|value| value.trim() == "1");
    let program = std::env::current_exe().ok().filter(|_| is_restricted)?;
    Some(apparmor_advice(program.to_str()?))
}

fn apparmor_advice(program: &str) -> String {
    // In a profile's path, these would make a pattern or end the string.
    let mut escaped = String::new();
    for character in program.chars() {
        if r#"\"*?[]{}^@"#.contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    format!(
        "AppArmor keeps namespaces from Oda. To give it the full sandbox, run:\n\n\
         sudo tee /etc/apparmor.d/oda <<'END'\n\
         abi <abi/4.0>,\n\
         include <tunables/global>\n\
         profile oda \"{escaped}\" flags=(unconfined) {{\n  userns,\n}}\n\
         END\n\
         sudo apparmor_parser --replace /etc/apparmor.d/oda"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_apparmor_profile_names_exactly_this_program() {
        let advice = super::apparmor_advice("/home/a b/[new]/oda");
        assert!(advice.contains("\nprofile oda \"/home/a b/\\[new\\]/oda\" flags=(unconfined) {\n  userns,\n}\nEND\n"), "{advice}");
    }
}
