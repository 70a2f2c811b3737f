//! Reading, writing and editing one file for the model.

mod edit;
mod pages;
mod read;
mod sight;
mod write;

use std::fmt::Display;

use oda_core::ToolResult;
use oda_core::text::one_line;

pub use self::pages::Pages;
pub use self::read::FileRead;
pub use self::sight::Sighted;
pub use self::write::{FileWrite, evidence};

pub fn cannot(verb: &str, path: &str, cause: impl Display) -> ToolResult {
    ToolResult::error(format!("cannot {verb} {}: {cause}", one_line(path, 500)))
}
