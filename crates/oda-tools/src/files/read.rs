//! Reading for the model: a page of a text file, an image, or a folder's entries.

use std::io::{self, BufRead, BufReader, Read as _};

use oda_core::text::shorten;
use oda_core::{Permissions, SeenFile, ToolResult};

use tokio_util::sync::CancellationToken;

use super::pages::END;
use super::{Pages, Sighted, cannot};
use crate::content::{MAX_FILE_BYTES, Text, hash};
use crate::media::{MAX_IMAGE_FILE_BYTES, looks_like_image, store_image};
use crate::os::open_file;
use crate::secrets::Secrets;

use crate::workspace::Workspace;

const DEFAULT_LINES: u64 = 2000;
const PAGE_BYTES: usize = 50_000;
const LINE_BYTES: usize = 2000;

/// A line is read this far, so that a secret that the cut would split is still recognised.
const SCRUBBED_LINE_BYTES: u64 = 16_000;

/// No line is looked for beyond this.
const MAX_SCANNED_BYTES: u64 = 1 << 30;
const MAX_ENTRIES: usize = 100_000;

pub struct FileRead {
    file: Sighted,
    name: String,
    first: u64,
    limit: u64,
}

impl FileRead {
    pub fn new(
        path: &str,
        offset: Option<u64>,
        limit: Option<u64>,
        workspace: &Workspace,
        permissions: Permissions,
    ) -> Result<Self, ToolResult> {
        let file = Sighted::readable(path, workspace, permissions)?;
        workspace.learn_secrets_in(&file.path);
        Ok(Self {
            name: file.name(),
            file,
            first: offset.unwrap_or(1).max(1),
            limit: limit.filter(|&limit| limit > 0).unwrap_or(DEFAULT_LINES),
        })
    }

    /// Blocks.
    pub fn run(
        self,
        workspace: &Workspace,
        pages: &Pages,
        cancel: &CancellationToken,
    ) -> ToolResult {
        let result = match self.read(workspace, pages, cancel) {
            Err(error) if error.kind() == io::ErrorKind::IsADirectory => {
                self.list(&workspace.secrets, cancel)
            }
            result => result,
        };
        match result {
            Err(_) if cancel.is_cancelled() => ToolResult::aborted(),
            result => result.unwrap_or_else(|error| cannot("read", &self.name, error)),
        }
    }

    fn read(
        &self,
        workspace: &Workspace,
        pages: &Pages,
        cancel: &CancellationToken,
    ) -> io::Result<ToolResult> {
        let file = open_file(self.file.way())?;
        let size = file.metadata()?.len();
        let mut file = BufReader::with_capacity(64 << 10, file);
        let is_image = looks_like_image(file.fill_buf()?);
        let binary = format!("it is a binary file of {size} bytes");
        if size
            > if is_image {
                MAX_IMAGE_FILE_BYTES
            } else {
                MAX_FILE_BYTES
            }
        {
            if is_image || file.buffer().contains(&0) {
                return Err(io::Error::other(binary));
            }
            return Ok(ToolResult::ok(
                self.page(
                    file.take(MAX_SCANNED_BYTES),
                    true,
                    &workspace.secrets,
                    cancel,
                )?
                .0,
            ));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(MAX_IMAGE_FILE_BYTES).read_to_end(&mut bytes)?;
        let image = if is_image {
            store_image(&bytes, workspace)?
        } else {
            None
        };
        let file = SeenFile {
            path: self.file.path.to_string_lossy().into_owned(),
            hash: hash(&bytes),
        };
        Ok(match (image, Text::decode(&bytes)) {
            (Some(image), _) => ToolResult {
                images: vec![image],
                seen: Some(file),
                ..ToolResult::ok(format!("The image {}:", self.name))
            },
            (None, Some(text)) => {
                let (page, next) = self.page(&*text.body, true, &workspace.secrets, cancel)?;
                let seen = next.and_then(|next| pages.add(file, self.first..next));
                ToolResult {
                    seen,
                    ..ToolResult::ok(page)
                }
            }
            (None, None) if is_image => cannot(
                "read",
                &self.name,
                "it is an image that is damaged or too large",
            ),
            (None, None) => cannot("read", &self.name, binary),
        })
    }

    fn list(&self, secrets: &Secrets, cancel: &CancellationToken) -> io::Result<ToolResult> {
        let line = |entry: std::fs::DirEntry| {
            let mark = if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                "/"
            } else {
                ""
            };
            format!("{}{mark}\n", entry.file_name().to_string_lossy())
        };
        let mut lines: Vec<String> = self
            .file
            .way()
            .read_dir()?
            .flatten()
            .take(MAX_ENTRIES)
            .map(line)
            .collect();
        lines.sort();
        let (page, _) = self.page(lines.concat().as_bytes(), false, secrets, cancel)?;
        Ok(ToolResult::ok(format!(
            "{} is a folder:\n{page}",
            self.name
        )))
    }

    /// Unless a line of it was cut, also returns the number of the line after it, or `END`.
    fn page(
        &self,
        mut text: impl BufRead,
        numbered: bool,
        secrets: &Secrets,
        cancel: &CancellationToken,
    ) -> io::Result<(String, Option<u64>)> {
        let (mut page, mut line, mut number, mut is_whole) = (String::new(), Vec::new(), 0, true);
        while !text.fill_buf()?.is_empty() {
            number += 1;
            if number % 1024 == 0 && cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            } else if number < self.first {
                text.skip_until(b'\n')?;
                continue;
            } else if number - self.first >= self.limit || page.len() >= PAGE_BYTES {
                return Ok((
                    format!("{page}[There is more. Continue with offset={number}.]"),
                    is_whole.then_some(number),
                ));
            }
            line.clear();
            let mut length = text
                .by_ref()
                .take(SCRUBBED_LINE_BYTES)
                .read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                length += text.skip_until(b'\n')?;
            }
            let clean = secrets.text(&line);
            let clean = clean.lines().next().unwrap_or_default();
            if numbered {
                page += &format!("{number}\t");
            }
            page += &shorten(clean, LINE_BYTES);
            if clean.len() > LINE_BYTES {
                is_whole = false;
                page += &format!(" [cut; the line has {length} bytes]");
            }
            page.push('\n');
        }
        match number {
            0 => Ok(("(empty)".to_owned(), Some(END))),
            _ if page.is_empty() => Err(io::Error::other(format!(
                "the offset is past its last line, {number}"
            ))),
            _ => Ok((page, is_whole.then_some(END))),
        }
    }
}
