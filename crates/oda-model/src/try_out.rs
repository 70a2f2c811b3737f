//! Trying out what a user has entered: an address, a key and a model.

use std::sync::Arc;

use oda_core::{Cause, Refusal, RequestPrefix, ToolSpec};
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use crate::conversation::send_test_request;
use crate::http::Endpoint;
use crate::preset::GGUF;
use crate::provider::{Provider, base_url};
use crate::ranking::{Listed, remote_ids};
use crate::setup::ranked_models;
use crate::{Model, ProviderConfig, Providers, gguf, keys};

/// The name of the first server that the user adds without naming it. The next is `custom-2`.
const CUSTOM: &str = "custom";
/// Where servers keep their API, below the address that people know them by.
const API_PATHS: [&str; 3] = ["/v1", "/api/v1", "/openai/v1"];

/// What a user entered. A saved key, or one in the environment, goes only to its provider's own base URL.
#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    /// Leave it empty for a server of the user's own. That gets a new name, unless its address is known.
    #[serde(default)]
    pub provider: String,
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub model: Option<String>,
    /// Saves the provider and its key, and leaves the default model as it is.
    #[serde(default)]
    pub keep_default: bool,
}

/// A choice that works.
#[derive(Debug)]
pub struct Tried {
    pub provider: String,
    /// As it was found to work, if one was entered.
    pub base_url: Option<String>,
    pub models: Vec<String>,
    pub remote_models: Vec<String>,
}

