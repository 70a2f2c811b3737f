//! A refusal as an HTTP answer.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use oda_core::{Code, Refusal};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct ApiError {
    error: Refusal,
}

pub(crate) type ApiResult<T> = Result<T, ApiError>;

impl From<Refusal> for ApiError {
    fn from(error: Refusal) -> Self {
        Self { error }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = match self.error.code {
            Code::PromptEmpty
            | Code::PromptTimeZone
            | Code::QueueEmptyEdit
            | Code::GoalEmpty
            | Code::GoalBadOption
            | Code::ConfigInvalid
            | Code::RequestInvalid => StatusCode::BAD_REQUEST,
            Code::RequestUnauthorized => StatusCode::UNAUTHORIZED,
            Code::RequestForbidden => StatusCode::FORBIDDEN,
            Code::SessionNotFound | Code::RequestNotFound => StatusCode::NOT_FOUND,
            Code::PromptTooLarge | Code::RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::ModelFailed | Code::ModelNone => StatusCode::FAILED_DEPENDENCY,
            Code::SessionUnreadable | Code::Fault => StatusCode::INTERNAL_SERVER_ERROR,
            Code::ShuttingDown | Code::SessionBusy | Code::Shortage => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Code::SessionSaveFailed => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::CONFLICT,
        };
        (status, axum::Json(self)).into_response()
    }
}

pub(crate) async fn wrong_method() -> impl IntoResponse {
    let error = Refusal::invalid(
        "this route does not take that method; /api/openapi.json lists what it takes",
    );
    (StatusCode::METHOD_NOT_ALLOWED, ApiError::from(error))
}
