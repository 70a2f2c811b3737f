//! Characters that a server cut in two. One written in JavaScript or Java may end an event with half of a UTF-16
//! pair, which is not valid in a Rust string.

use std::ops::RangeInclusive;

const HIGH: RangeInclusive<u16> = 0xD800..=0xDBFF;
const LOW: RangeInclusive<u16> = 0xDC00..=0xDFFF;
const ESCAPE_BYTES: usize = r"\uD800".len();

/// The JSON with every `\u` escape whole. A high surrogate at a string's end waits in `held` for the low one, and any
/// other lone surrogate becomes U+FFFD.
pub(crate) fn join(json: &str, held: &mut Option<u16>) -> String {
    let mut joined = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(at) = rest.find('\\') {
        joined.push_str(&rest[..at]);
        rest = &rest[at..];
        match leading_code_unit(rest) {
            Some(high) if HIGH.contains(&high) => {
                rest = &rest[ESCAPE_BYTES..];
                let low_follows = leading_code_unit(rest).is_some_and(|unit| LOW.contains(&unit));
                if low_follows || rest.starts_with('"') {
                    *held = Some(high);
                } else {
                    joined.push(char::REPLACEMENT_CHARACTER);
                }
            }
            Some(low) if LOW.contains(&low) => {
                rest = &rest[ESCAPE_BYTES..];
                match held.take() {
                    Some(high) => joined.push_str(&String::from_utf16_lossy(&[high, low])),
                    None => joined.push(char::REPLACEMENT_CHARACTER),
                }
            }
            _ => {
                // The character after the backslash is copied too, since it may be another backslash.
                let (escape, after) = rest.split_at(rest.ceil_char_boundary(2));
                joined.push_str(escape);
                rest = after;
            }
        }
    }
    joined + rest
}

/// The value of the `\uXXXX` escape that `text` starts with.
fn leading_code_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("\\u")?.get(..4)?;
    u16::from_str_radix(digits, 16).ok()
}
