//! Calls to other agents, as steps.
//!
//! `peers` chooses the agent, `exchange` takes one call from its first message to its outcome,
//! `follow` reads the peer's events, and `open_calls` passes a cancel on.

mod exchange;
mod follow;
mod open_calls;
mod peers;
mod reply;

use std::time::Duration;

use a2akit_core::{Message, Role, StepKind};

pub(super) use self::open_calls::OpenCalls;
pub use self::peers::{Peer, Peers};
pub use self::reply::PeerReply;
use super::operation::perform;
use super::{Configurable, StepName, Workflow};

/// The key in a message's metadata that says through how many agents its request has passed.
const HOPS_KEY: &str = "a2akit.hops";
/// The key in a message's metadata that names the agent whose words it passes on.
const PEER_KEY: &str = "a2akit.peer";
/// Ends agents that call each other in a circle.
const MOST_HOPS: u64 = 32;

/// A call that has not begun. See [`Workflow::call`].
pub type CallFuture<'a> = Configurable<'a, CallOptions, PeerReply>;

/// The options of a [`CallFuture`].
#[derive(Debug)]
pub struct CallOptions {
    limit: Option<Duration>,
    timeout: Option<Duration>,
    shows_progress: bool,
    waits_for_agent: bool,
    max_bytes: usize,
    peers: Option<Peers>,
}

impl Default for CallOptions {
    fn default() -> Self {
        Self {
            limit: None,
            timeout: None,
            shows_progress: true,
            waits_for_agent: true,
            max_bytes: 16 << 20,
            peers: None,
        }
    }
}

impl CallFuture<'_> {
    /// Gives up after this long, cancels the peer's task, and gives
    /// [`DeadlinePassed`](crate::StepErrorKind::DeadlinePassed).
    pub fn within(mut self, limit: Duration) -> Self {
        self.options.limit = Some(limit);
        self
    }

    /// Like [`within`](Self::within), but the time starts again whenever the peer has waited for a
    /// person. It gives [`TimedOut`](crate::StepErrorKind::TimedOut).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// Keeps the peer's progress from the caller. Its questions still pass.
    pub fn without_progress(mut self) -> Self {
        self.options.shows_progress = false;
        self
    }

    /// Fails at once if no agent can be reached, instead of looking for one for 2 minutes.
    pub fn without_waiting(mut self) -> Self {
        self.options.waits_for_agent = false;
        self
    }

    /// Fails the call if the peer sends more than this in one turn. The default is 16 MiB.
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.options.max_bytes = bytes;
        self
    }

    /// Finds and calls the agent by these settings, instead of the workflow's.
    pub fn via(mut self, peers: &Peers) -> Self {
        self.options.peers = Some(peers.clone());
        self
    }
}

impl Workflow {
    /// Sends a message to another agent, and gives its answer.
    ///
    /// The peer gets one task, which the call follows through a crash on either side. The peer's
    /// progress and questions pass up to the caller, and the caller's answers and cancel pass down.
    pub fn call(
        &self,
        name: impl Into<StepName>,
        peer: impl Into<Peer>,
        message: impl Into<Message>,
    ) -> CallFuture<'_> {
        let (name, peer, mut message) = (self.full_name(name), peer.into(), message.into());
        let hops = self.hops().saturating_add(1);
        message.role = Role::User;
        message.metadata.insert(HOPS_KEY.into(), hops.into());
        Configurable::new(move |mut options: CallOptions| {
            perform(&self.run, name, StepKind::Call, move |operation| async move {
                if hops > MOST_HOPS {
                    let problem = format!("the request has passed through {MOST_HOPS} agents");
                    return operation
                        .finish_with_error(crate::StepErrorKind::Failed, problem)
                        .await;
                }
                let peers = options
                    .peers
                    .take()
                    .or_else(|| self.run.open_calls.peers.get().cloned())
                    .unwrap_or_default();
                exchange::run(operation, options, peers, peer, message).await
            })
        })
    }

    /// Through how many agents the task's request has passed before this one.
    pub fn hops(&self) -> u64 {
        // As a float, since gRPC turns every number in metadata into one.
        let hops = self.message().metadata.get(HOPS_KEY).and_then(|hops| hops.as_f64());
        hops.unwrap_or_default() as u64
    }

    pub(super) fn with_peers(self, peers: Peers) -> Self {
        _ = self.run.open_calls.peers.set(peers);
        self
    }
}
