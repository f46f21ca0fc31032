//! Running one tool.

use std::sync::Arc;
use std::time::Duration;

use a2akit_client::{A2AClient, EventStream};
use a2akit_core::{A2AError, ErrorKind, Event, Id, Message, SendMessageResponse, TaskState};
use a2akit_mqtt_registry::AgentAddress;
use a2akit_server::Caller;
use futures::TryStreamExt;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientResult, ContentBlock,
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    ErrorData, InputRequest, InputRequiredResult, ProgressNotificationParam, ServerRequest,
};
use rmcp::service::RequestContext;
use serde::Deserialize;
use serde_json::Value;

use super::content;
use super::tools::{self, ASK_AGENT, CANCEL_TASK, FIND_AGENTS};
use crate::gateway::{Gateway, find_agents};

/// Clients commonly give up on a call after 60 s.
const DEFAULT_WAIT_SECONDS: u32 = 45;
const MAX_FOUND: usize = 20;
/// The name of the one question in an elicitation, and of the one field in its form.
const ANSWER: &str = "answer";

/// The arguments of every tool.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    query: Option<String>,
    address: Option<String>,
    message: Option<String>,
    task_id: Option<String>,
    context_id: Option<String>,
    wait_seconds: Option<u32>,
}

/// Any error but an unknown tool is a result, so that the model can read it.
pub(super) async fn run(
    gateway: &Arc<Gateway>,
    caller: Caller,
    request: CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Result<CallToolResponse, ErrorData> {
    let mut own_agent = None;
    if ![FIND_AGENTS, ASK_AGENT, CANCEL_TASK].contains(&&*request.name) {
        let mut tools = tools::agent_tools(gateway.directory()).into_iter();
        let Some((_, agent)) = tools.find(|(name, _)| *name == request.name) else {
            let problem = format!("there is no tool {:.100} now: use {FIND_AGENTS}", request.name);
            return Err(ErrorData::invalid_params(problem, None));
        };
        own_agent = Some(agent.address.clone());
    }
    let outcome = run_known(gateway, caller, own_agent, request, context).await;
    Ok(outcome.unwrap_or_else(|error| {
        CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into()
    }))
}

async fn run_known(
    gateway: &Arc<Gateway>,
    caller: Caller,
    own_agent: Option<AgentAddress>,
    request: CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Result<CallToolResponse, A2AError> {
    let arguments = Value::Object(request.arguments.unwrap_or_default());
    let arguments = Arguments::deserialize(arguments)
        .map_err(|cause| A2AError::invalid_param("arguments", cause))?;
    if request.name == FIND_AGENTS {
        return Ok(plain(find(gateway, &arguments.query.unwrap_or_default())?));
    }

    // Models often fill in an empty text for an argument that they mean to leave out.
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let required = |name: &str| A2AError::invalid_param(name, "is required");
    let agent = match own_agent {
        Some(address) => address,
        None => given(arguments.address).ok_or_else(|| required("address"))?.parse()?,
    };
    let client = gateway.client(&agent, caller).await?;
    let task_id = given(arguments.task_id).map(Id::from);
    if request.name == CANCEL_TASK {
        client.cancel_task(task_id.ok_or_else(|| required("task_id"))?).await?;
        return Ok(plain("The task is cancelled.".to_owned()));
    }

    let seconds = arguments.wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS);
    let exchange = Exchange { agent, client, context, wait: Duration::from_secs(seconds.into()) };
    // This is the same call again, with what the user has said to the question of that task.
    if let Some(task_id) = request.request_state {
        let response = request.input_responses.and_then(|mut responses| responses.remove(ANSWER));
        let response = response.and_then(|response| ElicitResult::deserialize(response).ok());
        return match response.and_then(answer_in) {
            Some(answer) => exchange.finish(exchange.answer(task_id.into(), answer).await?).await,
            None => {
                let task = SendMessageResponse::Task(exchange.client.get_task(task_id).await?);
                Ok(content::result(&exchange.agent, &task).into())
            }
        };
    }
    let reply = match (given(arguments.message), task_id) {
        (Some(text), Some(task_id)) => exchange.answer(task_id, text).await?,
        (Some(text), None) => {
            let mut message = Message::user(text);
            message.context_id = given(arguments.context_id).map(Id::from);
            exchange.send(message).await?
        }
        (None, Some(task_id)) => exchange.pick_up(task_id).await?,
        (None, None) => return Err(required("message")),
    };
    exchange.finish(reply).await
}

fn plain(text: String) -> CallToolResponse {
    CallToolResult::success(vec![ContentBlock::text(text)]).into()
}

fn find(gateway: &Gateway, query: &str) -> Result<String, A2AError> {
    let agents = find_agents(gateway.directory(), query, None)?;
    let mut lines: Vec<_> = agents.iter().take(MAX_FOUND).map(|it| tools::describe(it)).collect();
    match agents.len() {
        0 => lines.push("No agent has all of these words. Try fewer.".to_owned()),
        count if count > MAX_FOUND => {
            lines.push(format!("{count} match. Add words to see others."))
        }
        _ => {}
    }
    Ok(lines.join("\n"))
}

/// One tool call's dealings with its agent.
struct Exchange<'a> {
    agent: AgentAddress,
    client: A2AClient,
    context: &'a RequestContext<RoleServer>,
    /// How long a task is followed before the client gets its id.
    wait: Duration,
}

