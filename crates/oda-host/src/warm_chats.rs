//! The few idle chats that keep their thread, their MCP servers and their encoded requests.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use oda_tools::lock;

use crate::link::Link;

const MAX_WARM_CHATS: usize = 8;

/// The one that was used longest ago comes first.
#[derive(Default)]
pub(crate) struct WarmChats(Mutex<VecDeque<Weak<Link>>>);

impl WarmChats {
    /// Adds a chat that has just been used, and has the oldest park if that makes too many.
    pub fn add(&self, link: &Arc<Link>) {
        self.remove(link);
        let mut chats = lock(&self.0);
        chats.push_back(Arc::downgrade(link));
        if chats.len() > MAX_WARM_CHATS
            && let Some(oldest) = chats.pop_front().as_ref().and_then(Weak::upgrade)
        {
            oldest.ask_to_park();
        }
    }

    pub fn remove(&self, link: &Arc<Link>) {
        lock(&self.0).retain(|other| other.as_ptr() != Arc::as_ptr(link));
    }
}
