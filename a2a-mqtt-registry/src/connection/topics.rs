use a2akit_core::A2AError;

use crate::AgentAddress;

pub(super) const DEFAULT_PREFIX: &str = "$a2a/v1";
const MAX_PREFIX_BYTES: usize = 1024;

/// The topics of the A2A over MQTT profile, under one prefix.
#[derive(Clone)]
pub(crate) struct Topics {
    discovery: String,
    request: String,
    reply: String,
    event: String,
}

impl Topics {
    pub(super) fn new(prefix: &str) -> Result<Self, A2AError> {
        let prefix = prefix.trim_end_matches('/');
        let forbidden = |c: char| matches!(c, '+' | '#') || c.is_control();
        if !(1..=MAX_PREFIX_BYTES).contains(&prefix.len()) || prefix.contains(forbidden) {
            return Err(A2AError::invalid_config(format!(
                "the topic prefix {prefix:?} must have 1 to {MAX_PREFIX_BYTES} bytes, with no \
                 '+', '#' or control character"
            )));
        }
        Ok(Self {
            discovery: format!("{prefix}/discovery/"),
            request: format!("{prefix}/request/"),
            reply: format!("{prefix}/reply/"),
            event: format!("{prefix}/event/"),
        })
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
        self.replies(client, "marker")
    }

    pub fn replies(&self, client: &AgentAddress, suffix: &str) -> String {
        format!("{}{client}/{suffix}", self.reply)
    }

    pub fn requests(&self, agent: &AgentAddress) -> String {
        format!("{}{agent}", self.request)
    }

    pub fn events(&self, agent: &AgentAddress) -> String {
        format!("{}{agent}", self.event)
    }

    /// The request topic of a pool in the unit of `member`.
    pub fn pool(&self, member: &AgentAddress, pool: &str) -> String {
        format!("{}{}/{}/pool/{pool}", self.request, member.org(), member.unit())
    }

    pub fn is_request(&self, topic: &[u8]) -> bool {
        topic.starts_with(self.request.as_bytes())
    }

    /// Whether a caller may have its replies sent here. Brokers hang up on a publisher whose topic has
    /// a wildcard, an odd character or too many levels.
    pub fn is_reply(&self, topic: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'+' | b'#');
        let rest = topic.strip_prefix(&self.reply).filter(|rest| (1..=512).contains(&rest.len()));
        rest.is_some_and(|rest| rest.bytes().all(is_plain) && rest.split('/').count() <= 16)
    }
}
