//! Reading, writing and editing one file for the model.

mod edit;
mod pages;
mod read;
mod write;

use std::fmt::Display;
use std::path::PathBuf;

use oda_core::text::one_line;
use oda_core::{Permissions, ToolResult};

pub use self::pages::Pages;
pub use self::read::FileRead;
pub use self::write::{FileWrite, evidence};
use crate::policy::{PRIVATE, Places};

pub fn cannot(verb: &str, path: &str, cause: impl Display) -> ToolResult {
    ToolResult::error(format!("cannot {verb} {}: {cause}", one_line(path, 500)))
}

/// Resolves a path from the model, if it may be read.
pub fn readable(
    places: &Places,
    path: &str,
    permissions: Permissions,
) -> Result<PathBuf, ToolResult> {
    let resolved = places
        .resolve(path)
        .map_err(|error| cannot("read", path, error))?;
    if places.may_read(&resolved, permissions) {
        Ok(resolved)
    } else {
        Err(cannot("read", path, PRIVATE))
    }
}
