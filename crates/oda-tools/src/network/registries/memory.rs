//! What probes have shown, kept for the process and, where they succeeded, in the data folder.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use oda_core::Destination;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// After this long, an unknown host has a probe run again, as a registry may have moved its files.
const AFTER_SUCCESS: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// The machine may have been offline.
const AFTER_FAILURE: Duration = Duration::from_secs(10 * 60);

const MAX_DESTINATIONS: usize = 16;
const MAX_SAVED: usize = 64;

/// What one tool, with one state of its settings, has shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Learned {
    tool: String,
    pub destinations: Vec<Destination>,
    probed: SystemTime,
    has_succeeded: bool,
    #[serde(skip)]
    pub is_running: bool,
}

/// By a digest of the tool's path and the settings.
pub type Lessons = BTreeMap<String, Learned>;

pub struct Memory {
    file: PathBuf,
    loaded: Once,
    lessons: watch::Sender<Lessons>,
}

impl Memory {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            file: data_dir.join("registries.json"),
            loaded: Once::new(),
            lessons: watch::Sender::default(),
        }
    }

    /// Blocks. A file that cannot be read only costs the probes again.
    pub fn load(&self) {
        self.loaded.call_once(|| {
            let saved = std::fs::read(&self.file).unwrap_or_default();
            self.lessons
                .send_replace(serde_json::from_slice(&saved).unwrap_or_default());
        });
    }

    pub fn watch(&self) -> watch::Receiver<Lessons> {
        self.lessons.subscribe()
    }

    /// True if the caller is to run the probe now, and then to call [`finish`](Self::finish).
    pub fn begin(&self, key: &str, tool: &str) -> bool {
        self.lessons.send_if_modified(|lessons| {
            let is_fresh = |learned: &Learned| {
                let lasts = if learned.has_succeeded {
                    AFTER_SUCCESS
                } else {
                    AFTER_FAILURE
                };
                learned.is_running || learned.probed.elapsed().is_ok_and(|age| age < lasts)
            };
            if lessons.get(key).is_some_and(is_fresh) {
                return false;
            }
            let destinations = lessons
                .remove(key)
                .map(|old| old.destinations)
                .unwrap_or_default();
            let learned = Learned {
                tool: tool.to_owned(),
                destinations,
                probed: SystemTime::now(),
                has_succeeded: false,
                is_running: true,
            };
            lessons.insert(key.to_owned(), learned);
            true
        })
    }

    pub fn add(&self, key: &str, destination: &Destination) {
        self.lessons.send_modify(|lessons| {
            if let Some(learned) = lessons.get_mut(key) {
                learned.destinations.retain(|known| known != destination);
                learned.destinations.insert(0, destination.clone());
                learned.destinations.truncate(MAX_DESTINATIONS);
            }
        });
    }

    pub fn finish(&self, key: &str, has_succeeded: bool) {
        self.lessons.send_modify(|lessons| {
            if let Some(learned) = lessons.get_mut(key) {
                learned.has_succeeded = has_succeeded;
                learned.is_running = false;
            }
        });
    }

    /// Blocks.
    pub fn save(&self) -> io::Result<()> {
        let mut lessons: Vec<(String, Learned)> =
            self.lessons.borrow().clone().into_iter().collect();
        lessons.retain(|(_, learned)| learned.has_succeeded);
        lessons.sort_by_key(|(_, learned)| std::cmp::Reverse(learned.probed));
        let newest: Lessons = lessons.into_iter().take(MAX_SAVED).collect();
        let mut file = tempfile::NamedTempFile::new_in(self.file.parent().unwrap_or(&self.file))?;
        file.write_all(&serde_json::to_vec_pretty(&newest)?)?;
        file.persist(&self.file)?;
        Ok(())
    }
}
