//! The environment variables of a chat's run, from which its commands get theirs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

static USERS_SEARCH_PATH: OnceLock<OsString> = OnceLock::new();

/// Cheap to clone.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Variables(Arc<BTreeMap<OsString, OsString>>);

impl Variables {
    pub fn of_this_process() -> Self {
        let users_path = USERS_SEARCH_PATH
            .get()
            .map(|path| ("PATH".into(), path.clone()));
        std::env::vars_os().chain(users_path).collect()
    }

    /// Has [`of_this_process`](Self::of_this_process) give this `PATH`, whatever the process's becomes.
    pub(crate) fn keep_search_path(&self) {
        if let Some(path) = self.get("PATH") {
            USERS_SEARCH_PATH.get_or_init(|| path.to_owned());
        }
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
            .filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    pub(crate) fn home(&self) -> Option<PathBuf> {
        self.get("HOME")
            .map(PathBuf::from)
            .or_else(std::env::home_dir)
    }

    /// A relative path counts as unset.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    }

    pub(crate) fn path_or_in_home(&self, name: &str, in_home: &str) -> Option<PathBuf> {
        self.path(name).or_else(|| Some(self.home()?.join(in_home)))
    }

    pub(crate) fn config_home(&self) -> Option<PathBuf> {
        self.path_or_in_home("XDG_CONFIG_HOME", ".config")
    }

    /// The absolute folders on `PATH`.
    pub(crate) fn program_folders(&self) -> Vec<PathBuf> {
        let path = self.get("PATH").unwrap_or_default();
        std::env::split_paths(path)
            .filter(|folder| folder.is_absolute())
            .collect()
    }

    /// A path from a settings file, which may start with `~` or be relative to `base`.
    pub(crate) fn expand(&self, base: &Path, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => base.join(path),
        }
    }
}

impl<Name: Into<OsString>, Value: Into<OsString>> FromIterator<(Name, Value)> for Variables {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(pairs: I) -> Self {
        let pairs = pairs
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        Self(Arc::new(pairs.collect()))
    }
}

/// Values may be secrets, so only the names are shown.
impl fmt::Debug for Variables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}
