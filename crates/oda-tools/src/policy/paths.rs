//! Resolving paths, and noticing when what lies at one has been replaced.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MAX_LINKS: usize = 40;

/// Follows every link in an absolute path, whose end need not exist. `link_at` is asked about each
/// name on the way.
pub fn trace(
    path: &Path,
    mut link_at: impl FnMut(&Path) -> Option<PathBuf>,
) -> io::Result<PathBuf> {
    let mut ahead: VecDeque<OsString> = path.iter().map(Into::into).collect();
    let mut here = PathBuf::from("/");
    let mut links = 0;
    while let Some(step) = ahead.pop_front() {
        if step == ".." {
            here.pop();
        } else if step != "." {
            here.push(step);
            let Some(target) = link_at(&here) else {
                continue;
            };
            links += 1;
            if links > MAX_LINKS {
                return Err(io::Error::other("it leads through too many links"));
            }
            here.pop();
            for step in target.iter().rev() {
                ahead.push_front(step.into());
            }
        }
    }
    Ok(here)
}

/// The absolute path without links. A path that cannot be resolved cannot be opened either, and stays
/// as it is.
pub fn real(path: &Path) -> PathBuf {
    real_with_links(path).0
}

/// Also gives the links on the way.
pub fn real_with_links(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let mut links = Vec::new();
    let link_at = |name: &Path| {
        name.read_link()
            .ok()
            .inspect(|_| links.push(name.to_owned()))
    };
    let resolved = std::path::absolute(path).and_then(|path| trace(&path, link_at));
    (resolved.unwrap_or_else(|_| path.into()), links)
}

pub fn is_in(places: &[PathBuf], path: &Path) -> bool {
    places.iter().any(|place| path.starts_with(place))
}

pub fn outermost(mut places: Vec<PathBuf>) -> Vec<PathBuf> {
    places.sort();
    places.dedup_by(|inner, outer| inner.starts_with(outer));
    places
}

/// The first entries of a folder, or none if it cannot be read.
pub fn entries(folder: &Path, limit: usize) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .take(limit)
}

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    /// Tells a file from one that took its place with the same inode number.
    born: Option<SystemTime>,
    changed: Option<(i64, i64)>,
}

/// What was at some paths at one time.
#[derive(Default)]
pub struct Stamps {
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    counts_changes: bool,
}

impl Stamps {
    /// They stay current until one is made, removed or replaced.
    pub fn of_identity(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self::new(paths, false)
    }

    /// They stay current only until one changes in any way.
    pub fn of_content(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self::new(paths, true)
    }

    fn new(paths: impl IntoIterator<Item = PathBuf>, counts_changes: bool) -> Self {
        let stamped = |path: PathBuf| {
            let stamp = stamp(&path, counts_changes);
            (path, stamp)
        };
        Self {
            stamps: paths.into_iter().map(stamped).collect(),
            counts_changes,
        }
    }

    pub fn are_current(&self) -> bool {
        self.stamps
            .iter()
            .all(|(path, then)| stamp(path, self.counts_changes) == *then)
    }
}

fn stamp(path: &Path, counts_changes: bool) -> Option<Stamp> {
    let found = path.symlink_metadata().ok()?;
    let born = found.created().ok();
    // On a file system that keeps no time of birth, only this shows that a file is a new one.
    let needs_change_time = counts_changes || (born.is_none() && found.is_file());
    Some(Stamp {
        inode: found.ino(),
        born,
        changed: needs_change_time.then(|| (found.ctime(), found.ctime_nsec())),
    })
}
