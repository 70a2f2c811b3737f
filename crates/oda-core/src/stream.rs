//! Gathers streamed text into pieces, so that the log grows with the content and not with the number of chunks.

use crate::step::Stage;
use crate::{CallId, Channel, Chat, Record, StepId, Time};

/// Leaves room for the write itself within the promised second.
const GATHER_MS: u64 = 700;
const MAX_PIECE_BYTES: usize = 64 << 10;

/// Text that has been shown and not yet recorded. It becomes the next record, unless that one supersedes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub step: StepId,
    pub index: Option<usize>,
    pub channel: Channel,
    pub text: String,
    since: Time,
}

impl Piece {
    pub(crate) fn due(&self) -> Time {
        self.since + GATHER_MS
    }

    pub(crate) fn is_due(&self, now: Time) -> bool {
        !(self.since..self.due()).contains(&now) || self.text.len() >= MAX_PIECE_BYTES
    }
}

impl Chat {
    pub fn piece(&self) -> Option<&Piece> {
        self.live.piece.as_ref()
    }

    /// A request for a summary has no step, so its text is not shown.
    pub(crate) fn stream_reply(&mut self, channel: Channel, text: &str) {
        self.live
            .turn
            .iter_mut()
            .for_each(|turn| turn.meter.streamed_bytes += text.len());
        if let Some(step) = &self.state.step {
            self.gather(step.id, None, channel, text);
        }
    }

    pub(crate) fn stream_output(&mut self, call: CallId, text: &str) {
        if self
            .state
            .call(call)
            .is_some_and(|open| matches!(open.stage, Stage::Started(_)))
        {
            self.gather(call.step, Some(call.index), Channel::Output, text);
        }
    }

    fn gather(&mut self, step: StepId, index: Option<usize>, channel: Channel, text: &str) {
        match &mut self.live.piece {
            _ if text.is_empty() => {}
            Some(piece) if (piece.step, piece.index, piece.channel) == (step, index, channel) => {
                piece.text.push_str(text)
            }
            _ => {
                self.flush_piece();
                self.live.piece = Some(Piece {
                    step,
                    index,
                    channel,
                    text: text.to_owned(),
                    since: self.now,
                });
            }
        }
    }

    pub(crate) fn flush_piece(&mut self) {
        if let Some(Piece {
            step,
            index,
            channel,
            text,
            ..
        }) = self.live.piece.take()
        {
            // A repair bears the time of the record before it. A piece never does, so that a reader who saw a piece
            // that a power cut then took can tell it from the repair that has its number now.
            self.record_at(
                self.now.max(self.state.time + 1),
                Record::Streamed {
                    step,
                    index,
                    channel,
                    text,
                },
            );
        }
    }

    /// Forgets the gathered text of a reply or a call, when the next record holds all of it anyway.
    pub(crate) fn supersede_piece(&mut self, index: Option<usize>) {
        self.live.piece.take_if(|piece| piece.index == index);
    }
}
