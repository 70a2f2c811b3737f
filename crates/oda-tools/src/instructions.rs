//! The user's own text for the model: `AGENTS.md` files, and the list of skills.

use std::cell::{LazyCell, OnceCell};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use oda_core::text::{is_blank, one_line, shorten};

use crate::content::Text;
use crate::os::read_start;
use crate::policy::{Private, real, repository_root};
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
    let cwd = real(&workspace.options.cwd);
    let root = repository_root(&cwd).unwrap_or(&cwd);
    let mut folders: Vec<&Path> = cwd
        .ancestors()
        .take_while(|folder| folder.starts_with(root))
        .take(MAX_FOLDERS)
        .collect();
    folders.reverse();

    let mut loader = Loader {
        workspace,
        cwd: &cwd,
        private: OnceCell::new(),
        problems,
    };
    let mut sections = instruction_sections(&mut loader, &folders);
    if let Some(skills) = skills_section(&mut loader, &folders) {
        sections.push(skills);
    }
    if sections.is_empty() {
        return None;
    }
    Some(sections.join("\n\n"))
}

/// `folders` go from the repository's root down to the chat's folder.
fn instruction_sections(loader: &mut Loader, folders: &[&Path]) -> Vec<String> {
    let mut sources = vec![(&*loader.workspace.options.config_dir, Origin::Personal)];
    sources.extend(folders.iter().map(|&folder| (folder, Origin::Project)));

    let mut sections = Vec::new();
    for (folder, origin) in sources {
        let Some(Loaded { path, text }) = loader.first_of(folder, &NAMES, origin) else {
            continue;
        };
        let name = loader.shown_path(&path);
        let text = text.trim();
        let mut note = "";
        if text.len() > MAX_FILE_BYTES {
            note = "\n[The rest of this file is left out.]";
            loader.problems.push(format!(
                "The model gets only the first {MAX_FILE_BYTES} bytes of {name}."
            ));
        }
        let title = match origin {
            Origin::Personal => "The user's personal instructions",
            Origin::Project => &name,
        };
        let text = shorten(text, MAX_FILE_BYTES);
        sections.push(format!("## {title}\n\n{text}{note}"));
    }
    if !sections.is_empty() {
        let introduction = include_str!("../prompts/instructions.txt").trim();
        sections.insert(0, introduction.to_owned());
    }
    sections
}

/// Of two skills with one name, the one nearer to the chat's folder wins.
fn skills_section(loader: &mut Loader, folders: &[&Path]) -> Option<String> {
    let mut skill_folders = vec![loader.workspace.options.config_dir.join("skills")];
    for folder in folders {
        skill_folders.extend(SKILL_FOLDERS.map(|name| folder.join(name)));
    }

    let mut skills = BTreeMap::new();
    for skill_folder in skill_folders {
        for entry in names_in(&skill_folder).iter().take(2 * MAX_SKILLS) {
            let folder = skill_folder.join(entry);
            let Some(skill) = loader.first_of(&folder, &["SKILL.md"], Origin::Project) else {
                continue;
            };
            let title =
                field(&skill.text, "name").unwrap_or_else(|| entry.to_string_lossy().into_owned());
            let mut details = format!("({})", loader.shown_path(&skill.path));
            if let Some(description) = field(&skill.text, "description") {
                details += &format!(": {}", one_line(&description, DESCRIPTION_BYTES));
            }
            skills.insert(one_line(&title, 64), details);
        }
    }
    if skills.is_empty() {
        return None;
    }
    let mut section = include_str!("../prompts/skills.txt").trim().to_owned();
    for (title, details) in skills.iter().take(MAX_SKILLS) {
        section += &format!("\n- {title} {details}");
    }
    if skills.len() > MAX_SKILLS {
        section += "\n[Further skills are left out.]";
    }
    Some(section)
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Personal,
    /// Such a file may be a link to anything, so it is left out if it leads to a private file.
    Project,
}

struct Loader<'a> {
    workspace: &'a Workspace,
    cwd: &'a Path,
    private: OnceCell<Private>,
    problems: &'a mut Vec<String>,
}

struct Loaded {
    /// Free of links.
    path: PathBuf,
    text: String,
}

