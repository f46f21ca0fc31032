//! JSON-RPC 1.0 over MQTT, through the broker on which the agent was found.

use std::sync::atomic::Ordering::Relaxed;

use a2akit_core::jsonrpc::{self, Received};
use a2akit_core::protocol::{IDEMPOTENCY_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind, Event, Id, Operation, Request, Response, json};
use a2akit_mqtt_registry::calls::{
    AUTHORIZATION, Outgoing, POOL_EXTENSION, POOL_PARAMETER, Replies, RequestKind,
};
use futures::StreamExt;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::call::{Call, Events};
use super::reply::{ReplyReader, unreadable_reply};
use crate::failure::{invalid_response, refused_text};
use crate::network::Network;
use crate::task_builder::TaskBuilder;

pub(super) async fn unary(call: &Call, headers: HeaderMap) -> Result<Response, A2AError> {
    let mut replies = publish(call, headers).await?;
    let (network, operation) = (&call.peer.network, call.request.operation());
    if operation == Operation::SendMessage {
        return answer(call, replies).await;
    }
    let payload = replies.next().await?.unwrap_or_default();
    match read(&payload, network, |text| jsonrpc::read_response(text, operation, Version::V1_0))? {
        // Some responders answer a cancel with a status update.
        Response::Task(task) if task.id.is_empty() => {
            let mut built = TaskBuilder::new(network.settings.reply_bytes);
            built.apply(&read_event(&payload, network)?)?;
            built
                .task
                .map(|task| Response::Task(task.into()))
                .ok_or_else(|| invalid_response("holds no task"))
        }
        response => Ok(response),
    }
}

/// The answer to a send. Some responders give a stream of updates for it, and never a task.
async fn answer(call: &Call, mut replies: Replies) -> Result<Response, A2AError> {
    let blocks = call.request.as_send().is_some_and(|send| !send.configuration.return_immediately);
    let mut built = TaskBuilder::new(call.peer.network.settings.reply_bytes);
    let mut event = first_event(&mut replies, &call.peer.network).await?;
    loop {
        match event {
            Event::Message(message) if built.task.is_none() => {
                return Ok(Response::SentMessage(message.into()));
            }
            Event::Task(task) => return Ok(Response::SentTask(task.into())),
            update => built.apply(&update)?,
        }
        if let Some(task) = built.task.take_if(|task| task.state().is_settled() || !blocks) {
            return Ok(Response::SentTask(task.into()));
        }
        event = match next_event(&mut replies, &call.peer.network).await {
            Ok(Some(event)) => event,
            Ok(None) => return Err(invalid_response("ended before its task did")),
            // The message has been taken, so it must not be sent again.
            Err(error) if error.kind().is_transient() => {
                return Err(replies.request().outcome_unknown(error));
            }
            Err(error) => return Err(error),
        };
    }
}

/// The first reply, which tells whether the agent has taken the request.
async fn first_event(replies: &mut Replies, network: &Network) -> Result<Event, A2AError> {
    let error = match next_event(replies, network).await {
        Ok(Some(event)) => {
            replies.keep_context_here();
            return Ok(event);
        }
        Ok(None) => return Err(invalid_response("is empty")),
        Err(error) => error,
    };
    // After each of these the message would be sent again, perhaps to another process.
    let may_have_run = match error.kind() {
        // A refusal speaks only for the latest attempt.
        ErrorKind::Unavailable | ErrorKind::RateLimited | ErrorKind::Unauthenticated => {
            replies.was_repeated()
        }
        kind => kind.is_transient(),
    };
    if may_have_run && replies.request().kind != RequestKind::Idempotent {
        return Err(replies.request().outcome_unknown(error));
    }
    Err(error)
}

async fn next_event(replies: &mut Replies, network: &Network) -> Result<Option<Event>, A2AError> {
    replies.next().await?.map(|payload| read_event(&payload, network)).transpose()
}

pub(super) async fn stream(call: &Call, headers: HeaderMap) -> Result<Events, A2AError> {
    let network = call.peer.network.clone();
    let mut replies = publish(call, headers).await?;
    let first = first_event(&mut replies, &network).await?;
    let rest = (!is_final(&first)).then_some((replies, network));
    let rest = futures::stream::try_unfold(rest, |state| async {
        let Some((mut replies, network)) = state else { return Ok(None) };
        let Some(event) = next_event(&mut replies, &network).await? else { return Ok(None) };
        let rest = (!is_final(&event)).then_some((replies, network));
        Ok(Some((event, rest)))
    });
    Ok(futures::stream::iter([Ok(first)]).chain(rest).boxed())
}

