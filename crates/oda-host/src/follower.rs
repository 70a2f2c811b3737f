//! Following a chat as events, from any earlier point, with no gap and no repeat.

use std::collections::VecDeque;

use std::ops::ControlFlow;

use std::sync::Arc;

use oda_core::{Event, Record, Refusal, View};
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
            let (feed, mut cursor) = (self.feed.borrow_and_update().clone(), self.cursor);
            let (head, view) = (feed.cursor(), feed.view.clone());
            if cursor != head && (view.is_ok() || cursor.seq < head.seq) {
                let in_memory =
                    feed.is_in_memory(cursor.seq) || (cursor.seq, cursor.time) == feed.head;
                let mut read = move || catch_up(&feed, &mut cursor).map(|events| (events, cursor));
                (self.ready, self.cursor) = if in_memory {
                    read()?
                } else {
                    blocking(read).await?
                };
                continue;
            }
            let view = view?;
            if self.view.as_ref() != Some(&view) {
                self.view = Some(view.clone());
                return Ok((
                    None,
                    Event::View {
                        view: Box::new(View::clone(&view)),
                    },
                ));
            }
            self.feed
                .changed()
                .await
                .map_err(|_| Refusal::shutting_down())?;
        }
    }
}

/// Moves `cursor` toward the head, and returns the events on the way.
fn catch_up(feed: &Feed, cursor: &mut Cursor) -> Result<VecDeque<Placed>, Refusal> {
    let (mut events, start) = (VecDeque::new(), *cursor);
    let mut known = start.seq == 0 || (start.seq, start.time) == feed.head;
    feed.read(start.seq + u64::from(known), |line| {
        if line.seq == start.seq {
            known = line.time == start.time;
            return if known {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            };
        }
        let event = match (&line.record, line.event(feed.tools)) {
            (
                Record::Streamed { .. },
                Some(Event::Delta {
                    entry,
                    channel,
                    text,
                }),
            ) => {
                let unseen = text.get(cursor.bytes..).filter(|text| !text.is_empty());
                unseen.map(|text| Event::Delta {
                    entry,
                    channel,
                    text: text.to_owned(),
                })
            }
            (_, event) => event,
        };
        *cursor = Cursor {
            seq: line.seq,
            time: line.time,
            bytes: 0,
        };
        events.extend(event.map(|event| (Some(*cursor), event)));
        if events.len() < BATCH_RECORDS {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    let head = feed.cursor();
    if !known || (cursor.seq == head.seq && cursor.bytes > head.bytes) {
        events.push_back((Some(head), Event::Reset));
        *cursor = head;
    } else if cursor.seq == head.seq {
        events.extend(
            feed.piece
                .as_ref()
                .and_then(|piece| piece.event(cursor.bytes))
                .map(|event| (Some(head), event)),
        );
        *cursor = head;
    }
    Ok(events)
}
