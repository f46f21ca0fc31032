//! The sessions that rmqtt holds: their owners, their limits, and the delivery of messages to them.

mod queue;
mod resume;
mod session;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmqtt::context::ServerContext;
use rmqtt::session::Session;
use rmqtt::types::{
    ClientId, From, Id, Publish, SubscriptionIdentifier, SubscriptionOptions, TopicFilter, Tx,
};

use self::queue::{ByteCount, QueueMeter};
use self::session::SessionRecord;
use super::connection::Connection;
use super::message::detached;
use crate::limits::{Limits, SharedQuota, UserName, warn_throttled};
use crate::memory::{Charge, MemoryBudget};

const MAX_SUBSCRIPTIONS: usize = 10_000;
/// What rmqtt's router takes for one level of a filter, when no other filter shares it.
const FILTER_LEVEL_BYTES: usize = 256;

/// The client that has published a message.
#[derive(Clone)]
pub(crate) struct Publisher {
    pub id: Id,
    pub user: UserName,
}

/// What became of a published message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// At least one subscriber has it in its queue.
    Queued,
    NoSubscriber,
    /// No subscriber had room for it.
    Dropped,
}

pub(crate) struct Sessions {
    limits: Limits,
    budget: Arc<MemoryBudget>,
    /// The sender of what the broker itself publishes.
    broker: From,
    state: Mutex<State>,
}

struct State {
    records: HashMap<ClientId, SessionRecord>,
    count: SharedQuota,
    /// What each user's messages hold in the queues and write buffers of each other user's clients.
    between_users: HashMap<(UserName, UserName), ByteCount>,
}

impl State {
    /// `None` if a later connection has taken the client id.
    fn record_of(&mut self, id: &Id) -> Option<&mut SessionRecord> {
        self.records.get_mut(&id.client_id).filter(|record| record.id == *id)
    }

    fn remove(&mut self, client_id: &ClientId) -> Option<SessionRecord> {
        let record = self.records.remove(client_id)?;
        self.count.remove(&record.user, 1);
        Some(record)
    }
}

impl Sessions {
    pub(super) fn new(limits: Limits, budget: Arc<MemoryBudget>) -> Self {
        let state = State {
            records: HashMap::new(),
            count: SharedQuota::new(limits.max_clients),
            between_users: HashMap::new(),
        };
        let broker = From::from_system(Id::from(0, "".into()));
        Self { limits, budget, broker, state: Mutex::new(state) }
    }

    /// The user whose session has this client id.
    pub(super) fn owner(&self, client_id: &str) -> Option<UserName> {
        self.state.lock().records.get(client_id).map(|record| record.user.clone())
    }

    pub(super) fn has_room(&self, client_id: &str, user: &str) -> bool {
        let state = self.state.lock();
        state.records.contains_key(client_id) || state.count.has_room(user, 1)
    }

    /// Records a session that rmqtt has made or, if `is_resumed`, has moved to a new connection.
    pub(super) fn open(
        self: &Arc<Self>,
        session: &Session,
        user: UserName,
        connection: Arc<Connection>,
        channel: Tx,
        connect_packet: Charge,
        is_resumed: bool,
    ) {
        let id = session.id.clone();
        let mut state = self.state.lock();
        let (queue, subscriptions, mut resumption) = match state.remove(&id.client_id) {
            Some(old) if is_resumed => {
                (old.queue.for_new_connection(), old.subscriptions, old.resumption)
            }
            _ => {
                let account =
                    self.budget.open_account(Some(user.clone()), id.client_id.to_string());
                (QueueMeter::new(account, self.limits.queued_bytes()), HashMap::new(), None)
            }
        };
        if let Some(resumption) = &mut resumption {
            resumption.connection = connection.clone();
            tokio::spawn(self.clone().finish_resumption(id.clone(), channel.clone()));
        }
        state.count.add(&user, 1);
        let record = SessionRecord {
            id,
            user,
            connection,
            channel,
            rmqtt_queue: session.deliver_queue().clone(),
            rmqtt_window: session.out_inflight().clone(),
            queue,
            subscriptions,
            resumption,
            sender: self.broker.clone(),
            _connect_packet: connect_packet,
        };
        state.records.insert(record.id.client_id.clone(), record);
    }

    pub(super) fn close(&self, id: &Id) {
        let mut state = self.state.lock();
        if state.record_of(id).is_some() {
            state.remove(&id.client_id);
        }
    }

