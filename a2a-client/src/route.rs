//! Which agent a call goes to, and when it may be tried again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use a2akit_core::protocol::IDEMPOTENCY_EXTENSION;
use a2akit_core::{A2AError, ErrorKind, Id, Message, Recent, Request};
use aws_lc_rs::digest::{SHA256, digest};
use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;

use crate::builder::ClientBuilder;
use crate::failure::remote;
use crate::network::Network;
use crate::resolver::{AgentCardResolver, FoundAgent};
use crate::retry::{backoff, retry_delay};
use crate::transport::{Call, Peer, Series};

#[derive(Clone)]
pub(crate) struct Route {
    shared: Arc<Shared>,
    current: Arc<Mutex<Arc<Peer>>>,
    /// A pinned route follows its agent when that moves, but turns to no other.
    is_pinned: bool,
    /// The idempotency key that the user has chosen.
    send_key: Option<Id>,
}

struct Shared {
    network: Arc<Network>,
    resolver: Box<dyn AgentCardResolver>,
    /// Which agent holds each task and context, for a client that has turned to another since.
    homes: Mutex<Recent<Id, Arc<Peer>>>,
}

/// Bounds a call whose resolver finds a new dead endpoint each time.
const MAX_ENDPOINTS: usize = 32;

/// A UUID that is the same for the same key and purpose, in any process.
fn derived_id(purpose: &str, key: &str) -> Id {
    let hash = digest(&SHA256, format!("{purpose}:{key}").as_bytes());
    Id::from_random_bytes(std::array::from_fn(|index| hash.as_ref()[index]))
}

impl Route {
    pub(crate) async fn find(
        network: Network,
        resolver: Box<dyn AgentCardResolver>,
    ) -> Result<Self, A2AError> {
        let agents = resolver.resolve(&network).await.map_err(remote)?;
        Self::new(network, resolver, agents)
    }

    /// A route to the first of these agents that can be called.
    pub(crate) fn new(
        network: Network,
        resolver: Box<dyn AgentCardResolver>,
        agents: Vec<FoundAgent>,
    ) -> Result<Self, A2AError> {
        let shared =
            Arc::new(Shared { network: Arc::new(network), resolver, homes: Mutex::default() });
        let mut first_problem = None;
        for found in agents {
            match Peer::all(found, &shared.network) {
                Ok(mut peers) => {
                    let current = Arc::new(Mutex::new(peers.swap_remove(0)));
                    return Ok(Self { shared, current, is_pinned: false, send_key: None });
                }
                Err(problem) => _ = first_problem.get_or_insert(problem),
            }
        }
        let none = || A2AError::new(ErrorKind::AgentNotFound, "the resolver found no agent");
        Err(remote(first_problem.unwrap_or_else(none)))
    }

    /// A route whose sends have this idempotency key. It stays with its agent, as only that one
    /// knows the key.
    pub(crate) fn with_send_key(&self, key: &str) -> Self {
        Self { send_key: Some(key.into()), ..self.pinned_to(self.peer()) }
    }

    /// Gives the message the id under which it will be sent, which a key decides.
    pub(crate) fn name_message(&self, message: &mut Message) {
        if let Some(key) = &self.send_key {
            message.message_id = derived_id("message", key);
        }
    }

    pub(crate) fn settings(&self) -> &ClientBuilder {
        &self.shared.network.settings
    }

    pub(crate) fn peer(&self) -> Arc<Peer> {
        self.current.lock().clone()
    }

    /// The agent that holds this task or context, as far as is known.
    fn home_of(&self, id: Option<&Id>) -> Arc<Peer> {
        let current = self.peer();
        let home =
            id.filter(|_| !self.is_pinned).and_then(|id| self.shared.homes.lock().get(id).cloned());
        home.filter(|home| home.identity != current.identity).unwrap_or(current)
    }

    /// Notes which agent an answer's task and context came from.
    pub(crate) fn note_answer(&self, ids: [Option<&Id>; 2], peer: &Arc<Peer>) {
        let mut homes = self.shared.homes.lock();
        ids.into_iter().flatten().for_each(|id| homes.insert(id.clone(), peer.clone()));
    }

    /// A route that stays with this agent.
    pub(crate) fn pinned_to(&self, peer: Arc<Peer>) -> Self {
        Self {
            shared: self.shared.clone(),
            current: Arc::new(Mutex::new(peer)),
            is_pinned: true,
            send_key: None,
        }
    }

