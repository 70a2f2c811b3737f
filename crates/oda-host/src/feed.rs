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
        self.written
            .drain(..self.written.len().saturating_sub(RECENT_RECORDS));
    }

    fn first_in_memory(&self) -> Seq {
        self.written
            .front()
            .map(|line| line.seq)
            .or(self.unsaved.first().map(|line| line.seq))
            .unwrap_or(self.head.0 + 1)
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
        let (first_in_memory, mut flow) = (self.first_in_memory(), ControlFlow::Continue(()));
        if let Some(reader) = self.reader.as_ref().filter(|_| from < first_in_memory) {
            codec::read(&self.id, reader, from.max(1), |line| {
                flow = visit(&line);
                if line.seq + 1 == first_in_memory {
                    ControlFlow::Break(())
                } else {
                    flow
                }
            })?;
        }
        if flow.is_continue() {
            let mut rest = self
                .written
                .iter()
                .map(|line| &**line)
                .chain(&self.unsaved)
                .filter(|line| line.seq >= from);
            let _ = rest.try_for_each(visit);
        }
        Ok(())
    }

    pub fn cursor(&self) -> Cursor {
        Cursor {
            seq: self.head.0,
            time: self.head.1,
            bytes: self.piece.as_ref().map_or(0, |piece| piece.text.len()),
        }
    }

    /// Visits the whole transcript, a stretch at a time.
    pub fn walk(
        &self,
        mut visit: impl FnMut(Vec<Entry>) -> ControlFlow<()>,
    ) -> Result<(), Refusal> {
        let (mut transcript, mut flow) = (Transcript::default(), ControlFlow::Continue(()));
        self.read(1, |line| {
            if line.starts_page() {
                flow = visit(transcript.take());
            }
            transcript.take_record(line, self.tools);
            flow
        })?;
        if flow.is_continue() {
            self.piece
                .iter()
                .filter_map(|piece| piece.event(0))
                .for_each(|event| transcript.apply(&event));
            let _ = visit(transcript.take());
        }
        Ok(())
    }

    /// About `limit` entries that began before record `before`. A page never splits a step.
    pub fn page(&self, before: Option<Seq>, limit: usize) -> Result<Page, Refusal> {
        self.view.as_ref().map_err(Refusal::clone)?;
        let (limit, end) = (
            limit.clamp(1, MAX_PAGE_ENTRIES),
            before.unwrap_or(Seq::MAX).min(self.head.0 + 1),
        );
        let mut span = 4 * limit as u64;
        loop {
            let from = end.saturating_sub(span).max(1);
            // Where each stretch starts in the log, and among the entries.
            let mut starts = if from == 1 { vec![(1, 0)] } else { Vec::new() };
            let (mut transcript, mut at_head) = (Transcript::default(), true);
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
            self.piece
                .iter()
                .filter(|_| at_head)
                .filter_map(|piece| piece.event(0))
                .for_each(|event| transcript.apply(&event));
            let mut entries = transcript.take();
            let enough = starts
                .iter()
                .rev()
                .find(|(_, index)| entries.len() - index >= limit);
            if let Some(&(seq, index)) = enough.or(starts.first().filter(|_| from == 1)) {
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
