//! Planning a `write` or an `edit`, and replacing the file atomically.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use oda_core::{Approval, Intent, SeenFile, ToolResult};
use serde::Deserialize;

use super::{MAX_FILE_BYTES, Text, cannot, change, content, edit, hash};
use crate::changes::Changes;
use crate::os::Folder;
use crate::policy::{Places, Verdict};
use crate::secrets::REDACTED;
use crate::toolbox::{Access, Halt};
use crate::workspace::Workspace;

#[derive(Deserialize)]
pub struct WriteArguments {
    path: String,
    content: String,
}

#[derive(Deserialize)]
pub struct EditArguments {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

/// A file's change from one known content to another.
pub struct Write {
    target: Target,
    after: Vec<u8>,
    report: String,
    /// False if the file holds anything that the model has not seen, and that a later `write` must not destroy.
    is_known: bool,
}

struct Target {
    places: Arc<Places>,
    path: PathBuf,
    name: String,
    before: Option<Vec<u8>>,
    /// Asked for last, so that the user is not asked about a call that would fail anyway.
    approval: Option<Approval>,
}

impl Target {
    fn find(verb: &str, given: &str, workspace: &Workspace, access: &Access) -> Result<Self, Halt> {
        let places = workspace.places()?;
        let path = places
            .resolve(given)
            .map_err(|error| cannot(verb, given, error))?;
        let approval = match places.judge_write(&path, access.permissions, || {
            workspace.guarded(&places).covers(&path)
        }) {
            Verdict::Allow => None,
            Verdict::Refuse(cause) => return Err(cannot(verb, given, cause).into()),
            Verdict::Ask(reason) => Some(Approval {
                action: format!("{verb} {}", path.display()),
                reason: reason.to_owned(),
                scope: format!("changing {}", path.display()),
            }),
        };
        if given.ends_with('/') {
            return Err(cannot(verb, given, "the path names a folder").into());
        }
        let before = content(&path).map_err(|error| cannot(verb, given, error))?;
        if path
            .metadata()
            .is_ok_and(|found| found.permissions().readonly())
        {
            return Err(cannot(verb, given, "it is marked read-only").into());
        }
        Ok(Self {
            name: places.name(&path),
            places,
            path,
            before,
            approval,
        })
    }

    /// Whether the model knows the present content. None if it has never seen the whole file.
    fn is_seen(&self, access: &Access) -> Option<bool> {
        (access.seen)(&self.path.to_string_lossy())
            .map(|seen| self.before.as_deref().map(hash) == Some(seen))
    }

    fn becomes(
        self,
        after: Vec<u8>,
        report: String,
        is_known: bool,
        access: &Access,
    ) -> Result<Write, Halt> {
        if after.len() as u64 > MAX_FILE_BYTES {
            return Err(cannot("write", &self.name, "it would be over 16 MiB").into());
        }
        self.approval
            .clone()
            .map_or(Ok(()), |approval| access.require(approval))?;
        Ok(Write {
            target: self,
            after,
            report,
            is_known,
        })
    }
}

impl Write {
    pub fn plan_write(
        arguments: WriteArguments,
        workspace: &Workspace,
        access: &Access,
    ) -> Result<Self, Halt> {
        let target = Target::find("write", &arguments.path, workspace, access)?;
        let refuse = |cause: &str| Halt::from(cannot("write", &target.name, cause));
        let mut new = arguments.content;
        let before = target.before.as_deref().filter(|before| !before.is_empty());
        let old = before.and_then(Text::decode);
        match before.map(|_| target.is_seen(access)) {
            None | Some(Some(true)) => {}
            _ if old.is_none() => {
                return Err(refuse(
                    "it is a binary file; to replace it, remove it first",
                ));
            }
            Some(None) => {
                return Err(refuse(
                    "it exists and you have not seen all of it; read it first, or use edit if lines are cut",
                ));
            }
            Some(Some(false)) => {
                return Err(refuse(
                    "it has changed since you read it; read all of it again, or use edit",
                ));
            }
        }
        let lines = new.lines().count();
        let after = match old {
            None => new.into_bytes(),
            Some(old) if new.contains(REDACTED) && workspace.secrets.are_in(&old.body) => {
                return Err(refuse(
                    "it holds a secret that was hidden from you and would be lost; use edit",
                ));
            }
            // The model sees neither the encoding nor the line endings, so it cannot have meant to change them.
            Some(old) => {
                let count = |ending: &str| memchr::memmem::find_iter(&old.body, ending).count();
                if 2 * count("\r\n") > count("\n") && !new.contains('\r') {
                    new = new.replace('\n', "\r\n");
                }
                old.encode(new.trim_start_matches('\u{feff}').as_bytes())
                    .map_err(|cause| refuse(&cause))?
            }
        };
        let verb = if target.before.is_some() {
            "Replaced"
        } else {
            "Created"
        };
        let report = format!(
            "{verb} {} ({lines} line{}).",
            target.name,
            if lines == 1 { "" } else { "s" }
        );
        target.becomes(after, report, true, access)
    }

