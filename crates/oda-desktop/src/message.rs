//! What the page may ask of the window, through `window.ipc.postMessage`.

use serde::Deserialize;
use url::Origin;

use crate::links::{Destination, destination};

const MAX_MESSAGE_BYTES: usize = 16 << 10;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Message {
    Notify { title: String, body: String },
}

impl Message {
    /// `sender` is the address of the page that posted `text`.
    pub fn read(own: &Origin, sender: &str, text: &str) -> Option<Self> {
        if destination(own, sender) != Destination::Own {
            return None;
        }
        if text.len() > MAX_MESSAGE_BYTES {
            return None;
        }
        serde_json::from_str(text).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "http://127.0.0.1:4711/chat/a";
    const DONE: &str = r#"{"type":"notify","title":"Done","body":"All of it."}"#;

    fn read(sender: &str, text: &str) -> Option<Message> {
        Message::read(&url::Url::parse(PAGE).unwrap().origin(), sender, text)
    }

    #[test]
    fn only_odas_own_page_is_heard() {
        assert_eq!(
            read(PAGE, DONE),
            Some(Message::Notify {
                title: "Done".into(),
                body: "All of it.".into()
            })
        );
        for sender in [
            "https://example.org/",
            "http://127.0.0.1:4712/",
            "about:blank",
            "",
        ] {
            assert_eq!(read(sender, DONE), None, "{sender}");
        }
    }

    #[test]
    fn an_unknown_malformed_or_huge_message_is_dropped() {
        let huge = DONE.replace("Done", &"a".repeat(MAX_MESSAGE_BYTES));
        for text in [
            &DONE.replace("notify", "run"),
            r#"{"type":"notify","title":1}"#,
            "notify",
            "",
            &huge,
        ] {
            assert_eq!(read(PAGE, text), None);
        }
    }
}
