//! What a user's connection may publish and read, which follows from its client id.

use a2akit_mqtt_registry::AgentAddress;
use rmqtt::types::Publish;

use super::AddressPrefix;
use crate::topics::{DISCOVERY, EVENT, REPLY, REQUEST, is_within};

/// Where directories make up their client ids.
const READERS_UNIT: &str = "a2akit/clients";
/// What an agent adds to its address to look at its own card.
const LOOK: &str = ".look-";

pub(crate) struct Rights<'a> {
    client_id: &'a str,
    prefix: &'a AddressPrefix,
    /// A reader's id belongs to no user, so it must never be sent anything private.
    is_agent: bool,
}

impl<'a> Rights<'a> {
    /// `None` if the client id is an address outside the user's prefix.
    pub(super) fn of(client_id: &'a str, prefix: &'a AddressPrefix) -> Option<Self> {
        let is_agent = client_id.parse::<AgentAddress>().is_ok_and(|address| {
            !is_within(client_id, READERS_UNIT) && !address.agent().contains(LOOK)
        });
        (!is_agent || prefix.covers(client_id)).then_some(Self { client_id, prefix, is_agent })
    }

    pub fn may_subscribe(&self, filter: &str) -> bool {
        let is_public = filter.starts_with(DISCOVERY) || filter.starts_with(EVENT);
        let own_requests = filter
            .strip_prefix(REQUEST)
            .is_some_and(|rest| rest == self.client_id || self.is_own_pool(rest));
        let is_own = own_requests || self.is_own(REPLY, filter);
        is_public || self.is_own_marker(filter) || (self.is_agent && is_own)
    }

    /// The error is the reason that the client is given.
    pub fn check_publish(&self, message: &Publish) -> Result<(), &'static str> {
        let topic = &*message.topic;
        let reply_topic = message.properties.as_ref().and_then(|it| it.response_topic.as_deref());
        let is_call = topic.starts_with(REQUEST) || topic.starts_with(REPLY);
        if is_call && message.retain {
            Err("requests and replies may not be retained")
        } else if self.is_own_marker(topic) {
            Ok(())
        } else if !self.is_agent {
            Err("to publish, connect with an address under your prefix as the client id")
        } else if reply_topic.is_some_and(|it| !self.is_own(REPLY, it)) {
            // Or a responder could be made to publish, with its own rights, wherever this says.
            Err("the response topic must lie under this client's own reply topic")
        } else if is_call || self.is_own(EVENT, topic) || self.is_own_card(topic) {
            Ok(())
        } else {
            Err("a client may publish only requests, replies, and its own card and events")
        }
    }

    fn is_own(&self, kind: &str, topic: &str) -> bool {
        topic.strip_prefix(kind).is_some_and(|rest| is_within(rest, self.client_id))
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
