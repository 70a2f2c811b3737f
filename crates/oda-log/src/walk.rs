//! Walks over a log's bytes in either encoding and says what is there, without judging it.
//!
//! A unit is the least that can be cut off a log: a line, or a zstd frame.

use std::io;
use std::ops::{ControlFlow, Range};

use zstd::stream::raw::{Decoder, Operation};

use crate::DiskFile;
use crate::frame::{Encoding, MAX_RECORD_BYTES, Record, trim};
use crate::input::Input;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const BLOCK_HEADER_BYTES: usize = 3;
/// Every frame that Oda writes ends with this empty last block and a four-byte checksum.
const LAST_BLOCK: [u8; 3] = [1, 0, 0];
const TRAILER_BYTES: u64 = LAST_BLOCK.len() as u64 + 4;

pub(crate) enum Found<'a> {
    Record(Record<'a>),
    /// A unit ended at this offset.
    End(u64),
    /// Bytes that are not a record. `whole` if they were once written to their end, unlike a torn save.
    Bad {
        bytes: &'a [u8],
        whole: bool,
    },
}

pub(crate) type Visit<'v> = dyn FnMut(Found<'_>) -> ControlFlow<()> + 'v;

/// Visits what lies in `range`, which starts at a unit, until `visit` breaks.
pub(crate) fn walk(
    file: &mut dyn DiskFile,
    encoding: Encoding,
    range: Range<u64>,
    visit: &mut Visit,
) -> io::Result<()> {
    let mut input = Input::new(file, range);
    // Whether `visit` broke or the range ended, the walk is over.
    let _flow = match encoding {
        Encoding::Plain => walk_lines(&mut input, visit)?,
        Encoding::Zstd => walk_frames(&mut input, visit)?,
    };
    Ok(())
}

/// Cuts bytes into lines. It copies only a line that arrives in pieces.
#[derive(Default)]
struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    /// With `offset`, the place of `bytes` in the file, each line is also a unit.
    fn feed(&mut self, bytes: &[u8], offset: Option<u64>, visit: &mut Visit) -> ControlFlow<()> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let mut line = &bytes[start..end];
            if !self.partial.is_empty() {
                self.keep(line);
                line = &self.partial;
            }
            if let Some(record) = Record::parse(line) {
                visit(Found::Record(record))?;
            } else if !trim(line).is_empty() {
                visit(Found::Bad {
                    bytes: line,
                    whole: true,
                })?;
                if let Some(record) = Record::ending(line) {
                    visit(Found::Record(record))?;
                }
            }
            self.partial.clear();
            start = end + 1;
            if let Some(offset) = offset {
                visit(Found::End(offset + start as u64))?;
            }
        }
        self.keep(&bytes[start..]);
        ControlFlow::Continue(())
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.partial.len() > MAX_RECORD_BYTES {
            // No record is this long, and the marker keeps the line bad.
            self.partial = b"?".to_vec();
        }
        self.partial.extend_from_slice(bytes);
    }

    /// Reports a line that never got its line break.
    fn finish(&mut self, visit: &mut Visit) -> ControlFlow<()> {
        let partial = std::mem::take(&mut self.partial);
        if partial.is_empty() {
            return ControlFlow::Continue(());
        }
        // A power cut can leave zeros where the rest of the line was to be.
        let last_written = partial.iter().rposition(|byte| *byte != 0);
        let written = &partial[..last_written.map_or(0, |last| last + 1)];
        // Only the line break is missing, or another byte is in its place.
        let record = Record::parse(written).or_else(|| Record::parse(written.split_last()?.1));
        if let Some(record) = record {
            visit(Found::Record(record))?;
        }
        visit(Found::Bad {
            bytes: written,
            whole: false,
        })
    }
}

/// Like `?` on a `ControlFlow`, in a function that can also fail.
macro_rules! visited {
    ($flow:expr) => {
        if $flow.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    };
}

fn walk_lines(input: &mut Input, visit: &mut Visit) -> io::Result<ControlFlow<()>> {
    let mut lines = Lines::default();
    loop {
        let offset = input.offset();
        let bytes = input.peek()?;
        if bytes.is_empty() {
            return Ok(lines.finish(visit));
        }
        let count = bytes.len();
        visited!(lines.feed(bytes, Some(offset), visit));
        input.consume(count);
    }
}

fn walk_frames(input: &mut Input, visit: &mut Visit) -> io::Result<ControlFlow<()>> {
    let mut decoder = Decoder::new()?;
    let mut lines = Lines::default();
    // Room for the largest block, so that each is handed over by the call that completes it.
    let mut output = vec![0; 128 << 10];
    while !input.peek()?.is_empty() {
        let start = input.offset();
        // How many bytes the decoder asks for next. It asks for none once the frame is whole.
        let mut wanted = 1;
        decoder.reinit()?;
        while wanted > 0 {
            // zstd asks for a block and the next block's header at once, and a call that fails yields nothing.
            // Giving them apart keeps a bad header from costing the good block before it.
            let portion = if wanted > BLOCK_HEADER_BYTES {
                wanted - BLOCK_HEADER_BYTES
            } else {
                wanted
            };
            let bytes = input.peek()?;
            let Ok(step) = decoder.run_on_buffers(&bytes[..bytes.len().min(portion)], &mut output)
            else {
                break;
            };
            if step.bytes_read + step.bytes_written == 0 {
                break;
            }
            input.consume(step.bytes_read);
            visited!(lines.feed(&output[..step.bytes_written], None, visit));
            wanted = step.remaining;
        }
        visited!(lines.finish(visit));
        if wanted == 0 {
            visited!(visit(Found::End(input.offset())));
            continue;
        }
        // A bad length may have swallowed good frames, so the search starts right after this one's first byte.
        if !find_frame(input, start)? {
            return Ok(visit(Found::Bad {
                bytes: &[],
                whole: ends_like_a_frame(input, start)?,
            }));
        }
        visited!(visit(Found::Bad {
            bytes: &[],
            whole: true
        }));
    }
    Ok(ControlFlow::Continue(()))
}

/// Moves to the next thing after `start` that looks like the start of a frame, if there is one.
fn find_frame(input: &mut Input, start: u64) -> io::Result<bool> {
    input.rewind(start);
    let mut window = [0; 4];
    while let Some(&byte) = input.peek()?.first() {
        input.consume(1);
        window = [window[1], window[2], window[3], byte];
        if window == ZSTD_MAGIC && input.offset() > start + 4 {
            input.rewind(input.offset() - 4);
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the bytes from `start` to the end, where `input` must be, end as a whole frame does.
fn ends_like_a_frame(input: &mut Input, start: u64) -> io::Result<bool> {
    let trailer = input.offset().saturating_sub(TRAILER_BYTES);
    if trailer <= start {
        return Ok(false);
    }
    input.rewind(trailer);
    Ok(input.peek()?.starts_with(&LAST_BLOCK))
}
