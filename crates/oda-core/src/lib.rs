//! Oda's rules. Nothing here does I/O, reads a clock or draws a random number.
//!
//! Start at [`Chat`], which turns inputs into [`Record`]s and [`Effect`]s, and at [`State`], which records add up to.

mod calls;
mod chat;
mod compaction;
mod context;
mod estimate;
mod failing;
mod goal;
mod ids;
mod message;
mod own_tools;
mod projection;
mod prompt;
mod protocol;
mod queue;
mod record;
mod refusal;
mod repair;
mod request;
mod retry;
mod salvage;
mod saved_state;
mod standing;
mod state;
mod step;
mod stop;
mod stream;
pub mod text;
mod tool;
mod transcript;
mod turn;
mod view;

pub use chat::*;
pub use context::*;
pub use goal::*;
pub use ids::*;
pub use message::*;
pub use own_tools::*;
pub use projection::*;
pub use prompt::*;
pub use protocol::*;
pub use queue::*;
pub use record::*;
pub use refusal::*;
pub use repair::*;
pub use request::*;
pub use salvage::*;
pub use saved_state::*;
pub use state::*;
pub use stream::*;
pub use tool::*;
pub use transcript::*;
pub use view::*;
