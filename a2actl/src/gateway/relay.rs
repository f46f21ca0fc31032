//! The handler behind one of the gateway's URLs: it chooses an agent, and passes the call on.

use std::sync::Arc;

use a2akit_client::{A2AClient, EventStream};
use a2akit_core::protocol::{IDEMPOTENCY_EXTENSION, IDEMPOTENCY_HEADER};
use a2akit_core::{
    A2AError, ErrorKind, Id, ListTasksRequest, Request, Response, SendMessageResponse,
};
use a2akit_mqtt_registry::{AgentAddress, AgentStatus, Query};
use a2akit_server::{CallInfo, Handler, Reply, ReplyStream};
use async_trait::async_trait;
use futures::StreamExt;

use super::ids::{CallerIds, IdKind, MESSAGE_ID_KEY, ReplyIds};
use super::{Gateway, errors};

/// How many of a skill's agents one call tries, as each dead one takes time.
const MAX_AGENTS_TRIED: usize = 8;

/// What a URL stands for.
pub(super) enum Target {
    Agent(AgentAddress),
    Skill(String),
}

impl Target {
    /// The path below the gateway's URL.
    pub fn path(&self) -> String {
        match self {
            Self::Agent(address) => format!("agents/{address}"),
            Self::Skill(id) => {
                let encoded: String = url::form_urlencoded::byte_serialize(id.as_bytes()).collect();
                format!("skills/{}", encoded.replace('+', "%20").replace('*', "%2A"))
            }
        }
    }

    /// Whether ids of this agent hold here. A task outlives its agent's claim to a skill.
    fn admits(&self, agent: &AgentAddress) -> bool {
        match self {
            Self::Agent(address) => address == agent,
            Self::Skill(_) => true,
        }
    }
}

pub(super) struct Relay {
    pub gateway: Arc<Gateway>,
    pub target: Target,
}

#[async_trait]
impl Handler for Relay {
    async fn call(&self, call: CallInfo, mut request: Request) -> Result<Reply, A2AError> {
        let _open = self.gateway.open_calls.subscribe();
        let caller = CallerIds::new(&self.gateway.key, call.caller().name());
        let agents = match self.translate_ids(&caller, &mut request)? {
            Some(holder) => vec![holder],
            None => self.candidates(&caller, request.context_id()),
        };
        let mut failure =
            A2AError::new(ErrorKind::Unavailable, "no agent with this skill is online");
        for agent in agents {
            let ids = ReplyIds { caller: caller.clone(), agent };
            match self.call_agent(&call, request.clone(), ids).await {
                Ok(reply) => return Ok(reply),
                Err(Failure::NotDelivered(error)) => failure = error,
                Err(Failure::Final(error)) => return Err(error),
            }
        }
        Err(failure)
    }
}

/// A failed call, with the error for the caller.
enum Failure {
    /// The agent has not seen the call, so another may get it.
    NotDelivered(A2AError),
    Final(A2AError),
}

impl Relay {
    /// Replaces the caller's ids with the agent's, and gives the agent that they belong to.
    fn translate_ids(
        &self,
        caller: &CallerIds,
        request: &mut Request,
    ) -> Result<Option<AgentAddress>, A2AError> {
        *request.tenant_mut() = None;
        let (task_id, context_id) = match request {
            Request::SendMessage(send) | Request::SendStreamingMessage(send) => {
                (send.message.task_id.as_mut(), send.message.context_id.as_mut())
            }
            Request::GetTask(get) => (Some(&mut get.id), None),
            Request::CancelTask(cancel) => (Some(&mut cancel.id), None),
            Request::SubscribeToTask(subscribe) => (Some(&mut subscribe.id), None),
            Request::ListTasks(ListTasksRequest { context_id: Some(id), .. }) => (None, Some(id)),
            Request::ListTasks(_) => {
                let problem = "is required, as the gateway keeps no list of a caller's tasks";
                return Err(A2AError::invalid_param("contextId", problem));
            }
            _ => return Err(not_relayed()),
        };
        let verify =
            |kind, id: &Id| caller.verify(kind, id).filter(|(agent, _)| self.target.admits(agent));
        let mut holder = None;
        if let Some(id) = task_id {
            let (agent, own_id) =
                verify(IdKind::Task, id).ok_or_else(|| A2AError::task_not_found(id))?;
            (holder, *id) = (Some(agent), own_id);
        }
        if let Some(id) = context_id {
            match verify(IdKind::Context, id) {
                Some((agent, own_id)) if holder.as_ref().is_none_or(|holder| *holder == agent) => {
                    (holder, *id) = (Some(agent), own_id);
                }
                // Another caller's id, too, only names a new context of this caller's.
                _ => *id = caller.chosen_context(id),
            }
        }
        Ok(holder)
    }

    /// The agents that may take a call which names none, the best first.
    ///
    /// A context always gets the same order, on every replica, so its conversation stays with one
    /// agent. Calls with no context are spread at random.
    fn candidates(&self, caller: &CallerIds, context_id: Option<&Id>) -> Vec<AgentAddress> {
        let skill = match &self.target {
            Target::Agent(address) => return vec![address.clone()],
            Target::Skill(id) => id,
        };
        let seed = context_id.cloned().unwrap_or_else(Id::random);
        let mut agents = self.gateway.directory.list(&Query::skill(skill));
        agents.retain(|agent| agent.likely_status() != AgentStatus::Offline);
        agents.sort_by_cached_key(|agent| {
            (agent.likely_status(), caller.signature(&["order", &seed, agent.address.as_str()]))
        });
        agents.iter().take(MAX_AGENTS_TRIED).map(|agent| agent.address.clone()).collect()
    }

