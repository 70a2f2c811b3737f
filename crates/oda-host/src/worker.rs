//! Carries out a chat's effects with the real model and tools, and mails back what came of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, mpsc};

use oda_core::{
    Budget, CallId, Chat, Code, Effect, Effort, HELPER_TOOL, HISTORY_TOOL, Header, Input, Intent,
    ModelError, ModelErrorKind, Preflight, PreflightRequest, Preparation, Refusal, Request,
    RequestPrefix, Settings, Ticket, ToolResult,
};
use oda_model::{Conversation, Model};
use oda_tools::{Access, Action, McpConfig, Toolbox};
use tokio::sync::{Mutex, watch};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use crate::feed::Feed;
use crate::handle::Tools;
use crate::helper::{self, Assignment, ParentContext};
use crate::owner::Mail;
use crate::{Host, World, history};

/// Sends a chat's owner an input. An owner that is gone needs none.
#[derive(Clone)]
pub(crate) struct Post(pub mpsc::Sender<Mail>);

impl Post {
    pub fn send(&self, input: Input) {
        let _ = self.0.send(Mail::Input(input));
    }
}

/// What a call will do once its start is saved.
enum Planned {
    Tool(Action),
    Helper(Assignment),
    History(String),
}

struct Talk {
    conversation: Conversation,
    model: Option<(Arc<Model>, Option<Effort>)>,
}

pub(crate) struct Worker {
    host: Host,
    post: Post,
    feed: watch::Sender<Feed>,
    /// In a helper: what it has of its parent's.
    parent_context: Option<ParentContext>,
    tools: watch::Sender<Tools>,
    /// The MCP servers that the toolbox was made with.
    made_with: BTreeMap<String, McpConfig>,
    talk: Option<Arc<Mutex<Talk>>>,
    model_task: Option<AbortHandle>,
    planned: HashMap<CallId, Planned>,
    running: HashMap<CallId, CancellationToken>,
}

impl World for Worker {
    fn plan(
        &mut self,
        chat: &Chat,
        PreflightRequest {
            call,
            name,
            arguments,
            approved,
        }: &PreflightRequest,
    ) -> Preflight {
        let (plan, planned) = match name.as_str() {
            HELPER_TOOL => match Assignment::new(arguments) {
                Ok(task) => (
                    Preflight::Run(Some(Intent::Helper {
                        chat: task.id.clone(),
                    })),
                    Some(Planned::Helper(task)),
                ),
                Err(result) => (Preflight::Done(result), None),
            },
            HISTORY_TOOL => match history::query(arguments) {
                Ok(query) => (Preflight::Run(None), Some(Planned::History(query))),
                Err(result) => (Preflight::Done(result), None),
            },
            _ => {
                let permissions = self.settings(chat).permissions.unwrap_or_default();
                let access = Access {
                    permissions,
                    approved: *approved,
                    seen: &|path| chat.state().context.seen(path),
                };
                let (plan, action) = self.toolbox(chat.header()).plan(name, arguments, &access);
                (plan, action.map(Planned::Tool))
            }
        };
        self.planned.extend(planned.map(|planned| (*call, planned)));
        plan
    }

    fn evidence(&self, intent: &Intent) -> Option<String> {
        self.host.store().evidence(intent)
    }
}

impl Worker {
    pub fn new(
        host: Host,
        post: Post,
        feed: watch::Sender<Feed>,
        tools: watch::Sender<Tools>,
        parent_context: Option<ParentContext>,
    ) -> Self {
        let (made_with, planned, running) = Default::default();
        Self {
            host,
            post,
            feed,
            parent_context,
            tools,
            made_with,
            talk: None,
            model_task: None,
            planned,
            running,
        }
    }

    /// The choices in force.
    pub fn settings(&self, chat: &Chat) -> Settings {
        match &self.parent_context {
            Some(parent_context) => parent_context.settings(),
            None => self.host.settings(&chat.state().saved.settings),
        }
    }

