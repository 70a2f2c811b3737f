//! Where tools may read and write. The file tools ask here, and the sandbox is built from the same lists.

mod git_config;
mod guards;
mod repository;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use std::time::SystemTime;

use oda_core::{FILES_VARIABLE, Permissions};

pub use self::guards::Guarded;
pub use self::repository::repository_root;
use crate::os::Sandbox;
use crate::{Options, Variables};

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

/// Follows every link in an absolute path, whose end need not exist. `passed` gets each name on the way.
fn trace(path: &Path, mut passed: impl FnMut(&Path)) -> io::Result<PathBuf> {
    let mut ahead: VecDeque<OsString> = path.iter().map(Into::into).collect();
    let (mut here, mut links) = (PathBuf::from("/"), 0);
    while let Some(step) = ahead.pop_front() {
        if step == ".." {
            here.pop();
        } else if step != "." {
            here.push(step);
            passed(&here);
            if let Ok(target) = fs::read_link(&here) {
                links += 1;
                if links > MAX_LINKS {
                    return Err(io::Error::other("it leads through too many links"));
                }
                here.pop();
                target
                    .iter()
                    .rev()
                    .for_each(|step| ahead.push_front(step.into()));
            }
        }
    }
    Ok(here)
}

/// The absolute path without links. A path that cannot be resolved cannot be opened either, and stays as it is.
pub fn real(path: &Path) -> PathBuf {
    std::path::absolute(path)
        .and_then(|path| trace(&path, |_| ()))
        .unwrap_or_else(|_| path.into())
}

/// Tells a file from one that took its place, even with the same inode number.
type Stamp = Option<(u64, Option<SystemTime>, Option<(i64, i64)>)>;

fn stamp(path: &Path) -> Stamp {
    let found = path.symlink_metadata().ok()?;
    let born = found.created().ok();
    // A change in place moves ctime too, so it serves only on a file system that keeps no time of birth.
    Some((
        found.ino(),
        born,
        (born.is_none() && found.is_file()).then(|| (found.ctime(), found.ctime_nsec())),
    ))
}

/// What was at some paths when they were mounted. Replacing one from outside takes its mount away.
#[derive(Default)]
pub struct Stamps(Vec<(PathBuf, Stamp)>);

impl Stamps {
    fn of(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self(
            paths
                .into_iter()
                .map(Into::into)
                .map(|path: PathBuf| (path.clone(), stamp(&path)))
                .collect(),
        )
    }

    pub fn are_current(&self) -> bool {
        self.0.iter().all(|(path, then)| stamp(path) == *then)
    }
}

fn is_in(places: &[PathBuf], path: &Path) -> bool {
    places.iter().any(|place| path.starts_with(place))
}

fn outermost(mut places: Vec<PathBuf>) -> Vec<OsString> {
    places.sort();
    places.dedup_by(|inner, outer| inner.starts_with(outer));
    places.into_iter().map(Into::into).collect()
}

/// Oda's own files, which no tool may touch outside `full`.
pub struct Private {
    hidden: Vec<PathBuf>,
    /// The parts of them that may be read.
    shown: Vec<PathBuf>,
}

impl Private {
    pub fn find(options: &Options) -> Self {
        let mut hidden = vec![real(&options.data_dir), real(&options.config_dir)];
        hidden.dedup();
        // A config that is a link into a folder of dotfiles is as private there.
        let entries = hidden.iter().flat_map(fs::read_dir).flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let private =
            links.filter(|link| link.file_name() != "skills" && link.file_name() != "AGENTS.md");
        let targets: Vec<PathBuf> = private.map(|link| real(&link.path())).collect();
        hidden.extend(targets);
        Self {
            hidden,
            shown: vec![
                real(&options.files_dir),
                real(&options.config_dir.join("skills")),
            ],
        }
    }

    /// `path` is resolved. /proc counts, as it holds Oda's environment and open files.
    pub fn hides(&self, path: &Path) -> bool {
        path.starts_with("/proc") || is_in(&self.hidden, path) && !is_in(&self.shown, path)
    }
}

