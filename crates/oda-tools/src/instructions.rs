//! The user's own text for the model: `AGENTS.md` files, and the list of skills.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use oda_core::text::{is_blank, one_line, shorten};

use crate::content::Text;
use crate::os::read_start;
use crate::policy::{PRIVATE, Private, real, repository_root};
use crate::workspace::Workspace;

const MAX_FILE_BYTES: usize = 32_000;
const MAX_READ_BYTES: u64 = 256_000;
const MAX_FOLDERS: usize = 16;
const MAX_ENTRIES: usize = 10_000;
const MAX_SKILLS: usize = 100;
const DESCRIPTION_BYTES: usize = 1024;

const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const SKILL_FOLDERS: [&str; 2] = [".claude/skills", ".agents/skills"];

/// The same files always give the same text, so that the core can tell a change. `problems` gets what is left out.
pub fn gather(workspace: &Workspace, problems: &mut Vec<String>) -> Option<String> {
    let (options, cwd) = (&workspace.options, real(&workspace.options.cwd));
    let root = repository_root(&cwd).unwrap_or(&cwd);
    let mut folders: Vec<&Path> = cwd
        .ancestors()
        .take_while(|folder| folder.starts_with(root))
        .take(MAX_FOLDERS)
        .collect();
    folders.reverse();

    let private = std::cell::LazyCell::new(|| Private::find(options));
    let name = |path: &Path| {
        one_line(
            &path.strip_prefix(&cwd).unwrap_or(path).to_string_lossy(),
            4096,
        )
    };
    let load = |given: &Path,
                is_personal: bool,
                problems: &mut Vec<String>|
     -> Option<(PathBuf, String)> {
        let path = given.canonicalize().ok()?;
        // A project's file may be a link to anything.
        let text = if is_personal || !private.hides(&path) {
            text_of(&path, workspace)
        } else {
            Err(PRIVATE.to_owned())
        };
        let text = text
            .map_err(|cause| problems.push(format!("{} is left out: {cause}.", name(given))))
            .ok()?;
        (!is_blank(&text)).then_some((path, text))
    };

    let mut sections = Vec::new();
    for (folder, is_personal) in [(&*options.config_dir, true)]
        .into_iter()
        .chain(folders.iter().map(|&it| (it, false)))
    {
        if let Some((path, text)) =
            first_of(folder, &NAMES, |path| load(path, is_personal, problems))
        {
            let title = if is_personal {
                "The user's personal instructions".to_owned()
            } else {
                name(&path)
            };
            let note = if text.trim().len() > MAX_FILE_BYTES {
                "\n[The rest of this file is left out.]"
            } else {
                ""
            };
            if !note.is_empty() {
                problems.push(format!(
                    "The model gets only the first {MAX_FILE_BYTES} bytes of {}.",
                    name(&path)
                ));
            }
            sections.push(format!(
                "## {title}\n\n{}{note}",
                shorten(text.trim(), MAX_FILE_BYTES)
            ));
        }
    }
    if !sections.is_empty() {
        sections.insert(
            0,
            include_str!("../prompts/instructions.txt")
                .trim()
                .to_owned(),
        );
    }

    // Of two skills with one name, the one nearer to the chat's folder wins.
    let mut skills = BTreeMap::new();
    let shelves = folders
        .iter()
        .flat_map(|folder| SKILL_FOLDERS.map(|shelf| folder.join(shelf)));
    for shelf in [options.config_dir.join("skills")]
        .into_iter()
        .chain(shelves)
    {
        for entry in names_in(&shelf).iter().take(2 * MAX_SKILLS) {
            if let Some((path, text)) = first_of(&shelf.join(entry), &["SKILL.md"], |path| {
                load(path, false, problems)
            }) {
                let title =
                    field(&text, "name").unwrap_or_else(|| entry.to_string_lossy().into_owned());
                let about = field(&text, "description")
                    .map(|text| format!(": {}", one_line(&text, DESCRIPTION_BYTES)));
                skills.insert(
                    one_line(&title, 64),
                    format!("({}){}", name(&path), about.unwrap_or_default()),
                );
            }
        }
    }
    if !skills.is_empty() {
        let lines: String = skills
            .iter()
            .take(MAX_SKILLS)
            .map(|(name, rest)| format!("\n- {name} {rest}"))
            .collect();
        let note = if skills.len() > MAX_SKILLS {
            "\n[Further skills are left out.]"
        } else {
            ""
        };
        sections.push(format!(
            "{}{lines}{note}",
            include_str!("../prompts/skills.txt").trim()
        ));
    }
    (!sections.is_empty()).then(|| sections.join("\n\n"))
}

fn names_in(folder: &Path) -> Vec<OsString> {
    let entries = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .take(MAX_ENTRIES);
    let mut names: Vec<OsString> = entries.map(|entry| entry.file_name()).collect();
    names.sort();
    names
}

/// The first of `names` in `folder` that loads: each as it is spelt, and then in other letter case or with stray
/// spaces. Only those forms cost a listing.
fn first_of<T>(
    folder: &Path,
    names: &[&str],
    mut load: impl FnMut(&Path) -> Option<T>,
) -> Option<T> {
    let listed = LazyCell::new(|| names_in(folder));
    names.iter().find_map(|name| {
        let is_variant = |other: &&OsString| {
            other != name
                && other
                    .to_str()
                    .is_some_and(|other| other.trim().eq_ignore_ascii_case(name))
        };
        load(&folder.join(name)).or_else(|| {
            listed
                .iter()
                .filter(is_variant)
                .find_map(|other| load(&folder.join(other)))
        })
    })
}

fn text_of(path: &Path, workspace: &Workspace) -> Result<String, String> {
    let bytes = read_start(path, MAX_READ_BYTES).map_err(|error| error.to_string())?;
    let text = Text::decode(&bytes).ok_or("it holds NUL bytes; save it as UTF-8 text")?;
    Ok(workspace
        .secrets
        .text(text.body)
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

/// A text field of the front matter, on one line. Not a YAML parser, which would refuse the many descriptions that
/// hold a bare colon.
fn field(text: &str, key: &str) -> Option<String> {
    let mut lines = text.trim_start().lines();
    lines.next().filter(|line| line.trim() == "---")?;
    let lines: Vec<&str> = lines
        .take_while(|line| line.trim() != "---")
        .filter(|line| !is_blank(line))
        .collect();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let margin = indent(lines.first()?);
    let (at, value) = lines.iter().enumerate().find_map(|(at, line)| {
        let (name, value) = line.split_once(':')?;
        (indent(line) <= margin && name.trim().eq_ignore_ascii_case(key))
            .then_some((at, value.trim()))
    })?;
    let first = if value.len() <= 3 && value.starts_with(['>', '|']) {
        ""
    } else {
        value
    };
    let more = lines[at + 1..]
        .iter()
        .take_while(|line| indent(line) > margin)
        .map(|line| line.trim());
    let value = [first]
        .into_iter()
        .chain(more)
        .collect::<Vec<_>>()
        .join(" ");
    let value = value.trim();
    let quoted = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    let value = match (quoted('"'), quoted('\'')) {
        (Some(inner), _) => serde_json::from_str(value).unwrap_or_else(|_| inner.to_owned()),
        (_, Some(inner)) => inner.replace("''", "'"),
        _ => value.to_owned(),
    };
    (!is_blank(&value)).then_some(value)
}
