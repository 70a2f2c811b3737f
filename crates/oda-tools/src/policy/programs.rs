//! Which folders on `PATH` belong to a project, and so may be written but never trusted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::paths::real;
use super::repository::repository_root;
use crate::Variables;

const PROJECT_ENDINGS: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];

/// It goes by names alone. A command could remove a `pyvenv.cfg`, and so have its folder trusted.
fn is_projects_own(folder: &Path, variables: &Variables) -> bool {
    let is_active = variables
        .path("VIRTUAL_ENV")
        .is_some_and(|environment| folder == environment.join("bin"));
    if !is_active
        && !PROJECT_ENDINGS
            .iter()
            .any(|ending| folder.ends_with(ending))
    {
        return false;
    }
    // One in /opt or in a dotfolder of the home is where the user has installed tools for good.
    let project = folder.ancestors().nth(2).unwrap_or(folder);
    let below_home = variables
        .home()
        .and_then(|home| Some(project.strip_prefix(home).ok()?.to_owned()));
    let is_in_dotfolder =
        below_home.is_some_and(|path| path.as_os_str().as_encoded_bytes().starts_with(b"."));
    !is_in_dotfolder && project != Path::new("/opt") && project != Path::new("/")
}

/// The folders on `PATH` in which Oda may find what it runs outside the sandbox. Commands cannot
/// write them.
pub fn trusted_folders(variables: &Variables) -> Vec<PathBuf> {
    let mut folders = variables.program_folders();
    let in_project = folders_in_project(variables);
    folders.retain(|folder| {
        !is_projects_own(folder, variables)
            && !is_projects_own(&real(folder), variables)
            && !in_project.contains(&real(folder))
    });
    folders
}

/// The other folders on `PATH` that lie in the project where the user started Oda, as a `bin` that
/// direnv has added. They are free of links.
pub fn folders_in_project(variables: &Variables) -> Vec<PathBuf> {
    let Some(start) = variables.path("PWD").map(|folder| real(&folder)) else {
        return Vec::new();
    };
    let project = repository_root(&start).unwrap_or(&start);
    if variables
        .home()
        .is_none_or(|home| real(&home).starts_with(project))
        || project.starts_with("/usr")
    {
        return Vec::new();
    }
    let folders = variables
        .program_folders()
        .into_iter()
        .filter(|folder| !is_projects_own(folder, variables))
        .map(|folder| real(&folder));
    folders
        .filter(|folder| folder.starts_with(project) && !is_projects_own(folder, variables))
        .collect()
}

pub fn trusted_search_path(variables: &Variables) -> OsString {
    let path = std::env::join_paths(trusted_folders(variables)).unwrap_or_default();
    // An empty one would mean the current folder.
    if path.is_empty() {
        "/usr/bin:/bin".into()
    } else {
        path
    }
}
