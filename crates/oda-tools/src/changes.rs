//! What a turn changed: the files that `write` and `edit` touched, and in a git repository all others too.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use oda_core::{FileChange, Permissions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::content::{MAX_DIFF_BYTES, change, read_whole};

use crate::policy::{Places, repository_root};
use crate::script::spawn_of;
use crate::workspace::Workspace;
use crate::{lock, on_thread};

const MAX_CHANGES: usize = 200;
const MAX_DIFFS_BYTES: usize = 256_000;
const MAX_REMEMBERED_BYTES: usize = 16 << 20;

/// Git compares files up to these sizes. Of the others, only the fact of a change is known.
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_SNAPSHOT_BYTES: u64 = 32 << 20;
const MAX_DIRTY_FILES: usize = 5000;
const MAX_GIT_OUTPUT_BYTES: u64 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(3);

/// Git gets an index and an object folder of its own in `TMPDIR`, so nothing in the repository is written.
const PRELUDE: &str = r#"set -e
{ read -r index; read -r objects; } < <(git rev-parse --path-format=absolute --git-path index --git-path objects)
own=$TMPDIR/.changes
export GIT_INDEX_FILE=$own/index GIT_OBJECT_DIRECTORY=$own/objects GIT_ALTERNATE_OBJECT_DIRECTORIES=\"$objects\"
git() { command git -c core.fsmonitor=false -c core.hooksPath=/dev/null -c core.splitIndex=false -c core.safecrlf=false "$@"; }
"#;
const START: &str =
    r#"rm -rf "$own"; mkdir -p "$own/objects"; [ ! -e "$index" ] || cp -p "$index" "$own/index""#;
const LIST: &str = "git ls-files -z --modified --others --exclude-standard";
const RECORD: &str = "git update-index -z --add --remove --replace --stdin";
const COMPARE: &str =
    "git diff-index --cached -z --numstat -p --relative --no-renames --no-ext-diff --no-textconv";

pub struct Changes {
    workspace: Arc<Workspace>,
    written: Mutex<BTreeMap<PathBuf, Written>>,
    /// The inner `None` says that this turn has no snapshot, and need not try again.
    baseline: tokio::sync::Mutex<Option<Option<Snapshot>>>,
}

/// A file as it was before the turn first wrote it.
struct Written {
    name: String,
    before: Option<Vec<u8>>,
    /// The content was too much to keep.
    forgotten: bool,
}

impl Changes {
    pub fn new(workspace: Arc<Workspace>) -> Self {
        Self {
            workspace,
            written: Mutex::default(),
            baseline: None.into(),
        }
    }

    /// Call it before anything that may change a file. Cancel safe.
    pub async fn begin(&self, permissions: Permissions) {
        let mut baseline = self.baseline.lock().await;
        if baseline.is_none() {
            let snapshot = tokio::time::timeout(
                PATIENCE,
                Snapshot::take(self.workspace.clone(), permissions),
            )
            .await;
            *baseline = Some(snapshot.ok().and_then(Result::ok));
        }
    }

    pub fn note_write(&self, path: PathBuf, name: String, before: Option<Vec<u8>>) {
        let mut written = lock(&self.written);
        if written.len() < MAX_CHANGES {
            let held: usize = written
                .values()
                .map(|file| &file.before)
                .chain([&before])
                .flatten()
                .map(Vec::len)
                .sum();
            let forgotten = held > MAX_REMEMBERED_BYTES;
            written.entry(path).or_insert(Written {
                name,
                before: before.filter(|_| !forgotten),
                forgotten,
            });
        }
    }

