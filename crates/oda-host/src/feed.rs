//! What a chat's owner publishes: the latest of everything, never a backlog. So no reader can slow it or grow it.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use oda_core::{Catalog, ChatId, Entry, Line, Page, Piece, Refusal, Seq, Time, Transcript, View};
use oda_log::Reader;

use crate::{Cursor, codec};

/// Readers that are at most this far behind need not go to the disk.
const RECENT_RECORDS: usize = 64;
pub(crate) const MAX_PAGE_ENTRIES: usize = 1000;

#[derive(Clone)]
pub(crate) struct Feed {
    pub id: ChatId,
    pub tools: Catalog,
    /// The owner is gone for good, and `view` says why.
    pub has_ended: bool,
    pub view: Result<Arc<View>, Refusal>,
    /// The last record, which may be a repair that is not saved yet.
    pub head: (Seq, Time),
    pub piece: Option<Piece>,
    pub reader: Option<Reader>,
    pub written: VecDeque<Arc<Line>>,
    pub unsaved: Vec<Line>,
}

impl Feed {
    /// What an owner has before it first publishes.
    pub fn empty(id: ChatId, tools: Catalog) -> Self {
        let view = Err(Refusal::not_found(&id));
        Self {
            id,
            tools,
            has_ended: false,
            view,
            head: (0, 0),
            piece: None,
            reader: None,
            written: VecDeque::new(),
            unsaved: Vec::new(),
        }
    }

    pub fn end(&mut self, reason: Refusal) {
        self.has_ended = true;
        self.view = Err(reason);
    }

    pub fn remember(&mut self, lines: Vec<Line>) {
        self.written.extend(lines.into_iter().map(Arc::new));
        let excess = self.written.len().saturating_sub(RECENT_RECORDS);
        self.written.drain(..excess);
    }

    fn first_in_memory(&self) -> Seq {
        if let Some(line) = self.written.front() {
            line.seq
        } else if let Some(line) = self.unsaved.first() {
            line.seq
        } else {
            self.last_seq() + 1
        }
    }

    fn last_seq(&self) -> Seq {
        self.head.0
    }

    pub fn is_in_memory(&self, from: Seq) -> bool {
        from >= self.first_in_memory()
    }

    /// Visits the records from `from` on, until `visit` breaks.
    pub fn read(
        &self,
        from: Seq,
        mut visit: impl FnMut(&Line) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        let first_in_memory = self.first_in_memory();
        let mut flow = ControlFlow::Continue(());
        if from < first_in_memory
            && let Some(reader) = &self.reader
        {
            codec::read(&self.id, reader, from.max(1), |line| {
                flow = visit(&line);
                if line.seq + 1 == first_in_memory {
                    ControlFlow::Break(())
                } else {
                    flow
                }
            })?;
        }
        if flow.is_break() {
            return Ok(());
        }
        for line in self.written.iter().map(Arc::as_ref).chain(&self.unsaved) {
            if line.seq >= from && visit(line).is_break() {
                break;
            }
        }
        Ok(())
    }

    pub fn cursor(&self) -> Cursor {
        let (seq, time) = self.head;
        Cursor {
            seq,
            time,
            bytes: self.piece.as_ref().map_or(0, |piece| piece.text.len()),
        }
    }

    /// Adds the text that has streamed since the last record.
    fn add_streamed_text(&self, transcript: &mut Transcript) {
        if let Some(piece) = &self.piece
            && let Some(event) = piece.event(0)
        {
            transcript.apply(&event);
        }
    }

    /// Visits the whole transcript, a stretch at a time.
    pub fn walk(
        &self,
        mut visit: impl FnMut(Vec<Entry>) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        let mut transcript = Transcript::default();
        let mut flow = ControlFlow::Continue(());
        self.read(1, |line| {
            if line.starts_page() {
                flow = visit(transcript.take());
            }
            transcript.take_record(line, self.tools);
            flow
        })?;
        if flow.is_continue() {
            self.add_streamed_text(&mut transcript);
            let _ = visit(transcript.take());
        }
        Ok(())
    }

    /// About `limit` entries that began before record `before`. A page never splits a step.
    pub fn page(&self, before: Option<Seq>, limit: usize) -> Result<Page, Refusal> {
        self.view.as_ref().map_err(Refusal::clone)?;
        let limit = limit.clamp(1, MAX_PAGE_ENTRIES);
        let end = before.unwrap_or(Seq::MAX).min(self.last_seq() + 1);
        // How many records are read back from `end`. It grows until they hold enough entries.
        let mut span = 4 * limit as u64;
        loop {
            let from = end.saturating_sub(span).max(1);
            // Where each stretch starts in the log, and among the entries.
            let mut starts = if from == 1 { vec![(1, 0)] } else { Vec::new() };
            let mut transcript = Transcript::default();
            let mut at_head = true;
            self.read(from, |line| {
                if line.starts_page() && line.seq >= end {
                    at_head = false;
                    return ControlFlow::Break(());
                }
                if line.starts_page() {
                    starts.push((line.seq, transcript.entries().len()));
                }
                transcript.take_record(line, self.tools);
                ControlFlow::Continue(())
            })?;
            if at_head {
                self.add_streamed_text(&mut transcript);
            }
            let mut entries = transcript.take();
            let mut start = starts
                .iter()
                .rfind(|(_, index)| entries.len() - index >= limit);
            if start.is_none() && from == 1 {
                start = starts.first();
            }
            if let Some(&(seq, index)) = start {
                let earlier = (from > 1 || index > 0).then_some(seq);
                return Ok(Page {
                    entries: entries.split_off(index),
                    earlier,
                    cursor: self.cursor().to_string(),
                });
            }
            span = span.saturating_mul(4);
        }
    }
}