/// By the profile, a status update that leaves the task ended or waiting ends its stream.
fn is_final(event: &Event) -> bool {
    matches!(event, Event::StatusUpdate(update) if update.status.state.is_settled())
}

async fn publish(call: &Call, headers: HeaderMap) -> Result<Replies, A2AError> {
    let listing =
        call.peer.listing.as_ref().ok_or_else(|| invalid_response("has no broker to come by"))?;
    let kind = match (call.request.as_send(), call.request.task_id()) {
        (Some(_), None) => RequestKind::NewTask,
        (Some(_), Some(_)) => RequestKind::FollowUp,
        (None, _) => RequestKind::Idempotent,
    };
    let named =
        (kind == RequestKind::NewTask).then(|| with_new_ids(&call.request, &call.series.new_ids));
    let request = named.as_ref().unwrap_or(&call.request);
    let mut payload = Vec::with_capacity(512);
    jsonrpc::write_call(&mut payload, 1, request, Version::V1_0)?;

    // A later process that repeats a keyed send would not know which member of the pool had it.
    let extensions = &call.peer.card.capabilities.extensions;
    let pool = extensions.iter().find(|it| it.uri == POOL_EXTENSION && !call.series.is_keyed);
    let unit = format!("{}/{}", listing.address.org(), listing.address.unit());
    let outgoing = Outgoing {
        to: listing.address.clone(),
        kind,
        may_go_elsewhere: call.peer.provider.is_none()
            || call.peer.network.provider(&call.peer.url, Some(&unit)).is_some(),
        pool: pool.and_then(|extension| {
            extension.params.get(POOL_PARAMETER)?.as_str().map(str::to_owned)
        }),
        task_id: request.task_id().cloned(),
        context_id: request.context_id().cloned(),
        payload: payload.into(),
        properties: user_properties(&headers)?,
        timeouts: call.peer.network.settings.mqtt_timeouts,
    };
    let replies = listing.directory.call(outgoing).await?;
    call.series.is_repeat.fetch_or(replies.was_repeated(), Relaxed);
    Ok(replies)
}

/// A broker hangs up on a string that MQTT does not allow, which would cost every call under way.
fn user_properties(headers: &HeaderMap) -> Result<Vec<(String, String)>, A2AError> {
    let property = |(name, value): (&HeaderName, &HeaderValue)| {
        let is_allowed =
            |text: &&str| text.len() <= u16::MAX.into() && !text.contains(char::is_control);
        let value = value.to_str().ok().filter(is_allowed).ok_or_else(|| {
            A2AError::invalid_config(format!(
                "the header {name} cannot go over MQTT: give it at most 65535 bytes of ASCII, with \
                 no control character"
            ))
        })?;
        let name = if name == header::AUTHORIZATION { AUTHORIZATION } else { name.as_str() };
        Ok((name.to_owned(), value.to_owned()))
    };
    headers.iter().filter(|(name, _)| *name != IDEMPOTENCY_HEADER).map(property).collect()
}

/// Over MQTT the requester names the task, and each attempt must give it the same name.
fn with_new_ids(request: &Request, new_ids: &std::sync::OnceLock<[Id; 2]>) -> Request {
    let mut request = request.clone();
    if let Request::SendMessage(send) | Request::SendStreamingMessage(send) = &mut request {
        let [task_id, context_id] = new_ids.get_or_init(|| [Id::random(), Id::random()]).clone();
        send.message.task_id = Some(task_id);
        send.message.context_id.get_or_insert(context_id);
    }
    request
}

fn read_event(payload: &[u8], network: &Network) -> Result<Event, A2AError> {
    read(payload, network, |text| jsonrpc::read_event(text, Version::V1_0))
}

fn read<T>(
    payload: &[u8],
    network: &Network,
    read: impl Fn(&str) -> Received<T>,
) -> Result<T, A2AError> {
    let limit = network.settings.reply_bytes;
    if payload.len() > limit {
        return Err(A2AError::new(
            ErrorKind::LimitExceeded,
            format!("the reply is over the limit of {limit} bytes (reply_bytes)"),
        ));
    }
    let text = json::checked_text(payload, network.settings.json_bounds()).map_err(refused_text)?;
    ReplyReader::default().read(text, read).map_err(|problem| unreadable_reply(text, problem))?
}
