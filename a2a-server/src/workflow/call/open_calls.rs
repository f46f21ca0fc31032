//! The calls that have no outcome yet, so that a task which ends leaves no peer working for it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use a2akit_client::{A2AClient, EventStream};
use a2akit_core::{A2AError, ErrorKind, Id, Message, SendMessageRequest};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::{Peer, Peers};
use crate::workflow::record::CallRecord;
use crate::workflow::run::Run;

/// A peer that is down must not hold up the end of a task.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(4);
/// How long an a2akit server remembers an idempotency key by default.
const RETRY_WINDOW: Duration = Duration::from_secs(600);

/// Whom a call goes to, and with what.
pub(super) struct Request {
    pub(super) peers: Peers,
    pub(super) peer: Peer,
    /// Its id is the same in every run, and is its idempotency key.
    pub(super) message: Message,
}

impl Request {
    pub(super) async fn client(&self, run: &Run, location: &str) -> Result<A2AClient, A2AError> {
        self.peers.client_at(&self.peer, location, &run.context).await
    }
}

/// Sends a message so that sending it again, from any process, joins the first send.
pub(super) async fn send(client: &A2AClient, message: &Message) -> Result<EventStream, A2AError> {
    let mut request = SendMessageRequest::new(message.clone());
    // A peer that does not stream then names a new task at once, too.
    request.configuration.return_immediately = message.task_id.is_none();
    let sent = client.with_idempotency_key(message.message_id.as_str()).stream(request).await;
    sent.map_err(|error| {
        // The peer cannot tell whether it has stored the task that it names, and a repeat finds that
        // out. Through a broker this error also means that the peer has forgotten its keys.
        let can_repeat = client.deduplicates_sends() && !client.interface().url.starts_with("mqtt");
        if error.kind() == ErrorKind::OutcomeUnknown && can_repeat {
            return A2AError::new(ErrorKind::ConnectionLost, error.message());
        }
        error
    })
}

/// Whether the peer would take a first message that it already has for a repeat.
pub(super) fn can_send_again(run: &Run, client: &A2AClient, call: &CallRecord) -> bool {
    let age = run.now().unix_millis() - call.sent_at.unix_millis();
    client.deduplicates_sends() && age < RETRY_WINDOW.as_millis() as i64
}

#[derive(Default)]
pub(in crate::workflow) struct OpenCalls {
    /// By the step's name.
    calls: Mutex<HashMap<String, (Arc<Request>, CallRecord)>>,
    /// The workflow's own settings, for the calls that only its journal knows.
    pub(super) peers: OnceLock<Peers>,
}

impl OpenCalls {
    pub(super) fn set(&self, name: &str, request: &Arc<Request>, call: Option<&CallRecord>) {
        match call {
            Some(call) => {
                self.calls.lock().insert(name.to_owned(), (request.clone(), call.clone()))
            }
            None => self.calls.lock().remove(name),
        };
    }

    pub(in crate::workflow) async fn cancel_all(&self, run: &Run) {
        let mut calls = Vec::from_iter(std::mem::take(&mut *self.calls.lock()).into_values());
        for call in run.journal.unclaimed_calls().into_iter().filter(|it| it.task_id.is_some()) {
            let peers = self.peers.get().cloned().unwrap_or_default();
            let request = Request { peers, peer: (&call.peer).into(), message: Message::default() };
            calls.push((Arc::new(request), call));
        }
        let cancels = calls.iter().map(|(request, call)| cancel(run, request, call));
        futures::future::join_all(cancels).await;
    }
}

pub(super) async fn cancel(run: &Run, request: &Request, call: &CallRecord) {
    let problem = match tokio::time::timeout(CANCEL_TIMEOUT, try_cancel(run, request, call)).await {
        Ok(Ok(())) => return,
        Ok(Err(error)) if error.kind() == ErrorKind::TaskNotCancelable => return,
        Ok(Err(error)) => error.to_string(),
        Err(elapsed) => elapsed.to_string(),
    };
    let task = call.task_id.as_deref();
    tracing::warn!(peer = call.peer, task, "a peer's task was not cancelled: {problem}");
}

async fn try_cancel(run: &Run, request: &Request, call: &CallRecord) -> Result<(), A2AError> {
    let client = request.client(run, &call.peer).await?;
    let task_id = match &call.task_id {
        Some(task_id) => Some(task_id.clone()),
        None if can_send_again(run, &client, call) => learn_task_id(&client, request).await?,
        None => return Err(A2AError::new(ErrorKind::OutcomeUnknown, "it never gave a task id")),
    };
    if let Some(task_id) = task_id {
        client.cancel_task(task_id).await?;
    }
    Ok(())
}

/// The first send was dropped before its answer came. A repeat joins it.
async fn learn_task_id(client: &A2AClient, request: &Request) -> Result<Option<Id>, A2AError> {
    let mut events = send(client, &request.message).await?;
    events.try_next().await?;
    Ok(events.task().map(|task| task.id.clone()))
}
