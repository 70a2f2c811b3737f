//! Disk work beside the async runtime.

use oda_core::Refusal;
use oda_tools::{is_shortage, on_thread};

/// Runs `work` on a thread of its own. A panic in it, or a lack of threads, becomes a refusal.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    match on_thread(work).await {
        Ok(result) => result,
        Err(error) if is_shortage(&error) => Err(Refusal::shortage(error)),
        Err(_) => Err(Refusal::fault()),
    }
}
