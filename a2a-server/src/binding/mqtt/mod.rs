//! JSON-RPC 1.0 over MQTT: reading a request, and checking it against the profile.

mod replies;

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::jsonrpc::{Call, MqttError, NO_ID};
use a2akit_core::protocol::{VERSION_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind, Request, json};
use a2akit_mqtt_registry::calls::{AUTHORIZATION, IncomingRequest, Responder};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use self::replies::{Begun, Refusal, Replies, read};
use crate::endpoint::{Endpoint, SiteUrl, needs_version};
use crate::handler::{Binding, CallInfo, Reply};
use crate::limits::too_large;

const POOL_PATIENCE: Duration = Duration::from_secs(3);
const MAX_PROPERTIES: usize = 100;

pub(crate) struct MqttBinding {
    agent: Arc<Endpoint>,
    /// The server's base URL, as the card on the broker last gave it.
    site_url: Mutex<String>,
}

fn against_profile(problem: &str) -> Refusal {
    Refusal::OfProfile(MqttError::TransportProtocol, problem.to_owned())
}

impl Responder for MqttBinding {
    fn respond(
        self: Arc<Self>,
        incoming: IncomingRequest,
        others: usize,
    ) -> BoxFuture<'static, ()> {
        async move {
            let mut id = NO_ID.to_owned();
            let reply = self.begin(&incoming, others, &mut id).await;
            let replies = Replies { replier: incoming.replier, id };
            drop((incoming.payload, incoming.properties));
            replies.send(reply).await;
        }
        .boxed()
    }
}

impl MqttBinding {
    pub(crate) fn new(agent: Arc<Endpoint>) -> Self {
        Self { agent, site_url: Mutex::default() }
    }

    pub(crate) fn set_site_url(&self, site_url: &str) {
        site_url.clone_into(&mut self.site_url.lock());
    }

    /// Waits until there is something to send.
    async fn begin(
        &self,
        incoming: &IncomingRequest,
        others: usize,
        id: &mut String,
    ) -> Result<Begun, Refusal> {
        // The requester's retry would go to another member of the pool and run there too. So this
        // member makes that retry itself, which gives the task as it stands.
        let lifetime = incoming.expires.map_or(Duration::MAX, |expires| expires - Instant::now());
        if incoming.is_pooled
            && let Ok(begun) =
                timeout(POOL_PATIENCE.min(lifetime / 8), self.first_events(incoming, others, id))
                    .await
        {
            return begun;
        }
        self.first_events(incoming, others, id).await
    }

    async fn first_events(
        &self,
        incoming: &IncomingRequest,
        others: usize,
        id: &mut String,
    ) -> Result<Begun, Refusal> {
        let (mut reply, mut batch) = (self.call(incoming, others, id).await?, Vec::new());
        if let Reply::Stream(feed) = &mut reply {
            read(feed, &mut batch).await?;
        }
        Ok((reply, batch))
    }

    async fn call(
        &self,
        incoming: &IncomingRequest,
        others: usize,
        id: &mut String,
    ) -> Result<Reply, Refusal> {
        if incoming.properties.len() > MAX_PROPERTIES {
            let problem =
                format!("the request is over the limit of {MAX_PROPERTIES} user properties");
            return Err(against_profile(&problem));
        }
        let (limits, headers) = (&self.agent.limits, headers(&incoming.properties));
        let caller = self.agent.authenticate(&headers).await?;
        if incoming.payload.len() > limits.request_bytes {
            return Err(too_large("the request", "request_bytes", limits.request_bytes).into());
        }
        if headers.contains_key("a2a-security-profile") {
            return Err(against_profile(
                "this agent has no security profile: leave out a2a-security-profile",
            ));
        }
        let call = Call::read(json::checked_text(&incoming.payload, limits.json_bounds())?)?;
        call.id().clone_into(id);
        if !incoming.is_correlated {
            return Err(against_profile("the request needs Correlation Data of 1 to 1024 bytes"));
        }
        if incoming.expires.is_some_and(|expires| Instant::now() >= expires) {
            return Err(Refusal::OfProfile(
                MqttError::RequestExpired,
                "the request has expired".to_owned(),
            ));
        }
        // Twice the turns, so that the tasks of a busy agent can still be read and cancelled.
        if others >= limits.running_turns.saturating_mul(2) {
            return Err(A2AError::new(
                ErrorKind::Unavailable,
                "the agent has too many calls open (twice running_turns); try again later",
            )
            .into());
        }
        if headers.get(VERSION_HEADER).is_some_and(|named| {
            named.to_str().ok().and_then(Version::parse) != Some(Version::V1_0)
        }) {
            return Err(needs_version("MQTT is served only in A2A 1.0").into());
        }
        let request = call.request(Version::V1_0)?;
        check_ids(&request, &headers)?;

        let mut call = CallInfo::new(caller, request.operation());
        (call.binding, call.headers) = (Binding::Mqtt, headers);
        if matches!(request, Request::GetExtendedAgentCard(_)) {
            call.attach(SiteUrl(self.site_url.lock().clone()));
        }
        Ok(self.agent.call(call, request).await?)
    }
}

/// User properties stand for headers, so that one authenticator serves every binding.
fn headers(properties: &[(String, String)]) -> HeaderMap {
    let header = |(name, value): &(String, String)| {
        let name = if name == AUTHORIZATION {
            http::header::AUTHORIZATION
        } else {
            HeaderName::try_from(name).ok()?
        };
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((name, value))
    };
    properties.iter().filter_map(header).collect()
}

fn check_ids(request: &Request, headers: &HeaderMap) -> Result<(), Refusal> {
    if request.as_send().is_some() && !request.task_id().is_some_and(|id| id.is_uuid()) {
        return Err(against_profile(
            "over MQTT, message.taskId must be a UUID that the requester has made",
        ));
    }
    match headers.get("a2a-context-id").zip(request.context_id()) {
        Some((property, id)) if property != id.as_str() => {
            Err(against_profile("a2a-context-id is not the message's contextId"))
        }
        _ => Ok(()),
    }
}
