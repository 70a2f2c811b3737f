//! Cutting text between characters, and showing the characters that cannot be seen.

use std::borrow::Cow;

use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};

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

/// Such as "1 file" or "2 files".
pub fn count<N: std::fmt::Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!(
        "{number} {noun}{}",
        if number == N::from(1) { "" } else { "s" }
    )
}

/// The first `room` of `items`, and how many more there are. None if there are none.
pub fn some_of(items: &[impl ToString], room: usize) -> Option<String> {
    let named: Vec<String> = items.iter().take(room).map(ToString::to_string).collect();
    match items.len() - named.len() {
        _ if items.is_empty() => None,
        0 => Some(named.join(", ")),
        more => Some(format!("{} and {more} more", named.join(", "))),
    }
}

/// Whether `text` holds nothing that a reader would see.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c == '\u{feff}')
}

/// Writes controls, direction marks, odd spaces and invisible characters as escapes, so that a
/// command reads as it would run. Line breaks and tabs stay.
pub fn escape_hidden(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

fn is_hidden(character: char) -> bool {
    const BLANK_BRAILLE: char = '\u{2800}';
    if matches!(character, ' '..='~' | '\n' | '\t') {
        return false;
    }
    let category = CodePointMapData::<GeneralCategory>::new().get(character);
    GeneralCategoryGroup::Other.contains(category)
        || GeneralCategoryGroup::Separator.contains(category)
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character)
        || character == BLANK_BRAILLE
}

/// The one of `names` that `word` is most likely a slip for, if any is close.
pub fn nearest<'a>(word: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = shorten(word, 200).to_lowercase();
    let scored = names.map(|name| {
        (
            strsim::normalized_damerau_levenshtein(&word, &name.to_lowercase()),
            name,
        )
    });
    scored
        .filter(|(score, _)| *score >= 0.6)
        .max_by(|one, other| one.0.total_cmp(&other.0))
        .map(|(_, name)| name)
}

/// The innermost of a chain of errors, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_seen_is_written_out_and_the_rest_stays() {
        assert_eq!(
            escape_hidden("a\r\x1b[2K\u{202e}\u{200b}\u{a0}\u{3164}\u{2800}\u{e0041}"),
            r"a\r\u{1b}[2K\u{202e}\u{200b}\u{a0}\u{3164}\u{2800}\u{e0041}"
        );
        let plain = "echo \"é 日本 हिन्दी\" '\\n'\n\tls";
        assert_eq!(escape_hidden(plain), plain);
    }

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
