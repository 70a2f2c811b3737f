//! The route that describes the API.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::table::routes;

/// A test keeps it equal to [`openapi`](super::openapi), whose code is larger and so stays out of the program.
const DOCUMENT: &str = include_str!("../../../../web/openapi.json");

routes!(document);

/// This document.
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, body = Object)))]
async fn document() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], DOCUMENT)
}
