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
    let frame = window.gtk_window();
    let container = window
        .default_vbox()
        .ok_or("the window has no room for a page")?;
    let notifier = Notifier::new(frame);
    // Opens an outside address in the browser, and returns whether the web view may load the address itself.
    let navigate = {
        let own = own.clone();
        let frame = frame.clone();
        move |address: String| match destination(&own, &address) {
            Destination::Own => true,
            Destination::Outside(url) => {
                open_outside(&frame, &url);
                false
            }
            Destination::Refused => false,
        }
    };
    // The drag handler needs the view, which exists only once the handlers are set.
    let view_slot = Rc::new(OnceCell::new());
    let mut context = WebContext::new(Some(storage.to_owned()));
    let page = with_downloads(
        WebViewBuilder::new_with_web_context(&mut context),
        frame,
        &notifier,
    )
    .with_navigation_handler(navigate.clone())
    .with_new_window_req_handler(move |address, _| {
        navigate(address);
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
        let frame = frame.clone();
        let view_slot = view_slot.clone();
        move |event| {
            view_slot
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

    let view = view_slot.get_or_init(|| page.webview());
    // Requests hold the token, so they must not reach a proxy, whatever the system's settings say of loopback.
    let network = view
        .website_data_manager()
        .ok_or("the web view has no network settings")?;
    network.set_network_proxy_settings(NetworkProxyMode::NoProxy, None);
    keys::bind(frame, view);
    view.connect_context_menu(|_, menu, _, _| {
        for item in menu.items() {
            if is_for_browsers(item.stock_action()) {
                menu.remove(&item);
            }
        }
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
    let frame = frame.clone();
    let notifier = notifier.clone();
    builder
        .with_download_started_handler(|_, path| {
            let Ok(target) = downloads::target_path(path) else {
                return false;
            };
            *path = target;
            true
        })
        .with_download_completed_handler(move |_, saved, _| match saved {
            Some(path) => notifier.show("Saved".to_owned(), path.display().to_string()),
            None => {
                let detail = "Check that your folder for downloads can be written to and has room.";
                dialogs::report(&frame, "The file was not saved", detail);
            }
        })
}

/// Menu items that would do nothing here, or would fetch an outside address into the window's own storage.
fn is_for_browsers(action: ContextMenuAction) -> bool {
    use ContextMenuAction::{DownloadLinkToDisk, OpenImageInNewWindow, OpenLinkInNewWindow};
    matches!(
        action,
        DownloadLinkToDisk | OpenImageInNewWindow | OpenLinkInNewWindow
    )
}
