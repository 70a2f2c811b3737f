//! A notification, and one try at delivering it on a channel.

mod desktop;
mod ntfy;
mod program;

use std::time::Duration;

use oda_core::text::{escape_hidden, one_line, root_cause};
use oda_core::{Attention, ChatId, View};
use reqwest::{RequestBuilder, StatusCode, Url};
use serde::{Deserialize, Serialize};

pub(crate) use self::ntfy::Buttons;
use self::ntfy::Topic;
pub(crate) use self::program::run_program;
use crate::{Finding, Host, Paths};

const HTTP_TIMEOUT: Duration = Duration::from_secs(10);
const TITLE_BYTES: usize = 100;

/// The `[notify]` section of the config.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyConfig {
    pub desktop: bool,
    /// Run by the shell, outside the sandbox, in the config's folder.
    pub command: Option<String>,
    pub url: Option<WebAddress>,
    pub ntfy: Option<Topic>,
    pub ntfy_token: Option<String>,
    /// Messages also hold the question, the blocker, the error or the start of the reply.
    pub details: bool,
    pub answers: bool,
}

impl Default for NotifyConfig {
    fn default() -> Self {
        Self {
            desktop: true,
            command: None,
            url: None,
            ntfy: None,
            ntfy_token: None,
            details: false,
            answers: false,
        }
    }
}

/// The addresses are secrets.
impl std::fmt::Debug for NotifyConfig {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self.channels()).finish()
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct WebAddress(Url);

impl TryFrom<String> for WebAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        url.map(Self)
            .ok_or("this takes an address that starts with https:// or http://")
    }
}

impl NotifyConfig {
    pub(crate) fn channels(&self) -> Vec<Channel> {
        let channels = [
            (Channel::Desktop, self.desktop),
            (
                Channel::Command,
                self.command
                    .as_ref()
                    .is_some_and(|command| !command.is_empty()),
            ),
            (Channel::Url, self.url.is_some()),
            (Channel::Ntfy, self.ntfy.is_some()),
        ];
        channels
            .into_iter()
            .filter_map(|(channel, is_set)| is_set.then_some(channel))
            .collect()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.answers && self.ntfy.is_none() {
            return Err("`answers` under [notify] needs `ntfy`, the address of a topic".to_owned());
        }
        Ok(())
    }

    /// Whoever knows these can read the questions, and answer them.
    pub(crate) fn secrets(&self) -> Vec<String> {
        let addresses = self
            .url
            .iter()
            .map(|url| url.0.to_string())
            .chain(self.ntfy.as_ref().map(Topic::address));
        addresses.chain(self.ntfy_token.clone()).collect()
    }
}

/// What a command and a webhook get, as JSON.
#[derive(Serialize)]
pub(crate) struct Notification {
    /// The same when it is delivered again.
    pub id: String,
    pub session: Option<ChatId>,
    pub title: String,
    pub attention: Option<Attention>,
    pub message: String,
    #[serde(skip)]
    pub buttons: Option<Buttons>,
}

impl Notification {
    /// None if the chat has no news. `scrub` takes the secrets out of a text.
    pub fn of(view: &View, config: &NotifyConfig, scrub: &dyn Fn(&str) -> String) -> Option<Self> {
        let news = view.announcement.as_ref()?;
        let mut message = news.headline.clone();
        if config.details && !news.detail.is_empty() {
            message += &format!(": {}", escape_hidden(&scrub(&news.detail)));
        }
        Some(Self {
            id: format!("{}-{}-{}", view.id, view.created, news.id),
            session: Some(view.id.clone()),
            title: one_line(&escape_hidden(&scrub(&view.title)), TITLE_BYTES),
            attention: view.attention,
            message,
            buttons: None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Channel {
    Desktop,
    Command,
    Url,
    Ntfy,
}

pub(crate) enum Undelivered {
    /// It may not have arrived, and another try may work.
    InDoubt(String),
    Refused(String),
}

impl Undelivered {
    pub fn cause(&self) -> &str {
        let (Self::InDoubt(cause) | Self::Refused(cause)) = self;
        cause
    }
}

impl Channel {
    pub fn name(self) -> &'static str {
        match self {
            Self::Desktop => "desktop",
            Self::Command => "command",
            Self::Url => "url",
            Self::Ntfy => "ntfy",
        }
    }

    pub async fn deliver(
        self,
        notification: &Notification,
        config: &NotifyConfig,
        paths: &Paths,
    ) -> Result<(), Undelivered> {
        match (self, &config.command, &config.url, &config.ntfy) {
            (Self::Desktop, ..) => desktop::show(notification)
                .await
                .map_err(Undelivered::Refused),
            (Self::Command, Some(script), ..) => {
                let mut command = tokio::process::Command::new("/bin/sh");
                command.arg("-c").arg(script).current_dir(&paths.config);
                run_program(command, Some(crate::json(notification)))
                    .await
                    .map_err(Undelivered::Refused)
            }
            (Self::Url, _, Some(WebAddress(url)), _) => send(post(url)?.json(notification)).await,
            (Self::Ntfy, _, _, Some(topic)) => {
                send(topic.publication(notification, config.ntfy_token.as_deref())?).await
            }
            // The settings have changed since the first try.
            _ => Ok(()),
        }
    }
}

fn client(url: &Url) -> Result<reqwest::Client, Undelivered> {
    oda_model::http_client(url)
        .map_err(|error| Undelivered::Refused(error.without_url().to_string()))
}

fn post(url: &Url) -> Result<RequestBuilder, Undelivered> {
    Ok(client(url)?.post(url.clone()).timeout(HTTP_TIMEOUT))
}

async fn send(request: RequestBuilder) -> Result<(), Undelivered> {
    let unreachable = |error: reqwest::Error| {
        Undelivered::InDoubt(format!(
            "the server did not answer: {}",
            root_cause(&error.without_url())
        ))
    };
    let status = request.send().await.map_err(unreachable)?.status();
    let cause = format!("the server answered {status}");
    match status {
        _ if status.is_success() => Ok(()),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => {
            Err(Undelivered::InDoubt(cause))
        }
        _ if status.is_server_error() => Err(Undelivered::InDoubt(cause)),
        _ => Err(Undelivered::Refused(cause)),
    }
}

impl Host {
    /// Sends a test on each channel that is on.
    pub async fn test_notifications(&self) -> Vec<Finding> {
        self.services.refresh_config();
        let config = &self.services.loaded().config.notify;
        let test = &Notification {
            id: format!("test-{}", crate::now()),
            session: None,
            title: "Oda".to_owned(),
            attention: None,
            message: "This is a test.".to_owned(),
            buttons: None,
        };
        let try_out = async |channel: Channel| {
            let result = channel.deliver(test, config, self.paths()).await;
            let result = result.map_err(|failure| failure.cause().to_owned());
            Finding::new(
                channel.name(),
                result.map(|()| "a test was sent".to_owned()),
            )
        };
        let mut findings =
            futures_util::future::join_all(config.channels().into_iter().map(try_out)).await;
        if let Some(topic) = config.ntfy.as_ref().filter(|_| config.answers) {
            findings.push(Finding::new(
                "answers",
                topic.try_answers(config.ntfy_token.as_deref()).await,
            ));
        }
        findings
    }

    /// Whether this engine shows notifications on the desktop, as far as that can be told without one.
    pub fn notifies_desktop(&self) -> bool {
        self.services.loaded().config.notify.desktop && desktop::seems_available()
    }
}
