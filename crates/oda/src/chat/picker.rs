//! A list to choose from, narrowed by typing.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use oda_core::{Body, MessageId};

use super::link::Order;
use super::text::{ACCENT, BOLD, DIM, PLAIN, Row, clip, piece};

const VISIBLE_ITEMS: usize = 8;

#[derive(Clone)]
pub enum Choice {
    Order(Order),
    /// Print all of an entry.
    Show(Box<Body>),
    Waiting(MessageId),
}

pub struct Item {
    pub label: String,
    pub detail: String,
    pub choice: Choice,
}

pub struct Picker {
    pub title: &'static str,
    pub keys: &'static str,
    /// None while they are being fetched.
    pub items: Option<Vec<Item>>,
    filter: String,
    selected: usize,
}

impl Picker {
    pub fn new(title: &'static str, items: Option<Vec<Item>>) -> Self {
        Self {
            title,
            keys: "Type to filter · Enter chooses · Esc closes",
            items,
            filter: String::new(),
            selected: 0,
        }
    }

    fn matches(&self) -> Vec<&Item> {
        let filter = self.filter.to_lowercase();
        let items = self.items.iter().flatten().filter(|item| {
            let text = format!("{} {}", item.label, item.detail).to_lowercase();
            filter.split_whitespace().all(|word| text.contains(word))
        });
        items.collect()
    }

    pub fn chosen(&self) -> Option<Choice> {
        self.matches()
            .get(self.selected)
            .map(|item| item.choice.clone())
    }

    /// The selection stays on its item, if that is still there.
    pub fn replace(&mut self, items: Vec<Item>) {
        let label = self
            .matches()
            .get(self.selected)
            .map(|item| item.label.clone());
        self.items = Some(items);
        let matches = self.matches();
        let stayed = matches
            .get(self.selected)
            .is_some_and(|item| Some(&item.label) == label.as_ref());
        if !stayed {
            self.selected = matches
                .iter()
                .position(|item| Some(&item.label) == label.as_ref())
                .unwrap_or(0);
        }
    }

    pub fn key(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Char(c) if (key.modifiers - KeyModifiers::SHIFT).is_empty() => {
                self.filter.push(c);
                self.selected = 0;
            }
            KeyCode::Backspace => (_, self.selected) = (self.filter.pop(), 0),
            code => self.selected = step(self.selected, self.matches().len(), code),
        }
    }

    pub fn rows(&self, width: usize) -> Vec<Row> {
        let matches = self.matches();
        let title = vec![
            piece(self.title, BOLD),
            piece(format!("  {}", self.filter), ACCENT),
        ];
        let mut rows = vec![clip(title, width)];
        let pairs: Vec<_> = matches
            .iter()
            .map(|item| (item.label.as_str(), item.detail.as_str()))
            .collect();
        rows.extend(menu(&pairs, self.selected, width));
        let empty = if self.items.is_none() {
            "  Looking…"
        } else {
            "  Nothing here."
        };
        rows.extend(matches.is_empty().then(|| piece(empty, DIM).into()));
        rows.push(clip(vec![piece(format!("  {}", self.keys), DIM)], width));
        rows
    }
}

/// The selection after an arrow key, which wraps around.
pub fn step(selected: usize, length: usize, key: KeyCode) -> usize {
    match key {
        _ if length == 0 => 0,
        KeyCode::Up => (selected + length - 1) % length,
        KeyCode::Down => (selected + 1) % length,
        KeyCode::PageUp => selected.saturating_sub(VISIBLE_ITEMS),
        KeyCode::PageDown => (selected + VISIBLE_ITEMS).min(length - 1),
        _ => selected,
    }
}

/// The page of labels and details that holds the selection.
pub fn menu(items: &[(&str, &str)], selected: usize, width: usize) -> Vec<Row> {
    let page = items
        .iter()
        .enumerate()
        .skip(selected - selected % VISIBLE_ITEMS)
        .take(VISIBLE_ITEMS);
    let room = if items.iter().all(|(_, detail)| detail.is_empty()) {
        width
    } else {
        width * 3 / 5
    };
    let column = page
        .clone()
        .map(|(_, (label, _))| piece(label, PLAIN).width() + 2)
        .max()
        .unwrap_or(0)
        .min(room);
    let rows = page.map(|(index, (label, detail))| {
        let (mark, style) = if index == selected {
            ("❯ ", ACCENT)
        } else {
            ("  ", PLAIN)
        };
        let mut row = clip(vec![piece(mark, style), piece(label, style)], column);
        if !detail.is_empty() {
            row.push_span(piece(
                " ".repeat((column + 2).saturating_sub(row.width())) + detail,
                DIM,
            ));
        }
        clip(row.spans, width)
    });
    let place = (items.len() > VISIBLE_ITEMS)
        .then(|| piece(format!("  {} of {}", selected + 1, items.len()), DIM));
    rows.chain(place.map(Row::from)).collect()
}
