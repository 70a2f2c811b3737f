//! Replacing text so that every other byte stays, whatever the line endings.

use std::collections::HashMap;

use memchr::memmem::{Finder, find_iter};
use memchr::{memchr, memchr_iter, memrchr};
use oda_core::text::shorten;

use crate::content::MAX_FILE_BYTES;
use crate::secrets::Secrets;

/// Text with each CRLF turned into `\n`.
struct Plain {
    bytes: Vec<u8>,
    /// Where the `\n`s are that were CRLF.
    shortened: Vec<usize>,
}

impl Plain {
    fn new(raw: &[u8]) -> Self {
        let (mut plain, mut done) = (
            Self {
                bytes: Vec::with_capacity(raw.len()),
                shortened: Vec::new(),
            },
            0,
        );
        for at in find_iter(raw, b"\r\n") {
            plain.bytes.extend_from_slice(&raw[done..at]);
            plain.shortened.push(plain.bytes.len());
            done = at + 1;
        }
        plain.bytes.extend_from_slice(&raw[done..]);
        plain
    }

    fn raw_position(&self, at: usize) -> usize {
        at + self.shortened.partition_point(|&newline| newline < at)
    }

    fn line_number(&self, at: usize) -> usize {
        memchr_iter(b'\n', &self.bytes[..at]).count() + 1
    }
}

pub struct Edited {
    pub body: Vec<u8>,
    pub count: usize,
    pub first_line: usize,
}

pub fn replace(
    body: &[u8],
    old: &str,
    new: &str,
    all: bool,
    secrets: &Secrets,
) -> Result<Edited, String> {
    let (file, old, new) = (
        Plain::new(body),
        Plain::new(old.as_bytes()).bytes,
        Plain::new(new.as_bytes()).bytes,
    );
    if old.is_empty() {
        return Err("old_string is empty; use write to make a whole file".to_owned());
    } else if old == new {
        return Err("old_string and new_string are the same".to_owned());
    }
    let finder = Finder::new(&old);
    let Some(first) = finder.find(&file.bytes) else {
        return Err(format!(
            "old_string was not found.{}",
            nearest(&secrets.text(&file.bytes), &old)
        ));
    };
    let count = finder.find_iter(&file.bytes).count();
    if let Some(second) = finder.find(&file.bytes[first + 1..]).filter(|_| !all) {
        let (one, two, count) = (
            file.line_number(first),
            file.line_number(first + 1 + second),
            count.max(2),
        );
        return Err(format!(
            "old_string occurs {count} times, first at lines {one} and {two}; add text around it, or set replace_all"
        ));
    }
    if (body.len() + count.saturating_mul(new.len().saturating_sub(old.len()))) as u64
        > 2 * MAX_FILE_BYTES
    {
        return Err("the result would be over 16 MiB".to_owned());
    }

    // What both texts start and end with is not touched, so those lines keep their own endings.
    let prefix = old
        .iter()
        .zip(&new)
        .take_while(|(old, new)| old == new)
        .count();
    let suffix = old[prefix..]
        .iter()
        .rev()
        .zip(new[prefix..].iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    let (mut edited, mut done) = (Vec::with_capacity(body.len()), 0);
    let (last_newline, mut line_end) = (memrchr(b'\n', &file.bytes), None);
    for at in finder.find_iter(&file.bytes) {
        let (start, end) = (at + prefix, at + old.len() - suffix);
        edited.extend_from_slice(&body[done..file.raw_position(start)]);
        done = file.raw_position(end);
        if last_newline.is_some_and(|last| last >= end) && line_end.is_none_or(|known| known < end)
        {
            line_end = memchr(b'\n', &file.bytes[end..]).map(|offset| end + offset);
        }
        let mut replaced = memchr_iter(b'\n', &file.bytes[start..end]).map(|offset| start + offset);
        for &byte in &new[prefix..new.len() - suffix] {
            let model = (byte == b'\n')
                .then(|| replaced.next().or(line_end).or(last_newline))
                .flatten();
            if model.is_some_and(|newline| file.shortened.binary_search(&newline).is_ok()) {
                edited.push(b'\r');
            }
            edited.push(byte);
        }
    }
    edited.extend_from_slice(&body[done..]);
    Ok(Edited {
        body: edited,
        count,
        first_line: file.line_number(first + prefix),
    })
}

/// The place that shares the most lines with `old`, spacing apart, or else the line that shares the most words.
fn nearest(file: &str, old: &[u8]) -> String {
    const MAX_LINES: usize = 30;
    let old = String::from_utf8_lossy(old);
    let squeeze = |line: &str| line.split_whitespace().collect::<String>();
    let wanted: Vec<String> = old.lines().take(MAX_LINES).map(squeeze).collect();
    let words_of =
        |line| str::split(line, |c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1);
    let words: Vec<&str> = words_of(&old).take(40).collect();
    let mut scores: HashMap<usize, usize> = HashMap::new();
    for (index, line) in file.lines().enumerate() {
        let squeezed = squeeze(line);
        for (offset, _) in wanted
            .iter()
            .enumerate()
            .filter(|(_, wanted)| !wanted.is_empty() && **wanted == squeezed)
        {
            *scores.entry(index.saturating_sub(offset)).or_default() += 100 * squeezed.len();
        }
        let shared: usize = words
            .iter()
            .filter(|word| line.contains(**word))
            .map(|word| word.len())
            .sum();
        if shared > 0 {
            *scores.entry(index).or_default() += shared;
        }
    }
    let Some((start, _)) = scores
        .into_iter()
        .max_by_key(|&(start, score)| (score, std::cmp::Reverse(start)))
    else {
        return " Read the file again.".to_owned();
    };
    let lines = file
        .lines()
        .enumerate()
        .skip(start.saturating_sub(1))
        .take(wanted.len() + 2);
    let shown: String = lines
        .map(|(index, line)| format!("\n{}\t{}", index + 1, shorten(line, 300)))
        .collect();
    format!(" The nearest text is:{shown}")
}
