//! The web page, which is built into the binary already compressed.

use std::io::Read;

use axum::http::{HeaderMap, Method, Uri, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};
use oda_core::{Code, Refusal};

use crate::error::ApiResult;
use crate::guard::is_api;

static PAGE: Dir = include_dir!("$OUT_DIR/page");

/// Every address that is not a file's gets the page itself, which then shows the chat that it names.
pub(crate) async fn serve(method: Method, uri: Uri, headers: HeaderMap) -> ApiResult<Response> {
    let missing = || {
        Refusal::new(
            Code::RequestNotFound,
            "there is no such route; /api/openapi.json lists them",
        )
    };
    let path = uri.path().trim_start_matches('/');
    if is_api(uri.path()) || !matches!(method, Method::GET | Method::HEAD) {
        return Err(missing().into());
    }
    if let Some(response) = from_disk(path) {
        return Ok(response);
    }
    let is_asset = path.starts_with("assets/");
    let file = match PAGE.get_file(path) {
        Some(file) => file,
        None if is_asset => return Err(missing().into()),
        None => PAGE.get_file("index.html").ok_or_else(missing)?,
    };
    // An asset's name holds its hash, so a browser may keep it for ever.
    let cache_control = if is_asset {
        "max-age=31536000, immutable"
    } else {
        "no-cache"
    };
    let common = [
        (header::CONTENT_TYPE, media_type(file.path())),
        (header::CACHE_CONTROL, cache_control),
        (header::VARY, "accept-encoding"),
    ];
    if accepts_gzip(&headers) {
        let encoding = [(header::CONTENT_ENCODING, "gzip")];
        return Ok((common, encoding, file.contents()).into_response());
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(file.contents())
        .read_to_end(&mut plain)
        .map_err(|_| missing())?;
    Ok((common, plain).into_response())
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let Some(value) = headers.get(header::ACCEPT_ENCODING) else {
        return false;
    };
    value.to_str().is_ok_and(|value| value.contains("gzip"))
}

fn media_type(path: &std::path::Path) -> &'static str {
    mime_guess::from_path(path)
        .first_raw()
        .unwrap_or("application/octet-stream")
}

/// In a debug build, `ODA_WEB_DIR` serves the page from a folder, so that working on it needs no Rust build.
fn from_disk(path: &str) -> Option<Response> {
    if !cfg!(debug_assertions) {
        return None;
    }
    let folder = std::path::PathBuf::from(std::env::var_os("ODA_WEB_DIR")?);
    let mut file = folder.join(path);
    if !file.is_file() || path.contains("..") {
        file = folder.join("index.html");
    }
    let content = std::fs::read(&file).ok()?;
    let headers = [(header::CONTENT_TYPE, media_type(&file))];
    Some((headers, content).into_response())
}
