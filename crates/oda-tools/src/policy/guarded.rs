//! Finding what, inside a chat's writable folders, decides what later runs outside the sandbox.

use std::path::{Path, PathBuf};

use super::Places;
use super::named_files::{files_named_by, files_named_in};
use super::paths::{Stamps, entries, outermost, real, real_with_links};
use super::programs::{folders_in_project, trusted_folders};
use super::protected::Protected;
use super::repository::{GitConfigs, common_git_folder};
use crate::Options;
use crate::guards::held_hooks::TrackedHooks;
use crate::guards::{Guards, HOOK_NAMES, Protection};
use crate::network::settings_files;

/// Programs that manage hooks run what these files of the project say.
const HOOK_MANAGER_FILES: [&str; 6] = [
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".lefthook.yml",
    "lefthook.yaml",
    "lefthook-local.yml",
    ".overcommit.yml",
];
const MAX_HOOK_ENTRIES: usize = 200;

pub struct Guarded {
    pub guards: Guards,
    /// With the globs that a goal protects.
    pub problems: Vec<String>,
    /// The files from which the guards follow.
    sources: Stamps,
}

struct Finder<'a> {
    places: &'a Places,
    guards: Guards,
    sources: Vec<PathBuf>,
}

impl Guarded {
    pub fn find(
        places: &Places,
        options: &Options,
        checkouts: &[PathBuf],
        protected_globs: &[String],
    ) -> Self {
        let Protected {
            paths: protected,
            problems,
        } = Protected::find(places, protected_globs);
        let variables = &places.variables;
        let guards = Guards {
            protected,
            home: variables
                .home()
                .map(|home| real(&home))
                .filter(|home| places.may_be_written(home)),
            // Of Oda's own folders, commands reach only their caches and their `TMPDIR`.
            lifted: [places.granted.clone(), places.private.own.clone()].concat(),
            ..Guards::default()
        };
        let mut finder = Finder {
            places,
            guards,
            sources: vec![places.cwd.join(".git/config")],
        };

        let users = GitConfigs::of_user(variables);
        let (shared_hooks, hook_paths): (Vec<PathBuf>, Vec<PathBuf>) = users
            .hook_paths
            .into_iter()
            .partition(|path| path.is_absolute());
        for root in checkouts {
            finder.add_checkout(root, &hook_paths);
        }
        let personal = ["AGENTS.md", "skills"].map(|name| options.config_dir.join(name));
        let fixed = users
            .files
            .into_iter()
            .chain(shared_hooks)
            .chain(personal)
            .chain(variables.home().map(|home| home.join(".agents/skills")))
            .chain(std::env::current_exe());
        for path in fixed {
            finder.protect(&path);
        }
        // The user can lift the following guards by listing them as writable.
        let is_lifted = |path: &Path| {
            places
                .granted
                .iter()
                .any(|place| place.starts_with(real(path)))
        };
        for path in trusted_folders(variables)
            .into_iter()
            .chain(settings_files(variables))
            .chain(named_scripts(places, options))
        {
            if !is_lifted(&path) {
                finder.protect(&path);
            }
        }
        for folder in folders_in_project(variables) {
            if finder.can_guard(&folder) && !is_lifted(&folder) {
                finder.guards.only_for_git.push(folder);
            }
        }
        for path in [&options.data_dir, &options.config_dir] {
            finder.keep_links_to(path);
        }

        let Finder {
            mut guards,
            sources,
            ..
        } = finder;
        guards.read_only = outermost(guards.read_only);
        Self {
            guards,
            problems,
            sources: Stamps::of_content(sources),
        }
    }

    pub fn is_current(&self) -> bool {
        self.sources.are_current()
    }
}

