//! Changes to what is said about a chat: its title, its settings, and whether it is archived.

use crate::journal::Journal;
use crate::saved::TITLE_BYTES;
use crate::text::one_line;
use crate::{Record, Refusal, Settings};

pub(super) fn rename(journal: &mut Journal, title: &str) -> Result<(), Refusal> {
    let title = one_line(title, 3 * TITLE_BYTES);
    if title.is_empty() {
        return Err(Refusal::invalid(
            "a title needs text that is not only spaces",
        ));
    }
    journal.record(Record::Renamed { title });
    Ok(())
}

pub(super) fn configure(journal: &mut Journal, settings: Settings) {
    if settings != journal.saved().settings {
        journal.record(Record::Configured { settings });
    }
}

pub(super) fn unarchive(journal: &mut Journal) {
    if journal.saved().archived {
        journal.record(Record::Unarchived);
    }
}
