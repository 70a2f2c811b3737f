//! Hooks whose files are part of the project, as with `core.hooksPath = .githooks`.
//!
//! A merge must be able to change those files, or it would stop halfway. So the write goes through,
//! and the hooks are put on hold first: a setting at the end of the repository's config points git
//! at stubs, which tell the user to review the change. If the files come back to what they were, the
//! hold is lifted.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// In the git folder.
pub const STUB_FOLDER: &str = "held-hooks";
/// Set in the sandbox, where the stubs let git go on.
pub const SANDBOX_VARIABLE: &str = "ODA_SANDBOX";

const MAX_FILES: usize = 2000;
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackedHooks {
    /// The folder with the repository's config.
    pub git_folder: PathBuf,
    /// The folders and files that the hooks consist of.
    pub sources: Vec<PathBuf>,
    /// A relative `core.hooksPath`, which counts in a new worktree too.
    pub relative_source: Option<PathBuf>,
    /// The hooks that the user has.
    pub names: Vec<String>,
}

impl TrackedHooks {
    /// The source that a change at `path` changes. With `moves_tree`, the change moves a folder or
    /// makes a link, and so also changes what lies below `path`.
    pub fn source_at(&self, path: &Path, moves_tree: bool) -> Option<PathBuf> {
        let is_changed = |source: &&PathBuf| {
            path.starts_with(source) || (moves_tree && source.starts_with(path))
        };
        if let Some(source) = self.sources.iter().find(is_changed) {
            return Some(source.clone());
        }
        let relative = self.relative_source.as_ref()?;
        let is_in_checkout = |folder: &Path, start: &Path| {
            // A folder of that name counts only where git would look, or could be made to.
            let root = folder.ancestors().nth(start.iter().count());
            folder.ends_with(start) && root.is_some_and(|root| root.join(".git").is_file())
        };
        if let Some(folder) = path
            .ancestors()
            .find(|folder| is_in_checkout(folder, relative))
        {
            return Some(folder.to_owned());
        }
        if path.ends_with(".git") {
            // A new `.git` file makes its folder a worktree, with whatever hooks lie there already.
            return Some(path.with_file_name(relative)).filter(|folder| folder.exists());
        }
        let mut starts = relative
            .ancestors()
            .filter(|start| moves_tree && !start.as_os_str().is_empty());
        let start = starts.find(|start| is_in_checkout(path, start))?;
        Some(path.join(relative.strip_prefix(start).ok()?))
    }

    fn config(&self) -> PathBuf {
        self.git_folder.join("config")
    }

    fn hold_setting(&self) -> String {
        let stubs = self
            .git_folder
            .join(STUB_FOLDER)
            .to_string_lossy()
            .into_owned();
        let quoted = stubs
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        format!("\n[core]\n\thooksPath = \"{quoted}\"\n")
    }

    /// Does nothing if the hooks are on hold already.
    pub fn hold(&self) -> io::Result<()> {
        if is_held(&fs::read(self.config())?) {
            return Ok(());
        }
        let stubs = self.git_folder.join(STUB_FOLDER);
        fs::create_dir_all(&stubs)?;
        for name in &self.names {
            let mut stub = OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o755)
                .open(stubs.join(name))?;
            stub.write_all(include_bytes!("held-hook.sh"))?;
        }
        let mut config = OpenOptions::new().append(true).open(self.config())?;
        config.write_all(self.hold_setting().as_bytes())?;
        config.sync_all()
    }

    /// Takes back exactly what [`hold`](Self::hold) added.
    pub fn lift_hold(&self) -> io::Result<()> {
        let config = fs::read_to_string(self.config())?;
        let setting = self.hold_setting();
        // Git may have added settings to the section since, so its header may have to stay.
        let lifted = match config.strip_suffix(&setting) {
            Some(before) => before.to_owned(),
            None => config.replacen(&setting, "\n[core]\n", 1),
        };
        let mut replacement = tempfile::NamedTempFile::new_in(&self.git_folder)?;
        replacement.write_all(lifted.as_bytes())?;
        replacement
            .as_file()
            .set_permissions(self.config().metadata()?.permissions())?;
        replacement.as_file().sync_all()?;
        replacement.persist(self.config())?;
        fs::remove_dir_all(self.git_folder.join(STUB_FOLDER))
    }
}

pub fn is_held(config: &[u8]) -> bool {
    let paths = super::git_config::values(&String::from_utf8_lossy(config), &["core"], "hooksPath");
    paths
        .last()
        .is_some_and(|path| Path::new(path).ends_with(STUB_FOLDER))
}

/// Equal for two sources only if running their hooks does the same. None if it cannot be told.
pub fn fingerprint(source: &Path) -> Option<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    let mut ahead = vec![source.to_owned()];
    for _ in 0..MAX_FILES {
        let Some(path) = ahead.pop() else {
            return Some(hasher.finalize());
        };
        let found = match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            found => found.ok()?,
        };
        let content = if found.is_dir() {
            let entries = fs::read_dir(&path)
                .ok()?
                .map(|entry| Some(entry.ok()?.path()));
            let mut entries: Vec<PathBuf> = entries.collect::<Option<_>>()?;
            entries.sort();
            ahead.extend(entries);
            continue;
        } else if found.is_symlink() {
            fs::read_link(&path)
                .ok()?
                .into_os_string()
                .into_encoded_bytes()
        } else if found.is_file() && found.len() <= MAX_FILE_BYTES {
            fs::read(&path).ok()?
        } else {
            return None;
        };
        let name = path.strip_prefix(source).ok()?;
        let description = format!("{name:?} {:o} {}\n", found.mode() & 0o170100, content.len());
        hasher.update(description.as_bytes()).update(&content);
    }
    None
}
