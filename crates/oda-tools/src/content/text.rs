//! A file's bytes as UTF-8, and the way back to the file's own encoding.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// A NUL this early marks a binary file, as it does for git.
const SNIFFED_BYTES: usize = 8000;

pub struct Text<'a> {
    /// UTF-8, apart from any stray bytes of a file that is in no one encoding.
    pub body: Cow<'a, [u8]>,
    bom: &'a [u8],
    encoding: &'static Encoding,
}

impl<'a> Text<'a> {
    /// None for a binary file. Encoding an unchanged body gives back exactly `bytes`.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or_else(|| (guess(bytes), 0));
        let (bom, rest) = bytes.split_at(bom_length);
        if encoding != UTF_8 {
            let body = encoding
                .decode_without_bom_handling(rest)
                .0
                .into_owned()
                .into_bytes();
            let text = Self {
                body: body.into(),
                bom,
                encoding,
            };
            if !is_binary(&text.body) && text.encode(&text.body).is_ok_and(|again| again == bytes) {
                return Some(text);
            }
        }
        (!is_binary(rest)).then(|| Self {
            body: rest.into(),
            bom,
            encoding: UTF_8,
        })
    }

    /// `body` in this file's encoding, or why that cannot be.
    pub fn encode(&self, body: &[u8]) -> Result<Vec<u8>, String> {
        let mut bytes = self.bom.to_vec();
        if self.encoding == UTF_8 {
            bytes.extend_from_slice(body);
            return Ok(bytes);
        }
        let body = String::from_utf8_lossy(body);
        if self.encoding == UTF_16LE {
            bytes.extend(body.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(body.encode_utf16().flat_map(u16::to_be_bytes));
        } else if let (encoded, _, false) = self.encoding.encode(&body) {
            bytes.extend_from_slice(&encoded);
        } else {
            let name = self.encoding.name();
            return Err(format!(
                "it is in {name}, which lacks some of the new characters; convert it with iconv first"
            ));
        }
        Ok(bytes)
    }
}

fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(SNIFFED_BYTES)].contains(&0)
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let Err(error) = str::from_utf8(bytes) else {
        return UTF_8;
    };
    if is_binary(bytes) {
        return UTF_8;
    }
    // Text in another encoding is valid UTF-8 only here and there, so anything more is UTF-8 with flaws.
    let characters = |valid: &[u8]| valid.iter().filter(|&&byte| byte >= 0xc0).count();
    let (sound, flaws) = bytes.utf8_chunks().fold((0, 0), |(sound, flaws), chunk| {
        (
            sound + characters(chunk.valid().as_bytes()),
            flaws + usize::from(!chunk.invalid().is_empty()),
        )
    });
    let (valid, rest) = bytes.split_at(error.valid_up_to());
    if sound >= flaws || characters(valid) >= 4 {
        return UTF_8;
    }
    let sample = &bytes[valid.len().saturating_sub(100)..valid.len() + rest.len().min(64 << 10)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, false);
    detector.guess(None, Utf8Detection::Deny)
}
