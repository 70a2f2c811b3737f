//! An MCP tool's answer, as a result within the same bounds as a command's.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use oda_core::text::is_blank;
use oda_core::{CallStatus, ToolResult};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::media::store_image;
use crate::output::Capture;
use crate::workspace::Workspace;

const MAX_IMAGES: usize = 8;

pub async fn convert(answer: CallToolResult, workspace: &Arc<Workspace>) -> ToolResult {
    let (mut parts, mut images) = (Vec::new(), Vec::new());
    for block in answer.content {
        match block {
            ContentBlock::Text(text) => parts.push(text.text),
            ContentBlock::Image(image) if images.len() < MAX_IMAGES => {
                let workspace = workspace.clone();
                let store =
                    move || store_image(&STANDARD.decode(image.data).ok()?, &workspace).ok()?;
                let stored = crate::on_thread(store).await.ok().flatten();
                parts.push(
                    if stored.is_some() {
                        "[An image]"
                    } else {
                        "[An image that could not be used]"
                    }
                    .to_owned(),
                );
                images.extend(stored);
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
    if parts.is_empty() {
        parts.extend(answer.structured_content.map(|content| content.to_string()));
    }
    let mut capture = Capture::whole(workspace.clone());
    capture.push(parts.join("\n").as_bytes());
    capture.finish();
    let text = Some(capture.into_text().await)
        .filter(|text| !is_blank(text))
        .unwrap_or_else(|| "(no output)".into());
    let result = match answer.is_error {
        Some(true) if text.starts_with("Error") => ToolResult::new(CallStatus::Error, text),
        Some(true) => ToolResult::error(text),
        _ => ToolResult::ok(text),
    };
    ToolResult { images, ..result }
}