impl Exchange<'_> {
    async fn send(&self, message: Message) -> Result<SendMessageResponse, A2AError> {
        self.follow(self.client.stream(message).await?).await
    }

    async fn answer(&self, task_id: Id, text: String) -> Result<SendMessageResponse, A2AError> {
        self.send(Message::user(text).task_id(task_id)).await
    }

    async fn pick_up(&self, task_id: Id) -> Result<SendMessageResponse, A2AError> {
        match self.client.subscribe(&task_id).await {
            Ok(mut events) => match events.try_next().await? {
                Some(Event::Task(task)) if task.state().is_settled() => {
                    Ok(SendMessageResponse::Task(task))
                }
                _ => self.follow(events).await,
            },
            // A task that has ended has no stream.
            Err(_) => Ok(SendMessageResponse::Task(self.client.get_task(task_id).await?)),
        }
    }

    /// Reports progress until the task settles or the wait is over. Cancelling the call cancels it.
    async fn follow(&self, mut events: EventStream) -> Result<SendMessageResponse, A2AError> {
        let mut time_up = std::pin::pin!(tokio::time::sleep(self.wait));
        let mut reports = 0.0;
        loop {
            let has_task = events.task().is_some();
            let event = tokio::select! {
                event = events.try_next() => event?,
                () = &mut time_up, if has_task => None,
                () = self.context.ct.cancelled(), if has_task => {
                    let id = events.into_task().unwrap_or_default().id;
                    return Ok(SendMessageResponse::Task(self.client.cancel_task(id).await?));
                }
            };
            match event {
                Some(Event::Message(message)) if !has_task => {
                    return Ok(SendMessageResponse::Message(message));
                }
                Some(Event::StatusUpdate(update)) if !update.status.state.is_settled() => {
                    if let Some(token) = self.context.meta.get_progress_token() {
                        reports += 1.0;
                        let report = ProgressNotificationParam::new(token, reports);
                        let report = report.with_message(update.status.text());
                        _ = self.context.peer.notify_progress(report).await;
                    }
                }
                Some(_) => {}
                None => break,
            }
        }
        let nothing = || A2AError::new(ErrorKind::InvalidAgentResponse, "the agent sent nothing");
        events.into_task().map(SendMessageResponse::Task).ok_or_else(nothing)
    }

    /// Puts the agent's questions to the user, if the client can, and gives the result.
    async fn finish(&self, mut reply: SendMessageResponse) -> Result<CallToolResponse, A2AError> {
        while let Some(task) = reply.task().filter(|task| task.state() == TaskState::InputRequired)
            && self.can_elicit()
        {
            let question = ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
                meta: None,
                message: format!("{} asks: {}", self.agent, task.text()),
                requested_schema: ElicitationSchema::builder()
                    .required_string(ANSWER)
                    .build_unchecked(),
            });
            // From revision 2026-07-28 on, a server sends no requests of its own.
            if self.context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                let requests = [(ANSWER.to_owned(), InputRequest::Elicitation(question))].into();
                let result = InputRequiredResult::new(Some(requests), Some(task.id.to_string()));
                return Ok(CallToolResponse::InputRequired(result));
            }
            let asking = self.context.peer.send_request(ServerRequest::ElicitRequest(question));
            let answer = match self.context.ct.run_until_cancelled(asking).await {
                Some(Ok(ClientResult::ElicitResult(response))) => answer_in(response),
                _ => None,
            };
            let Some(answer) = answer else { break };
            reply = self.answer(task.id.clone(), answer).await?;
        }
        Ok(content::result(&self.agent, &reply).into())
    }

    /// A client that names no mode has forms.
    fn can_elicit(&self) -> bool {
        let modes = self.context.client_capabilities().and_then(|all| all.elicitation);
        modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
    }
}

/// What the user has written, unless they have declined.
fn answer_in(response: ElicitResult) -> Option<String> {
    let form = response.content.filter(|_| response.action == ElicitationAction::Accept)?;
    Some(form.get(ANSWER)?.as_str()?.to_owned())
}
