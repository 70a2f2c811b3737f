//! A stand-in for the core: it keeps a history, and gives each call one result.

use std::path::Path;
use std::sync::Arc;

use oda_core::{
    Call, CallId, Channel, Completion, Effort, Hash, Image, Message, ModelError, Part, Reply,
    Request, RequestPrefix, ToolResult, ToolSpec,
};
use oda_model::{Conversation, Environment, Model, Providers};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::Server;

pub const KEY: &str = "sk-test-0123456789";
pub const PROTOCOLS: [&str; 3] = ["chat", "anthropic", "responses"];

pub fn environment(variables: &[(&str, &str)], addresses: &[(&str, &Server)]) -> Environment {
    let mut environment = Environment::default();
    environment.variables.extend(
        variables
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string())),
    );
    for (name, server) in addresses {
        environment
            .addresses
            .entry(name.to_string())
            .or_default()
            .push(server.url.clone());
    }
    environment
}

pub fn providers(sections: Value, data_dir: &Path, environment: Environment) -> Providers {
    let sections = serde_json::from_value(sections).expect("sections");
    Providers::with_environment(sections, data_dir.to_owned(), environment).expect("valid sections")
}

/// The model `id` of a section that is `settings` laid over one for this URL.
pub async fn model_at(url: &str, id: &str, settings: Value) -> Arc<Model> {
    let mut section =
        json!({"base_url": url, "api_key_env": "MOCK_KEY", "context_window": 100_000});
    section
        .as_object_mut()
        .expect("an object")
        .extend(settings.as_object().cloned().expect("an object"));
    let folder = TempDir::new().expect("a folder");
    let providers = providers(
        json!({"mock": section}),
        folder.path(),
        environment(&[("MOCK_KEY", KEY)], &[]),
    );
    providers
        .model(Some(&format!("mock/{id}")), &|_| {})
        .await
        .expect("a model")
}

pub fn call(id: &str, name: &str, arguments: &str) -> Call {
    Call {
        provider_id: id.into(),
        name: name.into(),
        arguments: arguments.into(),
    }
}

pub struct Chat {
    pub model: Arc<Model>,
    pub request: Request,
    pub effort: Option<Effort>,
    pub conversation: Conversation,
    pub shown: Vec<(Channel, String)>,
    files: TempDir,
}

impl Chat {
    /// A chat with one prompt, on a new server.
    pub async fn start(settings: Value) -> (Self, Server) {
        let server = Server::start().await;
        (
            Self::with(model_at(&server.url, "test", settings).await, "go"),
            server,
        )
    }

    pub fn with(model: Arc<Model>, prompt: &str) -> Self {
        let parameters = json!({"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]});
        let description = "Run a shell command.".into();
        let tools = vec![ToolSpec {
            name: "bash".into(),
            description,
            parameters,
            read_only: false,
        }];
        let prefix = Arc::new(RequestPrefix {
            system: "You are a helpful agent.".into(),
            tools,
        });
        let files = TempDir::new().expect("a folder");
        let conversation =
            Conversation::new("chat1".parse().expect("an id"), files.path().to_owned());
        let request = Request {
            prefix,
            messages: Vec::new(),
            may_call: true,
        };
        let mut chat = Self {
            model,
            request,
            effort: None,
            conversation,
            shown: Vec::new(),
            files,
        };
        chat.say(prompt);
        chat
    }

    pub fn say(&mut self, text: &str) {
        self.attach(vec![Part::Text { text: text.into() }]);
    }

    pub fn attach(&mut self, parts: Vec<Part>) {
        self.request
            .messages
            .push(Arc::new(Message::User { parts }));
    }

    pub fn store(&self, name: u8, bytes: &[u8]) -> Hash {
        let hash = Hash::from([name; 32]);
        std::fs::write(self.files.path().join(hash.as_str()), bytes).expect("a file");
        hash
    }

    pub fn image(&self, name: u8) -> Image {
        Image {
            hash: self.store(name, b"PNG"),
            media_type: "image/png".into(),
        }
    }

    pub fn record(&mut self, reply: Reply, result: &ToolResult) {
        let step = self.request.messages.len() as u64;
        let calls = reply.calls.len();
        let results = (0..calls).map(|index| Message::Result {
            call: CallId { step, index },
            result: result.clone(),
        });
        self.request.messages.extend(
            [Message::Assistant { step, reply }]
                .into_iter()
                .chain(results)
                .map(Arc::new),
        );
    }

    pub async fn send(&mut self) -> Result<Completion, ModelError> {
        self.shown.clear();
        let mut on_delta = |channel, piece: &str| self.shown.push((channel, piece.to_owned()));
        self.conversation
            .send(&self.model, self.effort, &self.request, &mut on_delta)
            .await
    }

    pub async fn step(&mut self) -> Completion {
        let completion = self.send().await.expect("a reply");
        self.record(completion.reply.clone(), &ToolResult::ok("done"));
        completion
    }

    /// Drops the request at the first piece of its reply, as Stop does.
    pub async fn stop_midway(&mut self) {
        let began = tokio::sync::Notify::new();
        let mut on_delta = |_, _: &str| began.notify_one();
        tokio::select! {
            biased;
            () = began.notified() => {}
            ended = self.conversation.send(&self.model, self.effort, &self.request, &mut on_delta) => {
                panic!("the reply ended before it could be stopped: {ended:?}")
            }
        }
    }

    /// Forgets all but what a log would hold.
    pub fn restart(&mut self) {
        let saved =
            serde_json::to_string(&(&self.request.prefix, &self.request.messages)).expect("JSON");
        (self.request.prefix, self.request.messages) =
            serde_json::from_str(&saved).expect("a history");
        self.conversation = Conversation::new(
            "chat1".parse().expect("an id"),
            self.files.path().to_owned(),
        );
    }

    pub fn shown_on(&self, channel: Channel) -> String {
        self.shown
            .iter()
            .filter(|(on, _)| *on == channel)
            .map(|(_, piece)| piece.as_str())
            .collect()
    }

    /// Adds everything that a history can hold and a provider could trip over.
    pub fn add_oddities(&mut self) {
        let calls = vec![
            call("", "bash", "{\"a\":"),
            call("x:0", "no such tool", ""),
            call("x:0", "", "[1]"),
        ];
        self.record(
            Reply {
                calls,
                text: " ".into(),
                ..Reply::default()
            },
            &ToolResult::error("bad arguments"),
        );
        self.say("a steer");
        let calls = vec![
            call("call_1", "bash", r#"{"a":"\ud800"}"#),
            call("call_1", "bash", "{}"),
        ];
        let result = ToolResult {
            images: vec![self.image(1)],
            ..ToolResult::ok("a picture")
        };
        self.record(
            Reply {
                calls,
                ..Reply::default()
            },
            &result,
        );
        self.record(
            Reply {
                text: "Stopped in the midd".into(),
                ..Reply::default()
            },
            &result,
        );
        self.attach(vec![Part::Image(self.image(2))]);
        self.attach(vec![Part::TextFile {
            hash: self.store(3, "attached é".as_bytes()),
            bytes: 11,
        }]);
    }
}