    async fn call_agent(
        &self,
        call: &CallInfo,
        mut request: Request,
        ids: ReplyIds,
    ) -> Result<Reply, Failure> {
        let Gateway { upstream, directory, .. } = &*self.gateway;
        let task_id = request.task_id().cloned();
        let mut client = upstream.client(directory, &ids.agent, call).await.map_err(|error| {
            Failure::NotDelivered(errors::for_caller(&error, &ids, task_id.as_ref(), false))
        })?;

        let mut could_run_twice = false;
        if let Request::SendMessage(send) | Request::SendStreamingMessage(send) = &mut request {
            let message = &mut send.message;
            // A task that this caller does not have at this agent is one that does not exist.
            message.reference_task_ids = (message.reference_task_ids.iter())
                .filter_map(|id| ids.caller.verify(IdKind::Task, id))
                .filter_map(|(agent, own_id)| (agent == ids.agent).then_some(own_id))
                .collect();
            match self.idempotency_key(call, &client) {
                Some(key) => {
                    client = client.with_idempotency_key(ids.caller.signature(&["key", key]));
                    // The client derives the message's id from the key.
                    let own_id = message.message_id.as_str().into();
                    message.metadata.insert(MESSAGE_ID_KEY.to_owned(), own_id);
                }
                None => could_run_twice = true,
            }
        }

        match pass_on(&client, request, &ids).await {
            Ok(Answer::Response(response)) => Ok(Reply::Response(response)),
            Ok(Answer::Events(events)) => Ok(Reply::Stream(self.relay_events(*events, ids))),
            Err(error) => {
                let told = errors::for_caller(&error, &ids, task_id.as_ref(), could_run_twice);
                Err(match error.kind() {
                    ErrorKind::Unreachable => Failure::NotDelivered(told),
                    _ => Failure::Final(told),
                })
            }
        }
    }

    /// The caller's key, where the card at this URL promises to honour it. A skill's does not, as a
    /// repeat may go to another agent.
    fn idempotency_key<'a>(&self, call: &'a CallInfo, client: &A2AClient) -> Option<&'a str> {
        let is_honoured = matches!(self.target, Target::Agent(_))
            && client.card().has_extension(IDEMPOTENCY_EXTENSION);
        call.headers().get(IDEMPOTENCY_HEADER).filter(|_| is_honoured)?.to_str().ok()
    }

    /// The server polls this only as the caller reads, so the agent is read no faster.
    fn relay_events(&self, events: EventStream, ids: ReplyIds) -> ReplyStream {
        let open = self.gateway.open_calls.subscribe();
        let mut task_id: Option<Id> = None;
        ReplyStream::new(events.map(move |event| {
            let _open = &open;
            let mut event =
                event.map_err(|error| errors::for_caller(&error, &ids, task_id.as_ref(), false))?;
            if task_id.is_none() {
                task_id = event.task_id().cloned();
            }
            ids.rewrite_event(&mut event);
            Ok(event)
        }))
    }
}

enum Answer {
    /// It has the caller's ids.
    Response(Response),
    /// They still have the agent's.
    Events(Box<EventStream>),
}

async fn pass_on(client: &A2AClient, request: Request, ids: &ReplyIds) -> Result<Answer, A2AError> {
    let mut task = match request {
        Request::GetTask(get) => client.get_task(get).await?,
        Request::CancelTask(cancel) => client.cancel_task(cancel).await?,
        Request::SendMessage(send) => {
            let mut reply = client.send_message(send).await?;
            match &mut reply {
                SendMessageResponse::Task(task) => ids.rewrite_task(task),
                SendMessageResponse::Message(message) => ids.rewrite_message(message),
            }
            return Ok(Answer::Response(reply.into()));
        }
        Request::SendStreamingMessage(send) => {
            return Ok(Answer::Events(client.stream(send).await?.into()));
        }
        Request::SubscribeToTask(subscribe) => {
            return Ok(Answer::Events(client.subscribe(subscribe.id).await?.into()));
        }
        Request::ListTasks(list) => return list_context(client, list, ids).await,
        _ => return Err(not_relayed()),
    };
    ids.rewrite_task(&mut task);
    Ok(Answer::Response(Response::Task(task.into())))
}

async fn list_context(
    client: &A2AClient,
    request: ListTasksRequest,
    ids: &ReplyIds,
) -> Result<Answer, A2AError> {
    let context_id = request.context_id.clone().unwrap_or_default();
    let mut page = client.list_tasks(request).await?;
    // An agent that ignores the filter would list other callers' tasks, and count them.
    if page.tasks.iter().any(|task| task.context_id != context_id) {
        let problem = format!("the agent {} cannot list the tasks of one context", ids.agent);
        return Err(A2AError::new(ErrorKind::UnsupportedOperation, problem));
    }
    for task in &mut page.tasks {
        ids.rewrite_task(task);
    }
    Ok(Answer::Response(Response::Tasks(page)))
}

fn not_relayed() -> A2AError {
    A2AError::new(ErrorKind::UnsupportedOperation, "the gateway does not relay this operation")
}
