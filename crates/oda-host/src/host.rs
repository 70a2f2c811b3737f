//! One running copy of Oda: its configuration, and the owner of each chat that is in use.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use oda_core::{ChatId, Code, Command, Header, Refusal, Rules, Seq, Settings, Summary};
use oda_log::{Observed, RealDisk};
use oda_model::Model;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::{broadcast, watch};
use utoipa::ToSchema;

use crate::clock::{new_id, now};
use crate::config::Environment;
use crate::feed::Feed;
use crate::handle::Link;
use crate::helper::ParentContext;
use crate::index::Index;
use crate::owner::Owner;
use crate::worker::{Post, Worker};
use crate::{ChatHandle, DurableChat, Paths, Salvaged, Store, blocking};

/// Each has a thread, so a runaway client must not open them without end.
const MAX_OPEN_CHATS: usize = 4096;

#[derive(Clone, Debug)]
pub struct Options {
    pub paths: Paths,
    /// These beat the configuration, but not a chat's own settings.
    pub defaults: Settings,
    /// These beat a chat's own settings too, and are never saved with it.
    pub overrides: Settings,
    /// Someone can answer approvals and questions.
    pub attended: bool,
}

impl Options {
    pub fn new(paths: Paths) -> Self {
        Self {
            paths,
            defaults: Settings::default(),
            overrides: Settings::default(),
            attended: false,
        }
    }
}

/// A change to the list of chats that this copy made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ListEvent {
    Changed {
        chat: Box<Summary>,
    },
    Removed {
        id: ChatId,
    },
    /// Some changes were missed. Load the list again.
    Reset,
}

/// Cheap to clone. Call [`shut_down`](Self::shut_down) before the runtime ends.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    options: Mutex<Options>,
    paths: Paths,
    environment: Mutex<Arc<Environment>>,
    store: Store,
    index: Mutex<Index>,
    runtime: Handle,
    chats: Mutex<Chats>,
    closing: AtomicBool,
    list_events: broadcast::Sender<ListEvent>,
    starting: watch::Sender<Option<String>>,
}

