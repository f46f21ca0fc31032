//! One client's session: who it belongs to, and the way by which messages reach it.

use std::collections::HashMap;
use std::sync::Arc;

use rmqtt::types::{
    From, Id, Message, MessageQueueType, OutInflightType, Publish, TopicFilter, Tx,
};

use super::queue::{ByteCount, QueueMeter};
use crate::limits::{UserName, warn_throttled};
use crate::memory::Charge;
use crate::rmqtt_adapter::connection::Connection;

pub(super) struct SessionRecord {
    pub id: Id,
    pub user: UserName,
    /// The latest connection, which may have closed.
    pub connection: Arc<Connection>,
    /// rmqtt's channel to the session's task.
    pub channel: Tx,
    /// The messages that have not been sent.
    pub rmqtt_queue: MessageQueueType,
    /// Those that have not been acknowledged.
    pub rmqtt_window: OutInflightType,
    pub queue: QueueMeter,
    pub subscriptions: HashMap<TopicFilter, Charge>,
    pub resumption: Option<Resumption>,
    /// The sender that rmqtt is told of. A client's own id would keep its read buffer alive.
    pub sender: From,
    pub _connect_packet: Charge,
}

/// A new connection is taking the session over.
pub(super) struct Resumption {
    pub connection: Arc<Connection>,
    /// These wait until the older messages have been sent again.
    pub held: Vec<Publish>,
}

impl SessionRecord {
    /// Returns whether there was room. `between_users` is as for [`QueueMeter::admit`].
    pub fn deliver(&mut self, message: Publish, between_users: Option<ByteCount>) -> bool {
        let is_from_other_user = between_users.is_some();
        if self.is_evicted() {
            return false;
        }
        let Some(message) = self.queue.admit(message, between_users) else {
            self.overflow(is_from_other_user);
            return false;
        };
        match &mut self.resumption {
            Some(resumption) => resumption.held.push(message),
            None => self.send(message),
        }
        true
    }

    /// A connected client is disconnected, or it would take what it gets for all there is. But no
    /// user's messages can have another user's client disconnected.
    fn overflow(&self, is_from_other_user: bool) {
        let (client, user) = (&self.id.client_id, &*self.user);
        if is_from_other_user {
            warn_throttled!(
                ?client,
                user,
                "another user's messages have taken their share of max_queued_bytes, and are dropped"
            );
        } else if self.connection.closed.is_cancelled() {
            warn_throttled!(
                ?client,
                user,
                "max_queued_bytes wait for an absent client: newer messages are dropped"
            );
        } else {
            warn_throttled!(
                ?client,
                user,
                "max_queued_bytes wait for a slow client: it is disconnected"
            );
            self.connection.closed.cancel();
        }
    }

    pub fn end_resumption(&mut self) {
        for message in self.resumption.take().into_iter().flat_map(|it| it.held) {
            self.send(message);
        }
    }

    fn send(&self, message: Publish) {
        // This fails only if the session has just ended.
        let _ = self.channel.unbounded_send(Message::Forward(self.sender.clone(), message));
    }

    pub fn is_evicted(&self) -> bool {
        self.queue.account.evicted.is_cancelled() || self.connection.account.evicted.is_cancelled()
    }
}
