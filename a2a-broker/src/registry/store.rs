//! Holding cards: on disk, in memory, and as retained messages.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;

use a2akit_core::A2AError;
use a2akit_mqtt_registry::{AgentAddress, AgentStatus, StatusSource};
use parking_lot::RwLock;
use rmqtt::context::ServerContext;
use rmqtt::types::Publish;
use tokio::sync::{Mutex, MutexGuard, watch};

use super::card::{self, RegisteredCard};
use super::disk::Disk;
use crate::limits::UserName;
use crate::rmqtt_adapter::{Publisher, RetainedMessages, Sessions, message};

const LOCKS: usize = 256;

pub(super) struct Store {
    cards: RwLock<BTreeMap<AgentAddress, (Arc<RegisteredCard>, Publish)>>,
    pub retained: RetainedMessages,
    sessions: Arc<Sessions>,
    disk: Option<Disk>,
    locks: [Mutex<()>; LOCKS],
    hasher: RandomState,
    pub changes: watch::Sender<()>,
}

impl Store {
    pub fn open(
        folder: Option<&Path>,
        sessions: Arc<Sessions>,
        retained: RetainedMessages,
    ) -> Result<Self, A2AError> {
        let (disk, saved) = folder.map(Disk::open).transpose()?.unzip();
        let store = Self {
            cards: RwLock::default(),
            retained,
            sessions,
            disk,
            locks: std::array::from_fn(|_| Mutex::default()),
            hasher: RandomState::new(),
            changes: watch::Sender::default(),
        };
        for (address, json) in saved.into_iter().flatten() {
            let message = card::message(&address, json);
            let message = card::marked(message, AgentStatus::Offline, StatusSource::Broker);
            store.remember(&address, message, None);
        }
        Ok(store)
    }

    pub fn list(&self) -> Vec<Arc<RegisteredCard>> {
        self.cards.read().values().map(|(card, _)| card.clone()).collect()
    }

    pub fn get(&self, address: &AgentAddress) -> Option<Arc<RegisteredCard>> {
        self.cards.read().get(address).map(|(card, _)| card.clone())
    }

    /// Waits for the sole right to change a card, so that disk and subscribers see one order.
    pub async fn lock<'a>(&'a self, address: &'a AgentAddress) -> LockedCard<'a> {
        let lock = &self.locks[self.hasher.hash_one(address) as usize % LOCKS];
        LockedCard { store: self, address, _held: lock.lock().await }
    }

    fn remember(&self, address: &AgentAddress, publish: Publish, owner: Option<&UserName>) {
        self.retained.put(publish.clone(), owner);
        if publish.payload.is_empty() {
            self.cards.write().remove(address);
        } else {
            let card = Arc::new(RegisteredCard::in_message(address, &publish));
            self.cards.write().insert(address.clone(), (card, publish));
        }
        self.changes.send_replace(());
    }
}

/// The card at one address, or its absence, which nothing else can change meanwhile.
pub(super) struct LockedCard<'a> {
    store: &'a Store,
    address: &'a AgentAddress,
    _held: MutexGuard<'a, ()>,
}

impl LockedCard<'_> {
    pub fn message(&self) -> Option<Publish> {
        self.store.cards.read().get(self.address).map(|(_, message)| message.clone())
    }

    /// Saves the card, and only then shows it. `from` is `None` for the broker's own changes.
    pub async fn write(
        &self,
        context: &ServerContext,
        from: Option<&Publisher>,
        message: Publish,
    ) -> Result<(), A2AError> {
        let mut message = message::detached(&message);
        // A card that expired for subscribers would still be in the registry.
        message.properties.get_or_insert_default().message_expiry_interval = None;
        let held = self.message().map(|held| held.payload.clone()).unwrap_or_default();
        if let Some(disk) = self.store.disk.as_ref().filter(|_| held != message.payload) {
            disk.write(self.address.clone(), message.payload.clone()).await?;
        }
        self.store.remember(self.address, message.clone(), from.map(|it| &it.user));
        self.store.sessions.publish(context, from, &message).await;
        Ok(())
    }
}
