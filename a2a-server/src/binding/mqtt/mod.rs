//! JSON-RPC 1.0 over MQTT: reading a request, and checking it against the profile.

mod replies;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::jsonrpc::{Call, MqttError, NO_ID};
use a2akit_core::protocol::{VERSION_HEADER, Version};
use a2akit_core::{A2AError, ErrorKind, Id, Request, json};
use a2akit_mqtt_registry::calls::{AUTHORIZATION, IncomingRequest, Responder};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use self::replies::{Answer, Failure, ReplyWriter, RequestState};
use crate::endpoint::{CallerKey, Endpoint, Repeated, SiteUrl, needs_version};
use crate::handler::{Binding, CallInfo, Reply};
use crate::limits::too_large;

/// How long a request that came through a pool waits for its task to settle.
const POOL_PATIENCE: Duration = Duration::from_secs(3);
const MAX_PROPERTIES: usize = 100;

pub(crate) struct MqttBinding {
    agent: Arc<Endpoint>,
    /// The server's base URL, as the card on the broker last gave it.
    site_url: Mutex<String>,
    store_id: Option<Id>,
}

fn against_profile(problem: &str) -> Failure {
    Failure::Profile(MqttError::TransportProtocol, problem.to_owned())
}

impl Responder for MqttBinding {
    fn respond(
        self: Arc<Self>,
        incoming: IncomingRequest,
        others: usize,
    ) -> BoxFuture<'static, ()> {
        async move {
            let mut state = RequestState {
                rpc_id: NO_ID.to_owned(),
                task_id: None,
                is_send: false,
                memory: self.agent.budget.reservation(CallerKey::Unknown),
            };
            let answer =
                AssertUnwindSafe(self.answer(&incoming, others, &mut state)).catch_unwind();
            let answer = answer.await.unwrap_or_else(|_| {
                Err(A2AError::new(ErrorKind::Internal, "the agent failed on this request").into())
            });
            drop((incoming.payload, incoming.properties));
            state.memory.set(0);
            ReplyWriter { replier: incoming.replier, request: state }.send(answer).await;
        }
        .boxed()
    }

    fn store_id(&self) -> Option<String> {
        self.store_id.as_ref().map(Id::to_string)
    }
}

impl MqttBinding {
    pub(crate) fn new(agent: Arc<Endpoint>, store_id: Option<Id>) -> Self {
        Self { agent, site_url: Mutex::default(), store_id }
    }

    pub(crate) fn set_site_url(&self, site_url: &str) {
        site_url.clone_into(&mut self.site_url.lock());
    }

    /// Waits until there is something to send.
    async fn answer(
        &self,
        incoming: &IncomingRequest,
        others: usize,
        state: &mut RequestState,
    ) -> Result<Answer, Failure> {
        let mut patience = incoming.is_pooled.then(|| match incoming.expires {
            Some(expires) => POOL_PATIENCE.min((expires - Instant::now()) / 8),
            None => POOL_PATIENCE,
        });
        loop {
            let attempt = async {
                let reply = self.call(incoming, others, state).await?;
                Ok(Answer::ready(reply).await?)
            };
            let Some(patience) = patience.take() else { return attempt.await };
            // The requester's retry would go to another member of the pool and run there too. So
            // this member makes that retry itself, which gives the task as it stands.
            if let Ok(answer) = timeout(patience, attempt).await {
                return answer;
            }
        }
    }

    async fn call(
        &self,
        incoming: &IncomingRequest,
        others: usize,
        state: &mut RequestState,
    ) -> Result<Reply, Failure> {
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
        let (payload, bounds) = (&incoming.payload, limits.json_bounds());
        // A send that has been passed on once may be running, so no limit may refuse its repeat.
        let is_repeat = state.is_send;
        let mut memory = self.agent.budget.reservation(CallerKey::new(&caller, None));
        let text = if is_repeat {
            json::checked_text(payload, bounds)?
        } else {
            memory.fit_body(payload.len())?;
            memory.parse(payload.len(), bounds, |bounds| json::checked_text(payload, bounds))?
        };
        let call = Call::read(text)?;
        call.id().clone_into(&mut state.rpc_id);
        if !incoming.is_correlated {
            return Err(against_profile("the request needs Correlation Data of 1 to 1024 bytes"));
        }
        if incoming.expires.is_some_and(|expires| Instant::now() >= expires) {
            return Err(Failure::Profile(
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
        state.task_id = request.task_id().cloned();
        state.is_send = request.as_send().is_some();

        let mut call = CallInfo::new(caller, request.operation());
        (call.binding, call.headers) = (Binding::Mqtt, headers);
        if matches!(request, Request::GetExtendedAgentCard(_)) {
            call.attach(SiteUrl(self.site_url.lock().clone()));
        }
        if is_repeat {
            call.attach(Repeated);
        }
        memory.hand_over(&mut call, &request);
        // The payload is kept until the answer begins.
        state.memory = memory;
        state.memory.set(payload.len());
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

fn check_ids(request: &Request, headers: &HeaderMap) -> Result<(), Failure> {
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
