//! The cards that the gateway serves. The server adds its own interfaces and security schemes.

use std::collections::BTreeSet;
use std::sync::Arc;

use a2akit_core::protocol::OPERATOR_EXTENSION;
use a2akit_core::{AgentCard, AgentExtension, AgentSkill, PROGRESS_EXTENSION};
use a2akit_mqtt_registry::AgentEntry;
use a2akit_mqtt_registry::calls::POOL_EXTENSION;

use crate::relayed_card::without_direct_access;

/// Whether an extension works through the gateway.
///
/// An operator's would show one caller the tasks of all. A pool's would put a task on another agent
/// than the one that its id names.
pub(super) fn is_relayed(extension: &AgentExtension) -> bool {
    ![OPERATOR_EXTENSION, POOL_EXTENSION].contains(&extension.uri.as_str())
}

/// The agent's card, less what only holds for a direct call.
pub(super) fn of_agent(agent: &AgentEntry) -> AgentCard {
    let mut card = without_direct_access(agent.card().clone());
    card.capabilities.extensions.retain(is_relayed);
    card
}

/// The card of a skill, in the words of the first of the agents that have it.
///
/// It takes the media types of them all, so that no one agent's card shuts the others out.
pub(super) fn of_skill(id: &str, agents: &[Arc<AgentEntry>]) -> Option<AgentCard> {
    let offers: Vec<(&AgentCard, &AgentSkill)> = agents
        .iter()
        .filter_map(|agent| {
            Some((agent.card(), agent.card().skills.iter().find(|it| it.id == id)?))
        })
        .collect();
    let (first_card, first) = *offers.first()?;
    let skill = AgentSkill { input_modes: Vec::new(), output_modes: Vec::new(), ..first.clone() };
    let name = if skill.name.is_empty() { id } else { &skill.name };
    let inputs = offers.iter().map(|(card, skill)| (&skill.input_modes, &card.default_input_modes));
    let outputs =
        offers.iter().map(|(card, skill)| (&skill.output_modes, &card.default_output_modes));
    let card = AgentCard::new(name, &skill.description, &first_card.version)
        .input_modes(all_modes(inputs))
        .output_modes(all_modes(outputs))
        .extension(AgentExtension::new(PROGRESS_EXTENSION, "Progress, from agents that give it."))
        .skill(skill);
    Some(without_direct_access(card))
}

/// Takes pairs of a skill's own modes and its card's. The result is empty if any type will do.
fn all_modes<'a>(
    offers: impl Iterator<Item = (&'a Vec<String>, &'a Vec<String>)>,
) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for (own, defaults) in offers {
        let modes = if own.is_empty() { defaults } else { own };
        if modes.is_empty() {
            return BTreeSet::new();
        }
        all.extend(modes.iter().cloned());
    }
    all
}
