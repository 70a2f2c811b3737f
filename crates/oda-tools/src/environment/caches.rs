//! Package caches that commands can write, and that are never the user's own.
//!
//! Where it can, the sandbox lays an overlay over the user's cache, which then serves too. Otherwise
//! a variable points the tool at a private folder.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::Variables;
use crate::os::{Folder, Overlay};
use crate::policy::{Places, is_in, real};
use crate::scratch::{make_private_folder, remove_tree};

/// The kernel gives the changes of an overlay to one sandbox at a time. So there are several sets,
/// and a sandbox takes the first that is free.
const MAX_SETS: usize = 8;

struct Cache {
    variable: &'static str,
    /// Where it is if the variable is unset. None for one that then lies in another cache.
    in_home: Option<&'static str>,
    /// Settings and installed programs in it, which a private folder gets links to.
    linked: &'static [&'static str],
}

const fn cache(variable: &'static str, in_home: &'static str) -> Cache {
    Cache {
        variable,
        in_home: Some(in_home),
        linked: &[],
    }
}

/// On a Mac, these tools take no notice of `XDG_CACHE_HOME`.
const fn in_cache_home(variable: &'static str, on_a_mac: &'static str) -> Cache {
    Cache {
        variable,
        in_home: if cfg!(target_os = "macos") {
            Some(on_a_mac)
        } else {
            None
        },
        linked: &[],
    }
}

/// Maven has only an option for its repository. See [`Caches::maven_options`].
const MAVEN: &str = "MAVEN_USER_HOME";

