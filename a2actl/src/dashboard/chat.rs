//! Calls an agent for the chat panel, since a page may not call other origins itself.

use std::convert::Infallible;

use a2akit_client::{A2AClient, EventStream};
use a2akit_core::{AnswerUpdate, Id, LiveAnswer, Message, Secret, Task, json};
use a2akit_mqtt_registry::{BrokerOptions, Directory, Query};
use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::body::Body;
use super::error::Result;
use super::{Shared, State};
use crate::caller::Caller;
use crate::status_note::status_note;

/// The unit in which the chat makes up an address for each of its connections to a broker.
pub(crate) const CHAT_UNIT: &str = "a2actl/dashboard";

/// How the dashboard gets to an agent.
pub(super) enum Reach {
    /// Through the directory that the list comes from.
    Directory(Directory),
    /// Through a connection for each call, so that the embedded broker's cards are not held twice.
    Broker(BrokerOptions),
    /// Only at the endpoints in its card, and so not over MQTT.
    Endpoints,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Call {
    address: String,
    token: String,
    text: String,
    context_id: Option<String>,
    task_id: Option<String>,
}

impl Call {
    /// Only a registered agent can be called, never a URL of the page's choosing.
    async fn client(&self, shared: &Shared) -> Result<A2AClient> {
        let agent = shared.feed.agent(&self.address)?;
        let caller = Caller::new(shared.client.clone(), Some(Secret::from(&self.token)));
        let directory = match &shared.reach {
            Reach::Directory(directory) => directory.clone(),
            Reach::Broker(broker) => {
                let own = format!("{CHAT_UNIT}/{}", uuid::Uuid::new_v4().simple());
                let broker = broker.clone().client_address(own.parse()?);
                let query = Query::address(agent.address.clone());
                match Directory::connect_filtered(broker, query).await {
                    Ok(directory) => directory,
                    // An agent with an endpoint of its own does not need the broker.
                    Err(error) => return Ok(caller.by_card(&agent).await.map_err(|_| error)?),
                }
            }
            Reach::Endpoints => return Ok(caller.by_card(&agent).await?),
        };
        Ok(caller.in_directory(&directory, &agent.address).await?)
    }
}

/// A line of the reply that is not an event of the agent's.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Line {
    /// What the event before it adds to the answer.
    Answer(AnswerUpdate),
    /// The words beside the state that the event before it has set.
    Note(String),
    /// Why the stream has broken.
    Error(String),
}

/// Turns a stream into lines of JSON: each event, and then what the page is to show for it.
struct Lines {
    events: EventStream,
    answer: LiveAnswer,
}

impl Lines {
    /// The lines for the next event, or `None` at the end.
    async fn next(&mut self) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        let event = self.events.next().await;
        let task = self.events.task();
        match event {
            Some(Ok(event)) => {
                write_line(&mut text, &event);
                for update in self.answer.update(&event, task) {
                    write_line(&mut text, &Line::Answer(update));
                }
                if let Some(task) = task.filter(|_| event.status().is_some()) {
                    write_line(&mut text, &Line::Note(status_note(task)));
                }
            }
            Some(Err(error)) => write_line(&mut text, &Line::Error(error.to_string())),
            None => write_line(&mut text, &Line::Answer(self.answer.closing_message(task?)?)),
        }
        Some(text)
    }
}

fn write_line(text: &mut Vec<u8>, value: &impl Serialize) {
    json::write(text, value);
    text.push(b'\n');
}

/// Answers with one JSON object a line: an event, or a [`Line`].
pub(super) async fn send(shared: State, Body(call): Body<Call>) -> Result<impl IntoResponse> {
    let client = call.client(&shared).await?;
    let mut message = Message::user(call.text);
    (message.context_id, message.task_id) =
        (call.context_id.map(Id::from), call.task_id.map(Id::from));
    let lines = Lines { events: client.stream(message).await?, answer: LiveAnswer::default() };
    let lines = futures::stream::unfold(lines, async |mut lines| {
        Some((Ok::<_, Infallible>(lines.next().await?), lines))
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(lines)))
}

pub(super) async fn cancel(shared: State, Body(call): Body<Call>) -> Result<Json<Task>> {
    let client = call.client(&shared).await?;
    Ok(Json(client.cancel_task(call.task_id.unwrap_or_default()).await?))
}
