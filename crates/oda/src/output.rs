//! Lines on the standard streams. Text from a model, a tool or a file stays text on its way through here.

use std::io::{self, Write};

use oda_host::{Host, strip_controls};
use serde::Serialize;

pub const TURN_INTERRUPTED: &str =
    "This turn was interrupted. Everything saved is kept, and nothing is run again by itself.";

/// A line on standard output.
pub fn say(line: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", strip_controls(line.as_ref()))
}

pub fn say_json(value: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", oda_host::json(value))
}

/// A line on standard error, whose loss is no reason to stop.
pub fn note(line: impl AsRef<str>) {
    let _ = io::stderr().write_all((strip_controls(line.as_ref()) + "\n").as_bytes());
}

/// Prints what a local model's download or start is doing.
pub fn show_start(host: &Host) {
    let mut starting = host.starting();
    tokio::spawn(async move {
        while starting.changed().await.is_ok() {
            if let Some(line) = starting.borrow_and_update().as_ref() {
                note(line);
            }
        }
    });
}

/// The item that `typed` names in a list that was shown numbered from 1.
pub fn by_number<'l, T>(list: &'l [T], typed: &str) -> Option<&'l T> {
    let number: usize = typed.parse().ok()?;
    list.get(number.checked_sub(1)?)
}

/// Asks on standard error and reads one line. None at the end of the input.
pub fn ask(question: &str) -> io::Result<Option<String>> {
    write!(io::stderr(), "{} ", strip_controls(question))?;
    let line = io::stdin().lines().next().transpose()?;
    Ok(line.map(|line| line.trim().to_owned()))
}
