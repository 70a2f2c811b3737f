//! The proxy's own connections: to an address that it has checked, or through the user's proxy.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use oda_core::{Destination, is_local_address};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::Variables;

/// For one address, and for a whole connection with its handshakes.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

pub type Body = BoxBody<Bytes, hyper::Error>;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Says whether the user has named a local address, which a host's name has led to.
pub type IsNamed<'a> = &'a (dyn Fn(&Destination) -> bool + Sync);

pub struct Upstream {
    users_proxies: Matcher,
    tls: TlsConnector,
}

/// A connection that is ready for HTTP requests to one destination.
pub struct HttpConnection {
    pub sender: SendRequest<Body>,
    /// Set if it ends at the user's proxy, which needs whole URLs.
    pub users_proxy: Option<Intercept>,
}

impl Upstream {
    pub fn new(variables: &Variables, tls: Arc<ClientConfig>) -> Self {
        let setting = |name: &str| {
            let value = variables
                .get(name)
                .or_else(|| variables.get(&name.to_uppercase()));
            value.unwrap_or_default().to_string_lossy().into_owned()
        };
        let users_proxies = Matcher::builder()
            .all(setting("all_proxy"))
            .http(setting("http_proxy"))
            .https(setting("https_proxy"))
            .no(setting("no_proxy"))
            .build_lossy();
        Self {
            users_proxies,
            tls: tls.into(),
        }
    }

    fn users_proxy(&self, scheme: &str, destination: &Destination) -> Option<Intercept> {
        let uri: Uri = format!("{scheme}://{destination}").parse().ok()?;
        self.users_proxies
            .intercept(&uri)
            .filter(|_| !destination.is_local())
    }

    /// A stream of bytes to and from the destination.
    pub async fn tunnel(
        &self,
        destination: &Destination,
        is_named: IsNamed<'_>,
    ) -> io::Result<Box<dyn Stream>> {
        let connect = async {
            match self.users_proxy("https", destination) {
                Some(proxy) => self.tunnel_through(&proxy, destination).await,
                None => dial(destination, is_named).await,
            }
        };
        timeout(CONNECTION_TIMEOUT, connect).await?
    }

    /// With `tls`, the server's certificate is checked.
    pub async fn http(
        &self,
        destination: &Destination,
        tls: bool,
        is_named: IsNamed<'_>,
    ) -> io::Result<HttpConnection> {
        let users_proxy = self.users_proxy("http", destination).filter(|_| !tls);
        let connect = async {
            match &users_proxy {
                Some(proxy) => self.dial_users_proxy(proxy).await,
                None if tls => {
                    self.start_tls(destination, self.tunnel(destination, is_named).await?)
                        .await
                }
                None => dial(destination, is_named).await,
            }
        };
        let stream = timeout(CONNECTION_TIMEOUT, connect).await??;
        Ok(HttpConnection {
            sender: start_http(stream).await?,
            users_proxy,
        })
    }

    async fn start_tls(
        &self,
        destination: &Destination,
        stream: Box<dyn Stream>,
    ) -> io::Result<Box<dyn Stream>> {
        let name = ServerName::try_from(destination.name().to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(self.tls.connect(name, stream).await?))
    }

    async fn dial_users_proxy(&self, proxy: &Intercept) -> io::Result<Box<dyn Stream>> {
        let Some(address) = Destination::of_url(&proxy.uri().to_string()) else {
            return Err(io::Error::other(
                "the user's own proxy is not an HTTP proxy, which is the only kind that Oda can use",
            ));
        };
        let stream = dial(&address, &|_| true).await.map_err(|error| {
            io::Error::other(format!("the user's own proxy, {address}: {error}"))
        })?;
        if proxy.uri().scheme_str() == Some("https") {
            self.start_tls(&address, stream).await
        } else {
            Ok(stream)
        }
    }

    async fn tunnel_through(
        &self,
        proxy: &Intercept,
        destination: &Destination,
    ) -> io::Result<Box<dyn Stream>> {
        let mut sender = start_http(self.dial_users_proxy(proxy).await?).await?;
        let mut request =
            Request::connect(destination.to_string()).header(HOST, destination.to_string());
        if let Some(credentials) = proxy.basic_auth() {
            request = request.header(PROXY_AUTHORIZATION, HeaderValue::clone(credentials));
        }
        let request = request.body(Body::default()).map_err(io::Error::other)?;
        let response = sender
            .send_request(request)
            .await
            .map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!(
                "the user's own proxy answered {}",
                response.status()
            )));
        }
        Ok(Box::new(TokioIo::new(
            hyper::upgrade::on(response)
                .await
                .map_err(io::Error::other)?,
        )))
    }
}

/// The connection ends once its sender and the last response are dropped.
async fn start_http(stream: Box<dyn Stream>) -> io::Result<SendRequest<Body>> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

/// Resolves the name once, and connects to the very addresses that it has checked.
async fn dial(destination: &Destination, is_named: IsNamed<'_>) -> io::Result<Box<dyn Stream>> {
    let mut addresses: Vec<SocketAddr> = lookup_host((destination.name(), destination.port()))
        .await?
        .collect();
    // Many networks announce IPv6 and do not carry it.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let mut failure = io::Error::other("its name has no address");
    for address in addresses {
        if !may_dial(destination, address, is_named) {
            failure = io::Error::other(format!(
                "its name leads to the local address {address}, which must be allowed by itself"
            ));
            continue;
        }
        match timeout(ADDRESS_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                stream.set_nodelay(true)?;
                return Ok(Box::new(stream));
            }
            Ok(Err(error)) => failure = error,
            Err(elapsed) => failure = elapsed.into(),
        }
    }
    Err(failure)
}

fn may_dial(destination: &Destination, address: SocketAddr, is_named: IsNamed<'_>) -> bool {
    let literal = Destination::of_url(&format!("http://{address}"));
    !is_local_address(address.ip())
        || destination.is_local()
        || literal.is_some_and(|literal| is_named(&literal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_leads_to_a_local_address_is_dialled_only_if_that_address_was_named() {
        let public = Destination::new("docs.test", 80).unwrap();
        for local in [
            "127.0.0.1:80",
            "0.0.0.0:80",
            "169.254.0.7:80",
            "[::ffff:127.0.0.1]:80",
        ] {
            assert!(
                !may_dial(&public, local.parse().unwrap(), &|_| false),
                "{local}"
            );
            assert!(
                may_dial(&public, local.parse().unwrap(), &Destination::is_local),
                "{local}"
            );
        }
        assert!(may_dial(&public, "192.0.2.1:80".parse().unwrap(), &|_| {
            false
        }));
    }
}
