//! Lifting a hold on a repository's hooks once their files are again what the user had.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::guards::held_hooks::{TrackedHooks, fingerprint, is_held};
use crate::settings_file::read_settings;

#[derive(Default)]
pub struct HookWatch {
    /// By the git folder.
    repositories: BTreeMap<PathBuf, Watched>,
    commands: Arc<()>,
}

/// While one lives, files may still change, so no hold is lifted.
pub struct RunningCommand {
    _count: Arc<()>,
}

struct Watched {
    hooks: TrackedHooks,
    /// The sources as they last were without a hold.
    reviewed: BTreeMap<PathBuf, blake3::Hash>,
    changed: BTreeSet<PathBuf>,
}

impl HookWatch {
    pub fn note_reviewed(&mut self, tracked: &[TrackedHooks]) {
        for hooks in tracked.iter().filter(|hooks| !is_on_hold(hooks)) {
            let reviewed = hooks
                .sources
                .iter()
                .filter_map(|source| Some((source.clone(), fingerprint(source)?)))
                .collect();
            self.repositories.insert(
                hooks.git_folder.clone(),
                Watched {
                    hooks: hooks.clone(),
                    reviewed,
                    changed: BTreeSet::new(),
                },
            );
        }
    }

    pub fn count_command(&self) -> RunningCommand {
        RunningCommand {
            _count: self.commands.clone(),
        }
    }

    /// Returns sentences for the model.
    pub fn settle(&mut self, changes: Vec<(PathBuf, PathBuf)>) -> Vec<String> {
        let is_quiet = Arc::strong_count(&self.commands) == 1;
        let mut touched = BTreeSet::new();
        for (git_folder, source) in changes {
            if let Some(watched) = self.repositories.get_mut(&git_folder) {
                watched.changed.insert(source);
                touched.insert(git_folder);
            }
        }
        let mut notes = Vec::new();
        for (git_folder, watched) in self
            .repositories
            .iter_mut()
            .filter(|(_, watched)| !watched.changed.is_empty())
        {
            let is_lifted = !is_on_hold(&watched.hooks)
                || (is_quiet && watched.is_as_reviewed() && watched.hooks.lift_hold().is_ok());
            if is_lifted {
                watched.changed.clear();
            } else if touched.contains(git_folder) && !watched.is_as_reviewed() {
                notes.push(format!(
                    "The files of git's hooks have changed, so the hooks of {} are on hold. Git works here without them. Tell the user to review the change and then run `git config --unset core.hooksPath held-hooks`",
                    git_folder.display()
                ));
            }
        }
        notes
    }
}

impl Watched {
    fn is_as_reviewed(&self) -> bool {
        self.changed.iter().all(|source| {
            let Some(now) = fingerprint(source) else {
                return false;
            };
            match self.reviewed.get(source) {
                Some(reviewed) => now == *reviewed,
                // The hooks of a new worktree.
                None => !source.exists() || self.reviewed.values().any(|reviewed| now == *reviewed),
            }
        })
    }
}

fn is_on_hold(hooks: &TrackedHooks) -> bool {
    is_held(read_settings(&hooks.git_folder.join("config")).as_bytes())
}
