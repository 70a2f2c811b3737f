//! What `/proc` says of a process and those below it.

use std::fs;

/// One file of each of a process's threads.
fn read_of_threads(process: u32, file: &str) -> Vec<String> {
    let Ok(threads) = fs::read_dir(format!("/proc/{process}/task")) else {
        return Vec::new();
    };
    threads
        .flatten()
        .filter_map(|thread| fs::read_to_string(thread.path().join(file)).ok())
        .collect()
}

fn first_number(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok()
}

/// The process and all below it.
fn family(process: u32) -> Vec<u32> {
    let mut processes = Vec::new();
    for child in read_of_threads(process, "children")
        .concat()
        .split_whitespace()
    {
        if let Ok(child) = child.parse() {
            processes.extend(family(child));
        }
    }
    processes.push(process);
    processes
}

fn kib(process: u32, file: &str, field: &str) -> Option<f64> {
    let text = fs::read_to_string(format!("/proc/{process}/{file}")).ok()?;
    let (_, after_field) = text.split_once(field)?;
    first_number(after_field)
}

fn sum_mib(process: u32, file: &str, field: &str) -> f64 {
    family(process)
        .into_iter()
        .filter_map(|process| kib(process, file, field))
        .sum::<f64>()
        / 1024.0
}

/// The sum of each process's peak, which counts the pages that they share once for each.
pub fn peak_mib(process: u32) -> f64 {
    sum_mib(process, "status", "VmHWM:")
}

/// The peak of the process alone.
pub fn own_peak_mib(process: u32) -> f64 {
    kib(process, "status", "VmHWM:").unwrap_or(0.0) / 1024.0
}

/// What they hold now, with shared pages counted once.
pub fn proportional_mib(process: u32) -> f64 {
    sum_mib(process, "smaps_rollup", "\nPss:")
}

/// The time that a process has spent on a core, to 10 ms. Threads that have ended count too.
pub fn cpu_ms(process: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).expect("the process lives");
    let (_, after_name) = stat.rsplit_once(')').expect("a name");
    let user_and_system = after_name.split_whitespace().skip(11).take(2);
    10.0 * user_and_system.filter_map(first_number).sum::<f64>()
}
