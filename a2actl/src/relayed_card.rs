//! The card of an agent that is called through a gateway or a bridge.

use a2akit_core::AgentCard;

/// The card, less the agent's own ways in. The server that relays the calls adds its own.
pub(crate) fn without_direct_access(mut card: AgentCard) -> AgentCard {
    card.supported_interfaces.clear();
    card.security_schemes.clear();
    card.security_requirements.clear();
    for skill in &mut card.skills {
        skill.security_requirements.clear();
    }
    // The client follows an agent that does not stream by polling it.
    card.capabilities.streaming = Some(true);
    // The agent would post its own ids, which mean nothing to the caller.
    card.capabilities.push_notifications = Some(false);
    card
}
