//! What follows a failed request: another try, a compaction, or the end of the turn.

use crate::turn::Phase;
use crate::{Chat, Code, ModelError, ModelErrorKind, Outcome, Record, Refusal, Time};

const MAX_RETRIES: u32 = 5;
/// How long a round, which nobody is watching, rides out an outage. No turn obeys a longer wait hint.
const PATIENCE_MS: u64 = 30 * 60_000;
const MIN_WAIT_MS: u64 = 100;
const FIRST_BACKOFF_MS: u64 = 250;
const MAX_BACKOFF_MS: u64 = 60_000;

/// The failures since the last request that worked.
#[derive(Debug, Default)]
pub(crate) struct Failures {
    count: u32,
    since: Option<Time>,
}

impl Chat {
    pub(crate) fn request_failed(&mut self, ModelError { kind, message }: ModelError) {
        let closing = self
            .live
            .turn
            .as_ref()
            .is_some_and(|turn| turn.is_closing());
        let retry_at = match kind {
            _ if closing => None,
            ModelErrorKind::Passing { wait_ms } => self.next_try(wait_ms),
            ModelErrorKind::Overflow { .. } => Some(self.now),
            ModelErrorKind::ReasoningRefused => self
                .state
                .context
                .replies()
                .any(|reply| reply.native.is_some())
                .then_some(self.now),
            ModelErrorKind::Final => None,
        };
        if let Some(step) = self.state.step.as_ref().map(|step| step.id) {
            self.supersede_piece(None);
            self.record(Record::StepFailed {
                step,
                message: message.clone(),
                retry_at,
            });
        }
        self.count_unfinished_request();
        match (retry_at, kind) {
            (None, _) if closing => self.end_turn(Outcome::Completed, None),
            (None, _) => self.fail_turn(Refusal::new(Code::ModelFailed, message)),
            (Some(_), ModelErrorKind::Overflow { window }) => self.overflowed(window, &message),
            (Some(at), _) => {
                if kind == ModelErrorKind::ReasoningRefused {
                    self.record(Record::ReasoningDropped);
                }
                self.set_phase(Phase::Retrying { at });
            }
        }
    }

    fn next_try(&mut self, hint_ms: Option<u64>) -> Option<Time> {
        let patient = self.live.going.is_some() && self.state.saved.in_round();
        let failures = &mut self.live.turn.as_mut()?.failures;
        let since = *failures.since.get_or_insert(self.now);
        let backoff = (FIRST_BACKOFF_MS << failures.count.min(16)).min(MAX_BACKOFF_MS);
        failures.count += 1;
        // The clock's last digits spread out chats that failed together.
        let wait = hint_ms
            .unwrap_or(backoff - self.now % (backoff / 4))
            .max(MIN_WAIT_MS);
        let at = self.now.saturating_add(wait);
        let allowed = if patient {
            at <= since + PATIENCE_MS
        } else {
            failures.count <= MAX_RETRIES && wait <= PATIENCE_MS
        };
        allowed.then_some(at)
    }
}