const CACHES: [Cache; 21] = [
    Cache {
        linked: &["ms-playwright", "puppeteer", "Cypress"],
        ..cache("XDG_CACHE_HOME", ".cache")
    },
    Cache {
        linked: &[
            "bin",
            "config",
            "config.toml",
            "credentials",
            "credentials.toml",
        ],
        ..cache("CARGO_HOME", ".cargo")
    },
    Cache {
        linked: &["gradle.properties", "init.d", "init.gradle"],
        ..cache("GRADLE_USER_HOME", ".gradle")
    },
    cache("npm_config_cache", ".npm"),
    cache("XDG_STATE_HOME", ".local/state"),
    cache(
        "PNPM_HOME",
        if cfg!(target_os = "macos") {
            "Library/pnpm"
        } else {
            ".local/share/pnpm"
        },
    ),
    cache("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    cache("BUN_INSTALL_CACHE_DIR", ".bun/install/cache"),
    cache(MAVEN, ".m2"),
    cache("GOPATH", "go"),
    cache("GEM_SPEC_CACHE", ".gem/specs"),
    cache("BUNDLE_USER_CACHE", ".bundle/cache"),
    cache("NUGET_PACKAGES", ".nuget/packages"),
    in_cache_home("PIP_CACHE_DIR", "Library/Caches/pip"),
    in_cache_home("GOCACHE", "Library/Caches/go-build"),
    in_cache_home("YARN_CACHE_FOLDER", "Library/Caches/Yarn"),
    in_cache_home("POETRY_CACHE_DIR", "Library/Caches/pypoetry"),
    in_cache_home("CCACHE_DIR", "Library/Caches/ccache"),
    Cache {
        variable: "UV_CACHE_DIR",
        in_home: None,
        linked: &[],
    },
    Cache {
        variable: "GOMODCACHE",
        in_home: None,
        linked: &[],
    },
    Cache {
        variable: "NPM_CONFIG_CACHE",
        in_home: None,
        linked: &[],
    },
];

pub struct Caches {
    /// Holds a folder for each cache that has no overlay. Commands can write it.
    pub private: PathBuf,
    pub overlays: Vec<Overlay>,
    /// Those that commands cannot write anyway, with the place of the user's own.
    needed: Vec<(&'static Cache, PathBuf)>,
    _set_lock: Option<File>,
}

impl Caches {
    /// Keeps them in `store`. `writable` is what commands can write besides.
    pub fn prepare(
        store: &Path,
        places: &Places,
        writable: &[PathBuf],
        with_overlays: bool,
    ) -> io::Result<Self> {
        let private = store.join("private");
        make_private_folder(&private)?;
        let home = places.variables.home().map(|home| real(&home));
        // In a writable home, dotfiles are guarded unless the user has listed them.
        let is_writable = |folder: &Path| {
            writable.iter().any(|place| {
                folder.starts_with(place)
                    && !home.as_ref().is_some_and(|home| home.starts_with(place))
            })
        };
        let located = CACHES
            .iter()
            .filter_map(|cache| Some((cache, cache.users_own(&places.variables)?)));
        let needed: Vec<_> = located.filter(|(_, folder)| !is_writable(folder)).collect();

        let can_overlay = |folder: &Path| {
            let holds_home = home.as_ref().is_some_and(|home| home.starts_with(folder));
            with_overlays
                && folder.is_dir()
                && !holds_home
                && !is_in(writable, folder)
                && places.private.reason_to_hide(folder).is_none()
        };
        let folders = crate::policy::outermost(
            needed
                .iter()
                .map(|(_, folder)| folder.clone())
                .filter(|folder| can_overlay(folder))
                .collect(),
        );
        let set = if folders.is_empty() {
            None
        } else {
            take_set(store)?
        };
        let mut overlays = Vec::new();
        if let Some((set, _)) = &set {
            remove_tree(&set.join("work"));
            for folder in folders {
                let name = &blake3::hash(folder.as_os_str().as_encoded_bytes()).to_hex()[..16];
                let overlay = Overlay {
                    folder,
                    changes: set.join(name),
                    work: set.join("work").join(name),
                };
                make_private_folder(&overlay.changes)?;
                make_private_folder(&overlay.work)?;
                overlays.push(overlay);
            }
        }
        Ok(Self {
            private,
            overlays,
            needed,
            _set_lock: set.map(|(_, lock)| lock),
        })
    }

    /// Those for which no overlay could be made.
    fn redirected<'a>(
        &'a self,
        overlaid: &'a [PathBuf],
    ) -> impl Iterator<Item = &'a (&'static Cache, PathBuf)> {
        let is_overlaid = |folder: &Path| {
            self.overlays.iter().any(|overlay| {
                folder.starts_with(&overlay.folder) && overlaid.contains(&overlay.folder)
            })
        };
        self.needed
            .iter()
            .filter(move |(_, folder)| !is_overlaid(folder))
    }

    fn private_folder(&self, variable: &str) -> PathBuf {
        self.private.join(variable.to_lowercase())
    }

    /// Points tools at private folders, and makes the links in those.
    pub fn redirect(&self, overlaid: &[PathBuf]) -> Vec<(String, OsString)> {
        let mut variables = Vec::new();
        for (cache, users_own) in self.redirected(overlaid) {
            let folder = self.private_folder(cache.variable);
            for name in cache
                .linked
                .iter()
                .filter(|name| users_own.join(name).exists())
            {
                // It may be there already, or a command may have put something in the way.
                let _ = Folder::holding(&folder.join(name), true)
                    .and_then(|(folder, name)| folder.link(name, &users_own.join(name)));
            }
            variables.push((cache.variable.to_owned(), folder.into()));
        }
        variables
    }

    /// From version 3.9 on, Maven also reads the user's own repository, as the tail.
    pub fn maven_options(&self, overlaid: &[PathBuf]) -> Vec<(&'static str, PathBuf)> {
        match self
            .redirected(overlaid)
            .find(|(cache, _)| cache.variable == MAVEN)
        {
            Some((_, users_own)) => vec![
                (
                    "maven.repo.local",
                    self.private_folder(MAVEN).join("repository"),
                ),
                ("maven.repo.local.tail", users_own.join("repository")),
            ],
            None => Vec::new(),
        }
    }
}

impl Cache {
    fn users_own(&self, variables: &Variables) -> Option<PathBuf> {
        let folder = variables
            .path(self.variable)
            .or_else(|| Some(variables.home()?.join(self.in_home?)))?;
        Some(real(&folder))
    }
}

/// The first set of changes that no sandbox is using, and its lock.
fn take_set(store: &Path) -> io::Result<Option<(PathBuf, File)>> {
    for number in 1..=MAX_SETS {
        let set = store.join(format!("overlays-{number}"));
        make_private_folder(&set)?;
        let lock = File::open(&set)?;
        if lock.try_lock().is_ok() {
            return Ok(Some((set, lock)));
        }
    }
    Ok(None)
}