#[derive(Default)]
struct Chats {
    open: HashMap<ChatId, Arc<Link>>,
    /// What this process has seen of the chats whose owners have retired.
    observed: HashMap<ChatId, Observed>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Host {
    /// Reads the configuration and nothing else. It must be called inside a multi-threaded Tokio runtime.
    pub fn open(options: Options) -> Result<Self, Refusal> {
        let paths = options.paths.clone();
        let store = Store::new(paths.data.clone(), Arc::new(RealDisk));
        Ok(Self(Arc::new(Inner {
            environment: Mutex::new(Arc::new(Environment::load(&paths)?)),
            index: Mutex::new(Index::new(store.clone())),
            options: Mutex::new(options),
            paths,
            store,
            runtime: Handle::current(),
            chats: Mutex::default(),
            closing: AtomicBool::new(false),
            list_events: broadcast::Sender::new(256),
            starting: watch::Sender::new(None),
        })))
    }

    pub fn paths(&self) -> &Paths {
        &self.0.paths
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// A chat in `cwd` that comes to be with its first accepted command.
    pub fn start(&self, id: Option<ChatId>, cwd: &Path) -> Result<ChatHandle, Refusal> {
        let folder = cwd.canonicalize().ok().filter(|folder| folder.is_dir());
        let cwd = folder
            .and_then(|folder| folder.into_os_string().into_string().ok())
            .ok_or_else(|| {
                Refusal::invalid(format!(
                    "{cwd:?} is not a folder, or its name is not UTF-8; choose another"
                ))
            })?;
        let header = Header {
            id: id.unwrap_or_else(new_id),
            created: now(),
            cwd,
            parent: None,
            helper_of: None,
        };
        self.adopt(self.unsaved(header, self.rules()), None)
    }

    /// The chat `id`, or if there is none, a new one in `cwd` under that id.
    pub async fn open_or_start(&self, id: &ChatId, cwd: &Path) -> Result<ChatHandle, Refusal> {
        match self.chat(id).await {
            Err(refusal) if refusal.code == Code::SessionNotFound => {
                self.start(Some(id.clone()), cwd)
            }
            opened => opened,
        }
    }

    /// Makes an empty chat now.
    pub async fn create(
        &self,
        id: Option<ChatId>,
        cwd: &Path,
        settings: Settings,
    ) -> Result<ChatHandle, Refusal> {
        if let Some(id) = id
            .as_ref()
            .filter(|id| !matches!(self.store().place(id).find(), Ok(None)))
        {
            return Err(Refusal::new(
                Code::SessionExists,
                format!("there is a chat \"{id}\" already; use it, or choose another id"),
            ));
        }
        let chat = self.start(id, cwd)?;
        if let Err(refusal) = chat.command(Command::Configure { settings }).await {
            chat.close().await;
            return Err(refusal);
        }
        Ok(chat)
    }

    /// Opens a chat. That writes nothing and runs nothing.
    pub async fn chat(&self, id: &ChatId) -> Result<ChatHandle, Refusal> {
        if let Some(chat) = self.open_handle(id) {
            // Another copy may have deleted the chat, or made one under its name.
            match chat.is_outdated().await {
                true => chat.close().await,
                false => return Ok(chat),
            }
        }
        let observed = locked(&self.0.chats).observed.get(id).copied();
        let (host, id) = (self.clone(), id.clone());
        blocking(move || host.adopt(host.store().open_chat(&id, host.rules(), observed)?, None))
            .await
    }

    fn open_handle(&self, id: &ChatId) -> Option<ChatHandle> {
        Some(ChatHandle {
            host: self.clone(),
            link: locked(&self.0.chats).open.get(id)?.clone(),
        })
    }

    /// Newest first. Helpers are left out, and a log that cannot be read is marked.
    pub async fn list(&self) -> Result<Vec<Summary>, Refusal> {
        let host = self.clone();
        blocking(move || locked(&host.0.index).list()).await
    }

    /// The chats that hold `text`, taken literally and in any letter case.
    pub async fn search(&self, text: String) -> Result<Vec<Summary>, Refusal> {
        let host = self.clone();
        blocking(move || locked(&host.0.index).search(&text)).await
    }

    pub fn list_events(&self) -> broadcast::Receiver<ListEvent> {
        self.0.list_events.subscribe()
    }

    /// Cuts a branch after record `seq`, or after the last. The parent may be running, here or elsewhere.
    pub async fn branch(&self, parent: &ChatId, seq: Option<Seq>) -> Result<ChatHandle, Refusal> {
        let (store, parent, encoding) = (
            self.store().clone(),
            parent.clone(),
            self.environment().config.encoding(),
        );
        let id = blocking(move || store.branch(&parent, seq, new_id(), now(), encoding)).await?;
        self.chat(&id).await
    }

    /// Makes a new chat from what is whole in a damaged one. `cwd` is its folder if the header is lost.
    pub async fn salvage(&self, damaged: &ChatId, cwd: &Path) -> Result<Salvaged, Refusal> {
        let (store, damaged, encoding) = (
            self.store().clone(),
            damaged.clone(),
            self.environment().config.encoding(),
        );
        let fallback = Header {
            id: new_id(),
            created: now(),
            cwd: cwd.to_string_lossy().into_owned(),
            parent: None,
            helper_of: None,
        };
        let salvaged = blocking(move || store.salvage(&damaged, fallback, encoding)).await?;
        self.chat(&salvaged.id).await.map(|_| salvaged)
    }

    /// Ends the chat's work in this copy, and removes it with its helpers and the files that only it had.
    pub async fn delete(&self, id: &ChatId) -> Result<(), Refusal> {
        if let Some(chat) = self.open_handle(id) {
            if chat.view().await.is_ok_and(|view| view.held_elsewhere) {
                return Err(Refusal::writer_held());
            }
            chat.close().await;
        }
        let (host, id) = (self.clone(), id.clone());
        blocking(move || {
            host.store().delete(&id)?;
            locked(&host.0.chats).observed.remove(&id);
            host.announce(ListEvent::Removed { id });
            locked(&host.0.index).prune()
        })
        .await
    }

    /// Closes running turns as interrupted and ends their commands. Queues and goals stay for the next start.
    pub async fn shut_down(&self) {
        self.0.closing.store(true, Ordering::SeqCst);
        let links: Vec<_> = locked(&self.0.chats).open.values().cloned().collect();
        // A running helper is closed by its parent, which needs to hear how it ended.
        let chats = links
            .into_iter()
            .filter(|link| link.header.helper_of.is_none());
        let handles = chats.map(|link| ChatHandle {
            host: self.clone(),
            link,
        });
        tokio::task::JoinSet::from_iter(handles.map(|chat| async move { chat.close().await }))
            .join_all()
            .await;
    }

    /// Whether a turn runs, a goal is going or a job runs in this copy.
    pub fn is_working(&self) -> bool {
        locked(&self.0.chats).open.values().any(|link| {
            link.feed.borrow().view.as_ref().is_ok_and(|view| {
                !view.held_elsewhere
                    && (view.is_working() || view.jobs.iter().any(|job| job.ended.is_none()))
            })
        })
    }

    /// The choices in force for a chat whose own are `own`.
    pub fn settings(&self, own: &Settings) -> Settings {
        let options = locked(&self.0.options);
        options
            .overrides
            .clone()
            .or(own)
            .or(&options.defaults)
            .or(&self.environment().config.settings())
    }

    /// Refuses a model that cannot work, as far as that can be told without the network.
    pub fn check_model(&self, settings: &Settings) -> Result<(), Refusal> {
        self.environment()
            .providers
            .check(settings.model.as_deref())
    }

    /// What a local model's download or start is doing.
    pub fn starting(&self) -> watch::Receiver<Option<String>> {
        self.0.starting.subscribe()
    }

    pub(crate) async fn model(&self, name: Option<&str>) -> Result<Arc<Model>, Refusal> {
        struct Quiet<'h>(&'h Inner);
        impl Drop for Quiet<'_> {
            fn drop(&mut self) {
                self.0
                    .starting
                    .send_if_modified(|line| line.take().is_some());
            }
        }
        let (environment, _quiet) = (self.environment(), Quiet(&self.0));
        environment
            .providers
            .model(name, &|line| drop(self.0.starting.send_replace(Some(line))))
            .await
    }

