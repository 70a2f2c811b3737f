//! A chat's append-only log: framing, scanning, appending, rollback, the writer's lock and stored files.
//!
//! Everything here is synchronous. A record is opaque JSON, apart from the questions in [`Kinds`].
//! `docs/log-format.md` describes the bytes and what is assumed of the disk.

mod append;
mod blobs;
mod create;
mod disk;
mod error;
mod frame;
mod input;
mod log;
mod migrate;
mod reader;
mod scan;
mod walk;

pub use blobs::Blobs;
pub use create::NewLog;
pub use disk::{Disk, DiskFile, Lock, RealDisk, Stat};
pub use error::Error;
pub use frame::{Encoding, MAX_RECORD_BYTES, Record, VERSION};
pub use log::{Change, Kinds, Log, Observed, Place, Recovery};
pub use reader::Reader;
