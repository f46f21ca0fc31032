//! Finding the process that a request should go to, by probes that run nothing.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::{Outgoing, RequestKind};
use crate::address::check_part;
use crate::calls::property::{self, flag};
use crate::connection::{Topics, user_property};
use crate::{AgentAddress, AgentStatus, Directory};

/// The profile's own health check. Any reply, an error too, shows that the agent is there.
const PROBE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"GetTask","params":{"id":"00000000-0000-4000-8000-000000000000"}}"#;
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a process that has moved is looked for.
pub(super) const SEARCH_INTERVAL: Duration = Duration::from_millis(200);
/// The longest id of a process or a store that is believed.
const MAX_ID_BYTES: usize = 1024;

/// A responder, and the topic on which it was reached.
pub(super) struct Destination {
    pub agent: AgentAddress,
    pub topic: String,
    /// Only a2akit's responders tell this.
    pub process: Option<Process>,
}

pub(super) struct Process {
    instance: String,
    pub store: String,
    is_stopping: bool,
}

impl Destination {
    /// Whichever process holds an agent's address.
    pub fn at(agent: AgentAddress, topics: &Topics) -> Self {
        Self { topic: topics.requests(&agent), agent, process: None }
    }

    /// Whether `other` has this one's tasks, as far as can be told.
    fn shares_store_with(&self, other: &Self) -> bool {
        match (&self.process, &other.process) {
            (Some(own), Some(other)) => own.store == other.store,
            (Some(_), None) => false,
            (None, _) => self.agent == other.agent,
        }
    }
}

impl Process {
    fn of(reply: &Publish) -> Option<Self> {
        let id = |name| user_property(reply, name).filter(|id| id.len() <= MAX_ID_BYTES);
        // The instance becomes part of a topic, and a broker hangs up on one that is not valid.
        let instance = id(property::INSTANCE).filter(|id| check_part("instance", id).is_ok())?;
        Some(Self {
            instance: instance.to_owned(),
            store: id(property::STORE)?.to_owned(),
            is_stopping: user_property(reply, property::STOPPING).is_some(),
        })
    }
}

/// Where a probe is sent.
#[derive(Clone, Copy)]
enum Target<'a> {
    Holder(&'a AgentAddress),
    /// The process with this instance id, while it does not hold the address.
    Standby(&'a AgentAddress, &'a str),
    Pool(&'a str),
}

/// A search that did not find its process.
pub(super) struct NotFound {
    pub error: A2AError,
    /// The process with another store that holds the address now.
    successor: Option<Arc<Destination>>,
}

pub(super) struct Locator<'a> {
    pub directory: &'a Directory,
    pub outgoing: &'a Outgoing,
}

