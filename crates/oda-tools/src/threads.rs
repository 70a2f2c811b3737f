//! Running blocking work beside the async runtime, and sharing values with it.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

/// Runs `work` on a thread of its own. The error says that no thread could be started, or that
/// `work` panicked. At the process limit, Tokio's own pool would leave it waiting for ever.
pub async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new().spawn(move || {
        let _ = sender.send(work());
    })?;
    receiver
        .await
        .map_err(|_| io::Error::other("a fault in Oda itself ended the work"))
}

/// For a lock that guards no change of several steps, so that a panic leaves its value usable.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
