//! The route that describes the API.

use axum::Json;
use utoipa::openapi::OpenApi;

use super::table::routes;

routes!(document);

/// This document.
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, body = Object)))]
async fn document() -> Json<OpenApi> {
    Json(super::openapi())
}
