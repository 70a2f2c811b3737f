//! A chat as its users reach it: send, command, look and follow.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use oda_core::{Accepted, ChatId, Code, Command, Hash, Header, Input, Page, Refusal, Seq, View};
use oda_tools::{McpConfig, Toolbox};
use tokio::sync::{oneshot, watch};

use crate::feed::Feed;
use crate::owner::Mail;
use crate::{Cursor, Draft, Follower, Format, Host, blocking, export};

/// The way to a chat's owner. The owner stays while anyone but the host has one.
pub(crate) struct Link {
    pub header: Header,
    pub mailbox: mpsc::Sender<Mail>,
    pub feed: watch::Sender<Feed>,
    pub tools: watch::Sender<Tools>,
}

/// What a chat's handles and its worker share of its tools.
#[derive(Default)]
pub(crate) struct Tools {
    pub toolbox: Option<Arc<Toolbox>>,
    /// Servers for this chat, besides those of the configuration.
    pub mcp: BTreeMap<String, McpConfig>,
}

#[derive(Clone)]
pub struct ChatHandle {
    pub(crate) host: Host,
    pub(crate) link: Arc<Link>,
}

impl ChatHandle {
    pub fn id(&self) -> &ChatId {
        &self.link.header.id
    }

    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    /// Sends a message or a `/goal` command. It is on disk when this returns.
    pub async fn send(&self, draft: Draft) -> Result<Accepted, Refusal> {
        self.check_writable()?;
        let (blobs, has_uploads) = (
            self.host.store().blobs(self.id()),
            !draft.uploads.is_empty(),
        );
        let take_in = move || draft.into_command(&blobs);
        self.command(if has_uploads {
            blocking(take_in).await?
        } else {
            take_in()?
        })
        .await
    }

    /// What the command changed is on disk when this returns.
    pub async fn command(&self, command: Command) -> Result<Accepted, Refusal> {
        self.check_writable()?;
        match &command {
            Command::Goal { command, .. }
                if command
                    .edit()
                    .is_some_and(|edit| edit.budget.cost.is_some()) =>
            {
                let model = self
                    .host
                    .model(self.view().await?.settings.model.as_deref())
                    .await?
                    .info()
                    .name;
                if !self.host.environment().providers.is_priced(&model) {
                    return Err(Refusal::unpriced(&model));
                }
            }
            Command::Configure { settings } if settings.model.is_some() => {
                self.host.check_model(settings)?
            }
            _ => {}
        }
        self.mail(command).await
    }

    fn check_writable(&self) -> Result<(), Refusal> {
        match &self.link.header.helper_of {
            Some(parent) => Err(Refusal::invalid(format!(
                "this is a helper's log, which can only be read; write to chat \"{parent}\""
            ))),
            None => Ok(()),
        }
    }

    pub(crate) async fn mail(&self, command: Command) -> Result<Accepted, Refusal> {
        self.ask(|reply| Mail::Command(Box::new(command), reply))
            .await?
    }

    async fn ask<T>(&self, mail: impl FnOnce(oneshot::Sender<T>) -> Mail) -> Result<T, Refusal> {
        let (reply, answer) = oneshot::channel();
        let _ = self.link.mailbox.send(mail(reply));
        answer.await.map_err(|_| Refusal::shutting_down())
    }

    /// Ends a helper's turn in the way that its parent's is ending.
    pub(crate) async fn interrupt_or_stop(&self) {
        if self.host.is_closing() {
            let _ = self.link.mailbox.send(Mail::Input(Input::Shutdown));
        } else {
            let _ = self.mail(Command::Stop { turn: None }).await;
        }
    }

    /// Closes a running turn as interrupted, and waits until the owner and its tools are gone.
    pub(crate) async fn close(&self) {
        let _ = self.ask(Mail::Close).await;
        self.host.forget(&self.link);
    }

    /// Whether the chat that the owner has is no longer the one on disk under its name.
    pub(crate) async fn is_outdated(&self) -> bool {
        let is_writing = self
            .link
            .feed
            .borrow()
            .view
            .as_ref()
            .is_ok_and(|view| view.is_working_here());
        !is_writing
            && self.feed().await.is_err_and(|refusal| {
                matches!(
                    refusal.code,
                    Code::SessionNotFound | Code::SessionWriterHeld
                )
            })
    }

    async fn feed(&self) -> Result<Feed, Refusal> {
        self.ask(Mail::Refresh).await?;
        let feed = self.link.feed.borrow().clone();
        feed.view.as_ref().map_err(Refusal::clone)?;
        Ok(feed)
    }

    pub async fn view(&self) -> Result<View, Refusal> {
        self.feed().await?.view.map(Arc::unwrap_or_clone)
    }

    /// About `limit` entries that began before record `before`, or the newest.
    pub async fn page(&self, before: Option<Seq>, limit: usize) -> Result<Page, Refusal> {
        let feed = self.feed().await?;
        blocking(move || feed.page(before, limit)).await
    }

    /// The events after `from`, or from now on.
    pub async fn follow(&self, from: Option<Cursor>) -> Result<Follower, Refusal> {
        // Subscribing comes first, so that the refresh also tells the owner that it is being watched.
        let feed = self.link.feed.subscribe();
        self.feed().await?;
        Ok(Follower::new(self.clone(), feed, from))
    }

    /// Writes the chat to `out` on a thread that may block. The inner error is that of `out`.
    pub async fn export(
        &self,
        format: Format,
        mut out: impl Write + Send + 'static,
    ) -> Result<std::io::Result<()>, Refusal> {
        let feed = self.feed().await?;
        blocking(move || export::write(&feed, format, &mut out)).await
    }

    /// Where one of the chat's attachments, images or long outputs is stored.
    pub fn file(&self, hash: &Hash) -> PathBuf {
        self.host
            .store()
            .files_of(&self.link.header)
            .join(hash.as_str())
    }

    /// Gives this chat more MCP servers from its next turn on, for as long as this handle lives.
    pub fn set_mcp_servers(&self, servers: BTreeMap<String, McpConfig>) {
        self.link.tools.send_modify(|tools| tools.mcp = servers);
    }

    pub fn job_output(&self, job: u32) -> Result<String, Refusal> {
        self.toolbox()
            .and_then(|toolbox| toolbox.job_output(job))
            .ok_or_else(|| no_job(job))
    }

    pub fn end_job(&self, job: u32) -> Result<(), Refusal> {
        self.toolbox()
            .filter(|toolbox| toolbox.end_job(job))
            .map(drop)
            .ok_or_else(|| no_job(job))
    }

    fn toolbox(&self) -> Option<Arc<Toolbox>> {
        self.link.tools.borrow().toolbox.clone()
    }
}

fn no_job(job: u32) -> Refusal {
    Refusal::new(
        Code::RequestNotFound,
        format!("this chat has no job {job}; jobs end with the Oda that started them"),
    )
}
