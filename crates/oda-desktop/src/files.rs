//! Hands dropped and pasted files to the page. WebKitGTK keeps them from it, so the window reads them itself.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use gtk::{ApplicationWindow, Clipboard, gdk, gio, glib};
use oda_core::{MAX_ATTACHMENT_BYTES, MAX_ATTACHMENTS};
use serde_json::{Value, json};
use webkit2gtk::{WebView, WebViewExt};
use wry::DragDropEvent;

use crate::dialogs;

/// Returns whether the event was a drop of files, which WebKit must then leave alone.
pub fn drag(window: &ApplicationWindow, view: &WebView, event: DragDropEvent) -> bool {
    // A dragged link comes as a path too, but not as an absolute one.
    let are_files =
        |paths: &[PathBuf]| !paths.is_empty() && paths.iter().all(|path| path.is_absolute());
    match event {
        DragDropEvent::Enter { paths, .. } if are_files(&paths) => {
            dispatch_to_page(view, "dragover", &Value::Null)
        }
        DragDropEvent::Leave => dispatch_to_page(view, "dragleave", &Value::Null),
        DragDropEvent::Drop { paths, .. } if are_files(&paths) => {
            dispatch_to_page(view, "dragleave", &Value::Null);
            attach(window, view, paths);
            return true;
        }
        _ => {}
    }
    false
}

/// Returns whether the clipboard held files or a picture. Text is left to WebKit.
pub fn paste(window: &ApplicationWindow, view: &WebView) -> bool {
    let clipboard = Clipboard::get(&gdk::SELECTION_CLIPBOARD);
    let addresses = if clipboard.wait_is_uris_available() {
        clipboard.wait_for_uris()
    } else {
        Vec::new()
    };
    let paths: Vec<_> = addresses
        .iter()
        .filter_map(|address| Some(glib::filename_from_uri(address).ok()?.0))
        .collect();
    if !paths.is_empty() {
        attach(window, view, paths);
        return true;
    }
    // A spreadsheet offers a picture of its text too.
    if clipboard.wait_is_text_available() {
        return false;
    }
    let Some(picture) = clipboard.wait_for_image() else {
        return false;
    };
    let Ok(bytes) = picture.save_to_bufferv("png", &[]) else {
        return false;
    };
    dispatch_to_page(view, "drop", &file_json("image.png", &bytes));
    true
}

fn attach(window: &ApplicationWindow, view: &WebView, paths: Vec<PathBuf>) {
    let window = window.clone();
    let view = view.clone();
    glib::spawn_future_local(async move {
        let mut problems = Vec::new();
        // One file over the limit is passed on, so that the page tells the user what the limit is.
        for path in paths.into_iter().take(MAX_ATTACHMENTS + 1) {
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let reading = move || match read(&path) {
                Ok(bytes) => Ok(file_json(&name, &bytes)),
                Err(error) => Err(format!("{}: {error}", oda_host::strip_controls(&name))),
            };
            match gio::spawn_blocking(reading).await {
                Ok(Ok(file)) => dispatch_to_page(&view, "drop", &file),
                Ok(Err(problem)) => problems.push(problem),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        if !problems.is_empty() {
            let detail = format!(
                "{}\n\nYou can name a path in your message instead.",
                problems.join("\n")
            );
            dialogs::report(&window, "Not everything was attached", &detail);
        }
    });
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(MAX_ATTACHMENT_BYTES as u64 + 1);
    file.read_to_end(&mut bytes)?;
    if bytes.len() > MAX_ATTACHMENT_BYTES {
        return Err(io::Error::other(format!(
            "it is over {} MiB",
            MAX_ATTACHMENT_BYTES >> 20
        )));
    }
    Ok(bytes)
}

fn file_json(name: &str, bytes: &[u8]) -> Value {
    let (media_type, _) = gio::content_type_guess(Some(name), bytes);
    let base64 = glib::base64_encode(bytes);
    json!({ "name": name, "type": media_type.as_str(), "base64": base64.as_str() })
}

fn dispatch_to_page(view: &WebView, event: &str, file: &Value) {
    let script = format!("({})({}, {file})", include_str!("files.js"), json!(event));
    view.run_javascript(&script, gio::Cancellable::NONE, |_result| {});
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_within_the_limit_is_read() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("large");
        let file = File::create(&path).unwrap();
        file.set_len(MAX_ATTACHMENT_BYTES as u64).unwrap();
        assert_eq!(read(&path).unwrap().len(), MAX_ATTACHMENT_BYTES);
        file.set_len(MAX_ATTACHMENT_BYTES as u64 + 1).unwrap();
        assert_eq!(read(&path).unwrap_err().to_string(), "it is over 25 MiB");
        assert_eq!(
            read(folder.path()).unwrap_err().to_string(),
            "it is not a file"
        );
    }
}
