//! Which hooks and MCP servers a chat has besides those of `config.toml`, and the user's trust in a project's.
//!
//! Trust is in one folder with one content. A worktree has that of the folder which it came from.

use std::path::{Path, PathBuf};

use oda_core::text::{count, escape_hidden};
use oda_core::{Code, Header, Refusal};
use oda_tools::{Extensions, Variables};

use crate::private::{create_private_folder, replace_file};
use crate::services::Services;

const FOLDER: &str = "trusted";

/// The files that hold a project's code: the one that the user trusts, and the one that they were last shown.
struct Marks {
    trusted: PathBuf,
    shown: PathBuf,
}

fn holds(mark: &Path, code: &str) -> bool {
    std::fs::read_to_string(mark).is_ok_and(|marked| marked == code)
}

fn set(mark: &Path, code: &str) -> Result<(), Refusal> {
    let saved = mark
        .parent()
        .map_or(Ok(()), create_private_folder)
        .and_then(|()| replace_file(mark, code));
    saved.map_err(|error| crate::codec::write_failed("save what is trusted", error))
}

impl Services {
    fn marks(&self, header: &Header) -> Marks {
        let folder = PathBuf::from(header.user_folder());
        let name = blake3::hash(
            oda_tools::project_root(&folder)
                .as_os_str()
                .as_encoded_bytes(),
        )
        .to_hex();
        let trusted = self.paths.data.join(FOLDER).join(&name[..32]);
        Marks {
            shown: trusted.with_extension("shown"),
            trusted,
        }
    }

    /// What may run in this chat, and what the user should know of the rest. Blocks briefly.
    pub(crate) fn extensions(
        &self,
        header: &Header,
        variables: &Variables,
    ) -> (Extensions, Vec<Refusal>) {
        let mut files = vec![self.paths.config.join("hooks.json")];
        let claudes = variables
            .get("HOME")
            .map(|home| Path::new(home).join(".claude/settings.json"));
        files.extend(claudes.filter(|_| self.loaded().config.hooks.claude));
        let mut all = Extensions::of_user(&files, header.cwd.as_ref(), variables);
        let project = Extensions::of_project(header.cwd.as_ref(), variables);
        let problems = all.problems.iter().chain(&project.problems);
        let mut notices: Vec<Refusal> = problems
            .map(|problem| Refusal::new(Code::ToolsUnavailable, problem))
            .collect();
        if project.is_empty() {
            return (all, notices);
        }
        let mark = self.marks(header).trusted;
        let code = project.code();
        if holds(&mark, &code) {
            all.add(project);
        } else if !holds(&mark, &declined(&code)) {
            let what = [
                (project.hooks.len(), "hook"),
                (project.mcp.len(), "MCP server"),
            ];
            let what: Vec<String> = what
                .into_iter()
                .filter(|(number, _)| *number > 0)
                .map(|(number, noun)| count(number, noun))
                .collect();
            let why = if mark.exists() {
                "they have changed since you last looked"
            } else {
                "you have not trusted them"
            };
            let message = format!(
                "This project brings {}. They do not run, as {why}. Send /trust to see them.",
                what.join(" and ")
            );
            notices.push(Refusal::new(Code::ProjectUntrusted, message));
        }
        (all, notices)
    }

    /// Carries out `/trust`, and returns its answer. Blocks.
    pub(crate) fn trust(
        &self,
        header: &Header,
        variables: &Variables,
        answer: &str,
    ) -> Result<String, Refusal> {
        let project = Extensions::of_project(header.cwd.as_ref(), variables);
        let (marks, code) = (self.marks(header), project.code());
        let mut lines = project.problems.clone();
        match answer.to_lowercase().as_str() {
            _ if project.is_empty() => lines.push(
                "This project has no hooks in .claude/settings.json, and no servers in .mcp.json."
                    .to_owned(),
            ),
            "" => {
                set(&marks.shown, &code)?;
                lines.extend(
                    project
                        .listing
                        .iter()
                        .map(|line| escape_hidden(line).replace('\n', "⏎")),
                );
                lines.push(
                    if holds(&marks.trusted, &code) {
                        TRUSTED
                    } else {
                        ASKING
                    }
                    .to_owned(),
                );
            }
            "yes" if holds(&marks.shown, &code) => {
                set(&marks.trusted, &code)?;
                lines.push("Trusted, from the next turn on, for as long as they and their scripts stay as they are.".to_owned());
            }
            "yes" => {
                return Err(Refusal::new(
                    Code::ProjectUntrusted,
                    "you have not seen these hooks and servers as they are now; send /trust first",
                ));
            }
            "no" => {
                set(&marks.trusted, &declined(&code))?;
                lines.push(
                    "They do not run, and Oda does not mention them until they change.".to_owned(),
                );
            }
            _ => return Err(Refusal::invalid("write /trust, /trust yes or /trust no")),
        }
        Ok(lines.join("\n"))
    }
}

const TRUSTED: &str = "You trust these. /trust no takes that back.";
const ASKING: &str = "These would run outside the sandbox without asking, and so would any of the project's code that they start, \
                      even after the model has changed it. Answer with /trust yes or /trust no.";

fn declined(code: &str) -> String {
    format!("not {code}")
}
