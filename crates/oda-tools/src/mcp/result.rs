//! An MCP tool's answer, as a result within the same bounds as a command's.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oda_core::text::is_blank;
use oda_core::{CallStatus, Image, ToolResult};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::media::store_image;
use crate::output::Capture;
use crate::workspace::Workspace;

const MAX_IMAGES: usize = 8;

pub async fn convert(answer: CallToolResult, workspace: &Arc<Workspace>) -> ToolResult {
    let mut parts = Vec::new();
    let mut images = Vec::new();
    for block in answer.content {
        match block {
            ContentBlock::Text(text) => parts.push(text.text),
            ContentBlock::Image(image) if images.len() < MAX_IMAGES => {
                if let Some(stored) = store_base64_image(image.data, workspace.clone()).await {
                    parts.push("[An image]".to_owned());
                    images.push(stored);
                } else {
                    parts.push("[An image that could not be used]".to_owned());
                }
            }
            ContentBlock::Resource(embedded) => parts.push(match embedded.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => {
                    format!("[{uri}]\n{text}")
                }
                _ => "[A binary resource, left out]".to_owned(),
            }),
            ContentBlock::ResourceLink(link) => parts.push(format!("[A link to {}]", link.uri)),
            _ => parts.push("[Content that cannot be shown, left out]".to_owned()),
        }
    }
    if parts.is_empty()
        && let Some(content) = answer.structured_content
    {
        parts.push(content.to_string());
    }
    let mut capture = Capture::whole(workspace.clone());
    capture.push(parts.join("\n").as_bytes());
    capture.finish();
    let mut text = capture.into_text().await;
    if is_blank(&text) {
        text = "(no output)".to_owned();
    }
    let result = match answer.is_error {
        Some(true) if text.starts_with("Error") => ToolResult::new(CallStatus::Error, text),
        Some(true) => ToolResult::error(text),
        _ => ToolResult::ok(text),
    };
    ToolResult { images, ..result }
}

/// None if the image is not sound, or cannot be stored.
async fn store_base64_image(data: String, workspace: Arc<Workspace>) -> Option<Image> {
    let store = move || {
        let bytes = STANDARD.decode(data).ok()?;
        store_image(&bytes, &workspace).ok()?
    };
    crate::on_thread(store).await.ok()?
}
