//! Taking in what a user sends: a `/goal` command, or a message whose files are stored first.

use jiff::tz::{TimeZone, TimeZoneDatabase};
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

    /// `scrub` takes the secrets out of what the model is shown of a file.
    pub(crate) fn into_command(
        self,
        expansion: Option<String>,
        blobs: &Blobs,
        scrub: &dyn Fn(&str) -> String,
    ) -> Result<Command, Refusal> {
        let upload_sizes: Vec<usize> = self
            .uploads
            .iter()
            .map(|upload| upload.bytes.len())
            .collect();
        check_prompt(&self.text, &upload_sizes)?;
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
        let mut attachments = Vec::new();
        for upload in &self.uploads {
            let attachment = attach(upload, shown_bytes, blobs, scrub)
                .map_err(|error| codec::write_failed("store an attachment", error))?;
            attachments.push(attachment);
        }
        let message = UserMessage {
            id: self.id.unwrap_or_else(new_id),
            text: self.text,
            sent: stamp(zone),
            time_zone: zone.map(str::to_owned),
            attachments,
            expansion,
        };
        Ok(Command::Send {
            message,
            mode: self.mode,
        })
    }
}

/// A file is judged by its bytes, whatever its name and its stated type.
fn attach(
    upload: &Upload,
    shown_bytes: usize,
    blobs: &Blobs,
    scrub: &dyn Fn(&str) -> String,
) -> std::io::Result<Attachment> {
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
    let stated_or = |default: &str| stated.unwrap_or_else(|| default.to_owned());
    let mut shown = None;
    let mut show_text = |text: String| {
        let mut text = scrub(&text);
        if text.len() > shown_bytes {
            text.truncate(text.floor_char_boundary(shown_bytes));
            text.push_str("\n[The file goes on. Use read or grep for the rest.]\n");
        }
        if !is_blank(&text) {
            shown = Some(Part::TextFile {
                hash: store(text.as_bytes())?,
                bytes: text.len() as u64,
            });
        }
        std::io::Result::Ok(())
    };
    let media_type = match oda_tools::classify_media(&upload.bytes) {
        Media::Image { bytes, media_type } => {
            shown = Some(Part::Image(Image {
                hash: store(&bytes)?,
                media_type: media_type.clone(),
            }));
            media_type
        }
        Media::Text(text) => show_text(text).map(|()| stated_or("text/plain"))?,
        Media::Pdf(text) => show_text(text).map(|()| "application/pdf".to_owned())?,
        Media::Other => stated_or("application/octet-stream"),
    };
    let mut name = one_line(&upload.name, 255);
    if name.is_empty() {
        name = "unnamed".to_owned();
    }
    Ok(Attachment {
        name,
        media_type,
        bytes: upload.bytes.len() as u64,
        hash,
        shown,
    })
}

/// From the program's own rules, as a look-up in the system's would first walk all of their folders.
pub(crate) fn time_zone(name: &str) -> Option<TimeZone> {
    TimeZoneDatabase::bundled().get(name).ok()
}

/// The time now, as a clock in `zone` shows it.
pub(crate) fn stamp(zone: Option<&str>) -> String {
    let zone = zone.and_then(time_zone).unwrap_or(TimeZone::UTC);
    jiff::Timestamp::now()
        .to_zoned_datetime(zone)
        .strftime("%a %Y-%m-%d %H:%M")
        .to_string()
}

/// This computer's zone, if it has one with a standard name.
pub fn local_time_zone() -> Option<String> {
    let name = match std::env::var("TZ") {
        Ok(name) if !name.is_empty() => name,
        _ => iana_time_zone::get_timezone().ok()?,
    };
    official_zone(name.trim_start_matches(':'))
        .ok()
        .map(str::to_owned)
}
