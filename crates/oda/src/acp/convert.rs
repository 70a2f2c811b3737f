//! What an editor sends, in the engine's terms.

use std::collections::BTreeMap;

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource, McpServer};
use base64::prelude::{BASE64_STANDARD, Engine};
use oda_core::Refusal;
use oda_host::{Draft, McpConfig, Upload, local_time_zone};
use reqwest::Url;

/// A linked file is only named, so that reading it stays under the chat's permissions.
pub fn draft(blocks: Vec<ContentBlock>) -> Result<Draft, Refusal> {
    let mut draft = Draft {
        time_zone: local_time_zone(),
        ..Draft::default()
    };
    let mut after_text = false;
    for block in blocks {
        let is_text = matches!(block, ContentBlock::Text(_));
        let (words, file) = match block {
            ContentBlock::Text(text) => (text.text, None),
            ContentBlock::ResourceLink(link) => (format!("@{}", place(&link.uri)), None),
            ContentBlock::Image(image) => {
                let name = image
                    .uri
                    .as_deref()
                    .map_or_else(|| "image".to_owned(), place);
                (
                    String::new(),
                    Some((name, Some(image.mime_type), decode(&image.data)?)),
                )
            }
            ContentBlock::Resource(embedded) => {
                let (uri, media_type, bytes) = match embedded.resource {
                    EmbeddedResourceResource::TextResourceContents(file) => {
                        (file.uri, file.mime_type, file.text.into())
                    }
                    EmbeddedResourceResource::BlobResourceContents(file) => {
                        (file.uri, file.mime_type, decode(&file.blob)?)
                    }
                    _ => return Err(unsupported()),
                };
                (
                    format!("@{}", place(&uri)),
                    Some((place(&uri), media_type, bytes)),
                )
            }
            _ => return Err(unsupported()),
        };
        let touches = !words.starts_with(char::is_whitespace)
            && draft.text.ends_with(|c: char| !c.is_whitespace());
        if touches && !words.is_empty() {
            draft
                .text
                .push(if is_text && after_text { '\n' } else { ' ' });
        }
        draft.text.push_str(&words);
        draft
            .uploads
            .extend(file.map(|(name, media_type, bytes)| Upload {
                name,
                media_type,
                bytes,
            }));
        after_text = is_text;
    }
    // A goal takes no attachments, but the paths in its objective still lead to the files.
    if oda_core::GoalCommand::parse(&draft.text).is_some() {
        draft
            .uploads
            .retain(|upload| !std::path::Path::new(&upload.name).is_file());
    }
    Ok(draft)
}

fn unsupported() -> Refusal {
    Refusal::invalid("a prompt can hold text, images and files, but no audio")
}

fn decode(data: &str) -> Result<Vec<u8>, Refusal> {
    BASE64_STANDARD
        .decode(data)
        .map_err(|error| Refusal::invalid(format!("a file's data must be base64: {error}")))
}

/// A file's path, with the lines that a selection names. Any other address stays as it is.
fn place(uri: &str) -> String {
    let file = Url::parse(uri)
        .ok()
        .filter(|url| url.scheme() == "file")
        .and_then(|url| {
            let lines = url
                .fragment()
                .map(|lines| format!("#{lines}"))
                .unwrap_or_default();
            Some(format!("{}{lines}", url.to_file_path().ok()?.display()))
        });
    file.unwrap_or_else(|| uri.to_owned())
}

/// They are not trusted, so their tools ask before they run.
pub fn mcp_servers(servers: Vec<McpServer>) -> Result<BTreeMap<String, McpConfig>, Refusal> {
    let configs = servers.into_iter().map(|server| match server {
        McpServer::Stdio(server) => {
            let command = Some(server.command.to_string_lossy().into_owned());
            let env = server
                .env
                .into_iter()
                .map(|variable| (variable.name, variable.value))
                .collect();
            Ok((
                server.name,
                McpConfig {
                    command,
                    args: server.args,
                    env,
                    ..McpConfig::default()
                },
            ))
        }
        McpServer::Http(server) => {
            let headers = server
                .headers
                .into_iter()
                .map(|header| (header.name, header.value))
                .collect();
            Ok((
                server.name,
                McpConfig {
                    url: Some(server.url),
                    headers,
                    ..McpConfig::default()
                },
            ))
        }
        _ => Err(Refusal::invalid(
            "an MCP server must use stdio or streamable HTTP, not SSE",
        )),
    });
    configs.collect()
}
