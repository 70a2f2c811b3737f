//! Oda's HTTP API and its page. It forwards to the host and holds no rule of its own, apart from who may ask.

mod discovery;
mod error;
mod extract;
mod guard;
mod page;
mod routes;

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use oda_core::Refusal;
use oda_host::Host;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use discovery::running_port;
pub use routes::openapi;

/// The same port each time keeps the page's address, and with it the browser's drafts and settings.
pub const DEFAULT_PORT: u16 = *oda_host::PAGE_PORTS.start();
/// How long answers that are under way get to finish when the server ends.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);

pub(crate) struct App {
    host: Host,
    /// The folder that Oda was started in.
    cwd: PathBuf,
    /// `127.0.0.1:PORT`.
    authority: String,
    token: String,
    /// Cancelled once the host has shut down. It ends the event streams and the listener.
    shutdown: CancellationToken,
}

pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    port: u16,
    port_file: Option<discovery::PortFile>,
}

impl Server {
    /// Listens on loopback. Without a port it takes the default, or any free one if that is in use.
    pub async fn bind(host: Host, cwd: PathBuf, port: Option<u16>) -> Result<Self, Refusal> {
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let listener = match listen(port.unwrap_or(DEFAULT_PORT)).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse && port.is_none() => listen(0).await,
            listening => listening,
        };
        let cannot_listen = |error: std::io::Error| {
            Refusal::invalid(format!(
                "cannot listen on that port: {error}; choose another with --port, or 0 for any"
            ))
        };
        let listener = listener.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let token = host.paths().token()?;
        let app = Arc::new(App {
            host,
            cwd,
            authority: address.to_string(),
            token,
            shutdown: CancellationToken::new(),
        });
        Ok(Self {
            app,
            listener,
            port: address.port(),
            port_file: None,
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Holds the token, so it must not be put on a command line.
    pub fn url(&self) -> String {
        format!("http://{}/#token={}", self.app.authority, self.app.token)
    }

    /// A private file that leads to [`url`](Self::url), for a browser's command line.
    pub fn launch_file(&self) -> std::io::Result<PathBuf> {
        let page = format!(include_str!("launch.html"), url = self.url());
        self.app.host.paths().write_private("open.html", &page)
    }

    /// Lets `oda chat` find and join this server for as long as it runs.
    pub fn publish_port(&mut self) {
        self.port_file = discovery::PortFile::create(self.app.host.paths(), self.port).ok();
    }

    /// Serves until `end`, and then shuts the host down.
    pub async fn serve(self, end: impl Future<Output = ()>) {
        let Self {
            app,
            listener,
            port_file,
            ..
        } = self;
        let router = routes::router()
            .fallback(page::serve)
            .method_not_allowed_fallback(error::wrong_method)
            .layer(DefaultBodyLimit::max(guard::MAX_BODY_BYTES))
            .layer(axum::middleware::from_fn_with_state(
                app.clone(),
                guard::guard,
            ))
            .with_state(app.clone());
        let listener = listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        let serving = tokio::spawn(
            axum::serve(listener, router)
                .with_graceful_shutdown(app.shutdown.clone().cancelled_owned())
                .into_future(),
        );
        end.await;
        drop(port_file);
        app.host.shut_down().await;
        app.shutdown.cancel();
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, serving).await;
    }
}
