use a2akit_core::A2AError;

use crate::{AgentAddress, invalid_config};

pub(super) const DEFAULT_PREFIX: &str = "$a2a/v1";
const MAX_PREFIX_BYTES: usize = 1024;

/// The topics of the A2A over MQTT profile, under one prefix.
pub(crate) struct Topics {
    discovery: String,
    reply: String,
}

impl Topics {
    pub(super) fn new(prefix: &str) -> Result<Self, A2AError> {
        let prefix = prefix.trim_end_matches('/');
        let forbidden = |c: char| matches!(c, '+' | '#') || c.is_control();
        if !(1..=MAX_PREFIX_BYTES).contains(&prefix.len()) || prefix.contains(forbidden) {
            return Err(invalid_config(format!(
                "the topic prefix {prefix:?} must have 1 to {MAX_PREFIX_BYTES} bytes, with no \
                 '+', '#' or control character"
            )));
        }
        Ok(Self { discovery: format!("{prefix}/discovery/"), reply: format!("{prefix}/reply/") })
    }

    /// The topic of the card at `address`. With wildcards in `address`, a filter.
    pub fn card(&self, address: &str) -> String {
        format!("{}{address}", self.discovery)
    }

    /// What stands in the place of the address in a card's topic. It may not be a valid one.
    pub fn address_in<'a>(&self, topic: &'a [u8]) -> Option<&'a str> {
        str::from_utf8(topic.strip_prefix(self.discovery.as_bytes())?).ok()
    }

    /// The topic on which a client sends markers to itself.
    pub fn marker(&self, client: &AgentAddress) -> String {
        format!("{}{client}/marker", self.reply)
    }
}
