//! The time and the randomness that the core may not take for itself.

use std::time::{SystemTime, UNIX_EPOCH};

use oda_core::{Refusal, Time};

/// The clock that stamps records.
pub fn now() -> Time {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as u64)
}

/// `length` characters of five random bits each.
pub(crate) fn random_text(length: usize) -> String {
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
        .iter()
        .map(|byte| char::from(b"0123456789abcdefghjkmnpqrstvwxyz"[usize::from(byte % 32)]))
        .collect()
}

/// A random id for a chat or a message.
pub fn new_id<Id: TryFrom<String, Error = Refusal>>() -> Id {
    Id::try_from(random_text(10)).expect("letters and digits make an id")
}
