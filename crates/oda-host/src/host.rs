//! One running copy of Oda, and what can be done with its chats as wholes.

use std::path::Path;
use std::sync::{Arc, Mutex};

use oda_checkpoint::{create_worktree, discard_worktree};
use oda_core::{ChatId, Code, Command, EngineKind, Header, Refusal, Seq, Settings, Summary, View};
use oda_log::{Disk, RealDisk};
use oda_tools::lock;
use tokio::sync::{broadcast, watch};
use tokio::task::JoinSet;

use crate::clock::{new_id, now};
use crate::index::{Index, Spending};
use crate::link::Link;
use crate::live_config::LiveConfig;
use crate::open_chats::OpenChats;
use crate::services::Services;
use crate::{
    ChatHandle, Engine, Engines, ListEvent, Paths, Run, Salvaged, Store, TOOLS, blocking, recording,
};

#[derive(Clone)]
pub struct Options {
    pub paths: Paths,
    /// These beat the configuration, but not a chat's own settings.
    pub defaults: Settings,
    /// The run of a chat that has not been [given its own](ChatHandle::set_run).
    pub default_run: Run,
    /// An engine of any kind but the default can be found by others, and notifies its user.
    pub kind: EngineKind,
    /// What the logs are read from and written to.
    pub disk: Arc<dyn Disk>,
}

impl Options {
    pub fn new(paths: Paths) -> Self {
        Self {
            paths,
            defaults: Settings::default(),
            default_run: Run::unattended(),
            kind: EngineKind::Other,
            disk: Arc::new(RealDisk),
        }
    }
}

/// Cheap to clone. Call [`shut_down`](Self::shut_down) before the runtime ends.
#[derive(Clone)]
pub struct Host {
    pub(crate) services: Arc<Services>,
    chats: Arc<OpenChats>,
    index: Arc<Mutex<Index>>,
}

impl Host {
    /// Reads the configuration and nothing else. Call it inside a multi-threaded Tokio runtime.
    pub fn open(options: Options) -> Result<Self, Refusal> {
        Ok(Self::with_config(
            LiveConfig::load(&options.paths)?,
            options,
        ))
    }

    /// For looking at chats, which works even if the configuration is broken. It notifies nobody.
    pub fn open_to_look(paths: Paths) -> Result<Self, Refusal> {
        Ok(Self::with_config(
            LiveConfig::load_or_default(&paths)?,
            Options::new(paths),
        ))
    }

    fn with_config(config: LiveConfig, options: Options) -> Self {
        let store = Store::new(options.paths.data.clone(), options.disk, TOOLS);
        let services = Arc::new(Services::new(
            options.paths,
            store.clone(),
            config,
            options.defaults,
            options.kind,
        ));
        Self {
            chats: OpenChats::new(services.clone(), options.default_run),
            index: Arc::new(Mutex::new(Index::new(store))),
            services,
        }
    }

    pub fn paths(&self) -> &Paths {
        &self.services.paths
    }

    pub fn engines(&self) -> &Engines {
        &self.services.engines
    }

    /// This engine as others find it.
    pub fn engine(&self) -> Option<&Engine> {
        self.services.engine()
    }

    pub fn default_run(&self) -> &Run {
        self.chats.default_run()
    }

    pub fn store(&self) -> &Store {
        &self.services.store
    }

    /// A chat in `cwd` that comes to be with its first accepted command.
    pub fn start(&self, id: Option<ChatId>, cwd: &Path) -> Result<ChatHandle, Refusal> {
        Ok(self.handle(self.chats.start(new_header(id, cwd)?)?))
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
        self.create_with(self.unused_header(id, cwd)?, settings)
            .await
    }

    /// Makes an empty chat in a new git worktree of the repository that `cwd` lies in.
    pub async fn create_in_worktree(
        &self,
        id: Option<ChatId>,
        cwd: &Path,
        settings: Settings,
    ) -> Result<ChatHandle, Refusal> {
        let header = self.unused_header(id, cwd)?;
        let worktrees = self.paths().data.join(oda_tools::WORKTREES_FOLDER);
        let folder = self.services.checkpoints().of(&header);
        let header = blocking(move || {
            let created = create_worktree(header.cwd.as_ref(), &worktrees, &header.id);
            let (worktree, cwd) =
                created.map_err(|error| recording::refusal(&folder, "make the worktree", error))?;
            Ok(Header {
                cwd: cwd.to_string_lossy().into_owned(),
                worktree: Some(worktree),
                ..header
            })
        })
        .await?;
        let worktree = header.worktree.clone();
        let created = self.create_with(header, settings).await;
        if let Some(worktree) = worktree.filter(|_| created.is_err()) {
            blocking(move || {
                discard_worktree(&worktree);
                Ok(())
            })
            .await?;
        }
        created
    }

