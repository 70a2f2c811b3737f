//! The diagnostic log: what Oda did and what went wrong, for a bug report.
//!
//! Events hold ids, counts and codes. They never hold a message, a command, an output or an error's
//! text, any of which can quote a chat or a secret. The libraries' own events are left out for the
//! same reason.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use oda_core::{ChatId, Line, Record};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use crate::Paths;

/// A file that reaches this size replaces the one older file.
const MAX_FILE_BYTES: u64 = 1 << 20;

impl Paths {
    pub fn diagnostic_log(&self) -> PathBuf {
        self.data.join("diagnostics.log")
    }
}

/// Sends this process's events, and the places of its panics, to the data folder. It is for programs
/// that have no `tracing` subscriber of their own.
pub fn start_diagnostic_log(paths: &Paths) {
    let path = paths.diagnostic_log();
    let subscriber = tracing_subscriber::fmt()
        .with_writer(move || CappedFile(path.clone()))
        .log_internal_errors(false)
        .finish()
        .with(Targets::new().with_target("oda", Level::INFO));
    if tracing::subscriber::set_global_default(subscriber).is_err() {
        return;
    }
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let place = panic.location().map(ToString::to_string);
        tracing::error!(version = env!("CARGO_PKG_VERSION"), place, "panic");
        print_panic(panic);
    }));
}

/// Notes the saved records that mark a turn's course.
pub(crate) fn note_record(chat: &ChatId, line: &Line) {
    match &line.record {
        Record::TurnStarted { turn, .. } => tracing::info!(%chat, turn, "turn started"),
        Record::TurnEnded {
            turn,
            outcome,
            usage,
            error,
        } => {
            let error = error.as_ref().map(|error| error.code.as_str());
            tracing::info!(%chat, turn, ?outcome, tokens = usage.tokens(), error, "turn ended");
        }
        Record::StepFailed { step, retry_at, .. } => {
            tracing::warn!(%chat, step, is_retried = retry_at.is_some(), "request failed");
        }
        Record::Dropped { .. } => tracing::warn!(%chat, "damaged records were dropped"),
        _ => {}
    }
}

/// Opens the file for each event, so that several copies of Oda can share it and rotate it.
struct CappedFile(PathBuf);

impl Write for CappedFile {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(&self.0)?;
        file.write_all(event)?;
        if file.metadata()?.len() >= MAX_FILE_BYTES {
            fs::rename(&self.0, self.0.with_extension("log.old"))?;
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_never_grows_past_two_files_of_its_cap() {
        let folder = tempfile::tempdir().unwrap();
        let event = [b'x'; 4096];
        for _ in 0..1000 {
            CappedFile(folder.path().join("diagnostics.log"))
                .write_all(&event)
                .unwrap();
        }
        let sizes: Vec<u64> = fs::read_dir(folder.path())
            .unwrap()
            .map(|entry| entry.unwrap().metadata().unwrap().len())
            .collect();
        assert_eq!(sizes.len(), 2);
        assert!(
            sizes.iter().all(|size| *size <= MAX_FILE_BYTES),
            "{sizes:?}"
        );
    }
}
