use a2akit_core::{A2AError, AgentCard, CardDocument};

use crate::{AgentAddress, AgentStatus, StatusSource};

/// An agent in a [`Directory`](super::Directory).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentEntry {
    /// Where the agent is registered.
    pub address: AgentAddress,
    /// Whether it was connected when its card was last published.
    pub status: AgentStatus,
    /// Who set the status, if the card said.
    pub status_source: Option<StatusSource>,
    /// The card as it was published, with its raw JSON and its oddities.
    pub document: CardDocument,
    /// Whether a running agent published the card, and named its process.
    pub(super) names_process: bool,
}

impl AgentEntry {
    /// An entry for a card that came from elsewhere than a directory, such as an admin API.
    pub fn new(
        address: AgentAddress,
        status: AgentStatus,
        status_source: Option<StatusSource>,
        document: CardDocument,
    ) -> Self {
        Self { address, status, status_source, document, names_process: false }
    }

    /// The status to choose agents by. A card that was registered by hand has no connection, so
    /// that a broker calls it offline says nothing: its status here is unknown.
    pub fn likely_status(&self) -> AgentStatus {
        match (self.status, self.status_source) {
            (AgentStatus::Offline, Some(StatusSource::Broker)) if !self.names_process => {
                AgentStatus::Unknown
            }
            (status, _) => status,
        }
    }

    /// The agent's card.
    pub fn card(&self) -> &AgentCard {
        self.document.card()
    }
}

/// A message on a discovery topic that is no usable card.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct UnreadableCard {
    /// The last three levels of the topic, which may not be a valid address.
    pub address: String,
    /// Why the card cannot be read.
    pub error: A2AError,
}
