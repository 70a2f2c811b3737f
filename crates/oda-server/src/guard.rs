//! Who may ask. The token keeps out other users of the machine; Host and Origin keep out other web pages.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use oda_core::{Code, Refusal};
use subtle::ConstantTimeEq;

use crate::App;
use crate::error::ApiError;

pub(crate) const MAX_BODY_BYTES: usize = 64 << 20;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' blob: data:; \
                      font-src 'self'; connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'";

pub(crate) fn too_large() -> Refusal {
    let message = format!(
        "a request holds at most {} MiB; send large files one message at a time",
        MAX_BODY_BYTES >> 20
    );
    Refusal::new(Code::RequestTooLarge, message)
}

pub(crate) fn is_api(path: &str) -> bool {
    path == "/api" || path.starts_with("/api/")
}

pub(crate) async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match check(&app, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => ApiError::from(refusal).into_response(),
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
        (
            HeaderName::from_static("cross-origin-resource-policy"),
            "same-origin",
        ),
    ] {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

fn check(app: &App, request: &Request) -> Result<(), Refusal> {
    let values = |name| {
        request
            .headers()
            .get_all(name)
            .iter()
            .map(HeaderValue::as_bytes)
    };
    let own_host = values(header::HOST).eq([app.authority.as_bytes()]);
    if !own_host
        || values(header::ORIGIN)
            .any(|origin| origin.strip_prefix(b"http://") != Some(app.authority.as_bytes()))
    {
        return Err(Refusal::new(
            Code::RequestForbidden,
            format!("Oda answers only its own page, at http://{}", app.authority),
        ));
    }
    let bearer = values(header::AUTHORIZATION)
        .next()
        .and_then(|value| value.split_at_checked("Bearer ".len()));
    let token = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "))
        .map(|(_, token)| token.trim_ascii());
    if is_api(request.uri().path())
        && !token.is_some_and(|token| token.ct_eq(app.token.as_bytes()).into())
    {
        let message = "send `Authorization: Bearer TOKEN`, with the token from the address that `oda web` prints";
        return Err(Refusal::new(Code::RequestUnauthorized, message));
    }
    let length = values(header::CONTENT_LENGTH)
        .next()
        .and_then(|length| str::from_utf8(length).ok()?.parse::<u64>().ok());
    if length.is_some_and(|length| length > MAX_BODY_BYTES as u64) {
        Err(too_large())
    } else {
        Ok(())
    }
}
