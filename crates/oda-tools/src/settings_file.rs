//! Reading the settings files of other programs.

use std::path::Path;

use crate::os::read_start;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// The start of a settings file as text. It is empty if there is no such file.
pub fn read_settings(path: &Path) -> String {
    let bytes = path
        .canonicalize()
        .and_then(|path| read_start(&path, MAX_SETTINGS_BYTES))
        .unwrap_or_default();
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}