impl Locator<'_> {
    /// Chooses the destination of a request that has not run anywhere.
    ///
    /// A task stays with its process, and a context with its agent. A new task with neither goes to
    /// the member of the pool that answers a probe.
    pub async fn choose(&self) -> Result<Arc<Destination>, A2AError> {
        let (requester, outgoing) = (self.directory.requester(), self.outgoing);
        let is_new = outgoing.kind == RequestKind::NewTask;
        if !is_new && let Some(holder) = requester.holder(&outgoing.to, outgoing.task_id.as_ref()) {
            self.check_scope(&holder.agent)?;
            return self.follow(&holder).await;
        }
        let context_holder = requester.holder(&outgoing.to, outgoing.context_id.as_ref());
        let agent = context_holder.as_ref().map_or(&outgoing.to, |holder| &holder.agent);
        self.check_scope(agent)?;
        let destination = match outgoing.usable_pool() {
            Some(pool) if is_new && context_holder.is_none() => {
                self.probe(Target::Pool(pool)).await?
            }
            _ => match self.known_responder(agent)? {
                Some(destination) => destination,
                None => self.probe(Target::Holder(agent)).await?,
            },
        };
        if is_new && destination.process.as_ref().is_some_and(|process| process.is_stopping) {
            let problem = format!("{} is shutting down", destination.agent);
            return Err(A2AError::new(ErrorKind::Unreachable, problem));
        }
        Ok(destination)
    }

    /// Probes every place where the tasks of `holder` can be, until one answers or `patience` ends.
    /// That outlasts a broker that is down.
    pub async fn search(
        &self,
        holder: &Destination,
        patience: Duration,
    ) -> Result<Arc<Destination>, NotFound> {
        let mut targets = vec![Target::Holder(&holder.agent)];
        if let Some(process) = &holder.process {
            targets.push(Target::Standby(&holder.agent, &process.instance));
            targets.extend(self.outgoing.usable_pool().map(Target::Pool));
        }
        let mut rounds = interval(SEARCH_INTERVAL);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut time_up = std::pin::pin!(sleep(patience));
        let mut probes = FuturesUnordered::new();
        let mut successor = None;
        loop {
            tokio::select! {
                _ = rounds.tick() => probes.extend(targets.iter().map(|&target| self.probe(target))),
                Some(answer) = probes.next() => match answer {
                    Ok(found) if holder.shares_store_with(&found) => return Ok(found),
                    Ok(other) if other.agent == holder.agent => successor = Some(other),
                    _ => {}
                },
                () = &mut time_up => break,
            }
        }
        let problem = match (&successor, self.directory.requester().router()) {
            (Some(_), _) => format!("{} has restarted without its tasks", holder.agent),
            (None, Ok(_)) => format!("nobody answers at {}", holder.topic),
            (None, Err(disconnected)) => disconnected.message().to_owned(),
        };
        Err(NotFound { error: A2AError::new(ErrorKind::Unreachable, problem), successor })
    }

    /// The process that has a task. If that has gone, its successor can say that the task has too.
    async fn follow(&self, holder: &Destination) -> Result<Arc<Destination>, A2AError> {
        match self.known_responder(&holder.agent)? {
            Some(current) if holder.shares_store_with(&current) => Ok(current),
            _ => match self.search(holder, self.probe_timeout()).await {
                Ok(found) => Ok(found),
                Err(NotFound { error, successor }) => successor.ok_or(error),
            },
        }
    }

    /// The process that has answered at an address on this connection, while the agent is online.
    fn known_responder(&self, agent: &AgentAddress) -> Result<Option<Arc<Destination>>, A2AError> {
        let responder = self.directory.requester().router()?.responder_at(agent);
        let status = self.directory.get(agent).map(|entry| entry.status);
        Ok(responder.filter(|_| status.is_some_and(|status| status != AgentStatus::Offline)))
    }

    fn check_scope(&self, agent: &AgentAddress) -> Result<(), A2AError> {
        let Outgoing { to, may_go_elsewhere, .. } = self.outgoing;
        if agent == to || *may_go_elsewhere {
            return Ok(());
        }
        let problem = format!(
            "{to} has handed over to {agent}, which the credentials' scope does not cover: widen \
             it to the unit"
        );
        Err(A2AError::new(ErrorKind::PermissionDenied, problem))
    }

    /// Asks who is there. An error that may pass is `Unreachable`, as the request itself was not sent.
    async fn probe(&self, target: Target<'_>) -> Result<Arc<Destination>, A2AError> {
        let requester = self.directory.requester();
        let (router, topics) = (requester.router()?, &requester.endpoint.topics);
        let topic = match target {
            Target::Holder(agent) => topics.requests(agent),
            Target::Standby(agent, instance) => topics.requests(&agent.standby(instance)),
            Target::Pool(pool) => {
                check_part("pool", pool)?;
                topics.pool(&self.outgoing.to, pool)
            }
        };
        let patience = self.probe_timeout();
        let ask = async {
            let mut exchange = router.clone().open_exchange().await?;
            let properties = vec![flag(property::PROBE)];
            let receipt =
                exchange.publish(&topic, Bytes::from(PROBE), properties, patience).await?;
            receipt.accepted().await?;
            exchange.receive().await
        };
        let unreachable = |cause: &str| {
            A2AError::new(ErrorKind::Unreachable, format!("nobody answers at {topic}: {cause}"))
        };
        let reply = match timeout(patience, ask).await {
            Ok(Ok((_, reply))) => reply,
            Ok(Err(error)) if error.kind().is_transient() => {
                return Err(unreachable(error.message()));
            }
            Ok(Err(refusal)) => return Err(refusal),
            Err(_) => return Err(unreachable(&format!("no reply came in {patience:?}"))),
        };

        let process = Process::of(&reply);
        let agent = match target {
            Target::Standby(agent, _) => {
                return Ok(Arc::new(Destination { agent: agent.clone(), topic, process }));
            }
            Target::Holder(agent) => agent.clone(),
            Target::Pool(_) => named_responder(&reply, &self.outgoing.to)?.ok_or_else(|| {
                bad_responder_id("is missing, although the request went to a pool")
            })?,
        };
        let is_stopping = process.as_ref().is_some_and(|process| process.is_stopping);
        let destination = Arc::new(Destination { process, ..Destination::at(agent, topics) });
        router.set_responder(&destination.agent, (!is_stopping).then(|| destination.clone()));
        Ok(destination)
    }

    fn probe_timeout(&self) -> Duration {
        self.outgoing.timeouts.first_reply.min(PROBE_TIMEOUT)
    }
}

/// The agent that a reply says it comes from, in the unit of `called`.
pub(super) fn named_responder(
    reply: &Publish,
    called: &AgentAddress,
) -> Result<Option<AgentAddress>, A2AError> {
    let Some(agent) = user_property(reply, property::RESPONDER_ID) else { return Ok(None) };
    match AgentAddress::new(called.org(), called.unit(), agent) {
        Ok(address) => Ok(Some(address)),
        Err(_) => Err(bad_responder_id("is no agent id")),
    }
}

fn bad_responder_id(problem: &str) -> A2AError {
    let problem = format!("the reply's {} {problem}", property::RESPONDER_ID);
    A2AError::new(ErrorKind::InvalidAgentResponse, problem)
}
