//! Keeping the user's keys out of what tools return.

use std::borrow::Cow;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use memchr::memmem::Finder;

use crate::Options;

pub const REDACTED: &str = "[redacted]";

const CREDENTIAL_ENDINGS: [&str; 5] = ["key", "token", "secret", "password", "authorization"];

/// Anything shorter is a stand-in such as "none", and would match ordinary text.
const MIN_BYTES: usize = 8;

/// So is a word such as "postgres", with fewer letters than any generated password of letters alone.
const MIN_LETTERS: usize = 16;

/// What local servers, which need no key, are often given as one.
const STAND_INS: [&str; 3] = ["lm-studio", "not-needed", "sk-no-key-required"];

fn is_stand_in(value: &str) -> bool {
    let is_word = value.bytes().all(|byte| byte.is_ascii_alphabetic());
    value.len() < if is_word { MIN_LETTERS } else { MIN_BYTES } || STAND_INS.contains(&value)
}

#[derive(Default)]
pub struct Secrets {
    /// Longest first, so that a secret that holds another goes whole.
    finders: RwLock<Vec<Finder<'static>>>,
}

impl Secrets {
    /// Starts with the credentials in the settings of MCP servers.
    pub fn new(options: &Options) -> Self {
        let settings = options
            .mcp
            .values()
            .flat_map(|server| server.env.iter().chain(&server.headers));
        let is_credential = |name: &str| {
            CREDENTIAL_ENDINGS
                .iter()
                .any(|ending| name.to_lowercase().ends_with(ending))
        };
        let credentials = settings
            .filter(|(name, _)| is_credential(name))
            .filter_map(|(_, value)| value.split_whitespace().last());
        let secrets = Self::default();
        credentials.for_each(|credential| secrets.add(credential));
        secrets
    }

    pub fn add(&self, secret: &str) {
        let (secret, mut finders) = (
            secret.trim(),
            self.finders.write().unwrap_or_else(PoisonError::into_inner),
        );
        if !is_stand_in(secret)
            && finders
                .iter()
                .all(|finder| finder.needle() != secret.as_bytes())
        {
            finders.push(Finder::new(secret).into_owned());
            finders.sort_by_key(|finder| std::cmp::Reverse(finder.needle().len()));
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