    pub async fn take(&self) -> Vec<FileChange> {
        let (baseline, written) = (
            self.baseline.lock().await.take(),
            std::mem::take(&mut *lock(&self.written)),
        );
        let mut changes = BTreeMap::new();
        if let Some(snapshot) = baseline.flatten()
            && let Ok(Ok(found)) =
                tokio::time::timeout(PATIENCE, snapshot.compare(&self.workspace)).await
        {
            changes.extend(
                found
                    .into_iter()
                    .map(|change| (change.path.clone(), change)),
            );
        }
        if !written.is_empty() {
            let workspace = self.workspace.clone();
            let add_written = move || {
                for (path, file) in written {
                    // Git's diff also covers what commands did before the first write.
                    if changes
                        .get(&file.name)
                        .is_none_or(|known: &FileChange| known.diff.is_none())
                    {
                        changes.extend(
                            file.compare(&path, &workspace)
                                .map(|change| (change.path.clone(), change)),
                        );
                    }
                }
                changes
            };
            changes = on_thread(add_written).await.unwrap_or_default();
        }
        let mut room = MAX_DIFFS_BYTES;
        let within_bounds = |mut change: FileChange| {
            change.diff = change
                .diff
                .filter(|diff| diff.len() <= room.min(MAX_DIFF_BYTES));
            room -= change.diff.as_ref().map_or(0, String::len);
            change
        };
        changes
            .into_values()
            .take(MAX_CHANGES)
            .map(within_bounds)
            .collect()
    }
}

impl Written {
    fn compare(self, path: &Path, workspace: &Workspace) -> Option<FileChange> {
        match read_whole(path).ok().filter(|_| !self.forgotten) {
            None => Some(without_diff(self.name)),
            Some(now) if now == self.before => None,
            Some(now) => Some(change(
                self.name,
                &self.before.unwrap_or_default(),
                &now.unwrap_or_default(),
                &workspace.secrets,
            )),
        }
    }
}

fn without_diff(path: String) -> FileChange {
    FileChange {
        path,
        added: 0,
        removed: 0,
        diff: None,
    }
}

/// The size and time of each changed or untracked file that git is not given.
type Large = BTreeMap<PathBuf, Option<(u64, Option<SystemTime>)>>;

/// The folder's content as a git tree. Git runs with the rights of the turn's commands.
struct Snapshot {
    workspace: Arc<Workspace>,
    permissions: Permissions,
    places: Arc<Places>,
    tree: String,
    large: Large,
}

impl Snapshot {
    async fn take(workspace: Arc<Workspace>, permissions: Permissions) -> io::Result<Self> {
        let places = workspace.current_places()?;
        repository_root(&places.cwd).ok_or(io::ErrorKind::NotFound)?;

        let mut snapshot = Self {
            workspace,
            permissions,
            places,
            tree: String::new(),
            large: Large::new(),
        };
        let (small, large) = snapshot.dirty_files(&format!("{START}; {LIST}")).await?;
        let tree = snapshot
            .git(&format!("{RECORD}; git write-tree"), &small)
            .await?;
        (snapshot.tree, snapshot.large) = (
            String::from_utf8_lossy(tree.trim_ascii()).into_owned(),
            large,
        );
        let is_name =
            !snapshot.tree.is_empty() && snapshot.tree.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_name {
            Ok(snapshot)
        } else {
            Err(io::ErrorKind::InvalidData.into())
        }
    }

