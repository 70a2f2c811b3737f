//! The diff between two contents of a file, for the apps.

use std::time::Duration;

use oda_core::FileChange;
use similar::{DiffTag, TextDiff};

use super::Text;
use crate::secrets::Secrets;

pub const MAX_DIFF_BYTES: usize = 64_000;

/// After this, the diff is still right, but longer than it need be.
const PATIENCE: Duration = Duration::from_millis(200);

pub fn change(path: String, before: &[u8], after: &[u8], secrets: &Secrets) -> FileChange {
    let mut change = FileChange {
        path,
        added: 0,
        removed: 0,
        diff: None,
    };
    let text = |bytes| Text::decode(bytes).map(|text| secrets.text(text.body));
    let Some((before, after)) = text(before).zip(text(after)) else {
        return change;
    };
    let diff = TextDiff::configure()
        .timeout(PATIENCE)
        .diff_lines(&before, &after);
    for step in diff
        .ops()
        .iter()
        .filter(|step| step.tag() != DiffTag::Equal)
    {
        change.removed += step.old_range().len() as u64;
        change.added += step.new_range().len() as u64;
    }
    change.diff = Some(diff.unified_diff().to_string()).filter(|diff| diff.len() <= MAX_DIFF_BYTES);
    change
}
