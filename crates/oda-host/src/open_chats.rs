//! The chats that this copy has open, each with exactly one owner.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use oda_core::{ChatId, Header, Refusal, Rules};
use oda_log::Observed;
use oda_tools::{Scratch, lock};

use crate::feed::Feed;
use crate::link::Link;
use crate::owner::{Owner, OwnerParts};
use crate::services::Services;
use crate::tools::{ParentContext, StartHelper};
use crate::warm_chats::WarmChats;
use crate::worker::Worker;
use crate::{DurableChat, Run, TOOLS};

pub(crate) struct OpenChats {
    services: Arc<Services>,
    /// The run of a chat that has been given none of its own.
    default_run: Run,
    warm_chats: Arc<WarmChats>,
    known: Mutex<HashMap<ChatId, Known>>,
}

/// All that is kept of a chat that nobody uses: about 200 bytes.
struct Known {
    link: Weak<Link>,
    /// What this process has seen of its log.
    observed: Arc<Mutex<Option<Observed>>>,
    scratch: Scratch,
}

impl Known {
    fn open_link(&self) -> Option<Arc<Link>> {
        self.link.upgrade().filter(|link| !link.is_closed())
    }
}

impl OpenChats {
    pub fn new(services: Arc<Services>, default_run: Run) -> Arc<Self> {
        Arc::new(Self {
            services,
            default_run,
            warm_chats: Arc::default(),
            known: Mutex::default(),
        })
    }

    pub fn default_run(&self) -> &Run {
        &self.default_run
    }

    pub fn get(&self, id: &ChatId) -> Option<Arc<Link>> {
        lock(&self.known).get(id)?.open_link()
    }

    pub fn all(&self) -> Vec<Arc<Link>> {
        lock(&self.known)
            .values()
            .filter_map(Known::open_link)
            .collect()
    }

    /// A chat that comes to be with its first accepted command.
    pub fn start(self: &Arc<Self>, header: Header) -> Result<Arc<Link>, Refusal> {
        self.adopt(self.unsaved(header, self.services.rules()), None)
    }

    /// Reads a chat from the disk. Blocks.
    pub fn open(self: &Arc<Self>, id: &ChatId) -> Result<Arc<Link>, Refusal> {
        let observed = lock(&self.known)
            .get(id)
            .and_then(|known| *lock(&known.observed));
        self.adopt(
            self.services
                .store
                .open_chat(id, self.services.rules(), observed)?,
            None,
        )
    }

    /// Forgets a chat that has been deleted, and removes its scratch files. Blocks.
    pub fn forget(&self, id: &ChatId) {
        let known = lock(&self.known).remove(id);
        if let Some(known) = known {
            known.scratch.remove();
        }
    }

    fn unsaved(&self, header: Header, rules: Rules) -> DurableChat {
        let place = self.services.store.place(&header.id);
        DurableChat::unsaved(
            place,
            self.services.loaded().config.encoding(),
            header,
            rules,
            TOOLS,
        )
    }

    /// Gives the chat an owner, unless it has got one meanwhile.
    fn adopt(
        self: &Arc<Self>,
        durable: DurableChat,
        parent: Option<ParentContext>,
    ) -> Result<Arc<Link>, Refusal> {
        let header = durable.chat().header().clone();
        let mut chats = lock(&self.known);
        let known = chats.entry(header.id.clone()).or_insert_with(|| Known {
            link: Weak::new(),
            observed: Arc::default(),
            scratch: self.services.scratch.new_scratch(),
        });
        if let Some(link) = known.open_link() {
            return Ok(link);
        }
        if self.services.is_closing() {
            return Err(Refusal::shutting_down());
        }
        let feed = Feed::empty(header.id.clone(), TOOLS);
        let (link, inbox) = Link::new(header, feed, self.default_run.clone());
        let worker = Worker::new(
            self.services.clone(),
            &link,
            known.scratch.clone(),
            self.clone(),
            parent,
        );
        let parts = OwnerParts {
            services: self.services.clone(),
            warm_chats: self.warm_chats.clone(),
            durable,
            worker,
            inbox,
            observed: known.observed.clone(),
        };
        Owner::install(&link, parts);
        known.link = Arc::downgrade(&link);
        Ok(link)
    }
}

impl StartHelper for OpenChats {
    fn start_helper(
        self: Arc<Self>,
        header: Header,
        rules: Rules,
        parent: ParentContext,
    ) -> Result<Arc<Link>, Refusal> {
        self.adopt(self.unsaved(header, rules), Some(parent))
    }
}
