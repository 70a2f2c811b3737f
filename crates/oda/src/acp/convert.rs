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
        let words = match block {
            ContentBlock::Text(text) => text.text,
            ContentBlock::ResourceLink(link) => format!("@{}", place(&link.uri)),
            ContentBlock::Image(image) => {
                draft.uploads.push(Upload {
                    name: place(image.uri.as_deref().unwrap_or("image")),
                    media_type: Some(image.mime_type),
                    bytes: decode(&image.data)?,
                });
                String::new()
            }
            ContentBlock::Resource(embedded) => {
                let upload = embedded_file(embedded.resource)?;
                let mention = format!("@{}", upload.name);
                draft.uploads.push(upload);
                mention
            }
            _ => return Err(unsupported()),
        };
        let would_run_on = !words.starts_with(char::is_whitespace)
            && draft.text.ends_with(|c: char| !c.is_whitespace());
        if would_run_on && !words.is_empty() {
            draft
                .text
                .push(if is_text && after_text { '\n' } else { ' ' });
        }
        draft.text.push_str(&words);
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

fn embedded_file(resource: EmbeddedResourceResource) -> Result<Upload, Refusal> {
    match resource {
        EmbeddedResourceResource::TextResourceContents(file) => Ok(Upload {
            name: place(&file.uri),
            media_type: file.mime_type,
            bytes: file.text.into(),
        }),
        EmbeddedResourceResource::BlobResourceContents(file) => Ok(Upload {
            name: place(&file.uri),
            media_type: file.mime_type,
            bytes: decode(&file.blob)?,
        }),
        _ => Err(unsupported()),
    }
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
    if let Ok(url) = Url::parse(uri)
        && url.scheme() == "file"
        && let Ok(path) = url.to_file_path()
    {
        return match url.fragment() {
            Some(lines) => format!("{}#{lines}", path.display()),
            None => path.display().to_string(),
        };
    }
    uri.to_owned()
}

/// An editor's servers are not trusted, so their tools ask before they run.
pub fn mcp_servers(servers: Vec<McpServer>) -> Result<BTreeMap<String, McpConfig>, Refusal> {
    let mut configs = BTreeMap::new();
    for server in servers {
        let mut config = McpConfig::default();
        let name = match server {
            McpServer::Stdio(server) => {
                config.command = Some(server.command.to_string_lossy().into_owned());
                config.args = server.args;
                for variable in server.env {
                    config.env.insert(variable.name, variable.value);
                }
                server.name
            }
            McpServer::Http(server) => {
                config.url = Some(server.url);
                for header in server.headers {
                    config.headers.insert(header.name, header.value);
                }
                server.name
            }
            _ => {
                return Err(Refusal::invalid(
                    "an MCP server must use stdio or streamable HTTP, not SSE",
                ));
            }
        };
        configs.insert(name, config);
    }
    Ok(configs)
}
