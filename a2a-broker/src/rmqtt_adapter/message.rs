//! Making, measuring and copying rmqtt's messages.

use bytes::Bytes;
use rmqtt::types::{CodecPublish, Publish, QoS, TopicName};

/// What rmqtt's structures take for one queued message, beside its text.
pub(super) const MESSAGE_OVERHEAD_BYTES: usize = 640;
/// What they take for one user property, however short it is.
pub(super) const PROPERTY_OVERHEAD_BYTES: usize = 64;

/// A retained message at QoS 1, with no properties.
pub(crate) fn retained(topic: TopicName, payload: Bytes) -> Publish {
    Publish::from(CodecPublish {
        dup: false,
        retain: true,
        qos: QoS::AtLeastOnce,
        topic,
        packet_id: None,
        payload,
        properties: None,
    })
}

/// A received message is made of slices of its connection's read buffer, and would keep it all alive.
pub(crate) fn detached(message: &Publish) -> Publish {
    let mut message = message.clone();
    message.payload = Bytes::copy_from_slice(&message.payload);
    message.topic = message.topic.to_string().into();
    let it = message.properties.get_or_insert_default();
    let pairs = it.user_properties.iter_mut().flat_map(|(key, value)| [key, value]);
    for text in pairs.chain(&mut it.content_type).chain(&mut it.response_topic) {
        *text = text.to_string().into();
    }
    it.correlation_data = it.correlation_data.as_deref().map(Bytes::copy_from_slice);
    // An alias has meaning only on the connection that it came by.
    it.topic_alias = None;
    message
}

/// About how much memory a message takes.
pub(super) fn memory_bytes(message: &Publish) -> usize {
    let pairs = message.properties.as_ref().map_or(0, |it| it.user_properties.len());
    MESSAGE_OVERHEAD_BYTES + pairs * PROPERTY_OVERHEAD_BYTES + packet_bytes(message)
}

/// The size of a message on the wire, without its fixed header.
pub(super) fn packet_bytes(message: &Publish) -> usize {
    let packet_id = if message.qos == QoS::AtMostOnce { 0 } else { 2 };
    let properties = property_bytes(message);
    let head = 2 + message.topic.len() + packet_id + integer_bytes(properties) + properties;
    head + message.payload.len()
}

/// The size of a message's properties on the wire.
pub(crate) fn property_bytes(message: &Publish) -> usize {
    let Some(it) = &message.properties else { return 0 };
    // Each has an identifier of one byte, and each string a length of two.
    let pairs = it.user_properties.iter().map(|(key, value)| 5 + key.len() + value.len());
    let texts = it.content_type.iter().chain(&it.response_topic).map(|text| 3 + text.len());
    let correlation = it.correlation_data.iter().map(|data| 3 + data.len());
    let ids = it.subscription_ids.iter().map(|id| 1 + integer_bytes(id.get() as usize));
    let numbers = it.message_expiry_interval.map(|_| 5).into_iter();
    let flags = it.is_utf8_payload.then_some(2);
    pairs.chain(texts).chain(correlation).chain(ids).chain(numbers).chain(flags).sum()
}

/// The size of MQTT's variable byte integer, which holds seven bits in each.
fn integer_bytes(value: usize) -> usize {
    1 + value.max(1).ilog2() as usize / 7
}
