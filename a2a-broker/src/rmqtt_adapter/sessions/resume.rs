//! Keeps messages in order when a client resumes its session.
//!
//! rmqtt sends the unacknowledged messages again from the last to the first, and lets new messages
//! overtake both those and the queued ones.

use std::sync::Arc;
use std::time::Duration;

use rmqtt::types::{Id, Message, Tx};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::Sessions;
use super::session::Resumption;
use crate::rmqtt_adapter::connection::Connection;

/// The old connection may be stuck in a write.
const OLD_SESSION_TIMEOUT: Duration = Duration::from_secs(1);

impl Sessions {
    /// Must run before rmqtt moves the session's messages to the new connection.
    pub(in crate::rmqtt_adapter) async fn begin_resumption(
        &self,
        client_id: &str,
        connection: Arc<Connection>,
    ) {
        let (channel, window, queue) = match self.state.lock().records.get_mut(client_id) {
            Some(record) if record.resumption.is_none() => {
                record.resumption = Some(Resumption { connection, held: Vec::new() });
                (record.channel.clone(), record.rmqtt_window.clone(), record.rmqtt_queue.clone())
            }
            _ => return,
        };
        let _ = timeout(OLD_SESSION_TIMEOUT, wait_until_handled(&channel)).await;

        let mut in_flight = window.write().await;
        for message in in_flight.to_inflight_messages().into_iter().rev() {
            in_flight.push_back(message);
        }
        // The old connection must not send these meanwhile, behind the reversed ones.
        let queued = std::iter::from_fn(|| queue.pop()).map(|(_, message)| message);
        let mut state = self.state.lock();
        if let Some(resumption) =
            state.records.get_mut(client_id).and_then(|record| record.resumption.as_mut())
        {
            resumption.held.splice(..0, queued);
        }
    }

    /// Releases the held messages once the new session has taken the old one's.
    pub(super) async fn finish_resumption(self: Arc<Self>, id: Id, channel: Tx) {
        wait_until_handled(&channel).await;
        if let Some(record) = self.state.lock().record_of(&id) {
            record.end_resumption();
        }
    }
}

/// Returns once the session's task has handled all that is in its channel.
async fn wait_until_handled(channel: &Tx) {
    let (reply, replied) = oneshot::channel();
    // An empty request changes nothing. It is answered or dropped in its turn.
    let _ = channel.unbounded_send(Message::Subscribes(Vec::new(), Some(reply)));
    let _ = replied.await;
}
