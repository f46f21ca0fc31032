//! One attempt at a call, over the interface that was chosen from the agent's card.

mod json_rpc;
mod network;
mod sse;

use std::sync::Arc;

use a2akit_core::protocol::{JSON_RPC, Version};
use a2akit_core::{A2AError, AgentCard, AgentInterface, ErrorKind, Event, Id, Request};
use futures::StreamExt;
use futures::stream::BoxStream;
use serde::de::DeserializeOwned;
use url::Url;

pub use network::Network;
pub(crate) use network::{parse_http_url, shown};

use crate::FoundAgent;

/// Events as they come off the wire. The stream may stop short.
pub(crate) type Events = BoxStream<'static, Result<Event, A2AError>>;

/// An agent, with the interface by which it is called.
pub(crate) struct Peer {
    pub(crate) identity: String,
    pub(crate) card: Arc<AgentCard>,
    pub(crate) url: Url,
    tenant: Option<Id>,
    network: Arc<Network>,
}

impl Peer {
    /// Takes the card's first interface that this client speaks.
    pub(crate) fn new(
        FoundAgent { identity, card }: FoundAgent,
        network: &Arc<Network>,
    ) -> Result<Arc<Self>, A2AError> {
        let is_spoken = |it: &&AgentInterface| {
            it.protocol_binding == JSON_RPC && it.version() == Some(Version::V1_0)
        };
        let interface = card.supported_interfaces.iter().find(is_spoken).ok_or_else(|| {
            let offered = card.supported_interfaces.iter().take(8);
            let offered: Vec<_> = offered
                .map(|it| format!("{:.60} {:.10}", it.protocol_binding, it.protocol_version))
                .collect();
            let problem = format!(
                "{identity} offers {}, but this client speaks JSONRPC 1.0",
                offered.join(", ")
            );
            A2AError::new(ErrorKind::VersionNotSupported, problem)
        })?;
        let (url, tenant) =
            (parse_http_url(&interface.url, ErrorKind::InvalidCard)?, interface.tenant.clone());
        Ok(Arc::new(Self { identity, card: Arc::new(card), url, tenant, network: network.clone() }))
    }

    pub(crate) fn streams(&self) -> bool {
        self.card.capabilities.streaming == Some(true)
    }
}

pub(crate) struct Call {
    pub(crate) peer: Arc<Peer>,
    pub(crate) request: Arc<Request>,
    pub(crate) retry_key: Option<Id>,
    /// Whether an earlier attempt may have been accepted.
    pub(crate) is_repeat: bool,
}

impl Call {
    pub(crate) fn new(peer: Arc<Peer>, request: Request) -> Self {
        Self { peer, request: Arc::new(request), retry_key: None, is_repeat: false }
    }

    /// The same send, for an agent that does not stream.
    pub(crate) fn without_streaming(mut self) -> Self {
        if let Request::SendStreamingMessage(send) = &*self.request {
            self.request = Arc::new(Request::SendMessage(send.clone()));
        }
        self
    }

    pub(crate) async fn unary<T: DeserializeOwned>(self) -> Result<T, A2AError> {
        self.optional().await?.ok_or_else(|| invalid_response("has neither a result nor an error"))
    }

    /// A call whose result may be empty.
    pub(crate) async fn optional<T: DeserializeOwned>(self) -> Result<Option<T>, A2AError> {
        json_rpc::unary(&self.for_tenant()).await
    }

    /// Opens a stream and waits for its first event, as until then there is no task to resume.
    pub(crate) async fn open(self) -> Result<(Event, Events), A2AError> {
        let call = self.for_tenant();
        let mut events = json_rpc::stream(&call).await?;
        let first =
            call.peer.network.within(call.patience(), &call.peer.url, events.next()).await?;
        let closed =
            || A2AError::new(ErrorKind::ConnectionLost, "the stream closed before its first event");
        Ok((first.ok_or_else(closed)??, events))
    }

    fn for_tenant(mut self) -> Self {
        if self.peer.tenant.is_some() {
            Arc::make_mut(&mut self.request).tenant_mut().clone_from(&self.peer.tenant);
        }
        self
    }

    /// How long the answer may take to begin. A send takes as long as the agent's work.
    fn patience(&self) -> Option<std::time::Duration> {
        self.request.as_send().is_none().then_some(self.peer.network.settings.timeout)
    }
}

fn invalid_response(problem: impl std::fmt::Display) -> A2AError {
    A2AError::new(ErrorKind::InvalidAgentResponse, format!("the agent's reply {problem}"))
}
