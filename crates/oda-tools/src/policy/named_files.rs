//! The files that a command may run, judged by its words alone. Naming too many does little harm.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::Variables;

/// A command can change to each folder that it names, and later words are looked for in all of them.
const MAX_FOLDERS: usize = 16;

/// What a command writes to is no script of its own.
static OUTPUTS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#">+\s*("[^"]*"|'[^']*'|[^\s;&|"'])+"#).expect("the pattern is fixed")
});

/// The files that a shell command names, if it runs in one of `folders`, or a variable holds one.
pub fn files_named_in(command: &str, folders: &[&Path], variables: &Variables) -> Vec<PathBuf> {
    let command = OUTPUTS.replace_all(command, " ");
    let words = shlex::split(&command).unwrap_or_else(|| vec![command.into_owned()]);
    files_named_by(&words, folders, variables)
}

/// The same for a program and its arguments.
pub fn files_named_by<'a>(
    words: impl IntoIterator<Item = &'a String>,
    folders: &[&Path],
    variables: &Variables,
) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = folders.iter().map(|folder| folder.to_path_buf()).collect();
    let mut files = Vec::new();
    for word in words {
        let word = word.replace("${HOME}", "~").replace("$HOME", "~");
        let parts = word.split(|c: char| c.is_whitespace() || ";&|<(){}=`\"'".contains(c));
        for name in std::iter::once(word.as_str())
            .chain(parts)
            .flat_map(meanings)
        {
            let paths: Vec<PathBuf> = folders
                .iter()
                .map(|folder| variables.expand(folder, name.as_ref()))
                .collect();
            for path in paths {
                if path.is_file() && !files.contains(&path) {
                    files.push(path);
                } else if path.is_dir() && !folders.contains(&path) && folders.len() < MAX_FOLDERS {
                    folders.push(path);
                }
            }
        }
    }
    files
}

/// A path as it is written, what follows a variable or a substitution in it, and the files of a Python module.
fn meanings(part: &str) -> Vec<String> {
    let mut names = vec![part.to_owned()];
    match part.split_once('/') {
        Some((start, rest)) if start.is_empty() || start.starts_with('$') => {
            names.push(rest.to_owned())
        }
        Some(_) => {}
        None if part.starts_with(char::is_alphabetic) => {
            let module = part.replace('.', "/");
            names.extend([format!("{module}.py"), format!("{module}/__main__.py")]);
        }
        None => {}
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_found_however_the_command_reaches_it() {
        let folder = tempfile::TempDir::new().unwrap();
        let root = folder.path();
        std::fs::create_dir(root.join("tools")).unwrap();
        for name in ["tools/hook.py", "log"] {
            std::fs::write(root.join(name), "").unwrap();
        }
        for command in [
            "python3 \"$CLAUDE_PROJECT_DIR\"/tools/hook.py >>\"$CLAUDE_PROJECT_DIR/log\"",
            "${CLAUDE_PROJECT_DIR:-.}/tools/hook.py 2> log",
            "\"$(git rev-parse --show-toplevel)/tools/hook.py\"",
            "cd tools && ./hook.py",
            "D=tools; $D/hook.py",
            "sh -c 'true;tools/hook.py'",
            "python3 -m tools.hook",
        ] {
            let files = files_named_in(command, &[root], &Variables::default());
            assert_eq!(files, [root.join("tools/hook.py")], "{command}");
        }
    }
}
