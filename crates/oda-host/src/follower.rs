//! Following a chat as events, from any earlier point, with no gap and no repeat.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use oda_core::{Event, Line, Record, Refusal, View};
use tokio::sync::watch;

use crate::feed::Feed;
use crate::link::Link;
use crate::{Cursor, blocking};

/// How many records a follower that is far behind takes at once.
const BATCH_RECORDS: usize = 64;

/// An event, and the place after it. A view has no place of its own.
type Placed = (Option<Cursor>, Event);

pub struct Follower {
    feed: watch::Receiver<Feed>,
    cursor: Cursor,
    view: Option<Arc<View>>,
    ready: VecDeque<Placed>,
    /// Keeps the chat's owner alive.
    _link: Arc<Link>,
}

impl Follower {
    pub(crate) async fn start(link: Arc<Link>, from: Option<Cursor>) -> Result<Self, Refusal> {
        // Subscribing comes first, so that the refresh also tells the owner that it is being watched.
        let feed = link.shared.feed.subscribe();
        link.fresh_feed().await?;
        let cursor = from.unwrap_or_else(|| feed.borrow().cursor());
        Ok(Self {
            feed,
            cursor,
            view: None,
            ready: VecDeque::new(),
            _link: link,
        })
    }

    /// The next event. A view comes only after the events that led to it. Safe to cancel.
    pub async fn next(&mut self) -> Result<Placed, Refusal> {
        loop {
            if let Some(placed) = self.ready.pop_front() {
                return Ok(placed);
            }
            let feed = self.feed.borrow_and_update().clone();
            let head = feed.cursor();
            let cursor = self.cursor;
            if cursor != head && (feed.view.is_ok() || cursor.seq < head.seq) {
                let in_memory =
                    feed.is_in_memory(cursor.seq) || (cursor.seq, cursor.time) == feed.head;
                let batch = if in_memory {
                    next_batch(&feed, cursor)?
                } else {
                    blocking(move || next_batch(&feed, cursor)).await?
                };
                self.ready = batch.events;
                self.cursor = batch.end;
                continue;
            }
            let view = feed.view?;
            if self.view.as_ref() != Some(&view) {
                self.view = Some(view.clone());
                let view = Box::new(View::clone(&view));
                return Ok((None, Event::View { view }));
            }
            self.feed
                .changed()
                .await
                .map_err(|_| Refusal::shutting_down())?;
        }
    }
}

struct Batch {
    events: VecDeque<Placed>,
    /// The place after the last record that was read.
    end: Cursor,
}

/// The next events on the way from `start` to the head.
fn next_batch(feed: &Feed, start: Cursor) -> Result<Batch, Refusal> {
    let mut events = VecDeque::new();
    let mut cursor = start;
    // Unless the start is known to be a place in this log, its record is read to compare the time.
    let mut start_is_known = start.seq == 0 || (start.seq, start.time) == feed.head;
    let from = if start_is_known {
        start.seq + 1
    } else {
        start.seq
    };
    feed.read(from, |line| {
        if line.seq == start.seq {
            start_is_known = line.time == start.time;
            return if start_is_known {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            };
        }
        let event = unseen_event(feed, line, cursor.bytes);
        cursor = Cursor {
            seq: line.seq,
            time: line.time,
            bytes: 0,
        };
        if let Some(event) = event {
            events.push_back((Some(cursor), event));
        }
        if events.len() < BATCH_RECORDS {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    let head = feed.cursor();
    if !start_is_known || (cursor.seq == head.seq && cursor.bytes > head.bytes) {
        events.push_back((Some(head), Event::Reset));
        cursor = head;
    } else if cursor.seq == head.seq {
        if let Some(piece) = &feed.piece
            && let Some(event) = piece.event(cursor.bytes)
        {
            events.push_back((Some(head), event));
        }
        cursor = head;
    }
    Ok(Batch {
        events,
        end: cursor,
    })
}

/// A record's event, less the streamed text that the follower saw before the record was written.
fn unseen_event(feed: &Feed, line: &Line, seen_bytes: usize) -> Option<Event> {
    let mut event = line.event(feed.tools)?;
    if matches!(line.record, Record::Streamed { .. })
        && let Event::Delta { text, .. } = &mut event
    {
        *text = text.get(seen_bytes..)?.to_owned();
        if text.is_empty() {
            return None;
        }
    }
    Some(event)
}
