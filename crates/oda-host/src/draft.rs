//! Taking in what a user sends: a `/goal` command, or a message whose files are stored first.

use oda_core::text::{is_blank, one_line};
use oda_core::{
    Attachment, Command, GoalCommand, Image, MessageId, Mode, Part, Refusal, UserMessage,
    check_prompt, official_zone,
};
use oda_log::Blobs;
use oda_tools::Media;

use crate::clock::new_id;
use crate::codec;

/// How much of a text file the model is shown unasked, and of all the files of one message.
const SHOWN_BYTES: usize = 64 << 10;
const SHOWN_BYTES_IN_ALL: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub text: String,
    /// Choose one to make sending again harmless.
    pub id: Option<MessageId>,
    pub mode: Mode,
    pub time_zone: Option<String>,
    pub uploads: Vec<Upload>,
    /// `/goal OBJECTIVE` with the objective that the chat already has resumes or reports that goal.
    pub repeatable: bool,
}

#[derive(Clone, Debug)]
pub struct Upload {
    pub name: String,
    pub media_type: Option<String>,
    pub bytes: Vec<u8>,
}

impl Draft {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub(crate) fn into_command(self, blobs: &Blobs) -> Result<Command, Refusal> {
        check_prompt(
            &self.text,
            &self
                .uploads
                .iter()
                .map(|upload| upload.bytes.len())
                .collect::<Vec<_>>(),
        )?;
        let zone = self.time_zone.as_deref().map(official_zone).transpose()?;
        if let Some(command) = GoalCommand::parse(&self.text) {
            if !self.uploads.is_empty() {
                return Err(Refusal::invalid(
                    "a /goal command takes no attachments; send them in a message first",
                ));
            }
            let command = match command? {
                GoalCommand::Create(edit) if self.repeatable => GoalCommand::Ensure(edit),
                command => command,
            };
            return Ok(Command::Goal {
                command,
                revision: None,
                message: self.id,
            });
        }
        let shown_bytes = SHOWN_BYTES.min(SHOWN_BYTES_IN_ALL / self.uploads.len().max(1));
        let attachments: Result<_, _> = self
            .uploads
            .iter()
            .map(|upload| attach(upload, shown_bytes, blobs))
            .collect();
        let message = UserMessage {
            id: self.id.unwrap_or_else(new_id),
            text: self.text,
            sent: stamp(zone),
            time_zone: zone.map(str::to_owned),
            attachments: attachments
                .map_err(|error| codec::unsaved("store an attachment", error))?,
        };
        Ok(Command::Send {
            message,
            mode: self.mode,
        })
    }
}

/// A file is judged by its bytes, whatever its name and its stated type.
fn attach(upload: &Upload, shown_bytes: usize, blobs: &Blobs) -> std::io::Result<Attachment> {
    let hash = oda_core::Hash::from(blobs.store(&mut upload.bytes.as_slice())?);
    let store = |bytes: &[u8]| {
        if bytes == upload.bytes {
            Ok(hash.clone())
        } else {
            blobs.store(&mut &*bytes).map(Into::into)
        }
    };
    let stated = upload
        .media_type
        .as_deref()
        .map(|stated| one_line(stated, 100))
        .filter(|stated| !stated.is_empty() && !stated.starts_with("image/"));
    let (media_type, shown) = match oda_tools::classify_media(&upload.bytes) {
        Media::Image { bytes, media_type } => (
            media_type.clone(),
            Some(Part::Image(Image {
                hash: store(&bytes)?,
                media_type,
            })),
        ),
        Media::Text(mut text) => {
            if text.len() > shown_bytes {
                text.truncate(text.floor_char_boundary(shown_bytes));
                text.push_str("\n[The file goes on. Use read or grep for the rest.]\n");
            }
            let shown = (!is_blank(&text))
                .then(|| store(text.as_bytes()))
                .transpose()?;
            (
                stated.unwrap_or_else(|| "text/plain".to_owned()),
                shown.map(|hash| Part::TextFile {
                    hash,
                    bytes: text.len() as u64,
                }),
            )
        }
        Media::Other => (
            stated.unwrap_or_else(|| "application/octet-stream".to_owned()),
            None,
        ),
    };
    let name = Some(one_line(&upload.name, 255))
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "unnamed".to_owned());
    Ok(Attachment {
        name,
        media_type,
        bytes: upload.bytes.len() as u64,
        hash,
        shown,
    })
}

/// The time now, as a clock in `zone` shows it.
pub(crate) fn stamp(zone: Option<&str>) -> String {
    let zone = zone
        .and_then(|name| jiff::tz::TimeZone::get(name).ok())
        .unwrap_or(jiff::tz::TimeZone::UTC);
    jiff::Timestamp::now()
        .to_zoned_datetime(zone)
        .strftime("%a %Y-%m-%d %H:%M")
        .to_string()
}

/// This computer's zone, if it has one with a standard name.
pub fn local_time_zone() -> Option<String> {
    let name = std::env::var("TZ")
        .ok()
        .filter(|name| !name.is_empty())
        .or_else(|| iana_time_zone::get_timezone().ok())?;
    official_zone(name.trim_start_matches(':'))
        .ok()
        .map(str::to_owned)
}
