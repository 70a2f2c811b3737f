//! What the crate takes from the computer around it, as a value that a test or an embedder can replace.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// The default is empty: it has no variable and no program, and reaches no server that it was not given.
#[derive(Clone, Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    /// Base URLs, by preset, in place of the usual ones.
    pub addresses: BTreeMap<String, Vec<String>>,
    /// Whether the presets' usual addresses, Hugging Face and the keychain of macOS may be used.
    pub system: bool,
}

impl Environment {
    pub fn of_process() -> Self {
        let as_utf8 = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self {
            variables: std::env::vars_os().filter_map(as_utf8).collect(),
            addresses: BTreeMap::new(),
            system: true,
        }
    }

    /// A variable's value without stray spaces. A blank one counts as unset.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// Relative entries of `PATH` are skipped: they would run a program out of the project's folder.
    pub(crate) fn program(&self, name: &str) -> Option<PathBuf> {
        let folders =
            std::env::split_paths(self.variable("PATH")?).filter(|folder| folder.is_absolute());
        folders
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
    }
}
