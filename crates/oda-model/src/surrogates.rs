//! Characters that a server cut in two. One written in JavaScript or Java may end an event with half of a UTF-16
//! pair, which is not valid in a Rust string.

/// The JSON with every `\u` escape whole. A first half at a string's end waits in `held` for the second, and any
/// other half becomes U+FFFD.
pub(crate) fn join(json: &str, held: &mut Option<u16>) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut joined, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(at) = rest.find('\\') {
        joined.push_str(&rest[..at]);
        rest = &rest[at..];
        let Some(half @ 0xD800..=0xDFFF) = unit(rest) else {
            let (escape, after) = rest.split_at(rest.ceil_char_boundary(2));
            joined.push_str(escape);
            rest = after;
            continue;
        };
        rest = &rest[6..];
        if half >= 0xDC00 {
            let pair = held.take().into_iter().chain([half]);
            joined
                .extend(char::decode_utf16(pair).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
        } else if rest.starts_with('"') || matches!(unit(rest), Some(0xDC00..=0xDFFF)) {
            *held = Some(half);
        } else {
            joined.push(char::REPLACEMENT_CHARACTER);
        }
    }
    joined + rest
}
