//! The brake on a model whose calls keep failing. Without it, such a turn would never end.

const MAX_IDENTICAL: u32 = 10;
const MAX_OF_ANY_KIND: u32 = 40;

/// The calls that have failed since the last one that worked. Once the brake is on, it stays on.
#[derive(Debug, Default)]
pub(super) struct FailingCalls {
    last: String,
    identical: u32,
    of_any_kind: u32,
}

impl FailingCalls {
    pub fn worked(&mut self) {
        if self.brake_reason().is_none() {
            *self = Self::default();
        }
    }

    /// Two calls count as the same if their `identity` is.
    pub fn failed(&mut self, identity: String) {
        if self.brake_reason().is_some() {
            return;
        }
        self.identical = if identity == self.last {
            self.identical + 1
        } else {
            1
        };
        self.of_any_kind += 1;
        self.last = identity;
    }

    /// Why the turn must end, if it must.
    pub fn brake_reason(&self) -> Option<String> {
        if self.identical >= MAX_IDENTICAL {
            Some(format!(
                "the same call failed {MAX_IDENTICAL} times in a row"
            ))
        } else if self.of_any_kind >= MAX_OF_ANY_KIND {
            Some(format!("{MAX_OF_ANY_KIND} calls in a row failed"))
        } else {
            None
        }
    }
}
