//! Tells a broker with no cards from one that hides retained messages from wildcards.
//!
//! It retains two messages of its own, and asks for one through a wildcard and one by name.

use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};

use crate::connection::{Connection, Request};

/// A broker that has sent a card by now needs no probe.
pub(super) const PROBE_DELAY: Duration = Duration::from_millis(300);
/// In case the process ends before it has cleared them.
const EXPIRY_SECONDS: u32 = 60;

pub(super) struct WildcardProbe {
    wildcard_filter: String,
    wildcard_topic: String,
    named_topic: String,
    wildcard_works: bool,
    name_works: bool,
}

impl WildcardProbe {
    pub fn under(own_topic: &str) -> Self {
        Self {
            wildcard_filter: format!("{own_topic}/wildcard/+"),
            wildcard_topic: format!("{own_topic}/wildcard/probe"),
            named_topic: format!("{own_topic}/named"),
            wildcard_works: false,
            name_works: false,
        }
    }

    /// Returns whether there is an answer to wait for. A broker may forbid the probe.
    pub async fn start(&mut self, connection: &Connection) -> Result<bool, A2AError> {
        if self.wildcard_works {
            return Ok(false);
        }
        self.name_works = false;
        for request in [
            retain(&self.wildcard_topic, "probe"),
            retain(&self.named_topic, "probe"),
            Request::Subscribe(vec![self.wildcard_filter.clone(), self.named_topic.clone()]),
        ] {
            match connection.request(request).await {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::ConnectionLost => return Err(error),
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Returns whether the message is one of the probe's.
    pub fn read(&mut self, message: &Publish) -> bool {
        // Not by the whole topic, since RabbitMQ changes the dots in it.
        let is_wildcard = message.retain && message.topic.ends_with(b"/wildcard/probe");
        let is_named = message.retain && message.topic == self.named_topic;
        self.wildcard_works |= is_wildcard;
        self.name_works |= is_named;
        is_wildcard || is_named
    }

    pub fn wildcard_works(&self) -> bool {
        self.wildcard_works
    }

    /// Clears the probe's messages, and returns whether the broker hid one from the wildcard.
    pub fn finish(&self, connection: &Connection) -> bool {
        connection.send([
            Request::Unsubscribe(self.wildcard_filter.clone()),
            Request::Unsubscribe(self.named_topic.clone()),
            retain(&self.wildcard_topic, ""),
            retain(&self.named_topic, ""),
        ]);
        self.name_works && !self.wildcard_works
    }
}

fn retain(topic: &str, payload: &'static str) -> Request {
    let properties =
        PublishProperties { message_expiry_interval: Some(EXPIRY_SECONDS), ..Default::default() };
    let message = Publish::new(topic, QoS::AtLeastOnce, payload, Some(properties));
    Request::Publish(Publish { retain: true, ..message })
}