pub enum Verdict {
    Allow,
    /// Needs the user's approval, for this reason.
    Ask(&'static str),
    Refuse(&'static str),
}

pub const PRIVATE: &str = "it is private to Oda, and no tool may use it";

/// The places that matter to one chat, with links resolved once, before any of its commands could change them.
pub struct Places {
    pub cwd: PathBuf,
    pub files: PathBuf,
    pub private: Private,
    pub variables: Variables,
    scratch: PathBuf,
    /// What the config adds.
    granted: Vec<PathBuf>,
    /// The folder, what the config adds, and the git folders of a repository that the folder is only a part of.
    writable: Vec<PathBuf>,
    stamps: Stamps,
}

impl Places {
    pub fn find(options: &Options) -> io::Result<Self> {
        let cwd = real(&options.cwd);
        let private = Private::find(options);
        let scratch = options.scratch.folder()?;
        let granted: Vec<PathBuf> = options
            .sandbox
            .writable
            .iter()
            .map(|path| real(&options.variables.expand(&cwd, path)))
            .collect();
        let mut writable = vec![cwd.clone()];
        writable.extend(
            granted
                .iter()
                .cloned()
                .chain(repository::shared_git_folder(&cwd)),
        );
        let mounted = private
            .hidden
            .iter()
            .map(PathBuf::as_path)
            .filter(|path| path.exists())
            .chain([cwd.as_path(), scratch.as_path()]);
        let stamps = Stamps::of(mounted);
        Ok(Self {
            cwd,
            files: real(&options.files_dir),
            private,
            variables: options.variables.clone(),
            scratch,
            granted,
            writable,
            stamps,
        })
    }

    /// False once a place was replaced from outside, as by a fresh clone, which takes its mount away.
    pub fn are_current(&self) -> bool {
        self.stamps.are_current()
    }

    /// The places that a sandbox in `workspace` mode would make writable now.
    pub fn writable_now(&self) -> Stamps {
        Stamps::of(outermost(self.writable.clone()))
    }

    /// The chat's private `TMPDIR`.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// A path as the model wrote it, made absolute and free of links.
    pub fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        if path.is_empty() || path.len() > MAX_PATH_BYTES || path.contains('\0') {
            return Err(io::Error::other(format!(
                "a path has 1 to {MAX_PATH_BYTES} bytes, and no NUL"
            )));
        }
        let expanded = [(FILES_VARIABLE, &*self.files), ("TMPDIR", self.scratch())]
            .into_iter()
            .find_map(|(name, to)| {
                let below = |variable: String| Path::new(path).strip_prefix(variable).ok();
                Some(to.join(below(format!("${name}")).or_else(|| below(format!("${{{name}}}")))?))
            });
        trace(
            &expanded.unwrap_or_else(|| self.variables.expand(&self.cwd, path.as_ref())),
            |_| (),
        )
    }

    /// A resolved path as results name it.
    pub fn name(&self, path: &Path) -> String {
        let name = if let Ok(rest) = path.strip_prefix(&self.files) {
            Path::new(&format!("${FILES_VARIABLE}")).join(rest)
        } else {
            path.strip_prefix(&self.cwd).unwrap_or(path).into()
        };
        if name.as_os_str().is_empty() {
            ".".to_owned()
        } else {
            name.to_string_lossy().into_owned()
        }
    }

    pub fn may_read(&self, path: &Path, permissions: Permissions) -> bool {
        permissions == Permissions::Full || !self.private.hides(path)
    }

    pub fn judge_write(
        &self,
        path: &Path,
        permissions: Permissions,
        is_guarded: impl FnOnce() -> bool,
    ) -> Verdict {
        if path.starts_with(&self.files) {
            Verdict::Refuse("stored files cannot be changed; write a copy elsewhere")
        } else if permissions == Permissions::Full || path.starts_with(self.scratch()) {
            Verdict::Allow
        } else if self.private.hides(path) || is_in(&self.private.hidden, path) {
            Verdict::Refuse(PRIVATE)
        } else if permissions == Permissions::ReadOnly {
            Verdict::Ask("This chat is read-only.")
        } else if !is_in(&self.writable, path) {
            Verdict::Ask("The file lies outside the chat's folder.")
        } else if path.iter().any(|name| name.eq_ignore_ascii_case(".git")) || is_guarded() {
            Verdict::Ask("The file can decide what later runs outside the sandbox.")
        } else {
            Verdict::Allow
        }
    }

    /// Makes the folders that the sandbox must hide or show, as it can do neither for one that appears later.
    pub fn make_own_folders(&self, options: &Options) -> io::Result<()> {
        for folder in [&options.data_dir, &options.config_dir, &options.files_dir] {
            match DirBuilder::new().recursive(true).mode(0o700).create(folder) {
                Err(error) if is_in(&self.writable, &real(folder)) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// The error says why this chat can have no sandbox.
    pub fn sandbox(&self, options: &Options, permissions: Permissions) -> Result<Sandbox, String> {
        if is_in(&self.private.hidden, &self.cwd) {
            return Err("the chat's folder lies inside Oda's own data".to_owned());
        }
        let mut writable = vec![self.scratch().to_owned()];
        if permissions == Permissions::Workspace {
            writable.extend(self.writable.iter().filter(|path| path.exists()).cloned());
        }
        if writable.iter().any(|path| path.parent().is_none()) {
            return Err("all of / would be writable; choose another folder".to_owned());
        }
        let shown = self
            .private
            .shown
            .iter()
            .filter(|path| path.is_dir() && is_in(&self.private.hidden, path));
        Ok(Sandbox {
            network: options.sandbox.network,
            writable: outermost(writable),
            hidden: outermost(self.private.hidden.clone()),
            shown: outermost(shown.cloned().collect()),
        })
    }
}
