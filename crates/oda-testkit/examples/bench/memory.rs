//! What `/proc` says of a process and those below it.

use std::fs;

fn family(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let children: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    children
        .split_whitespace()
        .flat_map(str::parse)
        .flat_map(family)
        .chain([process])
        .collect()
}

fn sum_mib(process: u32, file: &str, field: &str) -> f64 {
    let kib = |process| {
        fs::read_to_string(format!("/proc/{process}/{file}"))
            .ok()?
            .split_once(field)?
            .1
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    family(process).into_iter().filter_map(kib).sum::<f64>() / 1024.0
}

/// The sum of each process's peak, which counts the pages that they share once for each.
pub fn peak_mib(process: u32) -> f64 {
    sum_mib(process, "status", "VmHWM:")
}

/// What they hold now, with shared pages counted once.
pub fn proportional_mib(process: u32) -> f64 {
    sum_mib(process, "smaps_rollup", "\nPss:")
}

/// The time that a process's threads have spent on a core.
pub fn cpu_ms(process: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let ns = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    threads.filter_map(ns).sum::<f64>() / 1e6
}
