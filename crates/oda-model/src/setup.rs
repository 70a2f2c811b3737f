//! The first run: listing what can be reached, finding a model when none is named, and trying a choice out.

use std::sync::Arc;

use futures_util::future::join_all;
use oda_core::{Code, Message, Part, Refusal, Request, RequestPrefix, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::http::Endpoint;
use crate::preset::{GGUF, PRESETS, rank};
use crate::provider::{Provider, base_url};
use crate::{Conversation, Model, ProviderConfig, Providers, gguf, keys, probe};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    pub provider: String,
    pub label: String,
    /// It runs on this computer.
    pub local: bool,
    pub needs_key: bool,
    pub key_variable: Option<String>,
    pub ready: bool,
    /// Ids without the provider. The first is the one that Oda would choose.
    pub models: Vec<String>,
    /// Why it is not ready, and the way out.
    pub problem: Option<String>,
}

/// What a user entered. A saved key, or one in the environment, goes only to its provider's own base URL.
#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub provider: String,
    pub base_url: Option<String>,
    pub key: Option<String>,
    pub model: Option<String>,
}

fn non_blank(field: &Option<String>) -> Option<&str> {
    field
        .as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

async fn ranked_models(provider: &Provider, endpoint: &Endpoint) -> Result<Vec<String>, Refusal> {
    let ids = probe::model_ids(endpoint)
        .await
        .map_err(|fault| endpoint.refusal(fault))?;
    Ok(rank(
        ids,
        provider.preset.map_or(&[], |preset| preset.prefers),
    ))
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
            ready: problem.is_none(),
            models,
            problem,
        }
    }

    /// Never an empty list.
    async fn models_of(&self, provider: &Provider) -> Result<Vec<String>, Refusal> {
        if provider.name == GGUF {
            return self.gguf_models();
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

    /// The user's own sections count first, then a preset with a key, then a server that runs on this computer.
    pub(crate) async fn find_default_model(&self) -> Result<(&Provider, String), Refusal> {
        let mut configured = Vec::new();
        let mut hosted = Vec::new();
        let mut local = Vec::new();
        for provider in &self.all {
            if provider.configured {
                configured.push(provider);
            } else if provider.key_variable.is_some() {
                hosted.push(provider);
            } else if provider.name != GGUF {
                local.push(provider);
            }
        }
        // If one of these fails, the user is told: moving on would send their work somewhere that they did not expect.
        for provider in configured.into_iter().chain(hosted) {
            if !self.lacks_key(provider)? {
                return Ok((provider, self.models_of(provider).await?.remove(0)));
            }
        }
        let lists = join_all(local.iter().map(|provider| self.models_of(provider))).await;
        for (provider, list) in local.into_iter().zip(lists) {
            if let Ok(mut ids) = list {
                return Ok((provider, ids.remove(0)));
            }
        }
        if gguf::program(&self.environment).is_ok() {
            return Ok((self.provider(GGUF)?, gguf::DEFAULT_MODEL.to_owned()));
        }
        let variables: Vec<&str> = PRESETS
            .iter()
            .filter_map(|preset| preset.key_variable)
            .collect();
        let message = format!(
            "no model was found. Any one of these will do:\n\
             - With an account: run `oda setup` and paste a key, or set one of {}.\n\
             - With a server of your own: start Ollama, LM Studio, llama.cpp or vLLM with a model.\n\
             - With neither: {}, and Oda downloads a model and runs it.",
            variables.join(", "),
            gguf::HOW_TO_INSTALL
        );
        Err(Refusal::new(Code::ModelNone, message))
    }

    /// Returns the provider's model ids. With a model it also makes a tiny request, with a tool, as a chat would.
    pub async fn try_out(&self, choice: &Choice) -> Result<Vec<String>, Refusal> {
        let (provider, own_address) = self.chosen_provider(choice)?;
        if provider.name == GGUF {
            // A download takes minutes, so it is left to the first message, which shows its progress.
            if let Some(id) = non_blank(&choice.model)
                && let gguf::Source::File(_) = gguf::Source::parse(id, &self.environment)?
            {
                let model = self.open_model(&provider, id, &|_| {}).await?;
                self.send_test_request(&model).await?;
            }
            return self.gguf_models();
        }
        if !own_address && non_blank(&choice.model).is_some() {
            self.check_new_address(&provider, non_blank(&choice.key).is_some())?;
        }
        let key = match non_blank(&choice.key) {
            Some(key) => Some(keys::clean(key, "what was given")?),
            None if own_address => self.key(&provider).await?,
            None => None,
        };
        let endpoint = self.choose_endpoint(&provider, key).await?;
        let listed = ranked_models(&provider, &endpoint).await;
        let Some(id) = non_blank(&choice.model) else {
            return listed;
        };
        let model = Model::new(&provider, endpoint, id, &|_| {}).await;
        self.send_test_request(&model).await?;
        // Some servers answer requests but list nothing.
        Ok(listed.unwrap_or_else(|_| vec![id.to_owned()]))
    }

    /// The provider as the choice describes it, and whether the choice keeps to an address that it already had.
    fn chosen_provider(&self, choice: &Choice) -> Result<(Provider, bool), Refusal> {
        let Some(address) = non_blank(&choice.base_url) else {
            return Ok((self.provider(&choice.provider)?.clone(), true));
        };
        let url = base_url(address).map_err(Refusal::invalid)?;
        let known = self.provider(&choice.provider).ok();
        let mut section = match known {
            Some(known) => known.config.clone(),
            None => ProviderConfig::default(),
        };
        section.base_url = Some(address.to_owned());
        let preset = known.and_then(|known| known.preset);
        let provider = Provider::new(&choice.provider, preset, Some(section), &self.environment)?;
        let own_address = known.is_some_and(|known| known.addresses.contains(&url));
        Ok((provider, own_address))
    }

    /// A choice with a model gets saved, and from then on the provider's own key would go to the new address.
    fn check_new_address(&self, provider: &Provider, brings_key: bool) -> Result<(), Refusal> {
        let is_set = provider
            .key_variable
            .as_ref()
            .is_some_and(|name| self.environment.variable(name).is_some());
        if is_set || (!brings_key && !matches!(self.locate_key(provider), Ok(None))) {
            let name = &provider.name;
            return Err(Refusal::invalid(format!(
                "the key for {name} is meant for its own address; give this server another name, such as my-{name}"
            )));
        }
        Ok(())
    }

    async fn send_test_request(&self, model: &Model) -> Result<(), Refusal> {
        let parameters = json!({"type": "object", "properties": {"text": {"type": "string"}}});
        let tool = ToolSpec {
            name: "note".into(),
            description: "Unused.".into(),
            parameters,
            read_only: true,
        };
        let text = include_str!("../prompts/try_out.txt").to_owned();
        let request = Request {
            prefix: Arc::new(RequestPrefix {
                system: String::new(),
                tools: vec![tool],
            }),
            messages: vec![Arc::new(Message::User {
                parts: vec![Part::Text { text }],
            })],
            may_call: true,
        };
        let mut conversation = Conversation::new("try-out".parse()?, self.data_dir.clone());
        // The first piece of a reply is proof enough, and a model may go on for minutes.
        let began = tokio::sync::Notify::new();
        let mut on_delta = |_, _: &str| began.notify_one();
        tokio::select! {
            biased;
            sent = conversation.send(model, None, &request, &mut on_delta) => match sent {
                Ok(_) => Ok(()),
                Err(error) => Err(Refusal::new(Code::ModelFailed, error.message)),
            },
            () = began.notified() => Ok(()),
        }
    }
}