    pub fn has_tools(&self) -> bool {
        self.tools.borrow().toolbox.is_some()
    }

    pub fn start(&mut self, chat: &Chat, effect: Effect) {
        match effect {
            Effect::Prepare { ticket } => self.prepare(chat, ticket),
            Effect::Request { ticket, request } => self.request(chat.header(), ticket, request),
            Effect::CancelModel => self.model_task.take().iter().for_each(AbortHandle::abort),
            Effect::Run { call, allowance } => self.run(chat, call, allowance),
            Effect::CancelCall { call } => self
                .running
                .remove(&call)
                .iter()
                .for_each(CancellationToken::cancel),
            // A helper's changes are found with its parent's.
            Effect::CollectChanges if self.parent_context.is_some() => self
                .post
                .send(Input::ChangesCollected { files: Vec::new() }),
            Effect::CollectChanges => {
                let toolbox = self.toolbox(chat.header());
                self.answer(async move { toolbox.changes().await }, |files| {
                    Input::ChangesCollected {
                        files: files.unwrap_or_default(),
                    }
                });
            }
        }
    }

    pub fn shut_down(&mut self) {
        let mut taken = None;
        self.tools.send_modify(|tools| taken = tools.toolbox.take());
        if let Some(toolbox) = taken {
            self.host.runtime().block_on(toolbox.shutdown());
        }
    }

