//! The retained messages, in memory.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use async_trait::async_trait;
use parking_lot::Mutex;
use rmqtt::retain::{RetainStorage, RetainTree};
use rmqtt::topic::Topic;
use rmqtt::types::{Publish, Retain, TopicFilter, TopicName};
use tokio::time::Instant;

use super::message::memory_bytes;
use crate::limits::{SharedQuota, UserName, warn_throttled};

/// What one level of a topic takes in the tree, when no other topic shares it.
const LEVEL_BYTES: usize = 512;
/// About as many levels as are shared among the topics of cards.
const SHARED_LEVELS: usize = 4;

#[derive(Clone)]
pub(crate) struct RetainedMessages(Arc<Mutex<State>>);

struct State {
    tree: RetainTree<Publish>,
    records: HashMap<TopicName, Record>,
    expiries: BTreeSet<(Instant, TopicName)>,
    quota: SharedQuota,
}

struct Record {
    owner: UserName,
    bytes: usize,
    payload_bytes: usize,
    expires: Option<Instant>,
}

impl RetainedMessages {
    pub fn new(max_bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            tree: RetainTree::default(),
            records: HashMap::new(),
            expiries: BTreeSet::new(),
            quota: SharedQuota::new(max_bytes),
        })))
    }

    /// Refuses a message for which `user` has no room. One that is no longer than the message that
    /// it replaces always fits, but for a card's status in its properties.
    pub fn check_room(&self, message: &Publish, user: &str) -> Result<(), A2AError> {
        const ROOM_FOR_STATUS: usize = 1024;
        let state = self.0.lock();
        let replaced = state.records.get(&message.topic);
        let growth = stored_bytes(message).saturating_sub(replaced.map_or(0, |it| it.bytes));
        let is_no_longer = replaced.is_some_and(|it| message.payload.len() <= it.payload_bytes)
            && growth <= ROOM_FOR_STATUS;
        if message.payload.is_empty() || is_no_longer || state.quota.has_room(user, growth) {
            return Ok(());
        }
        let problem = "max_retained_bytes is reached, or this user's share of it: clear retained \
                       messages or cards, or raise that";
        warn_throttled!(user, topic = ?message.topic, "{problem}");
        Err(A2AError::new(ErrorKind::LimitExceeded, problem))
    }

    /// Stores a message, or for an empty one, clears its topic. With no `owner`, it counts against
    /// the owner of the message that it replaces.
    pub fn put(&self, message: Publish, owner: Option<&UserName>) {
        // rmqtt could not route such a topic to any subscriber either.
        let Ok(topic) = message.topic.parse::<Topic>() else { return };
        let mut state = self.0.lock();
        let replaced = state.remove(&message.topic, &topic);
        if message.payload.is_empty() {
            return;
        }
        let lifetime = message.properties.as_ref().and_then(|it| it.message_expiry_interval);
        let record = Record {
            owner: owner.cloned().or(replaced.map(|it| it.owner)).unwrap_or_default(),
            bytes: stored_bytes(&message),
            payload_bytes: message.payload.len(),
            expires: lifetime.map(|it| Instant::now() + Duration::from_secs(it.get().into())),
        };
        state.quota.add(&record.owner, record.bytes);
        if let Some(expires) = record.expires {
            state.expiries.insert((expires, message.topic.clone()));
        }
        state.records.insert(message.topic.clone(), record);
        state.tree.insert(&topic, message);
    }

    pub(super) fn matching(&self, filter: &Topic) -> impl Iterator<Item = Publish> + use<> {
        self.0.lock().tree.matches(filter).into_iter().map(|(_, message)| message)
    }

    pub(super) fn remove_expired(&self) {
        let (mut state, now) = (self.0.lock(), Instant::now());
        while state.expiries.first().is_some_and(|(expires, _)| *expires <= now)
            && let Some((_, name)) = state.expiries.pop_first()
            && let Ok(topic) = name.parse()
        {
            state.remove(&name, &topic);
        }
    }
}

impl State {
    fn remove(&mut self, name: &TopicName, topic: &Topic) -> Option<Record> {
        let record = self.records.remove(name)?;
        self.tree.remove(topic);
        self.quota.remove(&record.owner, record.bytes);
        if let Some(expires) = record.expires {
            self.expiries.remove(&(expires, name.clone()));
        }
        Some(record)
    }
}

/// Twice the message, since a card is also held in parsed form.
fn stored_bytes(message: &Publish) -> usize {
    let own_levels = message.topic.split('/').count().saturating_sub(SHARED_LEVELS);
    2 * memory_bytes(message) + own_levels * LEVEL_BYTES
}

/// rmqtt announces retained messages only if it has a store. It never uses this one: the hooks
/// store messages, and [`super::snapshot`] sends them.
#[async_trait]
impl RetainStorage for RetainedMessages {
    fn enable(&self) -> bool {
        true
    }

    async fn set(&self, _: &TopicName, _: Retain, _: Option<Duration>) -> rmqtt::Result<()> {
        Ok(())
    }

    async fn get(&self, _: &TopicFilter) -> rmqtt::Result<Vec<(TopicName, Retain)>> {
        Ok(Vec::new())
    }

    async fn count(&self) -> isize {
        self.0.lock().records.len().cast_signed()
    }

    async fn max(&self) -> isize {
        self.count().await
    }
}
