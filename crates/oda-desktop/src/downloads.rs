//! Where exports and other downloads are saved.

use std::io;
use std::path::{Path, PathBuf};

use gtk::glib::{self, UserDirectory};

/// A path in the user's folder for downloads, which is made if need be.
pub fn target_path(suggested: &Path) -> io::Result<PathBuf> {
    let folder = glib::user_special_dir(UserDirectory::Downloads)
        .unwrap_or_else(|| glib::home_dir().join("Downloads"));
    std::fs::create_dir_all(&folder)?;
    Ok(free_path(&folder, suggested))
}

/// The name may be a model's choice, so it cannot be that of a hidden file: the folder may be the home folder.
fn free_path(folder: &Path, suggested: &Path) -> PathBuf {
    let name = suggested.file_name().unwrap_or_default().to_string_lossy();
    let name = match name.trim_start_matches('.') {
        "" => "download",
        visible => visible,
    };
    let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
    let mut path = folder.join(name);
    let mut copy = 1;
    while path.symlink_metadata().is_ok() {
        copy += 1;
        path = folder.join(format!("{stem} ({copy}){extension}"));
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_stays_in_its_folder_in_plain_sight_and_replaces_nothing() {
        let folder = tempfile::tempdir().unwrap();
        for (suggested, saved) in [
            ("a.tar.gz", "a.tar.gz"),
            ("/elsewhere/a.tar.gz", "a (2).tar.gz"),
            ("../a.tar.gz", "a (3).tar.gz"),
            (".profile", "profile"),
            ("..", "download"),
        ] {
            let path = free_path(folder.path(), suggested.as_ref());
            assert_eq!(path, folder.path().join(saved));
            std::fs::write(path, "").unwrap();
        }
    }
}