    /// Mails an answer whatever becomes of `work`, since a chat that gets none would wait for ever.
    fn answer<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
        input: impl FnOnce(Option<T>) -> Input + Send + 'static,
    ) -> AbortHandle {
        let (task, post) = (self.host.runtime().spawn(work), self.post.clone());
        let abort = task.abort_handle();
        self.host
            .runtime()
            .spawn(async move { post.send(input(task.await.ok())) });
        abort
    }

    fn toolbox(&mut self, header: &Header) -> Arc<Toolbox> {
        if let Some(parent_context) = &self.parent_context {
            return parent_context.toolbox.clone();
        }
        if let Some(toolbox) = &self.tools.borrow().toolbox {
            return toolbox.clone();
        }
        self.made_with = self.mcp_servers();
        let (environment, post) = (self.host.environment(), self.post.clone());
        let (paths, blobs) = (self.host.paths(), self.host.store().blobs(&header.id));
        let toolbox = Arc::new(Toolbox::new(oda_tools::Options {
            cwd: header.cwd.clone().into(),
            files_dir: blobs.own.clone(),
            data_dir: paths.data.clone(),
            config_dir: paths.config.clone(),
            hidden_variables: environment.providers.key_variables(),
            sandbox: environment.config.sandbox.clone(),
            mcp: self.made_with.clone(),
            http: oda_model::http_client,
            store: Arc::new(move |content| blobs.store(content).map(Into::into)),
            on_jobs: Arc::new(move |jobs| post.send(Input::Jobs(jobs))),
        }));
        self.tools
            .send_modify(|tools| tools.toolbox = Some(toolbox.clone()));
        toolbox
    }

    fn mcp_servers(&self) -> BTreeMap<String, McpConfig> {
        self.host
            .environment()
            .config
            .mcp
            .clone()
            .into_iter()
            .chain(self.tools.borrow().mcp.clone())
            .collect()
    }

    fn talk(&mut self, header: &Header) -> Arc<Mutex<Talk>> {
        let talk = self.talk.get_or_insert_with(|| {
            let conversation =
                Conversation::new(header.id.clone(), self.host.store().files_of(header));
            Arc::new(Mutex::new(Talk {
                conversation,
                model: None,
            }))
        });
        talk.clone()
    }

    fn prepare(&mut self, chat: &Chat, ticket: Ticket) {
        if self.has_tools() && !chat.has_running_jobs() && self.made_with != self.mcp_servers() {
            self.shut_down();
        }
        self.planned.clear();
        let (host, header, settings) = (
            self.host.clone(),
            chat.header().clone(),
            self.settings(chat),
        );
        let (toolbox, talk) = (self.toolbox(&header), self.talk(&header));
        let work = async move {
            if !std::path::Path::new(&header.cwd).is_dir() {
                let message = format!(
                    "this chat's folder, {}, is gone; restore it or start a new chat",
                    header.cwd
                );
                return Err(Refusal::new(Code::ToolsUnavailable, message));
            }
            let mut talk = talk.lock().await;
            let (model, _) = talk.model.insert((
                host.model(settings.model.as_deref()).await?,
                settings.effort,
            ));
            // Only now, as finding the model may have taken its key out of the keychain.
            host.environment()
                .providers
                .secrets()
                .iter()
                .for_each(|secret| toolbox.hide(secret));
            let tools = toolbox
                .prepare(settings.permissions.unwrap_or_default())
                .await;
            let prefix = Arc::new(RequestPrefix::new(
                &header.cwd,
                tools.tools,
                header.helper_of.is_some(),
            ));
            Ok(Preparation {
                model: model.info(),
                prefix,
                instructions: tools.instructions,
                notices: tools.notices,
            })
        };
        let fault = || Err(Refusal::new(Code::ToolsUnavailable, FAULT));
        self.model_task = Some(self.answer(work, move |result| Input::Prepared {
            ticket,
            result: result.unwrap_or_else(fault),
        }));
    }

    fn request(&mut self, header: &Header, ticket: Ticket, request: Request) {
        let (talk, post) = (self.talk(header), self.post.clone());
        let work = async move {
            let Talk {
                conversation,
                model,
            } = &mut *talk.lock().await;
            let (model, effort) = model.as_ref()?;
            let tell = || {
                post.send(Input::Learned {
                    ticket,
                    window: model.info().window,
                    rates: model.rates(),
                })
            };
            let mut first_delta = Some(tell);
            let mut on_delta = |channel, text: &str| {
                first_delta.take().iter().for_each(|tell| tell());
                post.send(Input::Delta {
                    ticket,
                    channel,
                    text: text.to_owned(),
                });
            };
            let result = conversation
                .send(model, *effort, &request, &mut on_delta)
                .await;
            Some(result.inspect(|_| tell()))
        };
        let fault = || {
            Err(ModelError {
                kind: ModelErrorKind::Final,
                message: FAULT.to_owned(),
            })
        };
        self.model_task = Some(self.answer(work, move |result| Input::Completed {
            ticket,
            result: result.flatten().unwrap_or_else(fault),
        }));
    }

    fn run(&mut self, chat: &Chat, call: CallId, allowance: Budget) {
        let cancel = CancellationToken::new();
        self.running.retain(|running, _| running.step == call.step);
        self.running.insert(call, cancel.clone());
        let (toolbox, post) = (self.toolbox(chat.header()), self.post.clone());
        let ended = move |result: Option<ToolResult>| Input::CallEnded {
            call,
            result: result.unwrap_or_else(|| ToolResult::error(FAULT)),
        };
        match self.planned.remove(&call) {
            Some(Planned::Tool(action)) => {
                let output = move |text| post.send(Input::Output { call, text });
                self.answer(
                    async move { toolbox.run(action, cancel, &output).await },
                    ended,
                );
            }
            Some(Planned::Helper(assignment)) => {
                let parent_context =
                    ParentContext::new(toolbox, self.feed.clone(), self.settings(chat));
                let helper = assignment.start(&self.host, chat, allowance, parent_context);
                self.answer(helper::supervise(helper, call, post, cancel), ended);
            }
            Some(Planned::History(query)) => {
                self.answer(
                    history::search(self.feed.borrow().clone(), query, cancel),
                    ended,
                );
            }
            None => post.send(ended(None)),
        }
    }
}

const FAULT: &str = "this failed because of a fault in Oda itself; try again, and please report it";
