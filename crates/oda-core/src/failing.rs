//! The brake on a model whose calls keep failing. Without it, such a turn would never end.

const MAX_IDENTICAL: u32 = 10;
const MAX_OF_ANY_KIND: u32 = 40;

/// The calls that have failed since the last one that worked.
#[derive(Debug, Default)]
pub(crate) struct Failing {
    last: String,
    identical: u32,
    of_any_kind: u32,
}

impl Failing {
    /// `call` is its name and arguments. Once the brake is on, it stays on.
    pub fn count(&mut self, call: String, failed: bool) {
        match failed {
            _ if self.verdict().is_some() => {}
            false => *self = Self::default(),
            true => {
                self.identical = if call == self.last {
                    self.identical + 1
                } else {
                    1
                };
                (self.last, self.of_any_kind) = (call, self.of_any_kind + 1);
            }
        }
    }

    /// Why the turn must end, if it must.
    pub fn verdict(&self) -> Option<String> {
        if self.identical >= MAX_IDENTICAL {
            Some(format!(
                "the same call failed {MAX_IDENTICAL} times in a row"
            ))
        } else {
            (self.of_any_kind >= MAX_OF_ANY_KIND)
                .then(|| format!("{MAX_OF_ANY_KIND} calls in a row failed"))
        }
    }
}