impl Finder<'_> {
    /// Returns where `path` leads.
    fn keep_links_to(&mut self, path: &Path) -> PathBuf {
        let (target, links) = real_with_links(path);
        self.guards.links.extend(
            links
                .into_iter()
                .filter(|link| self.places.may_be_written(link)),
        );
        target
    }

    fn protect(&mut self, path: &Path) {
        let path = self.keep_links_to(path);
        if self.can_guard(&path) {
            self.guards.read_only.push(path);
        }
    }

    /// A folder that holds the chat's own cannot be guarded, or no work could be done.
    fn can_guard(&self, path: &Path) -> bool {
        self.places.may_be_written(path) && !self.places.cwd.starts_with(path)
    }

    fn add_checkout(&mut self, root: &Path, users_hook_paths: &[PathBuf]) {
        let git_folder = common_git_folder(root);
        let configs = GitConfigs::of_repository(&git_folder, &self.places.variables);
        for file in &configs.files {
            // A repository's own config has a rule of its own, which lets harmless settings through.
            if Guards::default().protection(&real(file)) != Protection::GitConfig {
                self.protect(file);
            }
        }
        self.sources.extend(configs.files);

        let hook_paths: Vec<&PathBuf> = configs.hook_paths.iter().chain(users_hook_paths).collect();
        let mut hooks = TrackedHooks {
            relative_source: hook_paths
                .iter()
                .find(|path| path.is_relative())
                .map(|path| {
                    source_folder(path)
                        .components()
                        .filter(|step| step.as_os_str() != ".")
                        .collect()
                }),
            git_folder,
            sources: Vec::new(),
            // The stub of this one tells the user of a hold, even if they have no such hook.
            names: vec!["pre-commit".to_owned()],
        };
        let own_folder = hooks.git_folder.join("hooks");
        self.sources.push(own_folder.clone());
        for folder in hook_paths
            .iter()
            .map(|path| root.join(path))
            .chain([own_folder])
        {
            add_hook_folder(&mut hooks, root, &folder);
        }
        hooks.sources.retain(|source| {
            self.can_guard(source) && Guards::default().protection(source) == Protection::None
        });
        hooks.sources = outermost(hooks.sources);
        hooks.names.sort();
        hooks.names.dedup();
        if !hooks.sources.is_empty() {
            self.guards.tracked_hooks.push(hooks);
        }
    }
}

fn add_hook_folder(hooks: &mut TrackedHooks, root: &Path, folder: &Path) {
    let links = entries(folder, MAX_HOOK_ENTRIES)
        .map(|entry| entry.path())
        .filter(|hook| hook.is_symlink());
    for path in links.chain([source_folder(folder).to_owned()]) {
        let (target, links) = real_with_links(&path);
        hooks.sources.extend(links);
        hooks.sources.push(target);
    }
    let present: Vec<&str> = HOOK_NAMES
        .into_iter()
        .filter(|name| folder.join(name).exists())
        .collect();
    if !present.is_empty() {
        let managers = HOOK_MANAGER_FILES.iter().map(|name| root.join(name));
        hooks.sources.extend(managers.filter(|file| file.exists()));
    }
    hooks.names.extend(present.into_iter().map(str::to_owned));
}

/// Husky points git at `.husky/_`, whose hooks run those beside that folder.
fn source_folder(hook_path: &Path) -> &Path {
    hook_path
        .parent()
        .filter(|_| hook_path.ends_with("_"))
        .unwrap_or(hook_path)
}

/// The files that Oda's settings have it run outside the sandbox, and bash's start-up file.
fn named_scripts(places: &Places, options: &Options) -> Vec<PathBuf> {
    let variables = &places.variables;
    let mut files = Vec::from_iter(variables.get("BASH_ENV").map(|path| places.cwd.join(path)));
    for server in options.mcp.values() {
        let start = variables.expand(&places.cwd, server.cwd.as_deref().unwrap_or(Path::new("")));
        let words = server.command.iter().chain(&server.args);
        files.extend(files_named_by(words, &[&start], variables));
    }
    files.retain(|path| path.is_file());
    if let Some(command) = &options.notify_command {
        files.extend(files_named_in(command, &[&options.config_dir], variables));
    }
    files.extend(options.guarded_files.iter().cloned());
    files
}
