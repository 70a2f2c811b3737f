//! The first run: listing what can be reached, and finding a model when none is named.

use futures_util::future::join_all;
use oda_core::{Code, Refusal};
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::Endpoint;
use crate::preset::{GGUF, PRESETS};
use crate::provider::Provider;
use crate::ranking::{Listed, rank, remote_ids};
use crate::{Providers, gguf, probe};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub provider: String,
    pub label: String,
    /// It runs on this computer.
    pub local: bool,
    /// The user has a section for it in the configuration.
    pub configured: bool,
    /// Its base URL, without the query. Null if it has none yet.
    pub address: Option<String>,
    /// For a provider whose address differs by account: that address, with `{}` for the part that differs.
    pub address_form: Option<String>,
    pub needs_key: bool,
    pub key_variable: Option<String>,
    pub ready: bool,
    /// Ids without the provider. The first is the one that Oda would choose.
    pub models: Vec<String>,
    /// Those of `models` that a local server passes on to a remote one.
    pub remote_models: Vec<String>,
    /// Why it is not ready, and the way out.
    pub problem: Option<String>,
}

/// The best default comes first.
pub(crate) async fn ranked_models(
    provider: &Provider,
    endpoint: &Endpoint,
) -> Result<Vec<Listed>, Refusal> {
    let (prefers, usual) = provider.preset.map_or((&[][..], &[][..]), |preset| {
        (preset.prefers, preset.usual_models)
    });
    match probe::models(endpoint).await {
        Ok(models) => Ok(rank(models, prefers, provider.key_variable.is_none())),
        Err(fault) if matches!(fault.status, Some(404 | 405)) && !usual.is_empty() => {
            Ok(usual.iter().map(|id| Listed::named(id)).collect())
        }
        Err(fault) => Err(endpoint.refusal(fault)),
    }
}

impl Providers {
    /// One entry for every preset and section, ready or not. All are asked side by side.
    pub async fn list(&self) -> Vec<Listing> {
        join_all(self.all.iter().map(|provider| self.listing(provider))).await
    }

    async fn listing(&self, provider: &Provider) -> Listing {
        let (models, problem) = match self.models_of(provider).await {
            Ok(models) => (models, None),
            Err(refusal) => (Vec::new(), Some(refusal.message)),
        };
        Listing {
            provider: provider.name.clone(),
            label: provider.label().to_owned(),
            local: provider.is_local(),
            needs_key: provider.key_variable.is_some(),
            key_variable: provider.key_variable.clone(),
            configured: provider.configured,
            address: provider.addresses.first().map(crate::http::without_query),
            address_form: provider
                .preset
                .filter(|preset| !preset.address_variables.is_empty())
                .and_then(|preset| preset.addresses.first())
                .map(|&form| {
                    if form.starts_with("{}") {
                        format!("https://{form}")
                    } else {
                        form.to_owned()
                    }
                }),
            ready: problem.is_none(),
            remote_models: remote_ids(&models),
            models: models.into_iter().map(|model| model.id).collect(),
            problem,
        }
    }

    /// Never an empty list.
    async fn models_of(&self, provider: &Provider) -> Result<Vec<Listed>, Refusal> {
        if provider.name == GGUF {
            return Ok(self
                .gguf_models()?
                .iter()
                .map(|id| Listed::named(id))
                .collect());
        }
        let key = self.key(provider).await?;
        let endpoint = self.choose_endpoint(provider, key).await?;
        let models = ranked_models(provider, &endpoint).await?;
        if models.is_empty() {
            let message = format!(
                "{} lists no model to chat with; download or load one there",
                provider.label()
            );
            return Err(Refusal::new(Code::ModelNone, message));
        }
        Ok(models)
    }

    async fn default_of(&self, provider: &Provider) -> Result<String, Refusal> {
        let best = self
            .models_of(provider)
            .await?
            .into_iter()
            .find(Listed::can_be_default);
        best.map(|model| model.id).ok_or_else(|| {
let message = format!("{} has no model that runs there and can call tools; download one, or name the model to use", provider.label());
Refusal::new(Code::ModelNone, message)
})
    }

    /// If it fails, the user is told: moving on would send their work somewhere that they did not expect.
    async fn first_with_key<'a>(
        &self,
        providers: Vec<&'a Provider>,
    ) -> Result<Option<(&'a Provider, String)>, Refusal> {
        for provider in providers {
            if !self.lacks_key(provider)? {
                return Ok(Some((provider, self.default_of(provider).await?)));
            }
        }
        Ok(None)
    }

    /// The name of the model that is used when none is named. Nothing is downloaded or loaded.
    pub async fn default_name(&self) -> Result<String, Refusal> {
        let (provider, id) = self.find_default_model().await?;
        Ok(format!("{}/{id}", provider.name))
    }

    /// The user's own sections count first, then a main preset with a key, a server that runs on this computer, and a secondary preset.
    pub(crate) async fn find_default_model(&self) -> Result<(&Provider, String), Refusal> {
        let (mut first, mut hosted, mut local, mut secondary) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for provider in &self.all {
            if provider.configured {
                first.push(provider);
            } else if provider.preset.is_some_and(|preset| preset.is_secondary) {
                secondary.push(provider);
            } else if provider.key_variable.is_some() {
                hosted.push(provider);
            } else if provider.name != GGUF {
                local.push(provider);
            }
        }
        first.extend(hosted);
        if let Some(found) = self.first_with_key(first).await? {
            return Ok(found);
        }
        let defaults = join_all(local.iter().map(|provider| self.default_of(provider))).await;
        let mut unfit = String::new();
        for (provider, default) in local.into_iter().zip(defaults) {
            match default {
                Ok(id) => return Ok((provider, id)),
                Err(refusal) if refusal.code == Code::ModelNone => {
                    unfit += &format!("{}. ", refusal.message)
                }
                Err(_) => {}
            }
        }
        if let Some(found) = self.first_with_key(secondary).await? {
            return Ok(found);
        }
        if gguf::program(&self.environment).is_ok() {
            return Ok((self.provider(GGUF)?, gguf::DEFAULT_MODEL.to_owned()));
        }
        let variables: Vec<&str> = PRESETS
            .iter()
            .filter(|preset| !preset.is_secondary)
            .filter_map(|preset| preset.key_variable)
            .collect();
        let message = format!(
            "no model was found. {unfit}Any one of these will do:\n\
             - With an account: save its key, or set one of {}.\n\
             - With a server of your own: start Ollama, LM Studio, llama.cpp or vLLM with a model.\n\
             - With neither: {}, and Oda downloads a model and runs it.",
            variables.join(", "),
            gguf::HOW_TO_INSTALL
        );
        Err(Refusal::new(Code::ModelNone, message))
    }
}
