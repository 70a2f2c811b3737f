//! Reading chats: pages of the transcript, event streams, exports and stored files.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use oda_core::{ChatId, Code, Event, Hash, Page, Refusal, Report, Seq};
use oda_host::{Format, ListEvent};
use serde::{Deserialize, Serialize};
use tokio::io::DuplexStream;
use tokio_util::io::{ReaderStream, SyncIoBridge};
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::table::routes;
use crate::App;
use crate::error::ApiResult;
use crate::extract::{Chat, Path, Query};

/// Lets a page tell a lost server from a quiet one within two seconds.
const HEARTBEAT: Duration = Duration::from_secs(1);

routes!(transcript, events, list_events, report, export, file);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PageQuery {
    /// Only entries that began before this record. The default is the newest page.
    before: Option<Seq>,
    /// About how many entries: 100 by default, and at most 1,000. A page never splits a step.
    limit: Option<u32>,
}

/// A page of the transcript.
#[utoipa::path(get, path = "/sessions/{id}/transcript", params(("id" = ChatId, Path), PageQuery), responses((status = OK, body = Page)))]
async fn transcript(Chat(chat): Chat, Query(paging): Query<PageQuery>) -> ApiResult<Json<Page>> {
    let limit = paging.limit.unwrap_or(100) as usize;
    Ok(Json(chat.page(paging.before, limit).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ReportQuery {
    /// Only what has happened since the goal was set.
    #[serde(default)]
    goal: bool,
}

#[derive(Serialize, ToSchema)]
struct ReportAnswer {
    report: Report,
    /// The report in words, without its headline.
    lines: Vec<String>,
}

/// What the chat has done, changed, proved, been allowed and spent.
#[utoipa::path(get, path = "/sessions/{id}/report", params(("id" = ChatId, Path), ReportQuery), responses((status = OK, body = ReportAnswer)))]
async fn report(
    Chat(chat): Chat,
    Query(query): Query<ReportQuery>,
) -> ApiResult<Json<ReportAnswer>> {
    let report = chat.report(query.goal).await?;
    Ok(Json(ReportAnswer {
        lines: report.lines(),
        report,
    }))
}

pub(super) fn json_event(value: &impl Serialize) -> sse::Event {
    sse::Event::default().data(oda_host::json(value))
}

pub(super) fn event_stream(
    app: &App,
    events: impl Stream<Item = sse::Event> + Send + 'static,
) -> Response {
    // An empty SSE comment comes first, so that the response's headers are sent at once.
    let events = stream::iter([sse::Event::default().comment("")])
        .chain(events)
        .take_until(app.shutdown.clone().cancelled_owned());
    let screen = app.screens.add();
    Sse::new(events.map(move |event| {
        let _counted = &screen;
        Ok::<_, Infallible>(event)
    }))
    .keep_alive(KeepAlive::new().interval(HEARTBEAT))
    .into_response()
}

/// What happens in a chat, as server-sent events. Each is made only when the client is ready for it.
#[utoipa::path(
    get,
    path = "/sessions/{id}/events",
    params(
        ("id" = ChatId, Path),
        ("Last-Event-ID" = Option<String>, Header, description = "An event's id, a page's cursor, or 0 for the whole chat. The default is now."),
    ),
    responses((status = OK, content_type = "text/event-stream", body = Event))
)]
async fn events(app: State, Chat(chat): Chat, headers: HeaderMap) -> ApiResult<Response> {
    let after = match headers.get("last-event-id") {
        Some(id) if !id.is_empty() => Some(String::from_utf8_lossy(id.as_bytes()).parse()?),
        _ => None,
    };
    let follower = chat.follow(after).await?;
    // A refusal ends the stream. The client learns it when it connects again.
    let events = stream::unfold(follower, |mut follower| async {
        let (cursor, event) = follower.next().await.ok()?;
        let mut message = json_event(&event);
        if let Some(cursor) = cursor {
            message = message.id(cursor.to_string());
        }
        Some((message, follower))
    });
    Ok(event_stream(&app, events))
}

/// Changes to the list of chats, the work of other copies included, as server-sent events.
#[utoipa::path(get, path = "/events", responses((status = OK, content_type = "text/event-stream", body = ListEvent)))]
async fn list_events(app: State) -> Response {
    let events = stream::unfold(app.host.list_events(), |mut changes| async {
        let change = changes.recv().await.unwrap_or(ListEvent::Reset);
        Some((json_event(&change), changes))
    });
    let host = app.host.clone();
    event_stream(
        &app,
        events.take_until(async move { host.follow_other_engines().await }),
    )
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ExportQuery {
    format: Option<Format>,
}

/// The chat as a document.
#[utoipa::path(
    get,
    path = "/sessions/{id}/export",
    params(("id" = ChatId, Path), ExportQuery),
    responses((status = OK, content((String = "text/markdown"), (String = "text/html"), (String = "application/jsonl"), (String = "application/json"),  (String = "text/plain"))))
)]
async fn export(
    Chat(chat): Chat,
    Query(ExportQuery { format }): Query<ExportQuery>,
) -> ApiResult<Response> {
    chat.view().await?;
    let format = format.unwrap_or_default();
    let (media_type, extension) = match format {
        Format::Markdown => ("text/markdown", "md"),
        Format::Html => ("text/html", "html"),
        Format::Jsonl => ("application/jsonl", "jsonl"),
        Format::Text => ("text/plain", "txt"),
        Format::Atif => ("application/json", "json"),
    };
    let headers = [
        (header::CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"oda-{}.{extension}\"", chat.id()),
        ),
    ];
    let body = download(|out| async move { chat.export(format, out).await });
    Ok((headers, body).into_response())
}

/// A body of what `write` writes. A failure breaks the download, so that half is not taken for all.
pub(super) fn download<F>(write: impl FnOnce(SyncIoBridge<DuplexStream>) -> F) -> Body
where
    F: Future<Output = Result<std::io::Result<()>, Refusal>> + Send + 'static,
{
    let (writer, reader) = tokio::io::duplex(64 << 10);
    let writing = tokio::spawn(write(SyncIoBridge::new(writer)));
    let failure = stream::once(writing).filter_map(|written| async move {
        match written {
            Ok(Ok(Ok(()))) => None,
            _ => Some(Err(std::io::Error::other("the download failed"))),
        }
    });
    Body::from_stream(ReaderStream::new(reader).chain(failure))
}

#[derive(Deserialize)]
struct FileParams {
    hash: Hash,
}

/// A browser must never take such bytes for a page.
pub(super) const AS_DOWNLOAD: [(header::HeaderName, &str); 2] = [
    (header::CONTENT_TYPE, "application/octet-stream"),
    (header::CONTENT_DISPOSITION, "attachment"),
];

/// The bytes of one of the chat's attachments, images or long outputs.
#[utoipa::path(
    get,
    path = "/sessions/{id}/files/{hash}",
    params(("id" = ChatId, Path), ("hash" = Hash, Path)),
    responses((status = OK, content_type = "application/octet-stream"))
)]
async fn file(
    Chat(chat): Chat,
    Path(FileParams { hash }): Path<FileParams>,
) -> ApiResult<Response> {
    let file = tokio::fs::File::open(chat.file(&hash)).await;
    let file = file.map_err(|error| {
        Refusal::new(
            Code::RequestNotFound,
            format!("this chat has no such file: {error}"),
        )
    })?;

    let body = Body::from_stream(ReaderStream::with_capacity(file, 64 << 10));
    Ok((AS_DOWNLOAD, body).into_response())
}
