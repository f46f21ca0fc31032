//! A [`LocalAgent`] behind the ordinary client.

use std::sync::Arc;

use a2akit_client::{A2AClient, AgentCardResolver, Conversation, FoundAgent, Network, Transport};
use a2akit_core::{
    A2AError, AgentCard, Event, Request, Response, SendMessageRequest, SendMessageResponse,
};
use async_trait::async_trait;
use futures::stream::BoxStream;
use http::HeaderMap;

use super::LocalAgent;

impl LocalAgent {
    /// A client whose calls go to this agent, as this caller, with no socket.
    pub fn client(&self) -> A2AClient {
        A2AClient::in_process(InProcess(self.clone()))
    }

    /// Sends a message and waits for the answer, as [`A2AClient::ask`] does. A task that fails is
    /// an error.
    pub async fn ask(
        &self,
        request: impl Into<SendMessageRequest>,
    ) -> Result<SendMessageResponse, A2AError> {
        self.client().ask(request).await
    }

    /// Begins a series of messages, in which each answers the agent's last question.
    pub fn conversation(&self) -> Conversation {
        self.client().conversation()
    }
}

/// Lets a local agent stand wherever a peer is looked up.
#[async_trait]
impl AgentCardResolver for LocalAgent {
    async fn resolve(&self, _: &Network) -> Result<Vec<FoundAgent>, A2AError> {
        let transport = Arc::new(InProcess(self.clone()));
        Ok(vec![FoundAgent::in_process(transport.card().name.clone(), transport)])
    }
}

/// Keeps the transport's methods, whose names it shares, off [`LocalAgent`].
struct InProcess(LocalAgent);

#[async_trait]
impl Transport for InProcess {
    fn card(&self) -> Arc<AgentCard> {
        Arc::new(self.0.card())
    }

    async fn call(&self, request: Request, headers: HeaderMap) -> Result<Response, A2AError> {
        self.0.respond(request, headers).await
    }

    async fn stream(
        &self,
        request: Request,
        headers: HeaderMap,
    ) -> Result<BoxStream<'static, Result<Event, A2AError>>, A2AError> {
        self.0.events(request, headers).await
    }
}
