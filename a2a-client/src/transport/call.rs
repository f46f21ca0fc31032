//! What one attempt at a call consists of.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use a2akit_core::{A2AError, Event, Id, Request};
use futures::stream::BoxStream;

use super::peer::Peer;

/// Events as they come off the wire. The stream may stop short.
pub(crate) type Events = BoxStream<'static, Result<Event, A2AError>>;

pub(crate) struct Call {
    pub(crate) peer: Arc<Peer>,
    pub(crate) request: Arc<Request>,
    pub(crate) retry_key: Option<Id>,
    pub(crate) series: Arc<Series>,
}

/// What the attempts at one call share.
#[derive(Default)]
pub(crate) struct Series {
    /// Whether an earlier attempt may have been accepted.
    pub(crate) is_repeat: AtomicBool,
    /// The ids of a new task and its context, for a binding on which the requester names them.
    pub(crate) new_ids: OnceLock<[Id; 2]>,
    /// Whether the user gave an idempotency key, under which another process may repeat the call.
    #[cfg_attr(not(feature = "mqtt"), expect(dead_code))]
    pub(crate) is_keyed: bool,
}

impl Call {
    pub(crate) fn new(peer: Arc<Peer>, request: Request) -> Self {
        Self { peer, request: Arc::new(request), retry_key: None, series: Arc::default() }
    }

    /// The same send, for an agent that does not stream.
    pub(crate) fn without_streaming(mut self) -> Self {
        if let Request::SendStreamingMessage(send) = &*self.request {
            self.request = Arc::new(Request::SendMessage(send.clone()));
        }
        self
    }

    /// How long the answer may take to begin. A send takes as long as the agent's work, and MQTT has
    /// time-outs of its own.
    pub(super) fn timeout(&self) -> Option<Duration> {
        (self.request.as_send().is_none() && !self.peer.is_on_broker())
            .then_some(self.peer.network.settings.timeout)
    }
}
