//! Watches what a running command takes of the machine, and where it listens.
//!
//! Control groups would need rights that few users have, so this looks instead. Each look is a few
//! cheap reads. The command's processes are listed only when those show a change, or now and then.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::tree::{Listed, descendants};
use super::{Limits, platform};

const LOOK_EVERY: Duration = Duration::from_millis(100);
const LIST_AT_LEAST_EVERY: Duration = Duration::from_secs(1);
/// A change of the whole machine's figures by this much is a reason to list the processes.
const NOTABLE_MEMORY_BYTES: u64 = 32 << 20;
const NOTABLE_TASKS: u64 = 32;
/// What is kept free on a disk, unless it is small or was fuller than that to begin with.
const DISK_RESERVE_BYTES: u64 = 1 << 30;

/// The whole machine, or the container that stands for it.
#[derive(Clone, Copy, Default)]
pub struct MachineLoad {
    pub total_memory_bytes: u64,
    pub available_memory_bytes: u64,
    pub tasks: u64,
}

pub enum Finding {
    OverLimit(String),
    Listening(Vec<SocketAddr>),
}

pub struct Watchdog<'a> {
    limits: &'a Limits,
    started: Instant,
    next_look: Instant,
    next_listing: Instant,
    /// As of the last listing.
    load: MachineLoad,
    listening: Vec<SocketAddr>,
    /// Each disk's folder, and the free space below which commands that write are ended.
    disk_floors: Vec<(PathBuf, u64)>,
    /// What the command had written when a disk was last seen below its floor.
    written_bytes: Option<u64>,
}

impl<'a> Watchdog<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        let started = Instant::now();
        let floor = |folder: &PathBuf| Some((folder.clone(), DiskSpace::of(folder)?.floor()));
        Self {
            limits,
            started,
            next_look: started + LOOK_EVERY,
            next_listing: started,
            load: MachineLoad::default(),
            listening: Vec::new(),
            disk_floors: limits.disks.iter().filter_map(floor).collect(),
            written_bytes: None,
        }
    }

    pub fn next_look(&self) -> Instant {
        self.next_look
    }

    pub fn look_if_due(&mut self) -> Option<Finding> {
        let now = Instant::now();
        if now < self.next_look {
            return None;
        }
        self.next_look = now + LOOK_EVERY;
        let load = platform::machine_load();
        let full_disk = self.full_disk();
        let has_grown = load.available_memory_bytes + NOTABLE_MEMORY_BYTES
            < self.load.available_memory_bytes
            || load.tasks > self.load.tasks + NOTABLE_TASKS;
        if !has_grown && full_disk.is_none() && now < self.next_listing {
            return None;
        }
        // A server is found soon after its start, and a job of hours costs little.
        self.next_listing = now + (self.started.elapsed() / 4).min(LIST_AT_LEAST_EVERY);
        self.load = load;

        let processes = descendants(&[]);
        if let Some(excess) = self.excess(&processes, full_disk) {
            return Some(Finding::OverLimit(excess));
        }
        let listening = platform::listening_addresses(&processes);
        if listening == self.listening {
            return None;
        }
        self.listening.clone_from(&listening);
        Some(Finding::Listening(listening))
    }

    fn full_disk(&self) -> Option<PathBuf> {
        let is_full = |(folder, floor): &&(PathBuf, u64)| {
            DiskSpace::of(folder).is_some_and(|space| space.free < *floor)
        };
        self.disk_floors
            .iter()
            .find(is_full)
            .map(|(folder, _)| folder.clone())
    }

    fn excess(&mut self, processes: &[Listed], full_disk: Option<PathBuf>) -> Option<String> {
        if processes.len() > self.limits.processes {
            return Some(format!(
                "it had more than {} processes",
                self.limits.processes
            ));
        }
        if let Some(limit) = self.memory_limit()
            && platform::memory_exceeds(processes, limit)
        {
            return Some(format!("it took more than {} MiB of memory", limit >> 20));
        }
        // Another program may be what fills the disk, so only a command that goes on writing is ended.
        let written_before = self.written_bytes.take();
        let folder = full_disk?;
        let written = platform::written_bytes(processes);
        self.written_bytes = written;
        let is_writing = match (written_before, written) {
            (Some(before), Some(now)) => now > before + (64 << 10),
            (None, Some(_)) => false,
            (_, None) => true,
        };
        is_writing.then(|| format!("it was filling the disk of {}", folder.display()))
    }

    fn memory_limit(&self) -> Option<u64> {
        let total = self.load.total_memory_bytes;
        if self.limits.memory_bytes.is_some() || total == 0 {
            return self.limits.memory_bytes;
        }
        // With the machine about to run out, a command that holds a good part of it has to go.
        let is_scarce = self.load.available_memory_bytes < total / 50;
        Some(if is_scarce { total / 8 } else { total / 4 * 3 })
    }
}

pub struct DiskSpace {
    pub free: u64,
    total: u64,
}

impl DiskSpace {
    pub fn of(folder: &Path) -> Option<Self> {
        let found = rustix::fs::statvfs(folder).ok()?;
        Some(Self {
            free: found.f_bavail.saturating_mul(found.f_frsize),
            total: found.f_blocks.saturating_mul(found.f_frsize),
        })
    }

    /// What a command that starts now must leave free.
    pub fn floor(&self) -> u64 {
        DISK_RESERVE_BYTES.min(self.total / 4).min(self.free / 2)
    }
}
