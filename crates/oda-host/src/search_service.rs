//! The `[search]` section of the config, and the search services that it can name.

use std::time::Duration;

use oda_core::text::{one_line, root_cause};
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 4 << 20;
const MAX_RESULTS: usize = 10;
const SNIPPET_BYTES: usize = 800;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchConfig {
    pub service: SearchService,
    pub url: Option<String>,
    pub api_key_env: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchService {
    /// That of the chat's model, if it has one.
    #[default]
    Provider,
    None,
    Searxng,
    Brave,
    Tavily,
}

impl SearchConfig {
    /// The usual address and key variable, if there are any.
    fn usual(&self) -> Option<(&'static str, &'static str)> {
        match self.service {
            SearchService::Brave => Some((
                "https://api.search.brave.com/res/v1/web/search",
                "BRAVE_API_KEY",
            )),
            SearchService::Tavily => Some(("https://api.tavily.com/search", "TAVILY_API_KEY")),
            SearchService::Provider | SearchService::None | SearchService::Searxng => None,
        }
    }

    pub(crate) fn names_service(&self) -> bool {
        !matches!(self.service, SearchService::Provider | SearchService::None)
    }

    fn address(&self) -> Result<Url, String> {
        let url = self
            .url
            .as_deref()
            .or(self.usual().map(|(url, _)| url))
            .and_then(|url| Url::parse(url).ok());
        let mut url = url
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or("[search] needs a `url` that starts with https:// or http://")?;
        if self.service == SearchService::Searxng && !url.path().ends_with("/search") {
            url.set_path(&format!("{}/search", url.path().trim_end_matches('/')));
        }
        Ok(url)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        match (
            self.names_service(),
            self.url.is_some() || self.api_key_env.is_some(),
        ) {
            (true, _) => self.address().map(drop),
            (false, true) => Err(
                "`url` and `api_key_env` under [search] need a `service`: searxng, brave or tavily"
                    .to_owned(),
            ),
            (false, false) => Ok(()),
        }
    }

    pub(crate) fn key_variable(&self) -> Option<&str> {
        self.api_key_env
            .as_deref()
            .or(self.usual().map(|(_, variable)| variable))
    }

    pub(crate) fn key(&self) -> Option<String> {
        std::env::var(self.key_variable()?)
            .ok()
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty())
    }

    pub(crate) async fn search(&self, query: &str) -> Result<String, String> {
        let failed = |error: reqwest::Error| {
            format!(
                "the search service failed: {}",
                root_cause(&error.without_url())
            )
        };
        let (mut url, key) = (self.address()?, self.key());
        if let (Some(variable), None) = (self.key_variable(), &key) {
            return Err(format!(
                "the search service needs a key in the variable {variable}, which is not set"
            ));
        }
        let client = oda_model::http_client(&url).map_err(failed)?;
        let key = key.unwrap_or_default();
        let (request, results, snippet) = match self.service {
            SearchService::Tavily => (
                client
                    .post(url)
                    .bearer_auth(key)
                    .json(&json!({ "query": query, "max_results": MAX_RESULTS })),
                "/results",
                "content",
            ),
            SearchService::Brave => {
                url.query_pairs_mut()
                    .append_pair("q", query)
                    .append_pair("text_decorations", "false");
                (
                    client.get(url).header("x-subscription-token", key),
                    "/web/results",
                    "description",
                )
            }
            _ => {
                url.query_pairs_mut()
                    .append_pair("q", query)
                    .append_pair("format", "json");
                (client.get(url), "/results", "content")
            }
        };
        let sent = request
            .header("accept", "application/json")
            .timeout(TIME_LIMIT)
            .send()
            .await;
        let (mut response, mut body) = (
            sent.and_then(reqwest::Response::error_for_status)
                .map_err(failed)?,
            Vec::new(),
        );
        while body.len() <= MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await.map_err(failed)?
        {
            body.extend(chunk);
        }
        let answer: Value = serde_json::from_slice(&body)
            .map_err(|_| "the search service's answer is not JSON of at most 4 MiB")?;
        let field = |result: &Value, name: &str| {
            one_line(result[name].as_str().unwrap_or_default(), SNIPPET_BYTES)
        };
        let results = answer
            .pointer(results)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .take(MAX_RESULTS);
        let lines: Vec<String> = results
            .map(|result| {
                format!(
                    "{}\n{}\n{}",
                    field(result, "title"),
                    field(result, "url"),
                    field(result, snippet)
                )
            })
            .collect();
        Ok(if lines.is_empty() {
            "No results.".to_owned()
        } else {
            lines.join("\n\n")
        })
    }
}
