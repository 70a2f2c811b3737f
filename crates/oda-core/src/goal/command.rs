//! The grammar of `/goal`.

use std::str::FromStr;

use crate::queue::after_command;
use crate::text::{is_blank, shorten};
use crate::{Budget, Code, Refusal};

pub const MAX_OBJECTIVE_BYTES: usize = 32 << 10;
const MAX_CHECK_BYTES: usize = 8 << 10;
pub const MAX_ROUNDS: u32 = 1_000_000;
const OPTIONS: &str = "--rounds N, --check COMMAND, --tokens N, --cost USD and --time 8h";

#[derive(Clone, Debug, PartialEq)]
pub enum GoalCommand {
    Show,
    Create(GoalEdit),
    /// Like `Create`, but with the objective that the chat already has it resumes or reports that goal.
    Ensure(GoalEdit),
    Edit(GoalEdit),
    Pause,
    Resume,
    Clear,
}

/// The parts of a goal that a command sets. None leaves a part as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GoalEdit {
    pub objective: Option<String>,
    /// Counted from now.
    pub rounds: Option<u32>,
    /// A blank one removes the check.
    pub check: Option<String>,
    pub budget: Budget,
}

fn bad_option(message: impl Into<String>) -> Refusal {
    Refusal::new(Code::GoalBadOption, message)
}

impl GoalCommand {
    /// None if `text` is not a `/goal` command.
    pub fn parse(text: &str) -> Option<Result<Self, Refusal>> {
        let rest = after_command(text, "/goal")?;
        Some(match rest.to_ascii_lowercase().as_str() {
            "" => Ok(Self::Show),
            "pause" => Ok(Self::Pause),
            "resume" => Ok(Self::Resume),
            "clear" => Ok(Self::Clear),
            _ => match after_command(rest, "edit") {
                Some(rest) => GoalEdit::parse(rest).map(Self::Edit),
                None => GoalEdit::parse(rest).map(Self::Create),
            },
        })
    }

    pub fn edit(&self) -> Option<&GoalEdit> {
        match self {
            Self::Create(edit) | Self::Ensure(edit) | Self::Edit(edit) => Some(edit),
            Self::Show | Self::Pause | Self::Resume | Self::Clear => None,
        }
    }
}

impl GoalEdit {
    /// Options, quoted as in a shell, and then the objective as it was typed.
    fn parse(mut rest: &str) -> Result<Self, Refusal> {
        let mut edit = Self::default();
        while rest.starts_with("--") {
            let word = next_word(&mut rest)?;
            if word == "--" {
                break;
            }
            let (name, value) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (word.as_str(), None),
            };
            let name = name.to_ascii_lowercase();
            let mut value = || match value {
                Some(value) => Ok(value.to_owned()),
                None if rest.is_empty() => Err(bad_option(format!(
                    "{name} needs a value; the options are {OPTIONS}"
                ))),
                None => next_word(&mut rest),
            };
            match name.as_str() {
                "--rounds" => {
                    edit.rounds = Some(number(&name, &value()?, "a whole number, such as 20")?)
                }
                "--tokens" => {
                    edit.budget.tokens =
                        Some(number(&name, &value()?, "a whole number, such as 2000000")?)
                }
                "--cost" => {
                    edit.budget.cost = Some(number(
                        &name,
                        value()?.trim_start_matches('$'),
                        "dollars, such as 2.50",
                    )?)
                }
                "--check" => edit.check = Some(value()?),
                "--time" => {
                    let time: humantime::Duration = number(
                        &name,
                        &value()?.to_lowercase(),
                        "a time, such as 8h or 1h30m",
                    )?;
                    edit.budget.time_ms = Some(time.as_millis().try_into().unwrap_or(u64::MAX));
                }
                _ => {
                    let name = shorten(&name, 40);
                    return Err(bad_option(format!(
                        "{name} is not an option. They are {OPTIONS}; put -- before an objective that starts with --"
                    )));
                }
            }
        }
        edit.objective = (!rest.is_empty()).then(|| rest.to_owned());
        Ok(edit)
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        let Budget {
            tokens,
            cost,
            time_ms,
        } = self.budget;
        if self.objective.as_deref().is_some_and(is_blank) {
            return Err(Self::empty());
        }
        if self
            .objective
            .as_ref()
            .is_some_and(|objective| objective.len() > MAX_OBJECTIVE_BYTES)
        {
            let message = format!(
                "an objective holds at most {} KiB; put the details in a file and name it",
                MAX_OBJECTIVE_BYTES >> 10
            );
            return Err(Refusal::new(Code::PromptTooLarge, message));
        }
        if self
            .check
            .as_ref()
            .is_some_and(|check| check.len() > MAX_CHECK_BYTES)
        {
            return Err(bad_option(format!(
                "--check holds at most {} KiB; put it in a script",
                MAX_CHECK_BYTES >> 10
            )));
        }
        if self
            .rounds
            .is_some_and(|rounds| !(1..=MAX_ROUNDS).contains(&rounds))
        {
            return Err(bad_option(format!(
                "--rounds must be from 1 to {MAX_ROUNDS}; /goal pause holds a goal"
            )));
        }
        if tokens == Some(0)
            || time_ms == Some(0)
            || cost.is_some_and(|cost| !(cost.is_finite() && cost > 0.0))
        {
            return Err(bad_option(
                "a budget must be more than 0; leave it out to have none",
            ));
        }
        Ok(())
    }

    pub(crate) fn empty() -> Refusal {
        Refusal::new(
            Code::GoalEmpty,
            "a goal needs an objective, as in: /goal --rounds 20 make the tests pass",
        )
    }
}

impl Refusal {
    pub fn unpriced(model: &str) -> Self {
        bad_option(format!(
            "the price of {model} is unknown, so --cost cannot be kept; use --tokens, or set its prices in config.toml"
        ))
    }
}

fn number<T: FromStr>(option: &str, value: &str, form: &str) -> Result<T, Refusal> {
    value.trim().parse().map_err(|_| {
        bad_option(format!(
            "{option} takes {form}, not {:?}",
            shorten(value, 40)
        ))
    })
}

/// Takes one shell word off the front. What follows may be prose with stray quotes, so it must stay untouched.
fn next_word(rest: &mut &str) -> Result<String, Refusal> {
    let ends = rest
        .match_indices(char::is_whitespace)
        .map(|(end, _)| end)
        .chain([rest.len()]);
    for end in ends.take_while(|end| *end <= 2 * MAX_CHECK_BYTES) {
        if let Some(mut words) = shlex::split(&rest[..end]) {
            *rest = rest[end..].trim_start();
            return Ok(words.pop().unwrap_or_default());
        }
    }
    Err(bad_option(
        "a quote in the options is not closed; close it before the objective",
    ))
}
