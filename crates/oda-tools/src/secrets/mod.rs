//! Keeping secrets out of what tools return.

mod files;
mod recognize;

use std::borrow::Cow;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use memchr::memmem::Finder;

pub use self::files::{SecretFiles, is_env_file};
use self::recognize::is_stand_in;
pub use self::recognize::{credentials_in, is_secret_name, secrets_in};

pub const REDACTED: &str = "[redacted]";

/// Each costs a pass over all output. Those of the user's own settings are learned first.
const MAX_SECRETS: usize = 2000;

#[derive(Default)]
pub struct Secrets {
    /// Longest first, so that a secret that holds another goes whole.
    finders: RwLock<Vec<Finder<'static>>>,
}

impl Secrets {
    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        let mut finders = self.finders.write().unwrap_or_else(PoisonError::into_inner);
        let is_known = finders
            .iter()
            .any(|finder| finder.needle() == secret.as_bytes());
        if !is_known && !is_stand_in(secret) && finders.len() < MAX_SECRETS {
            let position = finders.partition_point(|finder| finder.needle().len() > secret.len());
            finders.insert(position, Finder::new(secret).into_owned());
        }
    }

    fn finders(&self) -> RwLockReadGuard<'_, Vec<Finder<'static>>> {
        self.finders.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.finders()
            .iter()
            .any(|finder| finder.find(bytes).is_some())
    }

    pub fn scrub<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        for finder in self.finders().iter() {
            let (mut clean, mut done) = (Vec::new(), 0);
            for at in finder.find_iter(&bytes) {
                clean.extend_from_slice(&bytes[done..at]);
                clean.extend_from_slice(REDACTED.as_bytes());
                done = at + finder.needle().len();
            }
            if done > 0 {
                clean.extend_from_slice(&bytes[done..]);
                bytes = clean.into();
            }
        }
        bytes
    }

    /// `bytes` as text without secrets. Call it before cutting, which could leave half of one.
    pub fn text(&self, bytes: impl AsRef<[u8]>) -> String {
        String::from_utf8_lossy(&self.scrub(bytes.as_ref())).into_owned()
    }

    /// How many bytes at the end could be the start of a secret, and so must wait for what follows.
    pub fn undecided(&self, bytes: &[u8]) -> usize {
        let longest = |secret: &[u8]| {
            (1..secret.len())
                .rev()
                .find(|&length| bytes.ends_with(&secret[..length]))
        };
        self.finders()
            .iter()
            .filter_map(|finder| longest(finder.needle()))
            .max()
            .unwrap_or(0)
    }
}
