//! What a user's connection may publish and read, which follows from its client id.

use a2akit_mqtt_registry::AgentAddress;
use rmqtt::types::Publish;

use super::{AddressPrefix, TopicAction, TopicGrant};
use crate::topics::{self, DISCOVERY, EVENT, REPLY, REQUEST, VERSION, is_within};

/// Where directories and subscriptions make up their client ids.
const READERS_UNIT: &str = "a2akit/clients";
/// What follows an agent's address in the client id of a process that does not hold the address.
const STANDBY_SUFFIX: &str = ".look-";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role<'a> {
    Agent,
    /// It acts for the agent at this address, but may not write its card.
    Standby(&'a str),
    /// Its id lies under no prefix and may later be another user's, so it is sent no call.
    Reader,
}

pub(crate) struct Rights<'a> {
    client_id: &'a str,
    role: Role<'a>,
    prefix: &'a AddressPrefix,
    grants: &'a [TopicGrant],
}

impl<'a> Rights<'a> {
    /// `None` if the client id belongs to an address outside the user's prefix.
    pub(super) fn of(
        client_id: &'a str,
        prefix: &'a AddressPrefix,
        grants: &'a [TopicGrant],
    ) -> Option<Self> {
        let role = match client_id.parse::<AgentAddress>() {
            Ok(address) if !is_within(client_id, READERS_UNIT) => {
                let agent_start = client_id.len() - address.agent().len();
                match address.agent().find(STANDBY_SUFFIX) {
                    Some(agent_length) => Role::Standby(&client_id[..agent_start + agent_length]),
                    None => Role::Agent,
                }
            }
            _ => Role::Reader,
        };
        let rights = Self { client_id, role, prefix, grants };
        rights.address().is_none_or(|address| prefix.covers(address)).then_some(rights)
    }

    /// The address under the user's prefix that this connection acts for.
    pub fn address(&self) -> Option<&'a str> {
        match self.role {
            Role::Agent => Some(self.client_id),
            Role::Standby(address) => Some(address),
            Role::Reader => None,
        }
    }

    pub fn may_subscribe(&self, filter: &str) -> bool {
        let is_public =
            filter.starts_with(DISCOVERY) || filter.starts_with(EVENT) || filter == VERSION;
        let own_requests = filter
            .strip_prefix(REQUEST)
            .is_some_and(|rest| rest == self.client_id || self.is_own_pool(rest));
        let own_calls = self.role != Role::Reader && (own_requests || self.is_own_reply(filter));
        is_public
            || own_calls
            || self.is_own_marker(filter)
            || self.is_granted(TopicAction::Subscribe, filter)
    }

    /// The error is the reason that the client is given.
    pub fn check_publish(&self, message: &Publish) -> Result<(), &'static str> {
        let topic = &*message.topic;
        let reply_topic = message.properties.as_ref().and_then(|it| it.response_topic.as_deref());
        if topics::is_call(topic) && message.retain {
            return Err("requests and replies may not be retained");
        }
        // Or a responder could be made to publish, with its own rights, wherever this says.
        if topics::is_call(topic) && reply_topic.is_some_and(|it| !self.is_own_reply(it)) {
            return Err("the response topic must lie under this client's own reply topic");
        }
        let is_allowed_by_role = match self.role {
            Role::Agent => {
                topics::is_call(topic) || self.is_own_event(topic) || self.is_own_card(topic)
            }
            Role::Standby(_) => topic.starts_with(REPLY) || self.is_own_event(topic),
            Role::Reader => false,
        };
        if is_allowed_by_role
            || self.is_own_marker(topic)
            || self.is_granted(TopicAction::Publish, topic)
        {
            Ok(())
        } else if self.role == Role::Agent {
            Err("a client may publish only requests, replies, its own card and events, and the \
                 topics that its user's `publish` lists")
        } else {
            Err("to publish, connect with an address under your prefix as the client id")
        }
    }

    fn is_granted(&self, action: TopicAction, topic: &str) -> bool {
        let mut grants = self.grants.iter().filter(|grant| grant.action == action);
        grants.any(|grant| topics::covers(grant.filter.as_str(), topic))
    }

    fn is_own_reply(&self, topic: &str) -> bool {
        topic.strip_prefix(REPLY).is_some_and(|rest| is_within(rest, self.client_id))
    }

    fn is_own_event(&self, topic: &str) -> bool {
        let rest_and_address = topic.strip_prefix(EVENT).zip(self.address());
        rest_and_address.is_some_and(|(rest, address)| is_within(rest, address))
    }

    fn is_own_card(&self, topic: &str) -> bool {
        topic.strip_prefix(DISCOVERY) == Some(self.client_id)
    }

    /// The topic by which a directory finds the end of its snapshot.
    fn is_own_marker(&self, topic: &str) -> bool {
        let owner = topic.strip_prefix(REPLY).and_then(|rest| rest.strip_suffix("/marker"));
        // An id with wildcards, or with more levels, could reach into an agent's replies.
        owner == Some(self.client_id) && self.client_id.parse::<AgentAddress>().is_ok()
    }

    /// A pool belongs to its whole unit, so the user's prefix must cover that.
    fn is_own_pool(&self, path: &str) -> bool {
        let Some((unit, _)) = self.client_id.rsplit_once('/') else { return false };
        let pool = path.strip_prefix(unit).and_then(|rest| rest.strip_prefix("/pool/"));
        self.prefix.covers(unit) && pool.is_some_and(|pool| !pool.contains(['/', '+', '#']))
    }
}