    fn unused_header(&self, id: Option<ChatId>, cwd: &Path) -> Result<Header, Refusal> {
        if let Some(id) = &id {
            let log = self
                .store()
                .place(id)
                .find()
                .map_err(|error| crate::codec::refusal(id, error))?;
            if log.is_some() {
                let message =
                    format!("there is a chat \"{id}\" already; use it, or choose another id");
                return Err(Refusal::new(Code::SessionExists, message));
            }
        }
        new_header(id, cwd)
    }

    async fn create_with(&self, header: Header, settings: Settings) -> Result<ChatHandle, Refusal> {
        let link = self.chats.start(header)?;
        let chat = self.handle(link.clone());
        if let Err(refusal) = chat.command(Command::Configure { settings }).await {
            link.close().await;
            return Err(refusal);
        }
        Ok(chat)
    }

    /// Opens a chat. That writes nothing and runs nothing.
    pub async fn chat(&self, id: &ChatId) -> Result<ChatHandle, Refusal> {
        if let Some(link) = self.chats.get(id) {
            if !is_outdated(&link).await {
                return Ok(self.handle(link));
            }
            link.close().await;
        }
        let chats = self.chats.clone();
        let id = id.clone();
        Ok(self.handle(blocking(move || chats.open(&id)).await?))
    }

    fn handle(&self, link: Arc<Link>) -> ChatHandle {
        ChatHandle::new(self.services.clone(), link)
    }

    /// Newest first. Helpers are left out, and a log that cannot be read is marked.
    pub async fn list(&self) -> Result<Vec<Summary>, Refusal> {
        self.summaries(Index::list).await
    }

    /// The chats that hold `text`, taken literally and in any letter case.
    pub async fn search(&self, text: String) -> Result<Vec<Summary>, Refusal> {
        self.summaries(move |index| index.search(&text)).await
    }

    /// By the days of `zone`, or else of this computer's.
    pub async fn spending(&self, zone: Option<String>) -> Result<Vec<Spending>, Refusal> {
        let name = zone
            .or_else(crate::local_time_zone)
            .unwrap_or_else(|| "UTC".to_owned());
        let zone = crate::draft::time_zone(&name).ok_or_else(|| {
            Refusal::invalid("the zone must be UTC or an IANA Area/Location name")
        })?;
        let index = self.index.clone();
        blocking(move || lock(&index).spending(&zone)).await
    }

    async fn summaries(
        &self,
        find: impl FnOnce(&mut Index) -> Result<Vec<Summary>, Refusal> + Send + 'static,
    ) -> Result<Vec<Summary>, Refusal> {
        let host = self.clone();
        blocking(move || {
            let mut chats = find(&mut lock(&host.index))?;
            host.services.mark_unseen(&mut chats);
            Ok(chats)
        })
        .await
    }

    pub fn list_events(&self) -> broadcast::Receiver<ListEvent> {
        self.services.list_events.subscribe()
    }

    /// Cuts a branch after record `seq`, or after the last. The parent may be running, here or elsewhere.
    pub async fn branch(&self, parent: &ChatId, seq: Option<Seq>) -> Result<ChatHandle, Refusal> {
        self.branch_as(parent, seq, new_id()).await
    }

    pub(crate) async fn branch_as(
        &self,
        parent: &ChatId,
        seq: Option<Seq>,
        id: ChatId,
    ) -> Result<ChatHandle, Refusal> {
        let store = self.store().clone();
        let source = parent.clone();
        let encoding = self.services.loaded().config.encoding();
        let id = blocking(move || store.branch(&source, seq, id, now(), encoding)).await?;
        let branch = self.open_copy(parent, &id).await?;
        // The branch is whole without a title of its own.
        let _ = self.name_branch(&branch).await;
        Ok(branch)
    }

    async fn name_branch(&self, branch: &ChatHandle) -> Result<(), Refusal> {
        let inherited = branch.view().await?.title;
        // One that starts before the first message gets its title from its own.
        if !inherited.is_empty() {
            let chats = self.list().await?;
            let title = oda_core::branch_title(&inherited, |title| {
                chats.iter().any(|chat| chat.title == title)
            });
            branch.command(oda_core::Command::Rename { title }).await?;
        }
        Ok(())
    }

    /// Opens a chat that has just been made from the records of `source`, and gives it their checkpoints.
    async fn open_copy(&self, source: &ChatId, id: &ChatId) -> Result<ChatHandle, Refusal> {
        let chat = self.chat(id).await?;
        let last_turn = chat.view().await?.last_turn.map_or(0, |turn| turn.id);
        let stores = self.services.checkpoints();
        if let Some(source) = self.store().header(source) {
            let (source, copy) = (stores.of(&source), stores.of(&chat.link.header));
            // The new chat is whole without them, and undo then says that it has nothing.
            let _ = blocking(move || Ok(source.share_with(&copy, last_turn))).await;
        }
        Ok(chat)
    }