    pub(crate) fn environment(&self) -> Arc<Environment> {
        locked(&self.0.environment).clone()
    }

    /// Reads the configuration again after `chosen` was saved to it, which then also beats the launch's defaults.
    pub(crate) fn reload(&self, chosen: &Settings) -> Result<(), Refusal> {
        let environment = Arc::new(Environment::load(self.paths())?);
        *locked(&self.0.environment) = environment;
        let mut options = locked(&self.0.options);
        options.defaults = chosen.clone().or(&options.defaults);
        Ok(())
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.0.closing.load(Ordering::SeqCst)
    }

    pub(crate) fn announce(&self, event: ListEvent) {
        let _ = self.0.list_events.send(event);
    }

    fn rules(&self) -> Rules {
        let goal = self.environment().config.goal;
        let attended = locked(&self.0.options).attended;
        Rules {
            rounds: goal.rounds.get(),
            blocked_rounds: goal.blocked_rounds.get(),
            attended,
            ..Rules::default()
        }
    }

    pub(crate) fn unsaved(&self, header: Header, rules: Rules) -> DurableChat {
        DurableChat::unsaved(
            self.store().place(&header.id),
            self.environment().config.encoding(),
            header,
            rules,
        )
    }

    /// Gives the chat an owner, unless it has got one meanwhile.
    pub(crate) fn adopt(
        &self,
        durable: DurableChat,
        parent_context: Option<ParentContext>,
    ) -> Result<ChatHandle, Refusal> {
        let (header, mut chats) = (durable.chat().header().clone(), locked(&self.0.chats));
        if let Some(link) = chats.open.get(&header.id) {
            return Ok(ChatHandle {
                host: self.clone(),
                link: link.clone(),
            });
        }
        if self.is_closing() {
            return Err(Refusal::shutting_down());
        }
        let busy = |cause: String| {
            Refusal::new(
                Code::SessionBusy,
                format!("{cause}; try again when others are closed"),
            )
        };
        if chats.open.len() >= MAX_OPEN_CHATS {
            return Err(busy(format!(
                "at most {MAX_OPEN_CHATS} chats can be open at once"
            )));
        }
        let ((mailbox, mail), tools) = (mpsc::channel(), watch::Sender::default());
        let feed = watch::Sender::new(Feed::empty(header.id.clone()));
        let worker = Worker::new(
            self.clone(),
            Post(mailbox.clone()),
            feed.clone(),
            tools.clone(),
            parent_context,
        );
        let mut owner = Owner {
            host: self.clone(),
            durable,
            worker,
            feed: feed.clone(),
            listed: None,
            closers: Vec::new(),
        };
        owner.publish(true);
        let spawned = std::thread::Builder::new()
            .name("oda-chat".to_owned())
            .spawn(move || owner.run(&mail));
        spawned.map_err(|error| busy(format!("cannot open another chat: {error}")))?;
        let link = Arc::new(Link {
            header,
            mailbox,
            feed,
            tools,
        });
        chats.open.insert(link.header.id.clone(), link.clone());
        Ok(ChatHandle {
            host: self.clone(),
            link,
        })
    }

    /// Lets an idle owner go if nobody has a handle to it, and says whether it did.
    pub(crate) fn retire(&self, durable: &DurableChat) -> bool {
        let (id, mut chats) = (&durable.chat().header().id, locked(&self.0.chats));
        let unused = chats
            .open
            .get(id)
            .is_none_or(|link| Arc::strong_count(link) == 1);
        if unused {
            chats.open.remove(id);
            chats
                .observed
                .extend(durable.observed().map(|observed| (id.clone(), observed)));
        }
        unused
    }

    pub(crate) fn forget(&self, link: &Arc<Link>) {
        locked(&self.0.chats)
            .open
            .retain(|_, open| !Arc::ptr_eq(open, link));
    }
}
