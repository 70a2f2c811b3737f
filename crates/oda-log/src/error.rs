//! What can go wrong with a log.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no log")]
    NotFound,
    #[error("another copy holds the writer's lock")]
    WriterHeld,
    #[error("the log has format version {0}")]
    Version(u64),
    #[error("record {0} was written by a newer Oda")]
    NewerRecord(u64),
    #[error("the log has no valid header")]
    NoHeader,
    #[error(
        "the log is damaged after record {after}, at byte {offset}, before a turn that finished"
    )]
    Damaged { after: u64, offset: u64 },
    #[error("stored log shrank below a previously observed prefix ({length} < {observed})")]
    Shrank { length: u64, observed: u64 },
    #[error("stored log was {0} outside Oda")]
    Changed(&'static str),
    #[error("cannot read \"{path}\": {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot save to \"{path}\": {source}")]
    Save { path: PathBuf, source: io::Error },
    #[error(
        "failed to roll back append to \"{path}\": {source}, after the save had failed with: {cause}"
    )]
    Rollback {
        path: PathBuf,
        cause: io::Error,
        source: io::Error,
    },
}