    /// Makes a new chat from what is whole in a damaged one. `cwd` is its folder if the header is lost.
    pub async fn salvage(&self, damaged: &ChatId, cwd: &Path) -> Result<Salvaged, Refusal> {
        let store = self.store().clone();
        let source = damaged.clone();
        let encoding = self.services.loaded().config.encoding();
        let header = Header {
            id: new_id(),
            created: now(),
            cwd: cwd.to_string_lossy().into_owned(),
            parent: None,
            helper_of: None,
            worktree: None,
        };
        let salvaged = blocking(move || store.salvage(&source, header, encoding)).await?;
        // Opening the new chat puts it in the apps' lists.
        self.open_copy(damaged, &salvaged.id).await?;
        Ok(salvaged)
    }

    /// Ends the chat's work in this copy, and removes it with its helpers, and the files and checkpoints
    /// that only it had. Its worktree stays.
    pub async fn delete(&self, id: &ChatId) -> Result<(), Refusal> {
        if let Some(link) = self.chats.get(id) {
            let view = link.fresh_feed().await.and_then(|feed| feed.view);
            if view.is_ok_and(|view| view.held_elsewhere) {
                return Err(Refusal::writer_held());
            }
            link.close().await;
        }
        let host = self.clone();
        let id = id.clone();
        blocking(move || {
            let header = host.store().header(&id);
            host.store().delete(&id)?;
            host.chats.forget(&id);
            host.services.markers.remove(&id);
            let history = crate::SentTexts::new(host.paths());
            let forgotten = history.forget(&id);
            host.services.announce(ListEvent::Removed { id });
            lock(&host.index).prune()?;
            forgotten.map_err(|error| {
                crate::codec::write_failed(
                    "remove the deleted chat's messages from the terminal's history",
                    error,
                )
            })?;
            let Some(folder) = header.map(|header| host.services.checkpoints().of(&header)) else {
                return Ok(());
            };
            folder.release().map_err(|error| {
                recording::refusal(
                    &folder,
                    "remove the checkpoints of the chat, which is deleted",
                    error,
                )
            })
        })
        .await
    }

    /// Closes running turns as interrupted, ends their commands and removes their scratch files.
    /// Queues and goals stay for the next start. Each notification that is owed gets one try.
    pub async fn shut_down(&self) {
        self.services.begin_closing();
        let mut closing = JoinSet::new();
        // A running helper is closed by its parent, which needs to hear how it ended.
        for link in self
            .chats
            .all()
            .into_iter()
            .filter(|link| link.header.helper_of.is_none())
        {
            closing.spawn(async move { link.close().await });
        }
        closing.join_all().await;
        self.services.scratch.remove();
        self.tell_of_crashes().await;
        self.services.couriers.hurry();
        self.until_notified().await;
        self.services.withdraw();
    }

    /// Whether a turn runs, a goal is going or a job runs in this copy.
    pub fn is_working(&self) -> bool {
        self.any_view(|view| {
            view.is_working_here() || view.jobs.iter().any(|job| job.ended.is_none())
        })
    }

    /// The same without the jobs.
    pub fn has_working_chat(&self) -> bool {
        self.any_view(View::is_working_here)
    }

    fn any_view(&self, holds: impl Fn(&View) -> bool) -> bool {
        self.chats.all().iter().any(|link| {
            link.shared
                .feed
                .borrow()
                .view
                .as_ref()
                .is_ok_and(|view| holds(view))
        })
    }

    /// The choices in force for a chat whose own are `own`, in the default run.
    pub fn settings(&self, own: &Settings) -> Settings {
        self.services.refresh_config();
        self.services
            .settings(&self.chats.default_run().overrides, own)
    }

    /// Refuses a model that cannot work, as far as that can be told without the network.
    pub fn check_model(&self, settings: &Settings) -> Result<(), Refusal> {
        self.services.check_model(settings)
    }

    /// What a local model's download or start is doing.
    pub fn starting(&self) -> watch::Receiver<Option<String>> {
        self.services.model_progress.subscribe()
    }
}

pub(crate) fn new_header(id: Option<ChatId>, cwd: &Path) -> Result<Header, Refusal> {
    let folder = cwd.canonicalize().ok().filter(|folder| folder.is_dir());
    let Some(cwd) = folder.and_then(|folder| folder.into_os_string().into_string().ok()) else {
        return Err(Refusal::invalid(format!(
            "{cwd:?} is not a folder, or its name is not UTF-8; choose another"
        )));
    };
    Ok(Header {
        id: id.unwrap_or_else(new_id),
        created: now(),
        cwd,
        parent: None,
        helper_of: None,
        worktree: None,
    })
}

/// Whether another copy has deleted the chat that the owner has, or made one under its name.
async fn is_outdated(link: &Arc<Link>) -> bool {
    let is_writing = link
        .shared
        .feed
        .borrow()
        .view
        .as_ref()
        .is_ok_and(|view| view.is_working_here());
    if is_writing {
        return false;
    }
    let feed = link.fresh_feed().await;
    feed.is_err_and(|refusal| {
        matches!(
            refusal.code,
            Code::SessionNotFound | Code::SessionWriterHeld
        )
    })
}