impl Loader<'_> {
    /// The first of `names` in `folder` that loads: each as it is spelt, and then in other letter
    /// case or with stray spaces. Only those forms cost a listing.
    fn first_of(&mut self, folder: &Path, names: &[&str], origin: Origin) -> Option<Loaded> {
        let listed = LazyCell::new(|| names_in(folder));
        for name in names {
            if let Some(loaded) = self.load(&folder.join(name), origin) {
                return Some(loaded);
            }
            for variant in listed.iter().filter(|other| is_variant(other, name)) {
                if let Some(loaded) = self.load(&folder.join(variant), origin) {
                    return Some(loaded);
                }
            }
        }
        None
    }

    /// None if the file is missing, blank or left out.
    fn load(&mut self, given: &Path, origin: Origin) -> Option<Loaded> {
        let path = given.canonicalize().ok()?;
        self.workspace.learn_secrets_in(&path);
        let text = match (origin == Origin::Project)
            .then(|| self.reason_to_hide(&path))
            .flatten()
        {
            Some(reason) => Err(reason.to_owned()),
            None => text_of(&path, self.workspace),
        };
        match text {
            Ok(text) if is_blank(&text) => None,
            Ok(text) => Some(Loaded { path, text }),
            Err(cause) => {
                let name = self.shown_path(given);
                self.problems.push(format!("{name} is left out: {cause}."));
                None
            }
        }
    }

    fn reason_to_hide(&self, path: &Path) -> Option<&'static str> {
        let find = || Private::find(&self.workspace.options);
        self.private.get_or_init(find).reason_to_hide(path)
    }

    fn shown_path(&self, path: &Path) -> String {
        let relative = path.strip_prefix(self.cwd).unwrap_or(path);
        one_line(&relative.to_string_lossy(), 4096)
    }
}

/// Whether `other` differs from `name`, but only in letter case or stray spaces.
fn is_variant(other: &OsStr, name: &str) -> bool {
    let Some(other) = other.to_str() else {
        return false;
    };
    other != name && other.trim().eq_ignore_ascii_case(name)
}

fn names_in(folder: &Path) -> Vec<OsString> {
    let Ok(entries) = folder.read_dir() else {
        return Vec::new();
    };
    let mut names: Vec<OsString> = entries
        .flatten()
        .take(MAX_ENTRIES)
        .map(|entry| entry.file_name())
        .collect();
    names.sort();
    names
}

fn text_of(path: &Path, workspace: &Workspace) -> Result<String, String> {
    let bytes = read_start(path, MAX_READ_BYTES).map_err(|error| error.to_string())?;
    let text = Text::decode(&bytes).ok_or("it holds NUL bytes; save it as UTF-8 text")?;
    let scrubbed = workspace.secrets.text(text.body);
    Ok(scrubbed.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A text field of the front matter, on one line. Not a YAML parser, which would refuse the many descriptions that
/// hold a bare colon.
fn field(text: &str, key: &str) -> Option<String> {
    let mut lines = text.trim_start().lines();
    if lines.next()?.trim() != "---" {
        return None;
    }
    let lines: Vec<&str> = lines
        .take_while(|line| line.trim() != "---")
        .filter(|line| !is_blank(line))
        .collect();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let margin = indent(lines.first()?);
    let (at, after_colon) = lines.iter().enumerate().find_map(|(at, line)| {
        let (name, value) = line.split_once(':')?;
        let is_wanted = indent(line) <= margin && name.trim().eq_ignore_ascii_case(key);
        is_wanted.then_some((at, value.trim()))
    })?;

    let mut parts = Vec::new();
    let is_block_marker = after_colon.len() <= 3 && after_colon.starts_with(['>', '|']);
    if !is_block_marker {
        parts.push(after_colon);
    }
    for line in &lines[at + 1..] {
        if indent(line) <= margin {
            break;
        }
        parts.push(line.trim());
    }
    let value = unquote(parts.join(" ").trim());
    if is_blank(&value) { None } else { Some(value) }
}

fn unquote(value: &str) -> String {
    let inside = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(inner) = inside('"') {
        serde_json::from_str(value).unwrap_or_else(|_| inner.to_owned())
    } else if let Some(inner) = inside('\'') {
        inner.replace("''", "'")
    } else {
        value.to_owned()
    }
}
