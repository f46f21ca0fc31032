//! Where a request goes, and whether anybody is there.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Id, Recent};
use bytes::Bytes;
use parking_lot::Mutex;

use super::{CallTimeouts, Outgoing, Replies, Switchboard};
use crate::address::check_part;
use crate::connection::{Connection, Endpoint};
use crate::{AgentAddress, AgentStatus, Directory};

/// The profile's own health check. Any reply, an error too, shows that the agent is there.
const PROBE: &[u8] = br#"{"jsonrpc":"2.0","id":0,"method":"GetTask","params":{"id":"00000000-0000-4000-8000-000000000000"}}"#;
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// Makes calls over a [`Directory`]'s connection.
pub(crate) struct Requester {
    endpoint: Arc<Endpoint>,
    board: Mutex<Option<Arc<Switchboard>>>,
    /// Which responder holds each task and context of an agent, after a pool's choice or a handover.
    holders: Mutex<Recent<(AgentAddress, Id), AgentAddress>>,
}

impl Requester {
    pub(crate) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self { endpoint, board: Mutex::default(), holders: Mutex::default() }
    }

    /// Opens the connection on which calls are made for as long as it lasts.
    pub(crate) async fn connect(&self, client: &AgentAddress) -> Result<Connection, A2AError> {
        let (connection, board) = Switchboard::connect(&self.endpoint, client).await?;
        *self.board.lock() = Some(board);
        Ok(connection)
    }

    pub(super) fn note_holder(&self, outgoing: &Outgoing, holder: &AgentAddress) {
        let mut holders = self.holders.lock();
        outgoing
            .ids
            .iter()
            .for_each(|id| holders.insert((outgoing.to.clone(), id.clone()), holder.clone()));
    }

    pub(super) fn direct_topic(&self, agent: &AgentAddress) -> String {
        self.endpoint.topics.requests(agent)
    }

    /// The responder that a request is for, or `None` for whichever the pool chooses, and its topic.
    fn destination(&self, outgoing: &Outgoing) -> Result<(Option<AgentAddress>, String), A2AError> {
        let holders = self.holders.lock();
        let holder =
            outgoing.ids.iter().find_map(|id| holders.get(&(outgoing.to.clone(), id.clone())));
        if let Some(holder) =
            holder.filter(|holder| **holder != outgoing.to && !outgoing.may_go_elsewhere)
        {
            let problem = format!(
                "{} has handed over to {holder}, which the credentials' scope does not cover: widen it to the unit",
                outgoing.to
            );
            return Err(A2AError::new(ErrorKind::PermissionDenied, problem));
        }
        if let Some(pool) =
            outgoing.pool.as_deref().filter(|_| holder.is_none() && outgoing.may_go_elsewhere)
        {
            check_part("pool", pool)?;
            return Ok((None, self.endpoint.topics.pool(&outgoing.to, pool)));
        }
        let agent = holder.unwrap_or(&outgoing.to);
        Ok((Some(agent.clone()), self.direct_topic(agent)))
    }
}

impl Directory {
    /// Whether the broker is reached over TLS or loopback, so that calls may carry credentials.
    pub fn is_private(&self) -> bool {
        self.requester().endpoint.url.is_private()
    }

    /// Publishes a request, and returns once its first reply has come.
    ///
    /// An `Unreachable` error means that the request was not sent. To be able to say so, an agent
    /// that has not answered on this connection, or is not online, is first asked for a sign of life.
    pub async fn call(&self, outgoing: Outgoing) -> Result<Replies, A2AError> {
        let requester = self.requester();
        let unreachable = |problem: String| A2AError::new(ErrorKind::Unreachable, problem);
        let board = requester.board.lock().clone().filter(|board| board.is_connected());
        let board = board.ok_or_else(|| {
            unreachable(format!("the broker at {} is not connected", requester.endpoint.url))
        })?;
        let (agent, topic) = requester.destination(&outgoing)?;

        let is_online =
            |agent| self.get(agent).is_some_and(|entry| entry.status != AgentStatus::Offline);
        if !board.has_answered(&topic) || !agent.as_ref().is_none_or(is_online) {
            let first_reply = outgoing.timeouts.first_reply.min(PROBE_TIMEOUT);
            let timeouts = CallTimeouts { first_reply, attempts: 1, ..outgoing.timeouts };
            let probe = Outgoing {
                payload: Bytes::from_static(PROBE),
                ids: Vec::new(),
                properties: Vec::new(),
                timeouts,
                ..outgoing.clone()
            };
            Replies::of(probe, self, &board, agent.clone(), &topic).await.map_err(|error| {
                match error.kind().is_transient() {
                    true => unreachable(format!("nobody answers at {topic}: {error}")),
                    false => error,
                }
            })?;
            board.set_answered(&topic, true);
        }
        let replies = Replies::of(outgoing, self, &board, agent, &topic).await;
        replies.inspect_err(|_| board.set_answered(&topic, false))
    }
}
