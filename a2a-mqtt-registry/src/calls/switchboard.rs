//! The calls that are under way on one connection of a requester.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use a2akit_core::{A2AError, Recent};
use parking_lot::Mutex;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::sync::{OnceCell, mpsc};

use crate::AgentAddress;
use crate::connection::{Connection, Endpoint, Request, Sender};

/// A reader that is this many replies behind loses its call, and asks again when it is ready.
const MAX_UNREAD_REPLIES: usize = 1 << 15;

pub(crate) struct Switchboard {
    pub(super) reply_topic: String,
    sender: OnceLock<Arc<Sender>>,
    /// Only a client that makes a call subscribes, as a broker may refuse a mere reader.
    subscribed: OnceCell<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: HashMap<u64, mpsc::Sender<Publish>>,
    last_call: u64,
    has_ended: bool,
    /// Whether the last request to each topic got a reply.
    answered: Recent<String, bool>,
}

/// Ends every call when the connection ends.
struct Plug(Arc<Switchboard>);

impl Drop for Plug {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.has_ended = true;
        state.calls.clear();
    }
}

impl Switchboard {
    /// Opens a connection whose replies go to their calls.
    pub async fn connect(
        endpoint: &Endpoint,
        client: &AgentAddress,
    ) -> Result<(Connection, Arc<Self>), A2AError> {
        let reply_topic =
            endpoint.topics.replies(client, &uuid::Uuid::new_v4().simple().to_string());
        let (sender, subscribed, state) = Default::default();
        let board = Arc::new(Self { reply_topic, sender, subscribed, state });
        let plug = Plug(board.clone());
        let connection =
            Connection::open_with(endpoint, client, None, Box::new(move |it| plug.0.route(it)))
                .await?;
        board.sender.get_or_init(|| connection.sender());
        Ok((connection, board))
    }

    fn route(&self, message: Publish) -> Option<Publish> {
        if message.topic != self.reply_topic.as_bytes() {
            return Some(message);
        }
        let correlation = message.properties.as_ref()?.correlation_data.as_ref()?;
        let call: u64 = str::from_utf8(correlation).ok()?.split_once('.')?.0.parse().ok()?;
        let calls = &mut self.state.lock().calls;
        if calls.get(&call)?.try_send(message).is_err() {
            calls.remove(&call);
        }
        None
    }

    pub(super) fn is_connected(&self) -> bool {
        !self.state.lock().has_ended
    }

    pub(super) fn sender(&self) -> &Arc<Sender> {
        self.sender.wait()
    }

    /// Numbers a new call, whose correlation data is that number, a dot, and the attempt's.
    pub(super) async fn open_call(&self) -> Result<(u64, mpsc::Receiver<Publish>), A2AError> {
        let subscribe = || {
            let [receipt] = self.sender().send([Request::Listen(self.reply_topic.clone())]);
            receipt.accepted()
        };
        self.subscribed.get_or_try_init(subscribe).await?;
        let (deliver, replies) = mpsc::channel(MAX_UNREAD_REPLIES);
        let state = &mut *self.state.lock();
        state.last_call += 1;
        state.calls.insert(state.last_call, deliver);
        Ok((state.last_call, replies))
    }

    pub(super) fn close_call(&self, call: u64) {
        self.state.lock().calls.remove(&call);
    }

    pub(super) fn has_answered(&self, topic: &String) -> bool {
        self.state.lock().answered.get(topic) == Some(&true)
    }

    pub(super) fn set_answered(&self, topic: &str, has_answered: bool) {
        self.state.lock().answered.insert(topic.to_owned(), has_answered);
    }
}
