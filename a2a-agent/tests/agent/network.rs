//! A broker with agents on it.

use a2akit::prelude::*;
use a2akit::{
    AgentInterface, AgentStatus, Broker, ChatMessage, Registration, RegistrationOptions,
    ScriptedModel, ScriptedReply, ServerHandle, json,
};

use crate::{FREE_PORT, soon};

pub struct Network {
    pub broker: Broker,
    pub directory: Directory,
}

pub fn card(skill: &str) -> AgentCard {
    AgentCard::new("Agent", "A test's agent", "1").skill(AgentSkill::new(skill, skill, "A skill"))
}

/// An agent with this skill that answers with its name.
pub fn named(name: &'static str, skill: &str) -> A2AServer {
    let executor = executor_fn(move |_, events| async move { events.send_message(name).await });
    A2AServer::new(executor, card(skill))
}

/// Passes the user's message to the first peer on offer, and repeats the result.
pub fn forwarding_model() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let peer = request.tools.iter().find(|tool| tool.name.starts_with("ask_org_"));
        match (request.messages.last().unwrap(), peer) {
            (ChatMessage::Tool { text, .. }, _) => ScriptedReply::text(text),
            (asked, Some(peer)) => {
                ScriptedReply::call(&peer.name, json!({"message": asked.text()}))
            }
            (_, None) => ScriptedReply::text("Nobody"),
        }
    })
}

impl Network {
    pub async fn start() -> Self {
        let broker = Broker::start(FREE_PORT).await.unwrap();
        Self { directory: Directory::connect(broker.url()).await.unwrap(), broker }
    }

    pub fn agent(&self, model: &ScriptedModel, peers: Query) -> AIAgent {
        AIAgent::new(model.clone(), "scripted").peers(self.directory.clone(), peers)
    }

    /// Starts an agent at `org/unit/NAME`, and returns once the directory lists it.
    pub async fn join(&self, name: &str, server: A2AServer) -> ServerHandle {
        let server = server.registry(self.broker.url(), format!("org/unit/{name}"));
        let server = server.start(FREE_PORT).await.unwrap();
        self.until(name, AgentStatus::Online).await;
        server
    }

    /// Registers a card that is marked online, for an agent at `url`.
    pub async fn claim(&self, name: &str, card: AgentCard, url: &str) -> Registration {
        let address = format!("org/unit/{name}").parse().unwrap();
        let card = card.interface(AgentInterface::json_rpc(url));
        let options = RegistrationOptions::new(self.broker.url(), address);
        let registration = Registration::start(options, move |_| card.clone()).await.unwrap();
        self.until(name, AgentStatus::Online).await;
        registration
    }

    pub async fn until(&self, name: &str, status: AgentStatus) {
        soon(self.directory.wait_for(&Query::agent(name).and_status(status))).await;
    }
}
