//! RabbitMQ cannot tell a dot in a topic from a slash, and delivers each dot as a slash.

use bytes::Bytes;
use foldhash::HashMap;
use rumqttc::v5::mqttbytes::has_wildcards;

use super::Request;

/// The subscribed topics that have a dot, by the name under which RabbitMQ delivers them.
#[derive(Default)]
pub(super) struct DottedTopics(HashMap<Bytes, Bytes>);

impl DottedTopics {
    pub fn note(&mut self, request: &Request) {
        let delivered_as = |topic: &str| Bytes::from(topic.replace('.', "/"));
        for filter in request.subscribed_filters() {
            if filter.contains('.') && !has_wildcards(filter) {
                self.0.insert(delivered_as(filter), filter.clone().into());
            }
        }
        if let Request::Unsubscribe(filter) = request {
            self.0.remove(&delivered_as(filter));
        }
    }

    /// Gives a delivered topic its dots back.
    pub fn restore(&self, topic: &mut Bytes) {
        if let Some(subscribed) = self.0.get(topic) {
            *topic = subscribed.clone();
        }
    }
}
