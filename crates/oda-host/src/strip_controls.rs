//! Takes out of a model's or a tool's text whatever a terminal would obey.

use anstream::adapter::StripBytes;

/// Cleans text that arrives in pieces, where a control sequence may span two.
#[derive(Default)]
pub struct ControlStripper(StripBytes);

impl ControlStripper {
    pub fn clean(&mut self, text: &str) -> String {
        // These reorder what is shown, so that a command could look like another.
        let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let mut clean = String::with_capacity(text.len());
        for line in text.split_inclusive('\n') {
            let mut visible = Vec::new();
            for part in self.0.strip_next(line.trim_end_matches('\n').as_bytes()) {
                visible.extend_from_slice(part);
            }
            for c in String::from_utf8_lossy(&visible).chars() {
                if c == '\t' || !(c.is_control() || reorders(c)) {
                    clean.push(c);
                }
            }
            if line.ends_with('\n') {
                // A sequence that never ends must not hide everything after it.
                *self = Self::default();
                clean.push('\n');
            }
        }
        clean
    }
}

pub fn strip_controls(text: &str) -> String {
    ControlStripper::default().clean(text)
}

/// One line of JSON that loses nothing and is safe to print: it also escapes the controls that JSON need not.
pub fn json(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_string(value).expect("Oda's types have only text keys");
    // In UTF-8, each control that JSON leaves alone starts with one of these bytes.
    if memchr::memchr2(0x7f, 0xc2, json.as_bytes()).is_none() {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c.is_control() {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_go_and_text_stays() {
        assert_eq!(
            strip_controls("a\x1b[31mé\x1b]52;c;eA==\x07\tb\r\n\u{9b}\x08😀\u{202e}"),
            "aé\tb\n😀"
        );
        assert_eq!(strip_controls("\x1b]0;never ends\nshown"), "\nshown");
        let mut pieces = ControlStripper::default();
        assert_eq!(pieces.clean("a\x1b[3") + &pieces.clean("1mb"), "ab");
    }

    #[test]
    fn json_holds_no_control_and_loses_nothing() {
        for text in ('\0'..='\u{ff}').map(String::from) {
            let line = json(&text);
            assert!(!line.contains(char::is_control), "{line:?}");
            assert_eq!(serde_json::from_str::<String>(&line).unwrap(), text);
        }
    }
}
