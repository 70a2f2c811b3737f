//! Finding git repositories, and the files through which git runs programs, without running git.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use super::git_config::values;
use super::real;
use crate::os::read_start;

/// The search for repositories below a chat's folder ends at these limits.
const MAX_DEPTH: usize = 3;
const MAX_ENTRIES: usize = 20_000;
const MAX_REPOSITORIES: usize = 256;

const MAX_CONFIG_BYTES: u64 = 1 << 20;
const MAX_INCLUDES: usize = 16;

/// The nearest folder at or above `cwd` that has a `.git`.
pub fn repository_root(cwd: &Path) -> Option<&Path> {
    cwd.ancestors()
        .find(|folder| folder.join(".git").symlink_metadata().is_ok())
}

fn text_of(path: &Path) -> String {
    let bytes = read_start(&real(path), MAX_CONFIG_BYTES).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Where the `.git` of `root` leads.
fn git_folder(root: &Path) -> PathBuf {
    let dot_git = root.join(".git");
    text_of(&dot_git)
        .strip_prefix("gitdir:")
        .map_or(dot_git, |target| root.join(target.trim()))
}

/// For the git folder of a linked worktree, that of its repository.
fn main_folder(git: &Path) -> Option<&Path> {
    git.parent()
        .filter(|parent| parent.ends_with("worktrees"))?
        .parent()
        .filter(|main| main.join("objects").is_dir())
}

/// The folder outside `cwd` that `git commit` writes to, if `cwd` is a subfolder, a linked worktree or a submodule.
/// A command can write a `.git` file, so one counts only if the repository that it names agrees.
pub fn shared_git_folder(cwd: &Path) -> Option<PathBuf> {
    let root = repository_root(cwd)?;
    let (dot_git, git) = (root.join(".git"), real(&git_folder(root)));
    if git.starts_with(cwd) || !git.join("HEAD").is_file() {
        return None;
    }
    let points_back = |path: &str| real(&git.join(path.trim()));
    if let Some(main) = main_folder(&git) {
        return (points_back(&text_of(&git.join("gitdir"))) == dot_git).then(|| main.into());
    }
    let is_submodule = || {
        values(&text_of(&git.join("config")), &["core"], "worktree")
            .iter()
            .any(|path| points_back(path) == root)
    };
    (git == dot_git || is_submodule()).then_some(git)
}

/// The folders with a `.git` at, above and not far below `cwd`.
pub fn roots_near(cwd: &Path) -> Vec<PathBuf> {
    let mut roots: Vec<PathBuf> = repository_root(cwd)
        .filter(|&root| root != cwd)
        .map(Into::into)
        .into_iter()
        .collect();
    let (mut queue, mut entries) = (VecDeque::from([(cwd.to_owned(), 0)]), 0);
    while let Some((folder, depth)) = queue.pop_front().filter(|_| roots.len() < MAX_REPOSITORIES) {
        if depth < MAX_DEPTH {
            for entry in fs::read_dir(&folder)
                .into_iter()
                .flatten()
                .flatten()
                .take(MAX_ENTRIES - entries)
            {
                entries += 1;
                let name = entry.file_name();
                let is_generated = name.as_encoded_bytes().starts_with(b".")
                    || name == "node_modules"
                    || name == "target";
                if !is_generated && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    queue.push_back((entry.path(), depth + 1));
                }
            }
        }
        if folder.join(".git").symlink_metadata().is_ok() {
            roots.push(folder);
        }
    }
    roots
}

/// The paths through which git, run by the user, would run what a command chose.
#[derive(Default)]
pub struct GitExecutionPaths {
    pub variables: crate::Variables,
    /// They need not exist.
    pub files: Vec<PathBuf>,
    pub hook_folders: Vec<PathBuf>,
    /// `commondir` in a repository's own git folder, which would send git elsewhere for its config and hooks.
    pub forbidden: Vec<PathBuf>,
    /// Folders and links that must stay where they are.
    pub fixed: Vec<PathBuf>,
}

impl GitExecutionPaths {
    pub fn add_repository(&mut self, root: &Path) {
        let (dot_git, git) = (root.join(".git"), git_folder(root));
        if dot_git.is_file() {
            self.files.push(dot_git);
        }
        self.fixed.push(git.clone());
        let git = real(&git);
        self.add_git_folder(main_folder(&git).unwrap_or(&git), root, 0);
    }

    fn add_git_folder(&mut self, git: &Path, root: &Path, depth: usize) {
        let inside = |name: &str| {
            fs::read_dir(git.join(name))
                .into_iter()
                .flatten()
                .flatten()
                .take(MAX_REPOSITORIES)
        };
        if depth > 2 * MAX_DEPTH || self.forbidden.len() > 4 * MAX_REPOSITORIES {
            return;
        }
        // A folder that cannot be looked into counts, as a command may have closed it in order to open it later.
        if ["config", "HEAD"]
            .iter()
            .all(|name| matches!(git.join(name).try_exists(), Ok(false)))
        {
            // A submodule's name may hold slashes.
            inside("")
                .filter(|_| depth > 0)
                .for_each(|entry| self.add_git_folder(&entry.path(), root, depth + 1));
            return;
        }
        self.forbidden.push(git.join("commondir"));
        self.hook_folders.push(git.join("hooks"));
        self.add_config(git.join("config"), root);
        let has_worktree_config = !values(
            &text_of(&git.join("config")),
            &["extensions"],
            "worktreeConfig",
        )
        .is_empty();
        let worktrees: Vec<PathBuf> = inside("worktrees").map(|entry| entry.path()).collect();
        for folder in worktrees
            .iter()
            .map(PathBuf::as_path)
            .chain([git])
            .filter(|_| has_worktree_config)
        {
            self.add_config(folder.join("config.worktree"), root);
        }
        let links = worktrees
            .iter()
            .flat_map(|folder| [folder.join("commondir"), folder.join("gitdir")]);
        self.files.extend(links.filter(|path| path.exists()));
        inside("modules").for_each(|entry| self.add_git_folder(&entry.path(), root, depth + 1));
    }

    /// A config file, those that it includes, and the hooks that they name.
    pub fn add_config(&mut self, path: PathBuf, root: &Path) {
        let mut ahead = vec![path];
        for _ in 0..MAX_INCLUDES {
            let Some(path) = ahead.pop() else { return };
            let (config, folder) = (text_of(&path), path.parent().unwrap_or(root));
            let paths = |sections: &[&str], key: &str| {
                values(&config, sections, key)
                    .into_iter()
                    .filter(|it| !it.is_empty())
            };
            self.hook_folders.extend(
                paths(&["core"], "hooksPath")
                    .map(|hooks| self.variables.expand(root, hooks.as_ref())),
            );
            ahead.extend(
                paths(&["include", "includeIf"], "path")
                    .map(|file| self.variables.expand(folder, file.as_ref())),
            );
            self.files.push(path);
        }
    }
}
