//! What Oda's tests and benchmarks share. None of it is in the product.

mod computer;
mod disk;
mod model;
pub mod simulation;

use std::time::{Duration, Instant};

pub use computer::{Computer, Events, HANG, RunningOda, WebServer};
pub use disk::{FakeDisk, Fault};
pub use model::{Answer, Gate, ScriptedModel, Seen};

/// Waits until `condition` gives a value. The limit is only there to end a test that would hang.
#[track_caller]
pub fn until_some<T>(mut condition: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    until_some(|| condition().then_some(()));
}
