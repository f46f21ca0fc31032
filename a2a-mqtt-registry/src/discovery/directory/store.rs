use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use a2akit_core::A2AError;
use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

use super::index::Index;
use super::watch::{Backlog, Change};
use super::{AgentEntry, Query, UnreadableCard};

/// What an address holds: an agent, nothing, or something unreadable.
pub(super) type Holding = Result<Option<Arc<AgentEntry>>, A2AError>;

/// Whether a directory holds every card.
#[derive(Clone)]
pub(super) enum Completeness {
    /// The first cards are arriving.
    Loading,
    /// The first connection failed, and no other will be tried.
    Failed(A2AError),
    /// More cards may still come.
    Checking,
    Complete,
    Incomplete(A2AError),
}

/// What a directory knows, shared between its readers and the task that follows the broker.
pub(super) struct Store {
    pub filter: Query,
    completeness: watch::Sender<Completeness>,
    contents: RwLock<Contents>,
}

/// Under one lock, so that a watch begins exactly where its first listing ends.
#[derive(Default)]
struct Contents {
    index: Index,
    unreadable: BTreeMap<String, A2AError>,
    watchers: Vec<Weak<Mutex<Backlog>>>,
}

impl Store {
    pub fn new(filter: Query) -> Self {
        Self {
            filter,
            completeness: watch::Sender::new(Completeness::Loading),
            contents: RwLock::default(),
        }
    }

    pub fn completeness(&self) -> Completeness {
        self.completeness.borrow().clone()
    }

    pub fn set_completeness(&self, completeness: Completeness) {
        self.completeness.send_replace(completeness);
    }

    /// Lets the directory be used before it is known to be complete.
    pub fn end_loading(&self) {
        if matches!(self.completeness(), Completeness::Loading) {
            self.set_completeness(Completeness::Checking);
        }
    }

    /// The completeness, once it is one that `is_wanted`.
    pub async fn wait_for(&self, is_wanted: fn(&Completeness) -> bool) -> Completeness {
        match self.completeness.subscribe().wait_for(is_wanted).await {
            Ok(completeness) => completeness.clone(),
            // The sender lives as long as `self`.
            Err(_) => self.completeness(),
        }
    }

    pub fn get(&self, address: &str) -> Option<Arc<AgentEntry>> {
        self.contents.read().index.get(address).cloned()
    }

    pub fn list(&self, query: &Query) -> Vec<Arc<AgentEntry>> {
        self.contents.read().index.list(query)
    }

    pub fn unreadable(&self) -> Vec<UnreadableCard> {
        let all = self.contents.read().unreadable.clone();
        all.into_iter().map(|(address, error)| UnreadableCard { address, error }).collect()
    }

    /// Every address that holds something, readable or not.
    pub fn addresses(&self) -> HashSet<String> {
        let contents = self.contents.read();
        let readable = contents.index.addresses().map(ToString::to_string);
        readable.chain(contents.unreadable.keys().cloned()).collect()
    }

    pub fn watch(&self, query: Query) -> Arc<Mutex<Backlog>> {
        let mut contents = self.contents.write();
        let current = contents.index.list(&query);
        let backlog = Arc::new(Mutex::new(Backlog::new(query, current)));
        contents.watchers.retain(|watcher| watcher.strong_count() > 0);
        contents.watchers.push(Arc::downgrade(&backlog));
        backlog
    }

    pub fn set(&self, address: &str, holding: Holding) {
        let mut contents = self.contents.write();
        let was_unreadable = contents.unreadable.remove(address).is_some();
        let after = holding.unwrap_or_else(|error| {
            if !was_unreadable {
                tracing::warn!(?address, %error, "a card is left out of the directory");
            }
            contents.unreadable.insert(address.to_owned(), error);
            None
        });
        let after = after.filter(|entry| self.filter.matches(entry));
        if contents.index.get(address) == after.as_ref() {
            return;
        }
        let before = contents.index.remove(address);
        after.iter().for_each(|entry| contents.index.insert(entry));
        let change = Change { before, after };
        contents.watchers.retain(|watcher| {
            watcher.upgrade().inspect(|backlog| backlog.lock().push(&change)).is_some()
        });
    }
}
