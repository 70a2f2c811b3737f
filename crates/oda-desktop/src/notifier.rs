//! Desktop notifications, by the freedesktop.org protocol on the session bus.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use gtk::gio::{BusType, DBusCallFlags, DBusProxy, DBusProxyFlags};
use gtk::glib::{self, Variant};
use gtk::prelude::*;

use crate::NAME;

const SERVICE: &str = "org.freedesktop.Notifications";
const OBJECT_PATH: &str = "/org/freedesktop/Notifications";
const MAX_TITLE_CHARS: usize = 200;
const MAX_BODY_CHARS: usize = 500;
/// A click on an older notification than these does nothing.
const MAX_REMEMBERED: usize = 100;
/// Leaves the time limit to D-Bus for a call, and to the desktop for a notification.
const DEFAULT_TIMEOUT: i32 = -1;

#[derive(Clone)]
pub struct Notifier {
    /// None without a session bus.
    service: Option<DBusProxy>,
    /// The service announces clicks on every program's notifications, so these tell Oda's apart.
    shown: Rc<RefCell<VecDeque<u32>>>,
}

impl Notifier {
    /// A click on a notification brings `window` to the front.
    pub fn new(window: &gtk::ApplicationWindow) -> Self {
        let flags = DBusProxyFlags::DO_NOT_LOAD_PROPERTIES
            | DBusProxyFlags::DO_NOT_AUTO_START_AT_CONSTRUCTION;

        let service = DBusProxy::for_bus_sync(
            BusType::Session,
            flags,
            None,
            SERVICE,
            OBJECT_PATH,
            SERVICE,
            gtk::gio::Cancellable::NONE,
        )
        .ok();
        let shown = Rc::<RefCell<VecDeque<u32>>>::default();
        if let Some(service) = &service {
            let shown = shown.clone();
            let window = window.clone();
            service.connect_local("g-signal", false, move |values| {
                let [_, _, name, arguments] = values else {
                    return None;
                };
                let (id, _action) = arguments.get::<Variant>().ok()?.get::<(u32, String)>()?;
                if name.get::<&str>() == Ok("ActionInvoked") && shown.borrow().contains(&id) {
                    window.present();
                }
                None
            });
        }
        Self { service, shown }
    }

    /// Does nothing on a desktop that has no notifications.
    pub fn show(&self, title: String, body: String) {
        let notifier = self.clone();
        glib::spawn_future_local(async move {
            if let Some(id) = notifier.send(&title, &body).await {
                let mut shown = notifier.shown.borrow_mut();
                shown.push_front(id);
                shown.truncate(MAX_REMEMBERED);
            }
        });
    }

    async fn send(&self, title: &str, body: &str) -> Option<u32> {
        let service = self.service.as_ref()?;
        let capabilities = service
            .call_future(
                "GetCapabilities",
                None,
                DBusCallFlags::NONE,
                DEFAULT_TIMEOUT,
            )
            .await
            .ok()?;
        let (capabilities,) = capabilities.get::<(Vec<String>,)>()?;
        let markup = capabilities.iter().any(|name| name == "body-markup");
        let (title, body) = sanitize(title, body, markup);
        let hints = HashMap::from([("desktop-entry", NAME.to_variant())]);
        let replaces_id = 0_u32;
        let icon = NAME;
        let actions = vec!["default", "Show"];
        let arguments = (
            "Oda",
            replaces_id,
            icon,
            title,
            body,
            actions,
            hints,
            DEFAULT_TIMEOUT,
        )
            .to_variant();
        let answer = service
            .call_future(
                "Notify",
                Some(&arguments),
                DBusCallFlags::NONE,
                DEFAULT_TIMEOUT,
            )
            .await
            .ok()?;
        answer.get::<(u32,)>().map(|(id,)| id)
    }
}

/// Makes a model's text safe to show. A title is always plain text; a body is markup if the service says so.
fn sanitize(title: &str, body: &str, markup: bool) -> (String, String) {
    let plain = |text: &str, max_chars: usize| {
        oda_host::strip_controls(text)
            .chars()
            .take(max_chars)
            .collect::<String>()
    };
    let body = plain(body, MAX_BODY_CHARS);
    let body = if markup {
        glib::markup_escape_text(&body).into()
    } else {
        body
    };
    (plain(title, MAX_TITLE_CHARS).replace('\n', " "), body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_escaped_just_where_it_would_be_read_as_markup() {
        let text = "<b>a</b> && b";
        assert_eq!(
            sanitize(text, text, true),
            (text.into(), "&lt;b&gt;a&lt;/b&gt; &amp;&amp; b".into())
        );
        assert_eq!(sanitize(text, text, false), (text.into(), text.into()));
    }

    #[test]
    fn controls_are_taken_out_and_long_text_is_cut_between_characters() {
        assert_eq!(
            sanitize("a\0\n\u{202e}b", "\u{1b}[31mc\0\nd", true),
            ("a b".into(), "c\nd".into())
        );
        let cut = ("é".repeat(MAX_TITLE_CHARS), "&amp;".repeat(MAX_BODY_CHARS));
        assert_eq!(sanitize(&"é".repeat(999), &"&".repeat(999), true), cut);
    }
}
