//! Oda's engine, and the Rust API for programs that embed it.
//!
//! Open a [`Host`], get a [`ChatHandle`] from it, [`send`](ChatHandle::send) to it and [`follow`](ChatHandle::follow)
//! it. Call [`init`] first thing in `main`. Nothing here prints.

mod clock;
mod codec;
mod config;
mod doctor;
mod draft;
mod durable_chat;
mod export;
mod feed;
mod follower;
mod handle;
mod helper;
mod history;
mod host;
mod index;
mod owner;
mod private;
mod setup;
mod store;
mod strip_controls;
mod token;
mod worker;

pub use clock::{new_id, now};
pub use codec::KINDS;
pub use config::{Config, Paths};
pub use doctor::Finding;
pub use draft::{Draft, Upload, local_time_zone};
pub use durable_chat::{DurableChat, News, World};
pub use export::Format;
pub use follower::{Cursor, Follower};
pub use handle::ChatHandle;
pub use host::{Host, ListEvent, Options};
pub use oda_model::{Choice, Listing, http_client};
pub use oda_tools::{McpConfig, find_paths, init};
pub use setup::SetupResult;
pub use store::{Salvaged, Store, Verified};
pub use strip_controls::{ControlStripper, json, strip_controls};

use oda_core::Refusal;

/// Runs disk work off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => error.try_into_panic().map_or_else(
            |_| Err(Refusal::shutting_down()),
            |panic| std::panic::resume_unwind(panic),
        ),
    }
}
