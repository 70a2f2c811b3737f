//! When a request that failed for a passing cause is tried again.

use crate::Time;

const MAX_RETRIES: u32 = 5;
/// How long a round, which nobody is watching, rides out an outage. No turn obeys a longer hint.
const PATIENCE_MS: u64 = 30 * 60_000;
const MIN_WAIT_MS: u64 = 100;
const FIRST_BACKOFF_MS: u64 = 250;
const MAX_BACKOFF_MS: u64 = 60_000;

/// The failures since the last request that worked.
#[derive(Debug, Default)]
pub(super) struct Retries {
    failures: u32,
    first_failure: Option<Time>,
}

impl Retries {
    /// Counts a failure, and returns the time of the next try if there is to be one. A `patient`
    /// turn gives up by time, and any other by count.
    pub fn next_try(&mut self, now: Time, hint_ms: Option<u64>, patient: bool) -> Option<Time> {
        let first_failure = *self.first_failure.get_or_insert(now);
        let backoff_ms = (FIRST_BACKOFF_MS << self.failures.min(16)).min(MAX_BACKOFF_MS);
        self.failures += 1;
        // The clock's last digits spread out chats that failed together.
        let spread_ms = now % (backoff_ms / 4);
        let wait_ms = hint_ms.unwrap_or(backoff_ms - spread_ms).max(MIN_WAIT_MS);
        let at = now.saturating_add(wait_ms);
        let allowed = if patient {
            at <= first_failure + PATIENCE_MS
        } else {
            self.failures <= MAX_RETRIES && wait_ms <= PATIENCE_MS
        };
        allowed.then_some(at)
    }
}
