//! Styled text, and fitting it to a width in terminal cells.

use oda_host::strip_controls;
use ratatui_core::style::{Color, Modifier, Style};
use ratatui_core::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub type Row = Line<'static>;
pub type Piece = Span<'static>;

// Only the terminal's own palette is used, so that any theme, light or dark, stays readable.
pub const PLAIN: Style = Style::new();
pub const DIM: Style = PLAIN.add_modifier(Modifier::DIM);
pub const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const THOUGHT: Style = DIM.add_modifier(Modifier::ITALIC);
pub const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub const GOOD: Style = PLAIN.fg(Color::Green);
pub const WARN: Style = PLAIN.fg(Color::Yellow);
pub const BAD: Style = PLAIN.fg(Color::Red);

/// Longer lines of prose are hard to read.
const MEASURE: usize = 120;

/// Text from anywhere, as part of one row.
pub fn piece(text: impl AsRef<str>, style: Style) -> Piece {
    Span::styled(
        strip_controls(text.as_ref())
            .replace('\t', "    ")
            .replace('\n', " "),
        style,
    )
}

pub fn width_of(pieces: &[Piece]) -> usize {
    pieces.iter().map(Span::width).sum()
}

fn cells(pieces: &[Piece]) -> impl Iterator<Item = (&str, Style)> {
    pieces.iter().flat_map(|piece| {
        piece
            .content
            .graphemes(true)
            .map(|grapheme| (grapheme, piece.style))
    })
}

pub fn join<'c>(cells: impl IntoIterator<Item = (&'c str, Style)>) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    for (text, style) in cells {
        match pieces.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(text),
            None => pieces.push(Span::styled(text.to_owned(), style)),
        }
    }
    pieces
}

/// One row, with `…` where it was cut.
pub fn clip(pieces: Vec<Piece>, width: usize) -> Row {
    if width_of(&pieces) <= width {
        return pieces.into();
    }
    let mut used = 1;
    let kept = cells(&pieces).take_while(|(text, _)| {
        used += text.width();
        used <= width
    });
    join(kept.chain([("…", DIM)])).into()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Break {
    AtWords,
    /// Every space is kept.
    Anywhere,
}

/// At least one row. `first` leads the first row and `rest`, which is as wide, the others.
pub fn wrap(
    first: &[Piece],
    rest: &[Piece],
    pieces: &[Piece],
    width: usize,
    breaks: Break,
) -> Vec<Row> {
    let width = if breaks == Break::AtWords {
        width.min(MEASURE)
    } else {
        width
    };
    let (room, all) = (
        width.saturating_sub(width_of(first)).max(2),
        cells(pieces).collect::<Vec<_>>(),
    );
    let (mut rows, mut left) = (Vec::new(), all.as_slice());
    while rows.is_empty() || !left.is_empty() {
        let mut used = 0;
        let overflow = left.iter().position(|(text, _)| {
            used += text.width();
            used > room
        });
        let (end, next) = match overflow {
            None => (left.len(), left.len()),
            Some(end) => {
                // Scripts with wide characters put no spaces between words, and may break after any of them.
                let at = (1..=end)
                    .rev()
                    .find(|at| left[*at].0 == " " || left[at - 1].0.width() > 1);
                let at = at.filter(|_| breaks == Break::AtWords);
                at.map_or((end.max(1), end.max(1)), |at| {
                    (at, at + usize::from(left[at].0 == " "))
                })
            }
        };
        let lead = if rows.is_empty() { first } else { rest };
        rows.push([lead, &join(left[..end].iter().copied())].concat().into());
        left = &left[next..];
    }
    rows
}

/// Plain text of any number of lines, hanging from `mark`.
pub fn hang(mark: Piece, text: &str, style: Style, width: usize) -> Vec<Row> {
    let (indent, mark) = ([Span::raw(" ".repeat(mark.width()))], [mark]);
    let lines = text.trim_end().split('\n').enumerate();
    lines
        .flat_map(|(index, line)| {
            wrap(
                if index == 0 { &mark } else { &indent },
                &indent,
                &[piece(line, style)],
                width,
                Break::AtWords,
            )
        })
        .collect()
}

pub fn prose(text: &str, style: Style, width: usize) -> Vec<Row> {
    hang(Span::raw(""), text, style, width)
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(time_ms: u64) -> String {
    format!(
        "{:#}",
        jiff::SignedDuration::from_secs((time_ms / 1000) as i64)
    )
}

#[cfg(test)]
pub fn plain(rows: &[Row]) -> Vec<String> {
    rows.iter()
        .map(|row| row.to_string().trim_end().to_owned())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_at_words_and_between_wide_characters() {
        assert_eq!(
            plain(&hang(piece("› ", PLAIN), "one two three\nx", PLAIN, 9)),
            ["› one two", "  three", "  x"]
        );
        assert_eq!(
            plain(&prose("a 日本語です", PLAIN, 7)),
            ["a 日本", "語です"]
        );
        assert_eq!(
            plain(&[clip(vec![piece("日本語です", PLAIN)], 6)]),
            ["日本…"]
        );
    }

    #[test]
    fn wrapping_loses_nothing_and_fits_any_width() {
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..300 {
            let text: String = (0..40)
                .map(|_| ["a", " ", "語", "e\u{301}", "👩‍🔬"][random.usize(..5)])
                .collect();
            let (width, pieces) = (random.usize(2..30), [piece(&text, PLAIN)]);
            let [words, exact] = [Break::AtWords, Break::Anywhere]
                .map(|breaks| wrap(&[], &[], &pieces, width, breaks));
            assert!(words.iter().chain(&exact).all(|row| row.width() <= width));
            assert_eq!(
                plain(&words).concat().replace(' ', ""),
                text.replace(' ', "")
            );
            assert_eq!(exact.iter().map(Row::to_string).collect::<String>(), text);
        }
    }
}
