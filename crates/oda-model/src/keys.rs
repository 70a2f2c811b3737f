//! Saved keys: in the system's keychain, else in a private file, which also notes what the keychain holds.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use oda_core::text::is_blank;
use oda_core::{Code, Refusal};
use serde::{Deserialize, Serialize};

use crate::provider::provider_name;
use crate::{Environment, keychain};

const MAX_KEY_BYTES: usize = 8192;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SavedKey {
    Key(String),
    Keychain,
}

pub(crate) struct KeyFile {
    folder: PathBuf,
}

impl KeyFile {
    pub fn new(data_dir: &Path) -> Self {
        Self {
            folder: data_dir.to_owned(),
        }
    }

    fn path(&self) -> PathBuf {
        self.folder.join("keys.json")
    }

    pub fn read(&self) -> Result<BTreeMap<String, SavedKey>, Refusal> {
        let unreadable = |cause: String| {
            let message = format!(
                "{} cannot be read: {cause}. Mend it or delete it",
                self.path().display()
            );
            Refusal::new(Code::ConfigInvalid, message)
        };
        let text = match fs::read_to_string(self.path()) {
            Ok(text) if !is_blank(&text) => text,
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(unreadable(error.to_string()));
            }
            _ => return Ok(BTreeMap::new()),
        };
        // The parser's own message may quote a key.
        let keys: BTreeMap<String, SavedKey> =
            serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .map_err(|error| unreadable(format!("line {} is not valid", error.line())))?;
        Ok(keys
            .into_iter()
            .map(|(name, saved)| (provider_name(&name).unwrap_or(name), saved))
            .collect())
    }

    /// The keychain's name for a key. It holds the folder, so that two data folders keep their keys apart.
    pub fn account(&self, provider: &str) -> String {
        let folder = std::path::absolute(&self.folder).unwrap_or_else(|_| self.folder.clone());
        format!("{provider} in {}", folder.display())
    }

    /// Returns where the key went, in words.
    pub fn save(
        &self,
        environment: &Environment,
        provider: &str,
        key: &str,
    ) -> Result<String, Refusal> {
        let failed = |error: io::Error| {
            let message = format!(
                "the key could not be saved in {}: {error}",
                self.folder.display()
            );
            Refusal::new(Code::ConfigInvalid, message)
        };
        let _lock = self.lock().map_err(failed)?;
        let mut keys = self.read()?;
        let place = if keychain::store(environment, &self.account(provider), key) {
            keys.insert(provider.to_owned(), SavedKey::Keychain);
            "the system's keychain".to_owned()
        } else {
            keys.insert(provider.to_owned(), SavedKey::Key(key.to_owned()));
            format!("{}, which only you can read", self.path().display())
        };
        self.replace(&keys).map_err(failed)?;
        Ok(place)
    }

    /// Keeps two copies of Oda from losing each other's keys.
    fn lock(&self) -> io::Result<fs::File> {
        create_private_folder(&self.folder)?;
        let mut options = fs::File::options();
        let file = options
            .mode(0o600)
            .create(true)
            .truncate(false)
            .write(true)
            .open(self.folder.join("keys.lock"))?;
        file.lock()?;
        Ok(file)
    }

    /// Replaces the file atomically. If its path is a symbolic link, the target is replaced and the link stays.
    fn replace(&self, keys: &BTreeMap<String, SavedKey>) -> io::Result<()> {
        let path = self.path().canonicalize().unwrap_or_else(|_| self.path());
        let folder = path.parent().unwrap_or(&self.folder);
        // A temporary file is made with mode 0600.
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(keys)?)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        fs::File::open(folder)?.sync_all()
    }
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .mode(0o700)
        .recursive(true)
        .create(path)
}

/// A key as it was pasted, without what came along with it. `source` says where it is from.
pub(crate) fn clean(key: &str, source: &str) -> Result<String, Refusal> {
    let key = key.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'".contains(c));
    if (1..=MAX_KEY_BYTES).contains(&key.len())
        && key.bytes().all(|byte| matches!(byte, b' '..=b'~'))
    {
        return Ok(key.to_owned());
    }
    let message = format!(
        "{source} is not a key: a key is one line of 1 to 8192 ASCII characters. Copy it again"
    );
    Err(Refusal::new(Code::ConfigInvalid, message))
}
