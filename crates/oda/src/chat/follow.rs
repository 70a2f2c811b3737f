//! Follows one chat's events, across lost connections and from one server to the next.

use std::num::NonZeroUsize;
use std::time::Duration;

use oda_core::{ChatId, Code, Event, Page, Refusal};
use reqwest::Method;
use sse_core::{SseDecoder, SseEvent};
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use super::api::{self, Api, foreign, lost};
use super::dispatcher::AppNews;

/// The server sends a heartbeat every second.
const SILENCE: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_millis(250);
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(256 << 20).expect("it is not zero");

pub async fn page(api: &Api, chat: &ChatId) -> Result<Page, Refusal> {
    api.get(&format!("/sessions/{chat}/transcript?limit=200"))
        .await
}

/// Ends only when the chat is refused.
pub async fn follow(api: Api, chat: ChatId, mut cursor: String, news: Sender<AppNews>) {
    loop {
        match stream(&api, &chat, &mut cursor, &news).await {
            Ok(()) => {}
            Err(refusal) if refusal.code == Code::ShuttingDown => {
                let _ = news.send(AppNews::Lost).await;
                sleep(RETRY_AFTER).await;
            }
            Err(refusal) => {
                let _ = news.send(AppNews::Closed(refusal)).await;
                return;
            }
        }
    }
}

/// Returns without an error when it should be called again at once.
async fn stream(
    api: &Api,
    chat: &ChatId,
    cursor: &mut String,
    news: &Sender<AppNews>,
) -> Result<(), Refusal> {
    let request = api
        .request(Method::GET, &format!("/sessions/{chat}/events"))
        .await?;
    let mut response = api::answer(request.header("last-event-id", cursor.as_str())).await?;
    let mut decoder = SseDecoder::with_limit(MAX_EVENT_BYTES);
    loop {
        let chunk = timeout(SILENCE, response.chunk())
            .await
            .map_err(lost)?
            .map_err(lost)?;
        let mut chunk = chunk.ok_or_else(|| lost("it has ended"))?;
        while let Some(event) = decoder.next(&mut chunk) {
            let event = event
                .map_err(|error| Refusal::invalid(format!("cannot show this chat: {error}")))?;
            let SseEvent::Message(message) = event else {
                continue;
            };
            let event = serde_json::from_str(&message.data).map_err(foreign)?;
            if event == Event::Reset {
                let page = page(api, chat).await?;
                cursor.clone_from(&page.cursor);
                let _ = news.send(AppNews::Rewound(page)).await;
                return Ok(());
            }
            if let Some(id) = message.last_event_id {
                *cursor = id.to_string();
            }
            let _ = news.send(AppNews::Event(event)).await;
        }
    }
}
