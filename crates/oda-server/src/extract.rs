//! Reading a request, with every rejection in the API's own error form.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use oda_core::text::shorten;
use oda_core::{ChatId, Refusal};
use oda_host::ChatHandle;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::App;
use crate::error::{ApiError, ApiResult};
use crate::guard::too_large;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

fn invalid(cause: impl std::fmt::Display) -> ApiError {
    Refusal::invalid(shorten(&cause.to_string(), 500)).into()
}

/// A JSON body. None at all counts as `{}`.
pub(crate) struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let bytes = match Bytes::from_request(request, state).await {
            Ok(bytes) => bytes,
            Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
                return Err(too_large().into());
            }
            Err(rejection) => return Err(invalid(rejection.body_text())),
        };
        let json = bytes
            .strip_prefix(BYTE_ORDER_MARK)
            .unwrap_or(&bytes)
            .trim_ascii();
        let body = serde_json::from_slice(if json.is_empty() { b"{}" } else { json });
        body.map(Self).map_err(|error| {
            invalid(format!(
                "the body is not the JSON that this route takes: {error}"
            ))
        })
    }
}

pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        axum::extract::Query::try_from_uri(&parts.uri)
            .map(|query| Self(query.0))
            .map_err(|rejection| invalid(rejection.body_text()))
    }
}

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0))
            .map_err(|rejection| invalid(rejection.body_text()))
    }
}

/// The chat that the route's `{id}` names, opened.
pub(crate) struct Chat(pub ChatHandle);

impl FromRequestParts<Arc<App>> for Chat {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> ApiResult<Self> {
        #[derive(Deserialize)]
        struct ChatParams {
            id: ChatId,
        }
        let Path(ChatParams { id }) = Path::from_request_parts(parts, app).await?;
        Ok(Self(app.host.chat(&id).await?))
    }
}