    /// The names of the files for git to record, each ending in NUL, and the files that are too large for that.
    async fn dirty_files(&self, script: &str) -> io::Result<(Vec<u8>, Large)> {
        let listed = self.git(script, &[]).await?;
        let names: BTreeSet<&[u8]> = listed
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty())
            .collect();
        if names.len() > MAX_DIRTY_FILES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let (mut small, mut large, mut room) = (Vec::new(), Large::new(), MAX_SNAPSHOT_BYTES);
        // A name that ends in a slash is a repository of its own.
        for name in names.into_iter().filter(|name| !name.ends_with(b"/")) {
            let path = Path::new(OsStr::from_bytes(name));
            let stamp = self.stamp(path);
            let size = stamp.map_or(0, |(size, _)| size);
            if self
                .places
                .private
                .reason_to_hide(&self.places.cwd.join(path))
                .is_some()
            {
                continue;
            } else if size > MAX_FILE_BYTES.min(room) || self.large.contains_key(path) {
                large.insert(path.into(), stamp);
            } else {
                room -= size;
                small.extend(name.iter().chain(&[0]));
            }
        }
        Ok((small, large))
    }

    fn stamp(&self, path: &Path) -> Option<(u64, Option<SystemTime>)> {
        self.places
            .cwd
            .join(path)
            .symlink_metadata()
            .ok()
            .map(|found| (found.len(), found.modified().ok()))
    }

    async fn compare(&self, workspace: &Workspace) -> io::Result<Vec<FileChange>> {
        let (small, large) = self.dirty_files(LIST).await?;
        let output = self
            .git(&format!("{RECORD}; {COMPARE} {}", self.tree), &small)
            .await?;
        let mut changes = parse(
            &workspace.secrets.text(&output),
            output.len() as u64 >= MAX_GIT_OUTPUT_BYTES,
        );
        let moved = large
            .keys()
            .chain(self.large.keys())
            .filter(|path| self.large.get(*path) != Some(&self.stamp(path)));
        changes.extend(moved.map(|path| without_diff(path.to_string_lossy().into_owned())));
        Ok(changes)
    }

    async fn git(&self, script: &str, input: &[u8]) -> io::Result<Vec<u8>> {
        let ((stdin, feed), (printed, stdout)) = (io::pipe()?, io::pipe()?);
        let nowhere = File::options().write(true).open("/dev/null")?;
        let spawn = spawn_of(&format!("{PRELUDE}{script}"), &self.places);
        let workspace = self.workspace.clone();
        let permissions = self.permissions;
        let environment = on_thread(move || workspace.environment(permissions)).await??;
        let mut process = environment
            .spawn(spawn, [stdin.as_fd(), stdout.as_fd(), nowhere.as_fd()])
            .await?;
        drop((stdin, stdout));
        Sender::from_owned_fd(feed.into())?.write_all(input).await?;
        let mut output = Vec::new();
        Receiver::from_owned_fd(printed.into())?
            .take(MAX_GIT_OUTPUT_BYTES)
            .read_to_end(&mut output)
            .await?;
        let succeeded =
            output.len() as u64 >= MAX_GIT_OUTPUT_BYTES || process.exit().await?.code == 0;
        if succeeded {
            Ok(output)
        } else {
            Err(io::Error::other("git failed"))
        }
    }
}

/// Reads git's line counts, each ending in NUL, and after one more NUL its patches in the same order.
fn parse(output: &str, is_cut: bool) -> Vec<FileChange> {
    let (counts, patches) = output.split_once("\0\0").unwrap_or((output, ""));
    let mut patches: Vec<(&str, &str)> = patches
        .split("\ndiff --git ")
        .filter_map(|it| it.split_once('\n'))
        .collect();
    if is_cut {
        patches.pop();
    }
    // A file that became a link, or the reverse, has two patches under one heading.
    let heading = |patch: &(&str, &str)| patch.0.trim_start_matches("diff --git ").to_owned();
    let mut patches = patches.chunk_by(|one, next| heading(one) == heading(next));
    let change = |line: &str| {
        let hunks = |(_, patch): &(&str, &str)| {
            Some(format!(
                "{}\n",
                patch[patch.find("\n@@ ")? + 1..].trim_end_matches('\n')
            ))
        };
        let diff = patches
            .next()
            .map(|group| group.iter().filter_map(hunks).collect::<String>());
        let (added, rest) = line.split_once('\t')?;
        let (removed, path) = rest.split_once('\t')?;
        let diff = diff.filter(|_| added != "-");
        Some(FileChange {
            path: path.into(),
            added: added.parse().unwrap_or(0),
            removed: removed.parse().unwrap_or(0),
            diff,
        })
    };
    counts.split('\0').filter_map(change).collect()
}