    pub fn plan_edit(
        arguments: EditArguments,
        workspace: &Workspace,
        access: &Access,
    ) -> Result<Self, Halt> {
        let EditArguments {
            path,
            old_string,
            new_string,
            replace_all,
        } = arguments;
        let target = Target::find("edit", &path, workspace, access)?;
        let refuse = |cause: &str| Halt::from(cannot("edit", &target.name, cause));
        let before = target
            .before
            .as_deref()
            .ok_or_else(|| refuse("it does not exist; use write to create it"))?;
        let text = Text::decode(before).ok_or_else(|| refuse("it is a binary file"))?;
        let edited = edit::replace(
            &text.body,
            &old_string,
            &new_string,
            replace_all == Some(true),
            &workspace.secrets,
        )
        .map_err(|cause| refuse(&cause))?;
        let after = text.encode(&edited.body).map_err(|cause| refuse(&cause))?;
        let report = match edited.count {
            1 => format!("Edited {} at line {}.", target.name, edited.first_line),
            count => format!("Edited {} in {count} places.", target.name),
        };
        let is_known = target.is_seen(access) == Some(true);
        target.becomes(after, report, is_known, access)
    }

    pub fn approval(&self) -> Option<&Approval> {
        self.target.approval.as_ref()
    }

    pub fn intent(&self) -> Intent {
        let (path, before) = (
            self.target.path.to_string_lossy().into_owned(),
            self.target.before.as_deref().map(hash),
        );
        Intent::Write {
            path,
            before,
            after: hash(&self.after),
        }
    }

    /// Blocks.
    pub fn run(self, workspace: &Workspace, changes: &Changes) -> ToolResult {
        let Target {
            places,
            path,
            name,
            before,
            ..
        } = self.target;
        let replace = || {
            let (folder, file_name) = Folder::holding(&path, before.is_none())?;
            let old = before
                .as_ref()
                .map(|_| folder.file(file_name)?.metadata())
                .transpose()?;
            let unchanged = || match content(&path)? == before {
                true => Ok(()),
                false => Err(io::Error::other(
                    "it was changed just now by someone else; read it again",
                )),
            };
            folder.replace(file_name, &self.after, old.as_ref(), unchanged)
        };
        if let Err(error) = replace() {
            return cannot("write", &name, error);
        }
        let change = change(
            name.clone(),
            before.as_deref().unwrap_or_default(),
            &self.after,
            &workspace.secrets,
        );
        let seen = SeenFile {
            path: path.to_string_lossy().into_owned(),
            hash: hash(&self.after),
        };
        if !path.starts_with(places.scratch()) {
            changes.note_write(path, name, before);
        }
        ToolResult {
            change: Some(change),
            seen: self.is_known.then_some(seen),
            ..ToolResult::ok(self.report)
        }
    }
}

/// For a write whose outcome a crash left unknown: what the file holds now.
pub fn evidence(intent: &Intent) -> Option<String> {
    let Intent::Write {
        path,
        before,
        after,
    } = intent
    else {
        return None;
    };
    Some(
        match content(Path::new(path)).map(|bytes| bytes.as_deref().map(hash)) {
            Ok(Some(now)) if now == *after => format!("{path} now has the intended content."),
            Ok(None) if before.is_none() => format!("{path} does not exist, as before the call."),
            Ok(now) if now == *before => format!("{path} still has its old content."),
            Ok(None) => format!(
                "{path} has neither its old content nor the intended content: it no longer exists."
            ),
            Ok(Some(_)) => format!("{path} has neither its old content nor the intended content."),
            Err(error) => format!("{path} could not be checked: {error}."),
        },
    )
}
