//! What a broker announces in its CONNACK. It hangs up on a client that goes beyond that.
//!
//! rumqttc itself keeps to the Receive Maximum and the Server Keep Alive.

use a2akit_core::A2AError;
use rumqttc::v5::mqttbytes::v5::ConnAckProperties;
use rumqttc::v5::mqttbytes::{QoS, has_wildcards};

use super::endpoint::BrokerUrl;
use super::session::MAX_PACKET_BYTES;
use super::{Request, failure};

#[derive(Clone, Copy, Debug)]
pub(super) struct Capabilities {
    /// The highest that this crate uses and the broker takes.
    pub qos: QoS,
    pub has_retain: bool,
    has_wildcards: bool,
    has_shared_subscriptions: bool,
    pub max_packet_bytes: usize,
}

impl Capabilities {
    /// What a broker does not mention, it has.
    pub fn announced(properties: Option<&ConnAckProperties>) -> Self {
        let has = |flag: fn(&ConnAckProperties) -> Option<u8>| properties.and_then(flag) != Some(0);
        let max_packet_size = properties.and_then(|it| it.max_packet_size).unwrap_or(u32::MAX);
        Self {
            qos: if has(|it| it.max_qos) { QoS::AtLeastOnce } else { QoS::AtMostOnce },
            has_retain: has(|it| it.retain_available),
            has_wildcards: has(|it| it.wildcard_subscription_available),
            has_shared_subscriptions: has(|it| it.shared_subscription_available),
            max_packet_bytes: max_packet_size.min(MAX_PACKET_BYTES) as usize,
        }
    }

    /// Refuses a request that needs what the broker lacks.
    pub fn check(&self, url: &BrokerUrl, request: &Request) -> Result<(), A2AError> {
        if matches!(request, Request::Publish(message) if message.retain) {
            self.require_retain(url)?;
        }
        for filter in request.subscribed_filters() {
            if !self.has_wildcards && has_wildcards(filter) {
                let remedy = "name each agent by its whole address, or use another broker";
                return Err(failure::lacks(url, "wildcard subscriptions", remedy));
            }
            if !self.has_shared_subscriptions && filter.starts_with("$share/") {
                let remedy = "pools and topic triggers need them, so use another broker for those";
                return Err(failure::lacks(url, "shared subscriptions", remedy));
            }
        }
        Ok(())
    }

    pub fn require_retain(&self, url: &BrokerUrl) -> Result<(), A2AError> {
        if self.has_retain {
            return Ok(());
        }
        let remedy = "cards are kept in them, so turn them on, or use another broker";
        Err(failure::lacks(url, "retained messages", remedy))
    }
}
