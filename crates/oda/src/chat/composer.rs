//! The message box: editing, pastes and earlier messages.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use oda_host::strip_controls;
use ratatui_core::buffer::Buffer;
use ratatui_core::layout::Rect;
use ratatui_core::style::{Modifier, Style};
use ratatui_core::widgets::Widget;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};
use unicode_width::UnicodeWidthStr;

use super::text::{ACCENT, DIM, PLAIN, Row, clip, count, join, piece};

/// A longer paste stands in the box as a label, so that the rest of the message stays in sight.
const MAX_OPEN_PASTE_LINES: usize = 20;
const MAX_OPEN_PASTE_BYTES: usize = 4000;
const MAX_RESTORED_BYTES: usize = 32_000;
const MAX_HISTORY: usize = 500;
const CURSOR: Style = PLAIN.add_modifier(Modifier::REVERSED);

pub struct Composer {
    area: TextArea<'static>,
    /// Each label and the text that it stands for.
    pastes: Vec<(String, String)>,
    history: Vec<String>,
    /// While an earlier message is shown: its place, and the draft that it displaced.
    recalled: Option<(usize, String)>,
}

fn empty_area() -> TextArea<'static> {
    let mut area = TextArea::default();
    area.set_wrap_mode(WrapMode::WordOrGlyph);
    area.set_cursor_line_style(PLAIN);
    area.set_cursor_style(CURSOR);
    area
}

impl Composer {
    pub fn new() -> Self {
        Self {
            area: empty_area(),
            pastes: Vec::new(),
            history: Vec::new(),
            recalled: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// The only line, if there is just one and it is no earlier message.
    pub fn typed_line(&self) -> Option<&str> {
        Some(self.area.lines())
            .filter(|lines| lines.len() == 1 && self.recalled.is_none())
            .map(|lines| &*lines[0])
    }

    /// What lies between the last space and the cursor.
    pub fn word(&self) -> &str {
        let DataCursor(row, column) = self.area.cursor();
        let line = &self.area.lines()[row];
        let before = &line[..line
            .char_indices()
            .nth(column)
            .map_or(line.len(), |(at, _)| at)];
        before
            .rsplit(char::is_whitespace)
            .next()
            .filter(|_| self.recalled.is_none())
            .unwrap_or_default()
    }

    pub fn replace_word(&mut self, text: &str) {
        for _ in 0..self.word().chars().count() {
            self.area.delete_char();
        }
        self.area.insert_str(strip_controls(text));
    }

    /// Empties the box.
    pub fn take(&mut self) -> String {
        let text = std::mem::replace(&mut self.area, empty_area())
            .lines()
            .join("\n");
        self.recalled = None;
        self.pastes
            .drain(..)
            .rev()
            .fold(text, |text, (label, paste)| text.replace(&label, &paste))
    }

    pub fn paste(&mut self, text: &str) {
        // Terminals send a pasted line break as a carriage return.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().count();
        if lines <= MAX_OPEN_PASTE_LINES && text.len() <= MAX_OPEN_PASTE_BYTES {
            self.area.insert_str(strip_controls(&text));
        } else {
            let label = format!(
                "[paste {}: {}]",
                self.pastes.len() + 1,
                count(lines, "line")
            );
            self.area.insert_str(&label);
            self.pastes.push((label, text));
        }
    }

    /// Puts a message back, ahead of whatever has been typed since. It can be edited unless it is huge.
    pub fn restore(&mut self, text: &str) {
        let typed = self.take();
        let text = [text, &typed]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n");
        if text.len() > MAX_RESTORED_BYTES {
            self.paste(&text);
        } else {
            self.area.insert_str(strip_controls(&text));
        }
    }

    pub fn remember(&mut self, text: &str) {
        self.recalled = None;
        self.history.retain(|earlier| earlier != text);
        self.history
            .extend((!text.trim().is_empty()).then(|| text.to_owned()));
        self.history
            .drain(..self.history.len().saturating_sub(MAX_HISTORY));
    }

    pub fn key(&mut self, key: KeyEvent) {
        let before = self.area.cursor();
        match (key.code, key.modifiers) {
            (KeyCode::Up | KeyCode::Down, KeyModifiers::NONE) => {
                self.area.input(key);
                if self.area.cursor() == before {
                    self.recall(key.code == KeyCode::Up);
                }
            }
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                self.area.insert_newline()
            }
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => drop(self.area.delete_line_by_head()),
            (KeyCode::Char('z'), KeyModifiers::CONTROL) => drop(self.area.undo()),
            (KeyCode::Left, KeyModifiers::ALT) => self.area.move_cursor(CursorMove::WordBack),
            (KeyCode::Right, KeyModifiers::ALT) => self.area.move_cursor(CursorMove::WordForward),
            _ if self.area.input(key) => self.recalled = None,
            _ => {}
        }
    }

    fn recall(&mut self, earlier: bool) {
        let place = self
            .recalled
            .as_ref()
            .map_or(self.history.len(), |(place, _)| *place);
        let next = if earlier {
            place.checked_sub(1)
        } else {
            Some(place + 1)
        };
        let Some(next) = next.filter(|next| *next <= self.history.len()) else {
            return;
        };
        let displaced = self.recalled.take();
        let shown = self.take();
        let draft = displaced.map_or(shown, |(_, draft)| draft);
        self.restore(&self.history.get(next).unwrap_or(&draft).clone());
        self.recalled = (next < self.history.len()).then_some((next, draft));
    }

    pub fn rows(&self, placeholder: &str, width: usize, max_rows: usize) -> Vec<Row> {
        if self.is_empty() {
            return vec![clip(
                vec![
                    piece("› ", ACCENT),
                    piece(" ", CURSOR),
                    piece(placeholder, DIM),
                ],
                width,
            )];
        }
        // The last column is left to the cursor, which the widget does not draw past a full row.
        let area = Rect::new(
            0,
            0,
            width.saturating_sub(3).clamp(2, 1000) as u16,
            max_rows as u16,
        );
        let mut buffer = Buffer::empty(area);
        self.area.render(area, &mut buffer);
        let cursor_row = self
            .area
            .screen_cursor()
            .row
            .saturating_sub(self.area.scroll_offset().0.into());
        let mut rows: Vec<Row> = Vec::new();
        for (index, cells) in buffer.content.chunks(area.width.into()).enumerate() {
            let (mut shown, mut at) = (Vec::new(), 0);
            while let Some(cell) = cells.get(at) {
                shown.push((
                    cell.symbol(),
                    PLAIN.add_modifier(cell.modifier).patch(selection(cell.bg)),
                ));
                at += cell.symbol().width().max(1);
            }
            shown.truncate(
                shown
                    .iter()
                    .rposition(|cell| *cell != (" ", PLAIN))
                    .map_or(0, |last| last + 1),
            );
            if index == cursor_row && shown.iter().all(|(_, style)| *style != CURSOR) {
                shown.push((" ", CURSOR));
            }
            rows.push(
                join(
                    [(if index == 0 { "› " } else { "  " }, ACCENT)]
                        .into_iter()
                        .chain(shown),
                )
                .into(),
            );
        }
        rows.truncate(
            rows.iter()
                .rposition(|row| row.spans.len() > 1)
                .map_or(1, |last| last + 1),
        );
        rows
    }
}

/// The widget marks a selection with a background, which `NO_COLOR` would hide.
fn selection(background: ratatui_core::style::Color) -> Style {
    if background == ratatui_core::style::Color::Reset {
        PLAIN
    } else {
        PLAIN.add_modifier(Modifier::UNDERLINED)
    }
}
