//! The few things that the window says by itself. Their text is never read as markup.

use gtk::prelude::*;
use gtk::{ApplicationWindow, MessageDialog, MessageType, ResponseType};

/// Returns once the user has closed the dialog.
pub fn cannot_start(cause: &str) {
    let dialog = dialog(None, MessageType::Error, "Oda cannot start", cause);
    // The message may point at a column of the configuration, which lines up only in a monospace font.
    let area = dialog.message_area().downcast::<gtk::Container>();
    if let Ok(area) = area
        && let Some(detail) = area.children().last()
    {
        detail.style_context().add_class("monospace");
    }
    dialog.add_button("_Close", ResponseType::Close);
    dialog.run();
}

pub fn report(window: &ApplicationWindow, headline: &str, detail: &str) {
    let dialog = dialog(Some(window), MessageType::Error, headline, detail);
    dialog.add_button("_Close", ResponseType::Close);
    show(&dialog, |_| ());
}

pub fn offer_reload(window: &ApplicationWindow, reload: impl Fn() + 'static) {
    let detail = "Oda itself is still running, and so is its work.";
    let dialog = dialog(
        Some(window),
        MessageType::Error,
        "The page has crashed",
        detail,
    );
    dialog.add_button("_Reload", ResponseType::Accept);
    show(&dialog, move |_| reload());
}

/// `answered` learns whether to quit. Enter and Esc both keep Oda working.
pub fn ask_to_quit(window: &ApplicationWindow, answered: impl Fn(bool) + 'static) {
    let detail = "Quitting interrupts the work and ends its commands. Chats, queues and goals are kept, \
                  and wait for you to resume them.";
    let dialog = dialog(
        Some(window),
        MessageType::Question,
        "Quit while Oda is working?",
        detail,
    );
    dialog.add_button("_Keep working", ResponseType::Cancel);
    dialog
        .add_button("_Quit", ResponseType::Accept)
        .style_context()
        .add_class("destructive-action");
    dialog.set_default_response(ResponseType::Cancel);
    show(&dialog, move |response| {
        answered(response == ResponseType::Accept)
    });
}

fn dialog(
    window: Option<&ApplicationWindow>,
    kind: MessageType,
    headline: &str,
    detail: &str,
) -> MessageDialog {
    let dialog = MessageDialog::builder()
        .message_type(kind)
        .text(headline)
        .secondary_text(detail)
        .modal(true)
        .build();
    dialog.set_transient_for(window);
    dialog.set_skip_taskbar_hint(window.is_some());
    dialog
}

/// Does not wait for the answer, so that a signal can still end Oda meanwhile.
fn show(dialog: &MessageDialog, answered: impl Fn(ResponseType) + 'static) {
    dialog.connect_response(move |dialog, response| {
        // Closing the dialog counts as a second answer.
        if dialog.is_visible() {
            dialog.hide();
            answered(response);
            dialog.close();
        }
    });
    dialog.show();
}
