//! The paths inside writable folders that decide what later runs outside the sandbox, and so stay read-only.

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::repository::{GitExecutionPaths, roots_near};
use super::{Places, Stamps, is_in, outermost, real, trace};
use crate::Options;
use crate::os::{Folder, Guards};

#[derive(Default)]
pub struct Guarded {
    read_only: Vec<PathBuf>,
    pinned: BTreeSet<PathBuf>,
    forbidden: Vec<PathBuf>,
    /// Git's paths that do not exist, and whether each would be a folder.
    missing: Vec<(PathBuf, bool)>,
    stamps: Stamps,
}

impl Guarded {
    pub fn find(places: &Places, options: &Options) -> Self {
        let mut git_paths = GitExecutionPaths {
            variables: places.variables.clone(),
            ..GitExecutionPaths::default()
        };
        for root in roots_near(&places.cwd) {
            git_paths.add_repository(&root);
        }
        let home = places.variables.home();
        if let Some(home) = &home {
            let settings = places
                .variables
                .get("XDG_CONFIG_HOME")
                .map_or_else(|| home.join(".config"), PathBuf::from);
            git_paths.add_config(settings.join("git/config"), &places.cwd);
            git_paths.add_config(home.join(".gitconfig"), &places.cwd);
        }

        let mut guarded = Self::default();
        for (paths, is_folder) in [(&git_paths.files, false), (&git_paths.hook_folders, true)] {
            for path in paths {
                if let Some(path) = guarded.protect(places, path).filter(|path| !path.exists()) {
                    guarded.missing.push((path, is_folder));
                }
            }
        }
        let entries = |folder: &PathBuf| {
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .take(1000)
        };
        let hooks = git_paths
            .hook_folders
            .iter()
            .flat_map(entries)
            .map(|entry| entry.path());
        let writable_home = home.filter(|home| is_in(&places.writable, &real(home)));
        let dotfiles = writable_home.iter().flat_map(entries).filter(|entry| {
            let name = entry.file_name();
            name.as_encoded_bytes().starts_with(b".") && name != ".git" && name != ".cache"
        });
        let liftable = programs(places, options).chain(dotfiles.map(|entry| entry.path()));
        let liftable = liftable.filter(|path| {
            !places
                .granted
                .iter()
                .any(|place| place.starts_with(real(path)))
        });
        let personal = ["AGENTS.md", "skills"].map(|name| options.config_dir.join(name));
        let own = env::current_exe().into_iter().chain(personal);
        for path in hooks
            .filter(|hook| hook.is_symlink())
            .chain(liftable)
            .chain(own)
            .filter(|path| path.exists())
        {
            guarded.protect(places, &path);
        }
        let own_folders = [&options.data_dir, &options.config_dir]
            .into_iter()
            .chain(&places.private.hidden);
        for path in own_folders
            .chain(&git_paths.fixed)
            .chain(&places.writable)
            .map(PathBuf::as_path)
            .chain([places.scratch()])
        {
            guarded.pin(places, path);
        }
        guarded.forbidden = git_paths
            .forbidden
            .into_iter()
            .filter(|path| is_in(&places.writable, path))
            .collect();

        let watched = guarded
            .read_only
            .iter()
            .cloned()
            .chain([places.cwd.join(".git")]);
        guarded.stamps = Stamps::of(watched);
        guarded
    }

    /// Keeps every name on the way to `path` in place, and returns where it leads.
    fn pin(&mut self, places: &Places, path: &Path) -> Option<PathBuf> {
        let on_the_way = |name: &Path| {
            if is_in(&places.writable, name) {
                self.pinned.insert(name.into());
            }
        };
        trace(&std::path::absolute(path).ok()?, on_the_way).ok()
    }

    fn protect(&mut self, places: &Places, path: &Path) -> Option<PathBuf> {
        // A folder that holds the chat's own cannot be read-only, or no work could be done.
        let path = self
            .pin(places, path)
            .filter(|path| is_in(&places.writable, path) && !places.cwd.starts_with(path))?;
        self.read_only.push(path.clone());
        Some(path)
    }

    /// False once a guarded path was replaced from outside, as `git config` does, which takes its mount away.
    pub fn is_current(&self) -> bool {
        self.stamps.are_current()
    }

    pub fn covers(&self, path: &Path) -> bool {
        is_in(&self.read_only, path) || is_in(&self.forbidden, path)
    }

    /// A mount needs something to cover, so git's missing paths are made, empty.
    pub fn fill_gaps(&self) {
        for (path, is_folder) in &self.missing {
            let _ = path.parent().map(fs::create_dir_all);
            let _ = if *is_folder {
                fs::create_dir(path)
            } else {
                File::create_new(path).map(drop)
            };
        }
    }

    /// Removes the forbidden files that exist, and names them.
    pub fn sweep(&self) -> Vec<&Path> {
        let remove = |path: &Path| {
            Folder::holding(path, false)
                .and_then(|(folder, name)| folder.remove(name))
                .is_ok()
        };
        self.forbidden
            .iter()
            .map(PathBuf::as_path)
            .filter(|path| path.symlink_metadata().is_ok() && remove(path))
            .collect()
    }

    pub fn for_sandbox(&self) -> Guards {
        Guards {
            read_only: outermost(self.read_only.clone()),
            pinned: self.pinned.iter().map(Into::into).collect(),
            forbidden: self.forbidden.iter().map(Into::into).collect(),
        }
    }
}

/// Where Oda finds what it runs unconfined: `PATH`, bash's start-up file, and the files of MCP servers.
fn programs(places: &Places, options: &Options) -> impl Iterator<Item = PathBuf> {
    let folders = places.variables.program_folders();
    let servers = options.mcp.values().flat_map(move |server| {
        let start = places
            .variables
            .expand(&places.cwd, server.cwd.as_deref().unwrap_or(Path::new("")));
        server
            .command
            .iter()
            .chain(&server.args)
            .map(move |word| places.variables.expand(&start, word.as_ref()))
    });
    let files = servers.chain(
        places
            .variables
            .get("BASH_ENV")
            .map(|path| places.cwd.join(path)),
    );
    folders
        .into_iter()
        .chain(files.filter(|path| path.is_file()))
}