    /// Makes a call with the usual number of retries.
    pub(crate) async fn call<T, Attempt: Future<Output = Result<T, A2AError>>>(
        &self,
        request: Request,
        attempt: impl Fn(Call) -> Attempt,
    ) -> Result<(T, Arc<Peer>), A2AError> {
        self.call_with(request, backoff().with_max_times(self.settings().retries), attempt).await
    }

    /// Makes a call, and tries again after each delay for as long as that cannot run anything twice.
    pub(crate) async fn call_with<T, Attempt: Future<Output = Result<T, A2AError>>>(
        &self,
        mut request: Request,
        delays: ExponentialBuilder,
        attempt: impl Fn(Call) -> Attempt,
    ) -> Result<(T, Arc<Peer>), A2AError> {
        let is_send = request.as_send().is_some();
        let about = request.task_id().or(request.context_id());
        let any_agent_will_do = !self.is_pinned && is_send && about.is_none();
        let mut peer = self.home_of(about);
        let mut delays = delays.build();
        let series = Arc::new(Series { is_keyed: self.send_key.is_some(), ..Series::default() });
        let retry_key = match (&mut request, &self.send_key) {
            (Request::SendMessage(send) | Request::SendStreamingMessage(send), Some(key)) => {
                // A repeat must be the same request, down to the ids that are otherwise random.
                self.name_message(&mut send.message);
                series.new_ids.get_or_init(|| ["task", "context"].map(|it| derived_id(it, key)));
                Some(derived_id("key", key))
            }
            _ => is_send.then(Id::random),
        };
        let request = Arc::new(request);
        let mut unreachable = Vec::new();
        // Set once an attempt may have been accepted.
        let mut doubt: Option<A2AError> = None;
        loop {
            let retry_key =
                retry_key.clone().filter(|_| peer.card.has_extension(IDEMPOTENCY_EXTENSION));
            let may_repeat = !is_send || peer.deduplicates_sends();
            let call = Call {
                peer: peer.clone(),
                request: request.clone(),
                retry_key,
                series: series.clone(),
            };
            let mut error = match attempt(call).await {
                Ok(reply) => return Ok((reply, peer)),
                Err(error) => remote(error),
            };
            if error.kind() == ErrorKind::Unreachable {
                unreachable.push(peer.clone());
                if !(is_send && doubt.is_some()) && unreachable.len() < MAX_ENDPOINTS {
                    match self.relocate(&peer, any_agent_will_do, &unreachable).await {
                        Some(Ok(next)) => {
                            peer = next;
                            continue;
                        }
                        Some(Err(hindrance)) => {
                            let problem = format!("{error}; and by the newest card, {hindrance}");
                            error = remote(A2AError::new(ErrorKind::Unreachable, problem));
                        }
                        None => {}
                    }
                }
            } else if error.kind() == ErrorKind::Timeout && peer.is_on_broker() {
                // The profile's own attempts are used up.
                return Err(error);
            } else if error.kind() == ErrorKind::RateLimited {
                // The call was refused before it ran, so any call may be made again.
            } else if error.kind().is_transient() && may_repeat {
                series.is_repeat.store(true, Relaxed);
                doubt = Some(error.clone());
            } else {
                return Err(error);
            }
            let Some(delay) = retry_delay(&error, delays.next()) else {
                return Err(doubt.unwrap_or(error));
            };
            tokio::time::sleep(delay).await;
        }
    }

    /// Turns to an endpoint that has not been tried: another of the same agent's, or another agent's.
    /// Where there is none, it gives the reason why a card could not be used, if there is one.
    async fn relocate(
        &self,
        from: &Peer,
        any_agent_will_do: bool,
        tried: &[Arc<Peer>],
    ) -> Option<Result<Arc<Peer>, A2AError>> {
        self.shared.resolver.expire();
        let found = self.shared.resolver.resolve(&self.shared.network).await.ok()?;
        let mut hindrance = None;
        let next = found
            .into_iter()
            .filter(|agent| any_agent_will_do || agent.identity == from.identity)
            .map(|agent| Peer::all(agent, &self.shared.network))
            .flat_map(|peers| peers.map_err(|it| hindrance = Some(it)).unwrap_or_default())
            .find(|peer| tried.iter().all(|earlier| !earlier.is_at_same_place(peer)));
        let Some(next) = next else { return hindrance.map(Err) };
        let mut current = self.current.lock();
        if current.identity == from.identity {
            *current = next.clone();
        }
        Some(Ok(next))
    }
}
