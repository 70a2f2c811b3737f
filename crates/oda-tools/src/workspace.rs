//! What all of a chat's tools share: its places, its secrets, and a launcher for each mode.

use std::io;
use std::sync::{Arc, Mutex};

use oda_core::{Permissions, ToolResult};

use crate::action::failure;
use crate::os::{self, Launcher, Sandbox, StartError};
use crate::policy::{Guarded, Places, Stamps};
use crate::secrets::Secrets;
use crate::{Options, Variables, lock};

/// No command works without these, whatever they hold.
const NEVER_WITHHELD: [&str; 2] = ["PATH", "HOME"];

/// Starts a sandbox to see whether that works here. Returns what it is built from, or why there is none.
pub fn sandbox_status() -> Result<String, String> {
    let means = os::sandbox_means()?;
    let launcher = Launcher::start(Some(Sandbox::default()), &Variables::default())
        .map_err(|error| io::Error::from(LaunchError::from(error)).to_string())?;
    launcher.close();
    launcher.wait();
    Ok(means)
}

pub enum LaunchError {
    /// This machine, or this folder, cannot have a sandbox.
    NoSandbox(String),
    /// Something went wrong this time, such as a shortage of open files.
    Failed(io::Error),
}

impl From<io::Error> for LaunchError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<StartError> for LaunchError {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Refused(cause) => Self::NoSandbox(cause),
            StartError::Failed(error) => Self::Failed(error),
        }
    }
}

impl From<LaunchError> for io::Error {
    fn from(error: LaunchError) -> Self {
        match error {
            LaunchError::NoSandbox(cause) => Self::other(cause),
            LaunchError::Failed(error) => error,
        }
    }
}

struct Started {
    permissions: Permissions,
    launcher: Arc<Launcher>,
    /// The guards that its sandbox has been given.
    guarded: Option<Arc<Guarded>>,
    /// Once one of these is replaced, as `edit` does to a file, new commands need a new sandbox.
    writable: Stamps,
}

impl Started {
    fn is_unused(&self) -> bool {
        Arc::strong_count(&self.launcher) == 1
    }
}

/// Everything is made on first use, so a chat that runs no tool pays for nothing. Methods may block briefly.
pub struct Workspace {
    pub options: Options,
    pub secrets: Secrets,
    places: Mutex<Option<Arc<Places>>>,
    guarded: Mutex<Option<Arc<Guarded>>>,
    launchers: Mutex<Vec<Started>>,
    /// Set if the last attempt to start a sandbox showed that there can be none.
    no_sandbox: Mutex<Option<String>>,
}

impl Workspace {
    pub fn new(options: Options) -> Self {
        Self {
            secrets: Secrets::new(&options),
            options,
            places: Mutex::default(),
            guarded: Mutex::default(),
            launchers: Mutex::default(),
            no_sandbox: Mutex::default(),
        }
    }

    /// The error is the result of the call that needs them.
    pub fn places(&self) -> Result<Arc<Places>, ToolResult> {
        self.current_places()
            .map_err(|error| failure("no temporary folder could be made; check TMPDIR", error))
    }

    pub fn current_places(&self) -> io::Result<Arc<Places>> {
        let mut places = lock(&self.places);
        if let Some(places) = places.as_ref().filter(|places| places.are_current()) {
            return Ok(places.clone());
        }
        // A sandbox that has lost a mount may show what it should hide, so its jobs cannot go on.
        let is_confined = |started: &mut Started| started.permissions != Permissions::Full;
        for started in lock(&self.launchers).extract_if(.., is_confined) {
            started.launcher.close();
        }
        self.forget_guards();
        Ok(places
            .insert(Arc::new(Places::find(&self.options)?))
            .clone())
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
        let removed = guarded.as_deref().map(Guarded::sweep).unwrap_or_default();
        removed
            .iter()
            .map(|path| path.display().to_string())
            .collect()
    }

    /// As far as is known without starting one.
    pub fn reason_for_no_sandbox(&self) -> Option<String> {
        os::sandbox_means()
            .err()
            .or_else(|| lock(&self.no_sandbox).clone())
    }

    /// A launcher whose programs have these permissions.
    pub fn launcher(&self, permissions: Permissions) -> Result<Arc<Launcher>, LaunchError> {
        let launcher = self.find_or_start(permissions);
        if permissions != Permissions::Full {
            *lock(&self.no_sandbox) = match &launcher {
                Err(LaunchError::NoSandbox(cause)) => Some(cause.clone()),
                Ok(_) | Err(LaunchError::Failed(_)) => None,
            };
        }
        launcher
    }

    fn find_or_start(&self, permissions: Permissions) -> Result<Arc<Launcher>, LaunchError> {
        let places = self.current_places()?;
        let mut launchers = lock(&self.launchers);
        launchers.retain(|started| started.launcher.is_alive());
        launchers.retain(|started| !started.is_unused() || started.writable.are_current());
        let fits = |started: &Started| {
            started.permissions == permissions && started.writable.are_current()
        };
        let index = match launchers.iter().position(fits) {
            Some(index) => index,
            None => {
                launchers.push(self.start(&places, permissions)?);
                launchers.len() - 1
            }
        };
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
        Ok(launchers[index].launcher.clone())
    }

    fn start(&self, places: &Places, permissions: Permissions) -> Result<Started, LaunchError> {
        let writable = match permissions {
            Permissions::Workspace => places.writable_now(),
            Permissions::ReadOnly | Permissions::Full => Stamps::default(),
        };
        let sandbox = if permissions == Permissions::Full {
            None
        } else {
            os::sandbox_means().map_err(LaunchError::NoSandbox)?;
            places.make_own_folders(&self.options)?;
            Some(
                places
                    .sandbox(&self.options, permissions)
                    .map_err(LaunchError::NoSandbox)?,
            )
        };
        let launcher = Arc::new(Launcher::start(sandbox, &self.variables_without_keys())?);
        Ok(Started {
            permissions,
            launcher,
            guarded: None,
            writable,
        })
    }

    fn variables_without_keys(&self) -> Variables {
        let mut kept = Vec::new();
        for (name, value) in self.options.variables.iter() {
            let is_hidden = self
                .options
                .hidden_variables
                .iter()
                .any(|hidden| name == hidden.as_str());
            let is_needed = NEVER_WITHHELD.iter().any(|needed| name == *needed);
            if is_needed || !(is_hidden || self.secrets.are_in(value.as_encoded_bytes())) {
                kept.push((name, value));
            }
        }
        kept.into_iter().collect()
    }

    /// Ends the launchers that no command, job or MCP server is using, and waits until they are gone.
    pub fn close_unused(&self) {
        let unused: Vec<_> = lock(&self.launchers)
            .extract_if(.., |started| started.is_unused())
            .collect();
        close_all(unused)();
    }

    /// Has every program ended. The returned function blocks until they are gone.
    pub fn close(&self) -> impl FnOnce() + Send + use<> {
        *lock(&self.places) = None;
        self.forget_guards();
        close_all(std::mem::take(&mut *lock(&self.launchers)))
    }
}

fn close_all(launchers: Vec<Started>) -> impl FnOnce() + Send {
    for started in &launchers {
        started.launcher.close();
    }
    move || {
        for started in launchers {
            started.launcher.wait();
        }
    }
}
