//! What all of a chat's tools share: its places, its secrets, and a launcher for each kind of confinement.

use std::ffi::OsString;
use std::io;
use std::sync::{Arc, Mutex};

use oda_core::Permissions;

use crate::files::Pages;
use crate::os::{self, Launcher, Sandbox};
use crate::policy::{Guarded, Places, Stamps};
use crate::secrets::Secrets;
use crate::{Options, lock};

/// No command works without these, whatever they hold.
const NEVER_WITHHELD: [&str; 2] = ["PATH", "HOME"];

/// Starts a sandbox to see whether that works here. Returns what it is built from, or why there is none.
pub fn sandbox_status() -> Result<String, String> {
    let means = os::sandbox_means()?;
    let attempt = || -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let scratch = folder.path().canonicalize()?;
        let sandbox = Sandbox {
            writable: vec![scratch.clone().into()],
            ..Sandbox::default()
        };
        let launcher = Launcher::start(&scratch, Some(sandbox), &[])?;
        launcher.close();
        launcher.wait();
        Ok(())
    };
    attempt().map(|()| means).map_err(|error| error.to_string())
}

struct Started {
    permissions: Permissions,
    launcher: Arc<Launcher>,
    /// The guards that its sandbox has been given.
    guarded: Option<Arc<Guarded>>,
    /// Once one of these is replaced, as `edit` does to a file, new commands need a new sandbox to write there.
    writable: Stamps,
}

/// Everything is made on first use, so a chat that runs no tool pays for nothing. Methods may block briefly.
pub struct Workspace {
    pub options: Options,
    pub secrets: Secrets,
    pub pages: Pages,
    places: Mutex<Option<Arc<Places>>>,
    guarded: Mutex<Option<Arc<Guarded>>>,
    launchers: Mutex<Vec<Started>>,
    /// Why the last attempt to start a sandbox failed.
    failure: Mutex<Option<String>>,
}

impl Workspace {
    pub fn new(options: Options) -> Self {
        let secrets = Secrets::new(&options);
        let (pages, places, guarded, launchers, failure) = Default::default();
        Self {
            options,
            secrets,
            pages,
            places,
            guarded,
            launchers,
            failure,
        }
    }

    pub fn places(&self) -> io::Result<Arc<Places>> {
        let mut places = lock(&self.places);
        if let Some(places) = places.as_ref().filter(|places| places.are_current()) {
            return Ok(places.clone());
        }
        // A sandbox that has lost a mount may show what it should hide, so its jobs cannot go on.
        let is_confined = |started: &mut Started| started.permissions != Permissions::Full;
        lock(&self.launchers)
            .extract_if(.., is_confined)
            .for_each(|started| started.launcher.dismiss());
        self.forget_guards();
        let found = Places::find(&self.options, places.as_deref()).map_err(|error| {
            io::Error::other(format!(
                "no temporary folder could be made; check TMPDIR: {error}"
            ))
        })?;
        Ok(places.insert(Arc::new(found)).clone())
    }

    pub fn guarded(&self, places: &Places) -> Arc<Guarded> {
        let mut guarded = lock(&self.guarded);
        guarded.take_if(|guarded| !guarded.is_current());
        guarded
            .get_or_insert_with(|| Arc::new(Guarded::find(places, &self.options)))
            .clone()
    }

    /// Has the next use look for repositories again, as the user may have added some.
    pub fn forget_guards(&self) {
        *lock(&self.guarded) = None;
    }

    /// Removes what a sandboxed command must not leave behind, and names it.
    pub fn sweep(&self) -> Vec<String> {
        let guarded = lock(&self.launchers)
            .iter()
            .find_map(|started| started.guarded.clone());
        guarded
            .iter()
            .flat_map(|guarded| guarded.sweep())
            .map(|path| path.display().to_string())
            .collect()
    }

    /// Why there is no sandbox, as far as is known without starting one.
    pub fn sandbox_failure(&self) -> Option<String> {
        os::sandbox_means()
            .err()
            .or_else(|| lock(&self.failure).clone())
    }

    /// A launcher whose programs have these permissions.
    pub fn launcher(&self, permissions: Permissions) -> io::Result<Arc<Launcher>> {
        let launcher = self.find_or_start(permissions);
        if permissions != Permissions::Full {
            *lock(&self.failure) = launcher.as_ref().err().map(ToString::to_string);
        }
        launcher
    }

    fn find_or_start(&self, permissions: Permissions) -> io::Result<Arc<Launcher>> {
        let places = self.places()?;
        let mut launchers = lock(&self.launchers);
        launchers.retain(|started| started.launcher.is_alive());
        let is_spent = |started: &mut Started| {
            Arc::strong_count(&started.launcher) == 1 && !started.writable.are_current()
        };
        launchers
            .extract_if(.., is_spent)
            .for_each(|started| started.launcher.dismiss());
        let fits = |started: &Started| {
            started.permissions == permissions && started.writable.are_current()
        };
        let at = launchers.iter().position(fits).unwrap_or(launchers.len());
        if at == launchers.len() {
            let writable = if permissions == Permissions::Workspace {
                places.writable_now()
            } else {
                Stamps::default()
            };
            let sandbox = if permissions == Permissions::Full {
                None
            } else {
                os::sandbox_means().map_err(io::Error::other)?;
                Some(places.sandbox(&self.options, permissions)?)
            };
            let launcher = Arc::new(Launcher::start(
                places.scratch(),
                sandbox,
                &self.withheld(),
            )?);
            launchers.push(Started {
                permissions,
                launcher,
                guarded: None,
                writable,
            });
        }
        if permissions == Permissions::Workspace {
            let guarded = self.guarded(&places);
            // An earlier sandbox that still has jobs gets the new guards too.
            for started in launchers
                .iter_mut()
                .filter(|started| started.permissions == permissions)
            {
                if !started
                    .guarded
                    .as_ref()
                    .is_some_and(|given| Arc::ptr_eq(given, &guarded))
                {
                    guarded.fill_gaps();
                    started.launcher.guard(&guarded.for_sandbox())?;
                    started.guarded = Some(guarded.clone());
                }
            }
        }
        Ok(launchers[at].launcher.clone())
    }

    /// The hidden variables, and any other that holds a secret.
    fn withheld(&self) -> Vec<OsString> {
        let holders =
            std::env::vars_os().filter(|(_, value)| self.secrets.are_in(value.as_encoded_bytes()));
        let names = holders
            .map(|(name, _)| name)
            .chain(self.options.hidden_variables.iter().map(Into::into));
        names
            .filter(|name| NEVER_WITHHELD.iter().all(|kept| name != kept))
            .collect()
    }

    /// Has every program ended. The returned function blocks until they are gone, and removes the private `TMPDIR`.
    pub fn close(&self) -> impl FnOnce() + Send + use<> {
        let places = lock(&self.places).take();
        let launchers = std::mem::take(&mut *lock(&self.launchers));
        self.forget_guards();
        launchers
            .iter()
            .for_each(|started| started.launcher.close());
        move || {
            launchers.iter().for_each(|started| started.launcher.wait());
            let _ = places.map(|places| std::fs::remove_dir_all(places.scratch()));
        }
    }
}
