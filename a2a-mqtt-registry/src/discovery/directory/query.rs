use std::fmt;

use a2akit_core::A2AError;

use super::AgentEntry;
use crate::address::check_part;
use crate::{AgentAddress, AgentStatus};

/// Which agents are wanted. An agent must meet every condition, and text must match exactly.
///
/// ```
/// use a2akit_mqtt_registry::{AgentStatus, Query};
///
/// let query = Query::skill("weather-search").and_status(AgentStatus::Online);
/// assert_eq!(query.to_string(), r#"skill "weather-search" and status online"#);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Query {
    pub(super) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    Address(AgentAddress),
    Org(String),
    Unit(String),
    Agent(String),
    Skill(String),
    Tag(String),
    Status(AgentStatus),
}

macro_rules! conditions {
    ($($variant:ident($argument:ident: $type:ty), $name:ident, $and_name:ident, $doc:literal;)*) => {$(
        #[doc = concat!("The agents ", $doc, ".")]
        pub fn $name($argument: $type) -> Self {
            Self::all().$and_name($argument)
        }

        #[doc = concat!("Narrows the query to the agents ", $doc, ".")]
        pub fn $and_name(mut self, $argument: $type) -> Self {
            self.conditions.push(Condition::$variant($argument.into()));
            self
        }
    )*};
}

impl Query {
    /// Every agent.
    pub fn all() -> Self {
        Self::default()
    }

    conditions! {
        Skill(id: impl Into<String>), skill, and_skill, "that have a skill with this id";
        Tag(tag: impl Into<String>), tag, and_tag, "that have this tag on any skill";
        Org(org: impl Into<String>), org, and_org, "of this organization";
        Unit(unit: impl Into<String>), unit, and_unit, "in a unit of this name";
        Agent(id: impl Into<String>), agent, and_agent, "whose address ends in this id";
        Status(status: AgentStatus), status, and_status, "with this status";
        Address(address: AgentAddress), address, and_address, "at this address";
    }

    /// Whether an agent meets every condition.
    pub fn matches(&self, entry: &AgentEntry) -> bool {
        let skills = &entry.card().skills;
        self.conditions.iter().all(|condition| match condition {
            Condition::Address(address) => entry.address == *address,
            Condition::Org(org) => entry.address.org() == org,
            Condition::Unit(unit) => entry.address.unit() == unit,
            Condition::Agent(id) => entry.address.agent() == id,
            Condition::Skill(id) => skills.iter().any(|skill| skill.id == *id),
            Condition::Tag(tag) => skills.iter().any(|skill| skill.tags.contains(tag)),
            Condition::Status(status) => entry.status == *status,
        })
    }

    /// An address with MQTT wildcards that covers every agent that can match.
    pub(super) fn address_pattern(&self) -> Result<String, A2AError> {
        let mut pattern = ["+"; 3];
        for condition in &self.conditions {
            let (index, name, part) = match condition {
                Condition::Address(address) => return Ok(address.to_string()),
                Condition::Org(org) => (0, "org", org),
                Condition::Unit(unit) => (1, "unit", unit),
                Condition::Agent(id) => (2, "agent", id),
                _ => continue,
            };
            check_part(name, part)?;
            pattern[index] = part;
        }
        Ok(pattern.join("/"))
    }
}

/// Words that can follow "no agent has".
impl fmt::Display for Query {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.conditions.is_empty() {
            return formatter.write_str("any card");
        }
        let words = self.conditions.iter().map(|condition| match condition {
            Condition::Address(address) => format!("address {address}"),
            Condition::Org(org) => format!("org {org:?}"),
            Condition::Unit(unit) => format!("unit {unit:?}"),
            Condition::Agent(id) => format!("agent id {id:?}"),
            Condition::Skill(id) => format!("skill {id:?}"),
            Condition::Tag(tag) => format!("tag {tag:?}"),
            Condition::Status(status) => format!("status {status}"),
        });
        formatter.write_str(&words.collect::<Vec<_>>().join(" and "))
    }
}
