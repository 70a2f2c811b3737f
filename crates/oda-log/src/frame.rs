//! The bytes of a record and of a save.

use std::io::{self, Write};

use zstd::stream::raw::CParameter;

/// The format that is written. Every earlier one is read, and is migrated at its first write.
pub const VERSION: u64 = 2;

/// Far above the largest real record, a compaction of a full window.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

const SEQ_PREFIX: &[u8] = b"{\"seq\":";
const HEADER_PREFIX: &[u8] = b"{\"version\":";
const CRC_PREFIX: &[u8] = b",\"crc\":\"";
const SUFFIX_BYTES: usize = CRC_PREFIX.len() + "01234567\"}".len();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Plain,
    Zstd,
}

impl Encoding {
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Plain => "log.jsonl",
            Self::Zstd => "log.jsonl.zst",
        }
    }

    /// The bytes of one save of `lines`.
    pub(crate) fn encode(self, lines: &[Vec<u8>]) -> io::Result<Vec<u8>> {
        if self == Self::Plain {
            return Ok(lines.concat());
        }
        let mut encoder = zstd::Encoder::new(Vec::new(), 3)?;
        encoder.include_checksum(true)?;
        // A save is small, and the default window and tables would take longer to set up than the save to write.
        for size in [
            CParameter::WindowLog(17),
            CParameter::HashLog(13),
            CParameter::ChainLog(12),
        ] {
            encoder.set_parameter(size)?;
        }
        for line in lines {
            encoder.write_all(line)?;
            // Ends the block, so that a torn frame still yields this record.
            encoder.flush()?;
        }
        encoder.finish()
    }
}

/// A line whose checksum is right.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// 0 for the header.
    pub seq: u64,
    /// The whole JSON object, without the line break.
    pub json: &'a [u8],
    /// The members that the writer gave: `json` without its braces, number and checksum.
    pub fields: &'a [u8],
}

impl<'a> Record<'a> {
    pub(crate) fn parse(line: &'a [u8]) -> Option<Self> {
        let json = trim(line);
        let (summed, suffix) = json.split_at_checked(json.len().checked_sub(SUFFIX_BYTES)?)?;
        if suffix.strip_prefix(CRC_PREFIX)?.strip_suffix(b"\"}")? != checksum(summed) {
            return None;
        }
        let after_seq_prefix = summed.strip_prefix(SEQ_PREFIX);
        let rest = after_seq_prefix.or_else(|| summed.strip_prefix(HEADER_PREFIX))?;
        let comma = memchr::memchr(b',', rest)?;
        let is_header = after_seq_prefix.is_none();
        let seq = if is_header {
            0
        } else {
            str::from_utf8(&rest[..comma]).ok()?.parse().ok()?
        };
        Some(Self {
            seq,
            json,
            fields: &rest[comma + 1..],
        })
    }

    /// The record at the end of a bad line: one whose neighbour lost its line break.
    pub(crate) fn ending(line: &'a [u8]) -> Option<Self> {
        Self::parse(&line[memchr::memmem::rfind(line, SEQ_PREFIX)?..])
    }
}

/// A copy that went through an editor or git may have gained a byte order mark or carriage returns.
pub(crate) fn trim(line: &[u8]) -> &[u8] {
    line.strip_prefix(b"\xef\xbb\xbf")
        .unwrap_or(line)
        .trim_ascii()
}

/// The CRC-32 of `bytes`, as eight hexadecimal digits.
fn checksum(bytes: &[u8]) -> [u8; 8] {
    let sum = crc32fast::hash(bytes);
    std::array::from_fn(|digit| b"0123456789abcdef"[(sum >> (28 - 4 * digit)) as usize & 15])
}

/// The line of record `seq`, or of the header for 0.
pub(crate) fn line(seq: u64, fields: &[u8]) -> io::Result<Vec<u8>> {
    let (prefix, number) = if seq == 0 {
        (HEADER_PREFIX, VERSION)
    } else {
        (SEQ_PREFIX, seq)
    };
    let mut line = Vec::with_capacity(fields.len() + 64);
    line.extend_from_slice(prefix);
    write!(line, "{number},")?;
    line.extend_from_slice(fields);
    let sum = checksum(&line);
    line.extend([CRC_PREFIX, &sum, b"\"}\n"].concat());
    if line.len() > MAX_RECORD_BYTES {
        return Err(io::Error::other(format!(
            "a record holds at most {} MiB",
            MAX_RECORD_BYTES >> 20
        )));
    }
    Ok(line)
}