fn non_blank(field: &Option<String>) -> Option<&str> {
    field
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

fn with_path(url: &Url, path: &str) -> Url {
    let mut longer = url.clone();
    longer.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
    longer
}

/// The entered address, and then those that may have been meant.
fn meant_by(url: &Url) -> Vec<Url> {
    let paths = API_PATHS.iter().filter(|_| !url.path().ends_with("/v1"));
    std::iter::once(url.clone())
        .chain(paths.map(|path| with_path(url, path)))
        .collect()
}

impl Providers {
    /// Lists the provider's models. With a model it also makes a tiny request, with a tool, as a chat would.
    pub async fn try_out(&self, choice: &Choice) -> Result<Tried, Refusal> {
        let id = non_blank(&choice.model);
        let entered = non_blank(&choice.base_url).map(base_url).transpose();
        let entered = entered.map_err(|cause| Refusal::invalid(cause).because(Cause::Address))?;
        let name = match (choice.provider.trim(), &entered) {
            ("", Some(url)) => self.name_for(url),
            (name, _) => name.to_owned(),
        };
        let (provider, endpoint) = match &entered {
            Some(url) => self.find_api(&name, url, choice).await?,
            None if name.eq_ignore_ascii_case(GGUF) => return self.try_gguf(id).await,
            None => {
                let provider = self.provider(&name)?.clone();
                let key = self.key_for(&provider, choice, true).await?;
                let endpoint = self.choose_endpoint(&provider, key).await?;
                (provider, endpoint)
            }
        };
        let mut models = ranked_models(&provider, &endpoint).await;
        let base_url = entered.map(|_| endpoint.base.as_str().trim_end_matches('/').to_owned());
        if let Some(id) = id {
            test(&Model::new(&provider, endpoint, id, &self.catalog, &|_| {}).await).await?;
            // Some servers answer requests but list nothing.
            models = models.or_else(|_| Ok(vec![Listed::named(id)]));
        }
        let models = models?;
        Ok(Tried {
            provider: provider.name,
            base_url,
            remote_models: remote_ids(&models),
            models: models.into_iter().map(|model| model.id).collect(),
        })
    }

    /// Refuses a model that its provider neither lists nor knows. One that cannot be asked now passes.
    pub async fn check_known(&self, name: &str) -> Result<(), Refusal> {
        self.check(Some(name))?;
        let (provider, id) = self.parse(name)?;
        if provider.name == GGUF {
            return Ok(());
        }
        let endpoint = self
            .choose_endpoint(provider, self.key(provider).await?)
            .await?;
        let is_unlisted = ranked_models(provider, &endpoint)
            .await
            .is_ok_and(|models| models.iter().all(|model| model.id != id));
        // A list leaves out aliases, so only the provider can tell.
        if is_unlisted
            && let Err(refusal) =
                test(&Model::new(provider, endpoint, id, &self.catalog, &|_| {}).await).await
            && refusal.cause == Some(Cause::Model)
        {
            return Err(refusal);
        }
        Ok(())
    }

    async fn try_gguf(&self, id: Option<&str>) -> Result<Tried, Refusal> {
        // A download takes minutes, so it is left to the first message, which shows its progress.
        if let Some(id) = id
            && let gguf::Source::File(_) = gguf::Source::parse(id, &self.environment)?
        {
            test(&*self.open_model(self.provider(GGUF)?, id, &|_| {}).await?).await?;
        }
        Ok(Tried {
            provider: GGUF.to_owned(),
            base_url: None,
            models: self.gguf_models()?,
            remote_models: Vec::new(),
        })
    }

    fn name_for(&self, url: &Url) -> String {
        let meant = meant_by(url);
        let is_there = |provider: &&Provider| {
            provider.configured && provider.addresses.iter().any(|own| meant.contains(own))
        };
        if let Some(known) = self.all.iter().find(is_there) {
            return known.name.clone();
        }
        let names = std::iter::once(CUSTOM.to_owned())
            .chain((2..).map(|number| format!("{CUSTOM}-{number}")));
        names
            .into_iter()
            .find(|name| self.provider(name).is_err())
            .unwrap_or_default()
    }

    /// The first address that lists models, else the first that asks for a key, else the one that was entered.
    async fn find_api(
        &self,
        name: &str,
        url: &Url,
        choice: &Choice,
    ) -> Result<(Provider, Endpoint), Refusal> {
        let known = self.provider(name).ok();
        let meant = meant_by(url);
        let is_known = |url: &&Url| {
            known.is_some_and(|known| {
                known.addresses.contains(url)
                    || known
                        .preset
                        .is_some_and(|preset| preset.has_address(url.as_str()))
            })
        };
        if let Some(own) = meant.iter().find(is_known) {
            return self.at_address(name, own, choice).await;
        }
        let mut wants_key = None;
        for url in &meant {
            let (provider, endpoint) = self.at_address(name, url, choice).await?;
            match crate::probe::models(&endpoint).await {
                Ok(_) => return Ok((provider, endpoint)),
                Err(fault) if fault.cause() == Some(Cause::Key) => {
                    wants_key = wants_key.or(Some((provider, endpoint)))
                }
                // Nothing answers there, so no other path will.
                Err(fault)
                    if fault.status.is_none() && fault.kind != oda_core::ModelErrorKind::Final =>
                {
                    return Err(endpoint.refusal(fault));
                }
                Err(_) => {}
            }
        }
        match wants_key {
            Some(found) => Ok(found),
            None => self.at_address(name, url, choice).await,
        }
    }

    async fn at_address(
        &self,
        name: &str,
        url: &Url,
        choice: &Choice,
    ) -> Result<(Provider, Endpoint), Refusal> {
        let known = self.provider(name).ok();
        // A preset that lacks only its address has not had another.
        let is_own = known.is_some_and(|known| {
            known.addresses.contains(url)
                || (known.addresses.is_empty()
                    && known
                        .preset
                        .is_some_and(|preset| preset.has_address(url.as_str())))
        });
        let mut section = known.map_or_else(ProviderConfig::default, |known| known.config.clone());
        section.base_url = Some(url.to_string());
        let mut provider = Provider::new(
            name,
            known.and_then(|known| known.preset),
            Some(section),
            &self.environment,
        )?;
        if !is_own {
            if non_blank(&choice.model).is_some() {
                self.check_new_address(&provider, non_blank(&choice.key).is_some())?;
            }
            provider.headers.clear();
        }
        let key = self.key_for(&provider, choice, is_own).await?;
        let endpoint = self.endpoint(&provider, url, key)?;
        Ok((provider, endpoint))
    }

    async fn key_for(
        &self,
        provider: &Provider,
        choice: &Choice,
        is_own_address: bool,
    ) -> Result<Option<String>, Refusal> {
        match non_blank(&choice.key) {
            Some(key) => keys::clean(key, "what was given")
                .map(Some)
                .map_err(|refusal| refusal.because(Cause::Key)),
            None if is_own_address => self.key(provider).await,
            None => Ok(None),
        }
    }

    /// A choice with a model gets saved, and from then on the provider's own key would go to the new address.
    fn check_new_address(&self, provider: &Provider, brings_key: bool) -> Result<(), Refusal> {
        let is_set = provider
            .key_variable
            .as_ref()
            .is_some_and(|name| self.environment.variable(name).is_some());
        if is_set
            || !provider.headers.is_empty()
            || (!brings_key && !matches!(self.locate_key(provider), Ok(None)))
        {
            let message = format!(
                "the key for {} is meant for its own address; add this one as another server",
                provider.name
            );
            return Err(Refusal::invalid(message).because(Cause::Address));
        }
        Ok(())
    }
}

async fn test(model: &Model) -> Result<(), Refusal> {
    let tool = ToolSpec {
        name: "note".into(),
        description: "Unused.".into(),
        parameters: json!({"type": "object", "properties": {"text": {"type": "string"}}}),
        read_only: true,
    };
    let prefix = Arc::new(RequestPrefix {
        system: String::new(),
        tools: vec![tool],
    });
    let reasoning = crate::effort::Reasoning::Asked(None);
    send_test_request(model, prefix, reasoning)
        .await
        .map_err(|fault| model.endpoint.refusal(fault))
}
