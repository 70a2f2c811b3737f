//! Finding files and the lines in them, and completing paths.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::WalkBuilder;
use oda_core::text::shorten;
use oda_core::{Permissions, ToolResult};

use tokio_util::sync::CancellationToken;

use crate::files::{Sighted, cannot};
use crate::os::Folder;
use crate::policy::repository_root;
use crate::secrets::Secrets;

use crate::workspace::Workspace;

const MAX_LINES: usize = 500;
const MAX_BYTES: usize = 24_000;
const LINE_BYTES: usize = 400;
const MAX_CONTEXT: usize = 20;
const MAX_PATTERN_BYTES: usize = 4000;
const MAX_LINE_MEMORY: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

/// Completion answers a key press, so it looks at no more than this.
const MAX_COMPLETION_ENTRIES: usize = 50_000;
const COMPLETION_PATIENCE: Duration = Duration::from_millis(300);

pub struct Search {
    permissions: Permissions,
    root: Sighted,
    glob: Option<GlobMatcher>,
    /// The glob began with `!`: it names the files and folders to leave out.
    excludes: bool,
    /// With the number of context lines. None lists the files.
    grep: Option<(RegexMatcher, usize)>,
}

fn walk(root: &Path, cwd: &Path) -> WalkBuilder {
    // Only when git is required does the walk stop at a repository's root in its search for `.gitignore` files.
    // Outside a repository, one above the chat's folder belongs to something else, such as the user's dotfiles.
    let (in_repository, top) = (
        repository_root(root).is_some(),
        if root.starts_with(cwd) { cwd } else { root },
    );
    let looks_up = in_repository
        || !top
            .ancestors()
            .skip(1)
            .any(|folder| folder.join(".gitignore").exists());
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false)
        .require_git(in_repository)
        .parents(looks_up)
        .sort_by_file_name(Ord::cmp);
    walk
}

fn bad_pattern(cause: impl std::fmt::Display) -> ToolResult {
    ToolResult::error(format!(
        "the pattern is not valid: {}",
        shorten(&cause.to_string(), 1000)
    ))
}

impl Search {
    /// Has the search give the lines that match a regular expression, in place of the files.
    pub fn for_lines(
        self,
        pattern: &str,
        ignore_case: bool,
        context: usize,
    ) -> Result<Self, ToolResult> {
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(ignore_case)
            .multi_line(true)
            .crlf(true)
            .size_limit(10 << 20)
            .line_terminator(Some(b'\n'))
            .build(pattern)
            .map_err(bad_pattern)?;
        Ok(Self {
            grep: Some((matcher, context.min(MAX_CONTEXT))),
            ..self
        })
    }

    /// A search for the files below `path` that match a glob. An empty glob matches all.
    pub fn of_files(
        glob: &str,
        path: Option<String>,
        workspace: &Workspace,
        permissions: Permissions,
    ) -> Result<Self, ToolResult> {
        let mut path = path
            .filter(|path| !path.is_empty())
            .unwrap_or_else(|| ".".to_owned());
        let excludes = glob.starts_with('!');
        let pattern = match glob.strip_prefix('!') {
            Some(excluded) => excluded.trim_start_matches("./").trim_end_matches('/'),
            None => glob,
        };
        if pattern.len() > MAX_PATTERN_BYTES || pattern.matches('{').count() > 32 {
            return Err(bad_pattern("it is too long"));
        }
        // The walk starts at the folders that the pattern spells out.
        let literal = &pattern[..pattern
            .find(['*', '?', '[', '{', '\\'])
            .unwrap_or(pattern.len())];
        let (folders, rest) = pattern.split_at(
            literal
                .rfind('/')
                .filter(|_| !excludes)
                .map_or(0, |at| at + 1),
        );
        if !folders.is_empty() {
            path = if folders.starts_with(['/', '~', '$']) {
                folders.to_owned()
            } else {
                format!("{path}/{folders}")
            };
        }
        let rest = if pattern.contains('/') {
            rest.to_owned()
        } else {
            format!("**/{rest}")
        };
        let glob = GlobBuilder::new(&rest)
            .literal_separator(true)
            .build()
            .map_err(bad_pattern)?;
        let glob = (!pattern.is_empty() && !rest.is_empty()).then(|| glob.compile_matcher());
        let root = Sighted::readable(&path, workspace, permissions)?;
        root.way()
            .metadata()
            .map_err(|error| cannot("search", &path, error))?;
        Ok(Self {
            permissions,
            root,
            glob,
            excludes,
            grep: None,
        })
    }

    fn takes(&self, inner: &Path) -> bool {
        self.glob.as_ref().is_none_or(|glob| match self.excludes {
            true => !inner.ancestors().any(|path| glob.is_match(path)),
            false => glob.is_match(inner),
        })
    }

