//! A call of a peer, which is always a workflow's call.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{Id, Message, Part, TaskState};
use a2akit_mqtt_registry::AgentAddress;
use a2akit_server::{LocalAgent, Peer, PeerReply, Peers, StepError, Workflow, workflow_fn};
use anyhow::{Context, Result};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tracing::Instrument;

use super::{PeerSettings, PeerTarget};
use crate::context::HOPS_KEY;
use crate::events::Audience;
use crate::{AgentEvent, ToolError, clip};

/// The key in a message's metadata that names the peer whose words it passes on.
const PEER_KEY: &str = "a2akit.peer";
/// How much of a peer's question, and of the user's answer to it, the model is shown.
const NOTE_BYTES: usize = 4 << 10;

/// What a call has brought.
#[derive(Clone)]
pub(crate) struct PeerAnswer {
    /// For the model.
    pub(crate) result: Result<String, ToolError>,
    /// The peer's address, with the files and data that it has for the user.
    pub(crate) files: Option<(String, Vec<Part>)>,
}

impl PeerAnswer {
    fn of(reply: Result<PeerReply>) -> Result<Self> {
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => {
                let error = ToolError::new(error.downcast::<StepError>()?.message());
                return Ok(Self { result: Err(error), files: None });
            }
        };
        let notes = reply.questions().iter().map(|(question, answer)| note(question, answer));
        let mut text = format!("{}{}", String::from_iter(notes), reply.to_message().answer());
        if !reply.remark().is_empty() {
            text = format!("{text}\n{}", reply.remark());
        }
        let files = reply.parts().iter().filter(|part| part.as_text().is_none()).cloned();
        let files = Some(Vec::from_iter(files)).filter(|files| !files.is_empty());
        Ok(Self { result: Ok(text), files: files.map(|files| (reply.peer().to_owned(), files)) })
    }

    /// Adds a question that the peer asked before this call, after the `notes` on any before that.
    pub(crate) fn add_earlier_question(&mut self, notes: &str, question: &str, answer: &str) {
        if let Ok(text) = &mut self.result {
            *text = format!("{notes}\n{}{text}", note(question, answer)).trim_start().to_owned();
        }
    }
}

/// The model has seen neither a peer's question nor its answer, and the result may depend on both.
fn note(question: &str, answer: &str) -> String {
    let (question, answer) = (clip(question, NOTE_BYTES), clip(answer, NOTE_BYTES));
    format!("[The agent asked the user {question:?}, who answered {answer:?}]\n")
}

/// A message, and the agents to try with it.
#[derive(Clone)]
pub(crate) struct PeerCall {
    peer: Peer,
    message: Message,
    clients: Peers,
    reply_bytes: usize,
    timeout: Duration,
}

impl PeerCall {
    pub(crate) fn new(
        settings: &PeerSettings,
        target: &PeerTarget,
        message: Message,
        timeout: Duration,
    ) -> Result<Self> {
        let peer = match target {
            PeerTarget::Addresses(addresses) => {
                let addresses = addresses.iter().map(|address| address.parse::<AgentAddress>());
                Peer::any_of(addresses.collect::<Result<Vec<_>, _>>()?)
            }
            PeerTarget::Fixed(name) => {
                let found = settings.fixed.iter().find(|(known, _)| known == name);
                Peer::from(&found.with_context(|| format!("the agent has no peer {name:?}"))?.1)
            }
        };
        let clients = settings.clients.clone();
        Ok(Self { peer, message, clients, reply_bytes: settings.reply_bytes, timeout })
    }

    /// Makes the call as the step `name`. The peer's questions and approvals go to the task's caller.
    pub(crate) async fn in_workflow(
        self,
        flow: &Workflow,
        name: String,
        shows_progress: bool,
    ) -> Result<PeerAnswer> {
        let call = flow.call(name, self.peer, self.message).via(&self.clients);
        // The model can turn to something else, which is quicker than waiting for an agent that is down.
        let call = call.without_waiting();
        let call = call.timeout(self.timeout).max_bytes(self.reply_bytes);
        PeerAnswer::of(if shows_progress { call.await } else { call.without_progress().await })
    }

    /// Makes the call for a run that has no task, in a workflow of its own. Nobody can answer the
    /// peer's question there, so its task is cancelled and the model is told.
    pub(crate) async fn alone(self, hops: u64, audience: &Audience) -> Result<PeerAnswer> {
        let outcome = Arc::new(Mutex::new(None));
        let slot = outcome.clone();
        let agent = LocalAgent::new(workflow_fn(move |flow| {
            let (call, slot) = (self.clone(), slot.clone());
            async move {
                let answer = call.in_workflow(&flow, "call".into(), true).await;
                *slot.lock() = Some(answer);
                Ok(())
            }
        }));
        let mut events = agent.stream(Message::user("call").metadata(HOPS_KEY, hops)).await?;
        let mut task = LocalTask { agent, id: None };
        while let Some(event) = events.try_next().await? {
            task.id = event.task_id().cloned();
            let Some(status) = event.status() else { continue };
            let text = status.text().into_owned();
            let peer = status.message.as_ref().and_then(|it| it.metadata.get(PEER_KEY)?.as_str());
            let result = match (status.state, peer) {
                (TaskState::InputRequired, _) => Ok(format!(
                    "The agent needs to know more. Ask it again, and answer this: {text}"
                )),
                (TaskState::AuthRequired, _) => {
                    Err(ToolError::new("the agent waits for an approval, and this run cannot wait"))
                }
                (TaskState::Failed, _) => Err(ToolError::new(text)),
                (_, Some(agent)) => {
                    audience.send(AgentEvent::Progress { agent: agent.to_owned(), text }).await;
                    continue;
                }
                (_, None) => continue,
            };
            return Ok(PeerAnswer { result, files: None });
        }
        task.id = None;
        outcome.lock().take().context("the call has ended with no result")?
    }
}

/// Cancels the task when it is dropped, so that no way of stopping a run leaves a peer at work.
struct LocalTask {
    agent: LocalAgent,
    id: Option<Id>,
}

impl Drop for LocalTask {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) {
            let agent = self.agent.clone();
            runtime.spawn(async move { agent.cancel_task(&id).await }.in_current_span());
        }
    }
}
