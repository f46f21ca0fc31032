//! Which agent holds a task or a context, for a client that has turned to another since.

use std::collections::HashMap;
use std::sync::Arc;

use a2akit_core::Id;

use crate::transport::Peer;

/// The ids of at least this many recent tasks and contexts are known.
const GENERATION: usize = 10_000;

#[derive(Default)]
pub(crate) struct Homes {
    recent: HashMap<Id, Arc<Peer>>,
    older: HashMap<Id, Arc<Peer>>,
}

impl Homes {
    pub(crate) fn note(&mut self, id: &Id, peer: &Arc<Peer>) {
        if self.recent.len() >= GENERATION {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(id.clone(), peer.clone());
    }

    pub(crate) fn of(&self, id: &Id) -> Option<Arc<Peer>> {
        self.recent.get(id).or_else(|| self.older.get(id)).cloned()
    }
}