    /// Blocks.
    pub fn run(self, workspace: &Workspace, cancel: &CancellationToken) -> ToolResult {
        let deadline = Instant::now() + PATIENCE;
        let mut walk = walk(self.root.way(), &self.root.places.cwd);
        let root = self.root.clone();
        let permissions = self.permissions;
        walk.filter_entry(move |entry| {
            entry.file_name() != ".git"
                && root
                    .places
                    .reason_not_to_read(&root.path_of(entry.path()), permissions)
                    .is_none()
        });
        let mut found = Found {
            text: String::new(),
            lines: 0,
            name: String::new(),
            secrets: &workspace.secrets,
        };
        let context = self.grep.as_ref().map_or(0, |(_, context)| *context);
        let mut searcher = SearcherBuilder::new();
        // A file that is named is searched whatever it holds, as a log may have a NUL in it.
        let binary = if self.root.way().is_file() {
            BinaryDetection::none()
        } else {
            BinaryDetection::quit(0)
        };
        searcher
            .binary_detection(binary)
            .heap_limit(Some(MAX_LINE_MEMORY));
        let mut searcher = searcher
            .before_context(context)
            .after_context(context)
            .build();
        let (mut unread, stop) = (0, || cancel.is_cancelled() || Instant::now() > deadline);
        for entry in walk.build().take_while(|_| !stop()) {
            let Ok(entry) = entry.inspect_err(|_| unread += 1) else {
                continue;
            };
            let inner = entry
                .path()
                .strip_prefix(self.root.way())
                .unwrap_or(entry.path());
            let matches = entry.depth() == 0 || self.takes(inner);
            let Some(kind) = entry.file_type().filter(|kind| matches && !kind.is_dir()) else {
                continue;
            };
            let path = self.root.path_of(entry.path());
            found.name = self.root.places.name(&path);
            workspace.learn_secrets_in(&path);
            match &self.grep {
                None => found.add(""),
                Some((matcher, _)) if kind.is_file() => {
                    let file = Folder::holding(entry.path(), false)
                        .and_then(|(folder, name)| folder.file(name));
                    let searched = file.and_then(|file| {
                        searcher.search_reader(matcher, Until(file, &stop), &mut found)
                    });
                    unread += usize::from(searched.is_err());
                }
                Some(_) => {}
            }
            if found.is_full() {
                return ToolResult::ok(found.text + "[There may be more. Narrow the search.]");
            }
        }
        if cancel.is_cancelled() {
            return ToolResult::aborted();
        }
        let mut text = if found.text.is_empty() {
            "No matches.\n".to_owned()
        } else {
            found.text
        };
        if stop() {
            text += "[The search was ended after 30 s. Narrow it.]";
        } else if unread > 0 {
            text += &format!("[{unread} files or folders could not be searched.]");
        }
        ToolResult::ok(text)
    }
}

/// A reader that fails once it is told to stop.
struct Until<'a, R>(R, &'a dyn Fn() -> bool);

impl<R: io::Read> io::Read for Until<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1() {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            self.0.read(buffer)
        }
    }
}

struct Found<'a> {
    text: String,
    lines: usize,
    /// The file being searched.
    name: String,
    secrets: &'a Secrets,
}

impl Found<'_> {
    fn is_full(&self) -> bool {
        self.lines >= MAX_LINES || self.text.len() >= MAX_BYTES
    }

    fn add(&mut self, rest: &str) {
        self.text.extend([&self.name, rest, "\n"]);
        self.lines += 1;
    }

    fn add_line(&mut self, mark: char, number: Option<u64>, line: &[u8]) -> io::Result<bool> {
        let line = self.secrets.text(line);
        let line = shorten(line.trim_end_matches(['\r', '\n']), LINE_BYTES);
        self.add(&format!("{mark}{}{mark}{line}", number.unwrap_or(0)));
        Ok(!self.is_full())
    }
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.add_line(':', line.line_number(), line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add_line('-', line.line_number(), line.bytes())
    }
}

/// Completes `@query`: paths below `cwd` that hold the query's letters in order, best first. Folders end in `/`.
pub fn find_paths(cwd: &Path, query: &str, limit: usize) -> Vec<String> {
    let (query, deadline) = (
        query.trim().trim_start_matches("./").to_lowercase(),
        Instant::now() + COMPLETION_PATIENCE,
    );
    let mut ranked = Vec::new();
    let mut walk = walk(cwd, cwd);
    walk.filter_entry(|entry| entry.file_name() != ".git");
    // The top levels come first, so that one huge folder cannot use up the search before they are seen.
    let (shallow, deep) = (walk.clone().max_depth(Some(2)).build(), walk.build());
    let entries = shallow
        .flatten()
        .skip(1)
        .chain(deep.flatten().filter(|entry| entry.depth() > 2));
    for entry in entries
        .take(MAX_COMPLETION_ENTRIES)
        .take_while(|_| Instant::now() < deadline)
    {
        let Some(path) = entry.path().strip_prefix(cwd).ok().and_then(Path::to_str) else {
            continue;
        };
        let path = format!(
            "{path}{}",
            if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                "/"
            } else {
                ""
            }
        );
        let (lower, name) = (
            path.to_lowercase(),
            entry.file_name().to_string_lossy().to_lowercase(),
        );
        let mut letters = lower.chars();
        let in_order = query
            .chars()
            .all(|wanted| letters.any(|letter| letter == wanted));
        let tests = [
            name.starts_with(&query) || lower.starts_with(&query),
            name.contains(&query),
            lower.contains(&query),
            in_order,
        ];
        ranked.extend(
            tests
                .iter()
                .position(|&passes| passes)
                .map(|rank| (rank, entry.depth(), path)),
        );
    }
    ranked.sort();
    ranked
        .into_iter()
        .take(limit)
        .map(|(_, _, path)| path)
        .collect()
}
