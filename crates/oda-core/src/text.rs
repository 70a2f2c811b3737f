//! Cutting text between characters.

use std::borrow::Cow;

/// At most `max_bytes` from the start, with `…` where something was cut.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)]).into()
}

/// The start and the end, about `max_bytes` in all, with a line between them that counts what is missing.
pub fn head_and_tail(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let (head, tail) = (
        text.floor_char_boundary(max_bytes / 2),
        text.ceil_char_boundary(text.len() - max_bytes / 2),
    );
    format!(
        "{}\n[… {} bytes left out …]\n{}",
        &text[..head],
        tail - head,
        &text[tail..]
    )
    .into()
}

/// The words of `text` on one line of at most `max_bytes`, without control characters.
pub fn one_line(text: &str, max_bytes: usize) -> String {
    let mut line = String::new();
    for word in text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
    {
        if line.len() > max_bytes {
            break;
        }
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    shorten(&line, max_bytes).into_owned()
}

/// Whether `text` holds nothing that a reader would see.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c == '\u{feff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(shorten("aé😀", 4), "aé…");
        assert_eq!(
            head_and_tail("😀😀😀😀", 10),
            "😀\n[… 8 bytes left out …]\n😀"
        );
        assert_eq!(one_line("  é\n\u{1b}b  😀", 6), "é b …");
    }
}
