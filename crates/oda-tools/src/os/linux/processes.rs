//! What `/proc` says of processes and of the machine.

use std::collections::HashSet;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use rustix::process::Pid;

use super::tcp_table::{listeners, socket_inode};
use crate::os::tree::Listed;
use crate::os::watchdog::MachineLoad;

pub fn processes() -> Vec<Listed> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?))
        .collect()
}

/// `id` may also be that of a thread.
pub fn process(id: i32) -> Option<Listed> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    // The name, in brackets, may hold anything. After it come the state, the parent and the group.
    let after_name = str::from_utf8(&stat[memchr::memrchr(b')', &stat)?..]).ok()?;
    let mut fields = after_name.split(' ').skip(2);
    let mut next_id = || Pid::from_raw(fields.next()?.parse::<i32>().ok()?.max(0));
    Some(Listed {
        id: Pid::from_raw(id.max(0))?,
        parent: next_id()?,
        group: next_id()?,
    })
}

/// The word after `name` in a file of lines such as `MemTotal:  16384 kB`.
pub fn field<'t>(text: &'t str, name: &str) -> Option<&'t str> {
    text.lines()
        .find_map(|line| line.strip_prefix(name))?
        .split_whitespace()
        .next()
}

fn number(text: &str, name: &str) -> u64 {
    field(text, name)
        .and_then(|word| word.parse().ok())
        .unwrap_or(0)
}

/// Empty if it cannot be read. A process's name need not be UTF-8.
pub fn text_of(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn sum_over(processes: &[Listed], file: &str, names: &[&str]) -> u64 {
    let of_process = |process: &Listed| {
        let text = text_of(format!("/proc/{}/{file}", process.id.as_raw_nonzero()));
        names.iter().map(|name| number(&text, name)).sum::<u64>()
    };
    processes.iter().map(of_process).sum()
}

pub fn machine_load() -> MachineLoad {
    let memory = text_of("/proc/meminfo");
    let load = text_of("/proc/loadavg");
    let tasks = load
        .split([' ', '/'])
        .nth(4)
        .and_then(|tasks| tasks.parse().ok());
    let container_bytes = text_of("/sys/fs/cgroup/memory.max")
        .trim()
        .parse()
        .unwrap_or(u64::MAX);
    MachineLoad {
        total_memory_bytes: (number(&memory, "MemTotal:") << 10).min(container_bytes),
        available_memory_bytes: number(&memory, "MemAvailable:") << 10,
        tasks: tasks.unwrap_or(0),
    }
}

/// Mapped files do not count, as the kernel can drop them.
pub fn memory_exceeds(processes: &[Listed], limit_bytes: u64) -> bool {
    // The quick sum counts a page once for each process that shares it, so it only rules out.
    sum_over(processes, "status", &["RssAnon:", "RssShmem:", "VmSwap:"]) << 10 > limit_bytes
        && sum_over(
            processes,
            "smaps_rollup",
            &["Pss_Anon:", "Pss_Shmem:", "SwapPss:"],
        ) << 10
            > limit_bytes
}

/// What `processes`, and those that they or this one have reaped, have written so far.
pub fn written_bytes(processes: &[Listed]) -> Option<u64> {
    let own = text_of("/proc/self/io");
    field(&own, "wchar:")?;
    Some(number(&own, "wchar:") + sum_over(processes, "io", &["wchar:"]))
}

pub fn listening_addresses(processes: &[Listed]) -> Vec<SocketAddr> {
    let mut sockets = HashSet::new();
    for process in processes {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", process.id.as_raw_nonzero()));
        sockets.extend(
            descriptors
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| socket_inode(&entry.path())),
        );
    }
    if sockets.is_empty() {
        return Vec::new();
    }
    let own = listeners()
        .into_iter()
        .filter(|listener| sockets.contains(&listener.inode));
    let mut addresses: Vec<SocketAddr> = own.map(|listener| listener.address).collect();
    addresses.sort_by_key(|address| (address.port(), address.is_ipv6()));
    addresses.dedup_by_key(|address| address.port());
    addresses
}
