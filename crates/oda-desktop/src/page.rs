//! The web view: it loads Oda's page, stays on it, and passes on what leaves it.

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;

use gtk::ApplicationWindow;
use gtk::prelude::GtkWindowExt;
use tao::platform::unix::WindowExtUnix;
use tao::window::Window;
use url::Url;
use webkit2gtk::{
    ContextMenuAction, ContextMenuExt, ContextMenuItemExt, NetworkProxyMode,
    WebProcessTerminationReason, WebViewExt, WebsiteDataManagerExt,
};
use wry::{
    NewWindowResponse, WebContext, WebView, WebViewBuilder, WebViewBuilderExtUnix, WebViewExtUnix,
};

use crate::links::{Destination, destination};
use crate::message::Message;
use crate::notifier::Notifier;
use crate::{Failure, dialogs, downloads, files, keys};

/// `url` holds the token, which reaches WebKit's processes over their own sockets.
pub fn open(window: &Window, storage: &Path, url: &str) -> Result<WebView, Failure> {
    let own = Url::parse(url)?.origin();
    let (frame, container) = (
        window.gtk_window(),
        window
            .default_vbox()
            .ok_or("the window has no room for a page")?,
    );
    let notifier = Notifier::new(frame);
    let stays = {
        let (own, frame) = (own.clone(), frame.clone());
        move |address: String| match destination(&own, &address) {
            Destination::Own => true,
            Destination::Outside(url) => {
                open_outside(&frame, &url);
                false
            }
            Destination::Refused => false,
        }
    };
    let built = Rc::new(OnceCell::new());
    let mut context = WebContext::new(Some(storage.to_owned()));
    let page = with_downloads(
        WebViewBuilder::new_with_web_context(&mut context),
        frame,
        &notifier,
    )
    .with_navigation_handler(stays.clone())
    .with_new_window_req_handler(move |address, _| {
        stays(address);
        NewWindowResponse::Deny
    })
    .with_document_title_changed_handler({
        let frame = frame.clone();
        move |title| {
            let title = oda_host::strip_controls(&title);
            frame.set_title(if title.is_empty() { "Oda" } else { &title });
        }
    })
    .with_drag_drop_handler({
        let (frame, built) = (frame.clone(), built.clone());
        move |event| {
            built
                .get()
                .is_some_and(|view| files::drag(&frame, view, event))
        }
    })
    .with_ipc_handler(move |request| {
        match Message::read(&own, &request.uri().to_string(), request.body()) {
            Some(Message::Notify { title, body }) => notifier.show(title, body),
            None => {}
        }
    })
    .build_gtk(container)?;

    let view = built.get_or_init(|| page.webview());
    // Requests hold the token, so they must not reach a proxy, whatever the system's settings say of loopback.
    let network = view
        .website_data_manager()
        .ok_or("the web view has no network settings")?;
    network.set_network_proxy_settings(NetworkProxyMode::NoProxy, None);
    keys::bind(frame, view);
    view.connect_context_menu(|_, menu, _, _| {
        menu.items()
            .iter()
            .filter(|item| is_for_browsers(item.stock_action()))
            .for_each(|item| menu.remove(item));
        false
    });
    let frame = frame.clone();
    view.connect_web_process_terminated(move |view, reason| {
        if reason != WebProcessTerminationReason::TerminatedByApi {
            let view = view.clone();
            dialogs::offer_reload(&frame, move || view.reload());
        }
    });
    page.load_url(url)?;
    Ok(page)
}

/// Left to end by itself, the page's process can hang and then abort. Drafts are with another process, which saves them.
pub fn close(page: WebView) {
    page.webview().terminate_web_process();
}

fn open_outside(frame: &ApplicationWindow, url: &Url) {
    if let Err(error) = open::that_detached(url.as_str()) {
        let detail = format!(
            "No program could be started for it: {error}. Right-click the link to copy it."
        );
        dialogs::report(frame, "The link was not opened", &detail);
    }
}

fn with_downloads<'a>(
    builder: WebViewBuilder<'a>,
    frame: &ApplicationWindow,
    notifier: &Notifier,
) -> WebViewBuilder<'a> {
    let (frame, notifier) = (frame.clone(), notifier.clone());
    builder
        .with_download_started_handler(|_, path| {
            downloads::place(path).map(|place| *path = place).is_ok()
        })
        .with_download_completed_handler(move |_, saved, _| match saved {
            Some(path) => notifier.show("Saved".to_owned(), path.display().to_string()),
            None => {
                let detail = "Check that your folder for downloads can be written to and has room.";
                dialogs::report(&frame, "The file was not saved", detail);
            }
        })
}

/// These would do nothing here, or would fetch an outside address into the window's own storage.
fn is_for_browsers(action: ContextMenuAction) -> bool {
    use ContextMenuAction::{DownloadLinkToDisk, OpenImageInNewWindow, OpenLinkInNewWindow};
    matches!(
        action,
        DownloadLinkToDisk | OpenImageInNewWindow | OpenLinkInNewWindow
    )
}
