//! The seccomp filters: system calls that commands cannot make, and those that go to the broker.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::broker::{
    METADATA_CALLS, NAME_CALLS, OPEN_CALLS, SIGNAL_CALLS, SOCKET_CALLS, opens_files_for_reading,
};
use super::landlock::scopes_signals;
use crate::os::{Isolation, NetworkAccess, Sandbox};

/// The first system call that is newer than these rules. It could be a new way to change a file, so
/// it and all later ones are missing, as on Linux 6.5. The x32 interface's numbers lie above it too.
const FIRST_UNKNOWN_CALL: u32 = 452;

const F_SETOWN_EX: i32 = 15;
const FIOSETOWN: i32 = 0x8901;
const SIOCSPGRP: i32 = 0x8902;
/// They change a file's flags through a descriptor that was only opened for reading.
const FILE_FLAG_REQUESTS: [i32; 2] = [0x4008_6602, 0x401c_5820];

/// The calls of one filter. A call without tests always matches, and any other if one of them does.
#[derive(Default)]
struct Calls(BTreeMap<i64, Vec<SeccompRule>>);

impl Calls {
    fn always(&mut self, calls: &[i64]) {
        for call in calls {
            self.0.insert(*call, Vec::new());
        }
    }

    fn when(&mut self, call: i64, argument: u8, test: SeccompCmpOp, value: i32) -> io::Result<()> {
        let condition = SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            test,
            u64::from(value.cast_unsigned()),
        );
        let rule = condition
            .and_then(|condition| SeccompRule::new(vec![condition]))
            .map_err(io::Error::other)?;
        self.0.entry(call).or_default().push(rule);
        Ok(())
    }

    fn when_flag(&mut self, call: i64, argument: u8, flag: i32) -> io::Result<()> {
        self.when(
            call,
            argument,
            SeccompCmpOp::MaskedEq(u64::from(flag.cast_unsigned())),
            flag,
        )
    }

    fn compile(self, action: SeccompAction) -> io::Result<BpfProgram> {
        let architecture = std::env::consts::ARCH
            .try_into()
            .map_err(io::Error::other)?;
        let filter = SeccompFilter::new(self.0, SeccompAction::Allow, action, architecture);
        filter
            .and_then(BpfProgram::try_from)
            .map_err(io::Error::other)
    }
}

/// Binds this process and all that it starts. Returns the descriptor on which the broker hears of
/// their calls.
pub fn apply(sandbox: &Sandbox) -> io::Result<OwnedFd> {
    let can_signal_outside = sandbox.isolation != Isolation::Namespaces && !scopes_signals();
    let refused = refused_calls(sandbox, can_signal_outside)?
        .compile(SeccompAction::Errno(libc::EPERM as u32))?;
    install(&refused, 0)?;
    install(&missing_calls(can_signal_outside), 0)?;

    // The library knows no action for a listener, so another one stands in for it.
    let mut brokered =
        brokered_calls(sandbox, can_signal_outside)?.compile(SeccompAction::Trace(0))?;
    for instruction in &mut brokered {
        if u32::from(instruction.code) == libc::BPF_RET && instruction.k == libc::SECCOMP_RET_TRACE
        {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    // Once the broker has taken a call, no signal may restart it, or it would be made twice.
    let listener = install(
        &brokered,
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
    )?;
    // SAFETY: with that flag, the call returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

fn refused_calls(sandbox: &Sandbox, can_signal_outside: bool) -> io::Result<Calls> {
    let mut calls = Calls::default();
    // The kernel's key rings hold secrets, and io_uring would get around these filters.
    calls.always(&[
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_io_uring_setup,
    ]);
    if sandbox.isolation == Isolation::Namespaces {
        return Ok(calls);
    }
    for request in FILE_FLAG_REQUESTS {
        calls.when(libc::SYS_ioctl, 1, SeccompCmpOp::Eq, request)?;
    }
    if sandbox.network != NetworkAccess::Machine {
        // With this flag, sending makes a connection that the broker would not hear of.
        for (call, argument) in [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ] {
            calls.when_flag(call, argument, libc::MSG_FASTOPEN)?;
        }
    }
    if can_signal_outside {
        // These name the process that gets a descriptor's signals, in memory that can be changed.
        calls.when(libc::SYS_fcntl, 1, SeccompCmpOp::Eq, F_SETOWN_EX)?;
        calls.when(libc::SYS_ioctl, 1, SeccompCmpOp::Eq, FIOSETOWN)?;
        calls.when(libc::SYS_ioctl, 1, SeccompCmpOp::Eq, SIOCSPGRP)?;
    }
    Ok(calls)
}

/// Calls that answer as on an older kernel, so that programs fall back to ones that are watched.
fn missing_calls(can_signal_outside: bool) -> BpfProgram {
    let instruction = |code: u32, k: u32, skip_if_false: u8| sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    let mut tests = vec![
        (libc::BPF_JGE, FIRST_UNKNOWN_CALL),
        (libc::BPF_JEQ, libc::SYS_openat2 as u32),
    ];
    if can_signal_outside {
        tests.push((libc::BPF_JEQ, libc::SYS_pidfd_send_signal as u32));
    }
    let mut program = vec![instruction(
        libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
        0,
        0,
    )];
    for (comparison, number) in tests {
        program.push(instruction(libc::BPF_JMP | comparison, number, 1));
        program.push(instruction(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
        ));
    }
    program.push(instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    program
}

fn brokered_calls(sandbox: &Sandbox, can_signal_outside: bool) -> io::Result<Calls> {
    let mut calls = Calls::default();
    for list in [NAME_CALLS, METADATA_CALLS, SOCKET_CALLS] {
        calls.always(list);
    }
    for &(call, flags_argument) in OPEN_CALLS {
        if opens_files_for_reading(sandbox) {
            calls.always(&[call]);
            continue;
        }
        for flag in [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC] {
            calls.when_flag(call, flags_argument, flag)?;
        }
    }
    calls.always(&[libc::SYS_fallocate]);
    calls.when(libc::SYS_prctl, 0, SeccompCmpOp::Eq, libc::PR_SET_DUMPABLE)?;
    if sandbox.isolation != Isolation::Namespaces {
        // A limit that is set on another process can end it.
        calls.when(libc::SYS_prlimit64, 0, SeccompCmpOp::Ne, 0)?;
    }
    if can_signal_outside {
        calls.always(SIGNAL_CALLS);
        calls.when(libc::SYS_fcntl, 1, SeccompCmpOp::Eq, libc::F_SETOWN)?;
    }
    Ok(calls)
}

fn install(program: &[sock_filter], flags: libc::c_ulong) -> io::Result<i32> {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_ptr().cast_mut().cast(),
    };
    // SAFETY: the kernel copies the program, whose instructions have the layout that it expects.
    let result = unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    };
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result as i32)
    }
}
