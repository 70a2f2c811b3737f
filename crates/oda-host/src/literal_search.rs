//! Looking for text as it is, in any letter case, and cutting out what lies around a match.

use std::ops::Range;

use regex::{Regex, RegexBuilder};

pub(crate) const MAX_QUERY_BYTES: usize = 500;

pub(crate) fn literal(text: &str) -> Regex {
    RegexBuilder::new(&regex::escape(text.trim()))
        .case_insensitive(true)
        .build()
        .expect("a short literal is a valid pattern")
}

/// The text before a match, the match and the text after it.
pub(crate) fn around(text: &str, found: Range<usize>, bytes: usize) -> [&str; 3] {
    let start = text.ceil_char_boundary(found.start.saturating_sub(bytes));
    let end = text.floor_char_boundary(found.end + bytes);
    [
        &text[start..found.start],
        &text[found.clone()],
        &text[found.end..end],
    ]
}
