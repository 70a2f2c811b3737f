//! The one thread that owns a chat. It takes mail in order, saves, publishes, and hands effects to the worker.
//!
//! It is a thread rather than a task because it waits for the disk, and nothing else should wait with it.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use oda_core::{Accepted, Command, Input, Refusal, Summary};
use tokio::sync::{oneshot, watch};

use crate::clock::now;
use crate::feed::Feed;
use crate::worker::Worker;
use crate::{DurableChat, Host, ListEvent};

/// How often a chat that someone is watching looks for another copy's writes, and how often while one is writing.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const FOLLOW_EVERY: Duration = Duration::from_millis(100);
/// How long an unused chat stays in memory, and how long if it has tools, whose servers and TMPDIR then go too.
const LINGER: Duration = Duration::from_secs(20);
const LINGER_WITH_TOOLS: Duration = Duration::from_secs(3600);
/// Timers stand still while the computer sleeps, so the clock is read again at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// How much waiting mail is taken before effects go out.
const MAIL_BATCH: usize = 256;

#[allow(
    clippy::large_enum_variant,
    reason = "nearly all mail is of the largest kind"
)]
pub(crate) enum Mail {
    Command(Box<Command>, oneshot::Sender<Result<Accepted, Refusal>>),
    Input(Input),
    Refresh(oneshot::Sender<()>),
    /// Close the turn as interrupted, end the tools, and answer by dropping the sender.
    Close(oneshot::Sender<()>),
}

pub(crate) struct Owner {
    pub host: Host,
    pub durable: DurableChat,
    pub worker: Worker,
    pub feed: watch::Sender<Feed>,
    pub listed: Option<Summary>,
    pub closers: Vec<oneshot::Sender<()>>,
}

impl Owner {
    pub fn run(mut self, mailbox: &Receiver<Mail>) {
        while self.closers.is_empty() || self.durable.chat().is_busy() {
            match mailbox.recv_timeout(self.patience()) {
                Ok(mail) => self.take(mail),
                Err(RecvTimeoutError::Timeout) if self.durable.is_writing() => {
                    self.take(Mail::Input(Input::Tick))
                }
                Err(RecvTimeoutError::Timeout) if self.feed.receiver_count() > 0 => {
                    if !self.refresh() {
                        continue;
                    }
                }
                Err(_)
                    if !self.durable.chat().has_running_jobs()
                        && self.host.retire(&self.durable) =>
                {
                    break;
                }
                Err(_) => {}
            }
            // A Stop that came during the save must overtake the command that the save was for.
            mailbox
                .try_iter()
                .take(MAIL_BATCH)
                .for_each(|mail| self.take(mail));
            for effect in self.durable.effects() {
                self.worker.start(self.durable.chat(), effect);
            }
            self.publish(false);
        }
        self.worker.shut_down();
        self.feed
            .send_modify(|feed| feed.view = Err(Refusal::shutting_down()));
    }

    fn patience(&self) -> Duration {
        match self.durable.chat().deadline() {
            Some(deadline) => {
                Duration::from_millis(deadline.saturating_sub(now())).min(LONGEST_WAIT)
            }
            None if self.durable.is_writing() => Duration::MAX,
            None if self.feed.receiver_count() == 0 && self.worker.has_tools() => LINGER_WITH_TOOLS,
            None if self.feed.receiver_count() == 0 => LINGER,
            None if self.durable.held_elsewhere() => FOLLOW_EVERY,
            None => LOOK_EVERY,
        }
    }

    fn take(&mut self, mail: Mail) {
        match mail {
            Mail::Command(command, reply) => {
                let answer = self.durable.command(now(), *command, &mut self.worker);
                self.publish(true);
                let _ = reply.send(answer);
            }
            Mail::Input(input) => self.durable.input(now(), input, &mut self.worker),
            Mail::Refresh(reply) => {
                self.refresh();
                self.publish(true);
                let _ = reply.send(());
            }
            Mail::Close(closer) => {
                self.closers.push(closer);
                self.durable.input(now(), Input::Shutdown, &mut self.worker);
            }
        }
    }

    /// Says whether there may be something new to show. A failure shows in the view.
    fn refresh(&mut self) -> bool {
        self.durable.refresh(&self.worker).is_err() || self.durable.has_news()
    }

    /// Unless `always`, the view is built again only if something other than streamed text may have changed it.
    pub fn publish(&mut self, always: bool) {
        let (records_changed, news) = (self.durable.has_news(), self.durable.news());
        let chat = self.durable.chat();
        let view = (always || records_changed || chat.piece().is_none())
            .then(|| self.durable.view(self.worker.settings(chat)).map(Arc::new));
        if let Some(Ok(view)) = &view {
            let summary = view.summary(0);
            if view.helper_of.is_none()
                && self.durable.reader().is_some()
                && self.listed.as_ref() != Some(&summary)
            {
                let updated = chat.state().time.max(view.created);
                self.host.announce(ListEvent::Changed {
                    chat: Box::new(Summary {
                        updated,
                        ..summary.clone()
                    }),
                });
                self.listed = Some(summary);
            }
        }
        let watched = self.feed.receiver_count() > 0;
        self.feed.send_modify(|feed| {
            if news.rewound || !watched {
                feed.written.clear();
            }
            if watched {
                feed.remember(news.written);
            }
            if records_changed || view.is_some() {
                (feed.reader, feed.unsaved) = (self.durable.reader(), chat.unsaved().to_vec());
            }
            (feed.head, feed.piece) =
                ((chat.state().seq, chat.state().time), chat.piece().cloned());
            if let Some(view) = view {
                feed.view = view;
            }
        });
    }
}
