//! The caller's end of a call.
//!
//! `locator` decides which process gets a request, `delivery` publishes it until a reply comes, and
//! `replies` reads the rest. `router` hands each reply on a connection to its call.

mod delivery;
mod locator;
mod outgoing;
mod replies;
mod router;

use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind, Id, Recent};
use parking_lot::Mutex;

use self::delivery::Delivery;
use self::locator::Destination;
pub use self::outgoing::{CallTimeouts, Outgoing, RequestKind};
pub use self::replies::Replies;
use self::router::ReplyRouter;
use crate::connection::{Connection, Endpoint};
use crate::{AgentAddress, Directory};

/// What the calls of one [`Directory`] share.
pub(crate) struct Requester {
    endpoint: Arc<Endpoint>,
    router: Mutex<Option<Arc<ReplyRouter>>>,
    /// Where each task and context of an agent has gone.
    holders: Mutex<Recent<(AgentAddress, Id), Arc<Destination>>>,
}

impl Requester {
    pub(crate) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, router: Mutex::default(), holders: Mutex::default() }
    }

    /// Opens the connection on which calls are made for as long as it lasts.
    pub(crate) async fn connect(&self, client: &AgentAddress) -> Result<Connection, A2AError> {
        let (connection, router) = ReplyRouter::connect(&self.endpoint, client).await?;
        *self.router.lock() = Some(router);
        Ok(connection)
    }

    /// The router of the current connection.
    fn router(&self) -> Result<Arc<ReplyRouter>, A2AError> {
        let router = self.router.lock().clone();
        router.filter(|router| router.is_connected()).ok_or_else(|| {
            let problem = format!("the broker at {} is not connected", self.endpoint.url);
            A2AError::new(ErrorKind::Unreachable, problem)
        })
    }

    fn holder(&self, agent: &AgentAddress, id: Option<&Id>) -> Option<Arc<Destination>> {
        let key = (agent.clone(), id?.clone());
        self.holders.lock().get(&key).cloned()
    }

    fn note_holder(&self, agent: &AgentAddress, id: Option<&Id>, holder: &Arc<Destination>) {
        if let Some(id) = id {
            self.holders.lock().insert((agent.clone(), id.clone()), holder.clone());
        }
    }
}

impl Directory {
    /// Whether the broker is reached over TLS or loopback, so that calls may carry credentials.
    pub fn is_private(&self) -> bool {
        self.requester().endpoint.url.is_private()
    }

    /// Publishes a request, and returns once its first reply has come.
    ///
    /// # Errors
    ///
    /// A send that may have run and has no reply is [`ErrorKind::OutcomeUnknown`]. After any other
    /// error a send has not run, and after [`ErrorKind::Unreachable`] no request has.
    pub async fn call(&self, outgoing: Outgoing) -> Result<Replies, A2AError> {
        Delivery::run(self, outgoing).await
    }
}
