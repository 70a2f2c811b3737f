//! The `read`, `write` and `edit` tools.

mod diff;
mod edit;
mod pages;
mod read;
mod text;
mod write;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read as _};
use std::path::{Path, PathBuf};

use oda_core::text::one_line;
use oda_core::{Hash, Permissions, ToolResult};

pub use self::diff::{MAX_DIFF_BYTES, change};
pub use self::pages::Pages;
pub use self::read::Read;
pub use self::text::Text;
pub use self::write::{Write, evidence};
use crate::os::Folder;
use crate::policy::{PRIVATE, Places};

/// The largest file that is held in memory to be changed.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

fn hash(bytes: &[u8]) -> Hash {
    Hash::from(*blake3::hash(bytes).as_bytes())
}

fn open(path: &Path) -> io::Result<File> {
    let (folder, name) = Folder::holding(path, false)?;
    folder.file(name)
}

/// At most `limit` bytes of the regular file at a resolved path.
pub fn read_start(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The whole of the file at a resolved path, or `None` if there is none.
pub fn content(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match read_start(path, MAX_FILE_BYTES + 1) {
        Ok(bytes) if bytes.len() as u64 > MAX_FILE_BYTES => {
            Err(io::Error::other("it is over 16 MiB; use a command"))
        }
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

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
