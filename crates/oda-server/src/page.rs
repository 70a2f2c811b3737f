//! The web page, which is built into the binary already compressed.

use std::io::Read;

use axum::http::{HeaderMap, Method, Uri, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};
use oda_core::{Code, Refusal};

use crate::error::Answer;
use crate::guard::is_api;

static PAGE: Dir = include_dir!("$OUT_DIR/page");

/// Every address that is not a file's gets the page itself, which then shows the chat that it names.
pub(crate) async fn serve(method: Method, uri: Uri, headers: HeaderMap) -> Answer<Response> {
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
    let file = PAGE
        .get_file(path)
        .or_else(|| PAGE.get_file("index.html").filter(|_| !is_asset))
        .ok_or_else(missing)?;
    let common = [
        (header::CONTENT_TYPE, media_type(file.path())),
        // An asset's name holds its hash.
        (
            header::CACHE_CONTROL,
            if is_asset {
                "max-age=31536000, immutable"
            } else {
                "no-cache"
            },
        ),
        (header::VARY, "accept-encoding"),
    ];
    if headers
        .get(header::ACCEPT_ENCODING)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|value| value.contains("gzip"))
    {
        return Ok((
            common,
            [(header::CONTENT_ENCODING, "gzip")],
            file.contents(),
        )
            .into_response());
    }
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(file.contents())
        .read_to_end(&mut plain)
        .map_err(|_| missing())?;
    Ok((common, plain).into_response())
}

fn media_type(path: &std::path::Path) -> &'static str {
    mime_guess::from_path(path)
        .first_raw()
        .unwrap_or("application/octet-stream")
}

/// In a debug build, `ODA_WEB_DIR` serves the page from a folder, so that working on it needs no Rust build.
fn from_disk(path: &str) -> Option<Response> {
    let folder = std::path::PathBuf::from(
        std::env::var_os("ODA_WEB_DIR").filter(|_| cfg!(debug_assertions))?,
    );
    let file = Some(folder.join(path))
        .filter(|file| file.is_file() && !path.contains(".."))
        .unwrap_or_else(|| folder.join("index.html"));
    Some(
        (
            [(header::CONTENT_TYPE, media_type(&file))],
            std::fs::read(&file).ok()?,
        )
            .into_response(),
    )
}