    /// Charges for a subscription, unless the session has too many.
    pub(super) fn add_subscription(&self, id: &Id, filter: &TopicFilter) -> bool {
        let mut state = self.state.lock();
        let Some(record) = state.record_of(id) else { return false };
        if record.subscriptions.contains_key(filter) {
            return true;
        }
        if record.subscriptions.len() >= MAX_SUBSCRIPTIONS {
            warn_throttled!(
                client = ?id.client_id,
                "a client has {MAX_SUBSCRIPTIONS} subscriptions, and is refused another"
            );
            return false;
        }
        // rmqtt keeps several copies of the text.
        let bytes = 4 * filter.len() + FILTER_LEVEL_BYTES * filter.split('/').count();
        record.subscriptions.insert(filter.to_string().into(), record.queue.account.charge(bytes));
        true
    }

    pub(super) fn remove_subscription(&self, id: &Id, filter: &TopicFilter) {
        if let Some(record) = self.state.lock().record_of(id) {
            record.subscriptions.remove(filter);
        }
    }

    /// Queues a message for its subscribers. `publisher` is `None` for the broker's own.
    ///
    /// A retained message must be [`detached`] already. Any other is copied if somebody wants it.
    pub async fn publish(
        &self,
        context: &ServerContext,
        publisher: Option<&Publisher>,
        message: &Publish,
    ) -> Delivery {
        let from = publisher.map_or(&self.broker.id, |it| &it.id).clone();
        let matches = context.extends.router().await.matches(from, &message.topic).await;
        let mut subscribers = matches.unwrap_or_default().into_values().flatten().peekable();
        if subscribers.peek().is_none() {
            return Delivery::NoSubscriber;
        }
        let message = if message.retain { message.clone() } else { detached(message) };
        // A directory must never miss a card, whoever wrote it.
        let is_card = message.topic.starts_with(crate::topics::DISCOVERY);
        let sender = publisher.filter(|_| !is_card).map(|it| &it.user);
        let State { records, between_users, .. } = &mut *self.state.lock();
        let mut delivery = Delivery::NoSubscriber;
        for (_, client_id, options, subscription_ids, _) in subscribers {
            let Some(record) = records.get_mut(&client_id) else { continue };
            let mut copy = for_subscriber(message.clone(), &options, subscription_ids);
            copy.retain &= options.retain_as_published().unwrap_or(false);
            let count = sender.filter(|user| **user != record.user).map(|user| {
                between_users.entry((user.clone(), record.user.clone())).or_default().clone()
            });
            if record.deliver(copy, count) {
                delivery = Delivery::Queued;
            } else if delivery == Delivery::NoSubscriber {
                delivery = Delivery::Dropped;
            }
        }
        delivery
    }

    pub(super) fn send_retained(
        &self,
        id: &Id,
        messages: impl Iterator<Item = Publish>,
        options: &SubscriptionOptions,
    ) {
        let mut state = self.state.lock();
        let Some(record) = state.record_of(id) else { return };
        for message in messages {
            let subscription_ids = options.subscription_identifier().map(|id| vec![id]);
            if !record.deliver(for_subscriber(message, options, subscription_ids), None) {
                break;
            }
        }
    }

    /// Ends the sessions that were evicted, and forgets what failed logins have left behind.
    pub(super) fn clean_up(&self, context: &ServerContext) {
        let mut state = self.state.lock();
        let mut ended = Vec::new();
        for record in state.records.values_mut() {
            let has_failed =
                record.resumption.as_ref().is_some_and(|it| it.connection.closed.is_cancelled());
            if has_failed {
                record.end_resumption();
            }
            if record.is_evicted() || record.resumption.is_none() && record.channel.is_closed() {
                record.connection.closed.cancel();
                ended.push(record.id.clone());
            }
        }
        for id in ended {
            tokio::spawn(end_session(context.clone(), id.clone()));
            // An evicted session stays until rmqtt has let go of it, so that nobody else resumes it.
            if state.record_of(&id).is_some_and(|record| record.channel.is_closed()) {
                state.remove(&id.client_id);
            }
        }
    }
}

async fn end_session(context: ServerContext, id: Id) {
    let entry = context.extends.shared().await.entry(id);
    // If a new connection holds the lock, the next clean-up tries again.
    if let Ok(mut entry) = entry.try_lock().await
        && entry.id_same() == Some(true)
    {
        let _ = entry.kick(true, true, true).await;
    }
}

fn for_subscriber(
    mut message: Publish,
    options: &SubscriptionOptions,
    subscription_ids: Option<Vec<SubscriptionIdentifier>>,
) -> Publish {
    message.dup = false;
    message.packet_id = None;
    message.qos = message.qos.less_value(options.qos());
    if let Some(ids) = subscription_ids {
        message.properties.get_or_insert_default().subscription_ids = ids;
    }
    message
}
