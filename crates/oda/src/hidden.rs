//! What the user must see to judge an approval, and that would otherwise stay hidden.

use oda_core::{CallEntry, parse_arguments};
use serde::Deserialize;
use unicode_width::UnicodeWidthChar;

/// One line with its controls, direction marks, zero-width characters and odd spaces written as escapes.
pub fn visible(line: &str) -> String {
    let hides = |c: char| match c {
        ' '..='~' => false,
        _ => c.escape_debug().len() > 1 || c.width().unwrap_or(0) == 0,
    };
    line.chars()
        .map(|c| {
            if hides(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// What a `write` or an `edit` would do. The approval itself names only the file.
#[derive(Deserialize)]
pub struct Change {
    pub path: String,
    /// Empty for a `write`.
    pub old_string: String,
    pub new_string: String,
    replace_all: Option<bool>,
}

impl Change {
    /// Reads the arguments as the tool does, so that a field which the tool ignores cannot stand in for the real one.
    pub fn of(call: &CallEntry) -> Option<Self> {
        #[derive(Deserialize)]
        struct Write {
            path: String,
            content: String,
        }
        match call.name.as_str() {
            "edit" => parse_arguments(&call.arguments).ok(),
            "write" => {
                let Write { path, content } = parse_arguments(&call.arguments).ok()?;
                Some(Self {
                    path,
                    old_string: String::new(),
                    new_string: content,
                    replace_all: None,
                })
            }
            _ => None,
        }
    }

    /// What the two texts alone do not tell.
    pub fn remark(&self) -> Option<&'static str> {
        (self.replace_all == Some(true)).then_some("Every match in the file is replaced.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_seen_is_written_out_and_the_rest_stays() {
        assert_eq!(
            visible("a\r\x1b[2K\u{202e}\u{200b}\u{a0}\u{3164}"),
            r"a\r\u{1b}[2K\u{202e}\u{200b}\u{a0}\u{3164}"
        );
        assert_eq!(visible(r#"echo "é 日本" '\n'"#), r#"echo "é 日本" '\n'"#);
    }
}
