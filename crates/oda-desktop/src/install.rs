//! Puts Oda in the desktop's list of apps: a desktop entry and an icon, in the user's own data folder.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::{Failure, ICON, NAME};

const ENTRY: &str = include_str!("../oda-desktop.desktop");

/// Returns the entry's path.
pub fn install(share: &Path, program: &Path) -> Result<PathBuf, Failure> {
    let text = ENTRY.replace(
        &format!("Exec={NAME}"),
        &format!("Exec={}", quoted(program)?),
    );
    let [icon, entry] = files(share);
    for (path, content) in [(&icon, ICON), (&entry, text.as_bytes())] {
        let written = fs::create_dir_all(path.parent().unwrap_or(share))
            .and_then(|()| fs::write(path, content));
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    Ok(entry)
}

pub fn uninstall(share: &Path) -> Result<(), Failure> {
    for path in files(share) {
        if let Err(error) = fs::remove_file(&path)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(format!("cannot remove {}: {error}", path.display()).into());
        }
    }
    Ok(())
}

fn files(share: &Path) -> [PathBuf; 2] {
    [
        format!("icons/hicolor/scalable/apps/{NAME}.svg"),
        format!("applications/{NAME}.desktop"),
    ]
    .map(|file| share.join(file))
}

/// An entry's command is unescaped twice: as a value, and then as a quoted argument.
fn quoted(program: &Path) -> Result<String, Failure> {
    // The format bars `=` from a program's path, and GLib looks for the program before it reads `%%` as `%`.
    let path = program
        .to_str()
        .filter(|path| !path.contains(|c: char| c.is_control() || matches!(c, '=' | '%')));
    let path = path.ok_or_else(|| {
        format!("a desktop entry cannot name {program:?}; move it to a plainer path")
    })?;
    let mut argument = String::new();
    for character in path.chars() {
        if matches!(character, '\\' | '"' | '`' | '$') {
            argument.push('\\');
        }
        argument.push(character);
    }
    Ok(format!("\"{}\"", argument.replace('\\', "\\\\")))
}

#[cfg(test)]
mod tests {
    use gtk::glib::{KeyFile, KeyFileFlags, shell_parse_argv};

    use super::*;

    #[test]
    fn a_desktop_reads_the_programs_path_back_as_it_was() {
        let share = tempfile::tempdir().unwrap();
        let program = r#"/my apps/"é" $a `b` \c/oda-desktop"#;
        let entry = KeyFile::new();
        entry
            .load_from_file(
                install(share.path(), program.as_ref()).unwrap(),
                KeyFileFlags::NONE,
            )
            .unwrap();
        assert_eq!(
            shell_parse_argv(entry.string("Desktop Entry", "Exec").unwrap()).unwrap(),
            [program]
        );
        assert!(install(share.path(), "/a\nb".as_ref()).is_err());
    }

    #[test]
    fn uninstalling_removes_what_was_installed_and_may_be_repeated() {
        let share = tempfile::tempdir().unwrap();
        let present = || files(share.path()).map(|file| file.exists());
        install(share.path(), "/bin/oda-desktop".as_ref()).unwrap();
        assert_eq!(present(), [true; 2]);
        uninstall(share.path())
            .and_then(|()| uninstall(share.path()))
            .unwrap();
        assert_eq!(present(), [false; 2]);
    }
}
