//! An agent's settings for who may call it.

use std::sync::Arc;

use a2akit_core::protocol::OPERATOR_EXTENSION;
use a2akit_core::{AgentCard, AgentExtension};

use crate::auth::Authenticator;
use crate::handler::Layer;

/// Who may call an agent, and what stands between them and its handler.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub(crate) authenticators: Vec<Arc<dyn Authenticator>>,
    pub(crate) shares_caller_names: bool,
    /// The names of the callers who may act on every caller's tasks.
    pub(crate) operators: Vec<String>,
    /// The outermost comes first.
    pub(crate) layers: Vec<Arc<dyn Layer>>,
    pub(crate) allows_anonymous: bool,
    pub(crate) has_open_task_list: bool,
}

impl Access {
    /// Whether the agent may be reachable from other machines.
    pub(crate) fn admits_strangers(&self) -> bool {
        self.allows_anonymous || !self.authenticators.is_empty()
    }

    /// Puts a mounted agent behind the main agent's layers, and behind its authenticators unless it
    /// has a rule of its own. Operators come only with the authenticators that vouch for their names.
    pub(crate) fn inherit(&mut self, main: &Self) {
        self.layers.splice(..0, main.layers.iter().cloned());
        if !self.admits_strangers() {
            self.authenticators.clone_from(&main.authenticators);
            self.shares_caller_names = main.shares_caller_names;
            self.allows_anonymous = main.allows_anonymous;
            self.operators.extend_from_slice(&main.operators);
        }
    }

    /// Declares on the card that the agent has operators. It does not name them.
    pub(crate) fn describe(&self, card: &mut AgentCard) {
        if !self.operators.is_empty() && !card.has_extension(OPERATOR_EXTENSION) {
            let description = "An operator who asks for this lists every caller's tasks.";
            card.capabilities.extensions.push(AgentExtension::new(OPERATOR_EXTENSION, description));
        }
    }

    /// Whether both accept exactly the same credentials, as the same callers.
    pub(super) fn has_authenticators_of(&self, other: &Self) -> bool {
        self.shares_caller_names == other.shares_caller_names
            && self.authenticators.len() == other.authenticators.len()
            && self.authenticators.iter().zip(&other.authenticators).all(|(a, b)| Arc::ptr_eq(a, b))
    }
}
