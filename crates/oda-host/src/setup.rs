//! Choosing a model, and saving choices to `config.toml` with the user's comments and layout intact.

use oda_core::{Refusal, Settings};
use oda_model::{Choice, Listing, Tried};
use serde::Serialize;
use serde_json::Value;

use utoipa::ToSchema;

use crate::config_edit::{read_document, save_config, set, table};
use crate::live_config::LoadedConfig;
use crate::{Host, blocking};

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetupResult {
    /// Its name, which a server of the user's own gets here.
    pub provider: String,
    /// The address that was found to work, if one was entered.
    pub base_url: Option<String>,
    /// The provider's models.
    pub models: Vec<String>,
    /// Those of `models` that a local server passes on to a remote one.
    pub remote_models: Vec<String>,
    /// What was saved and where, if a model was chosen.
    pub saved: Option<String>,
}

impl Host {
    /// Every provider that Oda knows, and the models of those that it can reach.
    pub async fn models(&self) -> Vec<Listing> {
        self.services.loaded().providers.list().await
    }

    /// The model that a new chat would use. If it must first be started, that goes on after this is dropped.
    pub async fn default_model(&self) -> Result<String, Refusal> {
        let host = self.clone();
        let search = tokio::spawn(async move {
            let settings = host.settings(&Settings::default());
            host.services.model(settings.model.as_deref()).await
        });
        let model = search.await.map_err(|_| Refusal::shutting_down())??;
        Ok(model.info().name)
    }

    /// Lists the provider's models. If the choice names one, tests it, and saves it if it works.
    pub async fn set_up(&self, choice: Choice) -> Result<SetupResult, Refusal> {
        let tidy = |text: Option<String>| {
            text.map(|text| text.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        let providers = self.services.loaded().providers.clone();
        let Tried {
            provider,
            base_url,
            models,
            remote_models,
        } = providers.try_out(&choice).await?;
        let mut result = SetupResult {
            provider: provider.clone(),
            base_url: base_url.clone(),
            models,
            remote_models,
            saved: None,
        };
        let Some(model) = tidy(choice.model) else {
            return Ok(result);
        };
        let name = format!("{provider}/{model}");
        let default = if !choice.keep_default {
            Some(name.clone())
        } else if self.settings(&Settings::default()).model.is_none() {
            // A new section or key would otherwise change which model is found.
            providers.default_name().await.ok()
        } else {
            None
        };
        let host = self.clone();
        let save = move || {
            let settings = Settings {
                model: default,
                ..Settings::default()
            };
            let provider_url = base_url.as_deref().map(|url| (provider.as_str(), url));
            let (text, loaded) = host.edited(&settings, provider_url)?;
            let current = host.services.loaded();
            // Those that stay in force must forget what they have opened with an earlier key.
            let loaded = if loaded.config.providers == current.config.providers {
                &*current
            } else {
                &loaded
            };
            let mut key_place = String::new();
            if let Some(key) = tidy(choice.key) {
                let place = loaded.providers.save_key(&provider, &key)?;
                key_place = format!(" The key is in {place}.");
            }
            save_config(&host.services, &text, &settings)?;
            let outcome = if choice.keep_default {
                "can now be chosen".to_owned()
            } else {
                format!(
                    "is now the default in {}",
                    host.paths().config_file().display()
                )
            };
            Ok(format!("{name} works, and {outcome}.{key_place}"))
        };
        result.saved = Some(blocking(save).await?);
        Ok(result)
    }

    /// Saves those of `settings` that are set as the defaults.
    pub async fn save_defaults(&self, settings: Settings) -> Result<(), Refusal> {
        if let Some(model) = &settings.model {
            self.services.loaded().providers.check_known(model).await?;
        }
        let host = self.clone();
        blocking(move || {
            let (text, _) = host.edited(&settings, None)?;
            save_config(&host.services, &text, &settings)
        })
        .await
    }

    /// The file's text with `settings` and a provider's URL in it, which is checked like any other.
    fn edited(
        &self,
        settings: &Settings,
        base_url: Option<(&str, &str)>,
    ) -> Result<(String, LoadedConfig), Refusal> {
        let paths = self.paths();
        let mut document = read_document(paths)?;
        if let Value::Object(fields) = serde_json::json!(settings) {
            for (key, value) in &fields {
                if let Some(value) = value.as_str() {
                    set(document.as_table_mut(), key, value);
                }
            }
        }
        if let Some((provider, url)) = base_url {
            let section = table(document.as_table_mut(), "providers")
                .and_then(|providers| table(providers, provider))
                .ok_or_else(|| paths.invalid("`providers` must be a table of tables"))?;
            set(section, "base_url", url);
        }
        let text = document.to_string();
        let loaded = LoadedConfig::parse(paths, &text)?;
        Ok((text, loaded))
    }
}
