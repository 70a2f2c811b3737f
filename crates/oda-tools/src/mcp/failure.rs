//! Why a server could not be spoken to. The library's own messages name its types, and leave out the cause.

use std::io;

use oda_core::text::root_cause;
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

#[derive(Debug)]
pub struct NeedsSignIn;

impl std::fmt::Display for NeedsSignIn {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("it needs a sign-in")
    }
}

impl std::error::Error for NeedsSignIn {}

impl NeedsSignIn {
    pub fn is_cause_of(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

pub fn of_greeting(error: ClientInitializeError) -> io::Error {
    match error {
        error if error.is_authorization_required() => io::Error::other(NeedsSignIn),
        ClientInitializeError::TransportError { error, .. } => of_transport(error),
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => of_greeting(*fallback),
        error => io::Error::other(error),
    }
}

pub fn of_request(error: ServiceError) -> io::Error {
    match error {
        error if error.is_authorization_required() => io::Error::other(NeedsSignIn),
        ServiceError::TransportSend(error) => of_transport(error),
        error => io::Error::other(error),
    }
}

fn of_transport(DynamicTransportError { error, .. }: DynamicTransportError) -> io::Error {
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) if error.is_connect() => {
            io::Error::other(format!(
                "it cannot be reached: {}. Check its url, and that it is running",
                root_cause(error)
            ))
        }
        Some(StreamableHttpError::Client(error)) => {
            io::Error::other(format!("its connection failed: {}", root_cause(error)))
        }
        _ => io::Error::other(error),
    }
}
