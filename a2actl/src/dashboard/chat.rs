//! Calls an agent for the chat panel, since a page may not call other origins itself.

use std::convert::Infallible;

use a2akit_client::A2AClient;
use a2akit_core::{Id, Message, Secret, Task, json};
use a2akit_mqtt_registry::{Directory, Query};
use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::StreamExt;
use serde::Deserialize;

use super::error::{Body, Result};
use super::{Shared, State};
use crate::caller::Caller;

/// How the dashboard gets to an agent.
pub(super) enum Reach {
    /// Through the directory that the list comes from.
    Directory(Directory),
    /// Through the embedded broker at this URL, which needs no login.
    OpenBroker(String),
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
            Reach::OpenBroker(url) => {
                Directory::connect_filtered(url, Query::address(agent.address.clone())).await?
            }
            Reach::Endpoints => return Ok(caller.by_card(&agent).await?),
        };
        Ok(caller.in_directory(&directory, &agent.address).await?)
    }
}

/// Answers with one event a line. A stream that breaks ends with `{"error": "…"}`.
pub(super) async fn send(shared: State, body: Body<Call>) -> Result<impl IntoResponse> {
    let call = body?.0;
    let client = call.client(&shared).await?;
    let mut message = Message::user(call.text);
    (message.context_id, message.task_id) =
        (call.context_id.map(Id::from), call.task_id.map(Id::from));
    let lines = client.stream(message).await?.map(|event| {
        let mut line = Vec::new();
        match event {
            Ok(event) => json::write(&mut line, &event),
            Err(error) => json::write(&mut line, &serde_json::json!({"error": error.to_string()})),
        }
        line.push(b'\n');
        Ok::<_, Infallible>(line)
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], axum::body::Body::from_stream(lines)))
}

pub(super) async fn cancel(shared: State, body: Body<Call>) -> Result<Json<Task>> {
    let call = body?.0;
    let client = call.client(&shared).await?;
    Ok(Json(client.cancel_task(call.task_id.unwrap_or_default()).await?))
}
