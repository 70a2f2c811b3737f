//! Buffered reading of a range of a file.

use std::io::{self, SeekFrom};
use std::ops::Range;

use crate::DiskFile;

/// Reads start small, as many walks want only the header, and grow to what still fits a core's cache.
const FIRST_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 128 << 10;
/// Some processors copy from the kernel several times slower to an address just past such a boundary.
const ALIGNMENT: usize = 64;

pub(crate) struct Input<'f> {
    file: &'f mut dyn DiskFile,
    buffer: Vec<u8>,
    /// The part of `buffer` that holds the bytes from `offset` on.
    unread: Range<usize>,
    offset: u64,
    end: u64,
}

impl<'f> Input<'f> {
    pub fn new(file: &'f mut dyn DiskFile, range: Range<u64>) -> Self {
        Self {
            file,
            buffer: Vec::new(),
            unread: 0..0,
            offset: range.start,
            end: range.end,
        }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next bytes; empty at the end.
    pub fn peek(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() && self.offset < self.end {
            let size = (4 * self.buffer.len().saturating_sub(ALIGNMENT))
                .clamp(FIRST_READ_BYTES, MAX_READ_BYTES);
            let size = usize::try_from(self.end - self.offset).map_or(size, |left| left.min(size));
            if self.buffer.len() < size + ALIGNMENT {
                self.buffer = vec![0; size + ALIGNMENT];
            }
            let start = self.aligned();
            self.file.seek(SeekFrom::Start(self.offset))?;
            let count = self.file.read(&mut self.buffer[start..start + size])?;
            self.unread = start..start + count;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    pub fn consume(&mut self, count: usize) {
        self.unread.start += count;
        self.offset += count as u64;
    }

    /// Keeps what has been read if it can, or a file of bad frames would cost a read for each.
    pub fn rewind(&mut self, offset: u64) {
        if let Ok(back) = usize::try_from(self.offset - offset)
            && let Some(start) = self.unread.start.checked_sub(back)
            && start >= self.aligned()
        {
            self.unread.start = start;
        } else {
            self.unread = 0..0;
        }
        self.offset = offset;
    }

    /// Where in `buffer` a read goes.
    fn aligned(&self) -> usize {
        self.buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT
    }
}
