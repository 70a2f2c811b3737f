//! The keys that a browser would provide, and that a bare web view lacks.

use gtk::prelude::*;
use gtk::{AccelFlags, AccelGroup, ApplicationWindow};
use webkit2gtk::{WebView, WebViewExt};

use crate::files;

const ZOOM_STEP: f64 = 1.1;
const KEYS: [(&[&str], Action); 8] = [
    (&["<Ctrl>q", "<Ctrl>w"], Action::Close),
    (&["<Ctrl>r", "F5"], Action::Reload),
    (&["<Ctrl>z"], Action::Edit("Undo")),
    (&["<Ctrl><Shift>z", "<Ctrl>y"], Action::Edit("Redo")),
    (&["<Ctrl>v", "<Shift>Insert"], Action::PasteFiles),
    (
        &["<Ctrl>plus", "<Ctrl>equal", "<Ctrl>KP_Add"],
        Action::Zoom(ZOOM_STEP),
    ),
    (
        &["<Ctrl>minus", "<Ctrl>KP_Subtract"],
        Action::Zoom(1.0 / ZOOM_STEP),
    ),
    (&["<Ctrl>0"], Action::ActualSize),
];

#[derive(Clone, Copy)]
enum Action {
    Close,
    Reload,
    Edit(&'static str),
    PasteFiles,
    Zoom(f64),
    ActualSize,
}

pub fn bind(window: &ApplicationWindow, view: &WebView) {
    let group = AccelGroup::new();
    for (names, action) in KEYS {
        for name in names {
            let (key, modifiers) = gtk::accelerator_parse(name);
            let window = window.clone();
            let view = view.clone();
            group.connect_accel_group(key, modifiers, AccelFlags::empty(), move |_, _, _, _| {
                act(&window, &view, action)
            });
        }
    }
    window.add_accel_group(&group);
}

/// Returns whether the key is used up. If not, the page gets it.
fn act(window: &ApplicationWindow, view: &WebView, action: Action) -> bool {
    match action {
        Action::Close => window.close(),
        Action::Reload => view.reload(),
        Action::Edit(command) => view.execute_editing_command(command),
        Action::PasteFiles => return files::paste(window, view),
        Action::Zoom(factor) => view.set_zoom_level((view.zoom_level() * factor).clamp(0.5, 3.0)),
        Action::ActualSize => view.set_zoom_level(1.0),
    }
    true
}
