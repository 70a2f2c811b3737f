//! What is saved: the records, and the state that they add up to.

mod context;
mod record;
mod saved_state;
mod state;
mod step;

pub use context::*;
pub use record::*;
pub use saved_state::*;
pub use state::*;
pub(crate) use step::{OpenCall, Stage};
