//! The rules of MQTT 5 that rmqtt leaves out, where one client could otherwise harm another.

use std::sync::Arc;

use async_trait::async_trait;
use rmqtt::context::ServerContext;
use rmqtt::hook::{Handler, HookResult, Parameter, ReturnType, Type};
use rmqtt::session::Session;
use rmqtt::types::{ConnectInfo, Publish};

use super::connection::{Connections, INITIAL_BUFFER_BYTES};
use super::message::packet_bytes;
use crate::limits::warn_throttled;

/// rmqtt walks topic trees by recursion, so their depth needs a limit.
pub(super) const MAX_TOPIC_LEVELS: usize = 128;
/// rmqtt sets this much of a client's packet limit aside, however short the header is.
const FIXED_HEADER_BYTES: usize = 5;

/// Why no client may publish this message. Subscribers would take it for a protocol error.
pub(super) fn protocol_error(message: &Publish) -> Option<&'static str> {
    let (topic, properties) = (&message.topic, message.properties.as_ref());
    let mut pairs = properties.iter().flat_map(|it| &it.user_properties);
    let is_no_name = |topic: &str| topic.is_empty() || topic.contains(['+', '#', '\0']);
    if is_no_name(topic) {
        Some("the topic is empty, or has a wildcard or a null character")
    } else if properties.and_then(|it| it.response_topic.as_deref()).is_some_and(is_no_name) {
        Some("the response topic is empty, or has a wildcard or a null character")
    } else if properties
        .and_then(|it| it.content_type.as_deref())
        .is_some_and(|it| it.contains('\0'))
    {
        Some("the content type has a null character")
    } else if topic.split('/').count() > MAX_TOPIC_LEVELS {
        Some("the topic has more than 128 levels")
    } else if properties.is_some_and(|it| !it.subscription_ids.is_empty()) {
        Some("only a broker may send a subscription identifier")
    } else if pairs.any(|(key, value)| key.contains('\0') || value.contains('\0')) {
        Some("a user property has a null character")
    } else {
        None
    }
}

/// Sees each message just before rmqtt writes it. It skips one that is over its subscriber's packet
/// limit, for which rmqtt would hang up on the subscriber, and charges for the write buffer.
pub(super) struct SizeFilter {
    pub connections: Arc<Connections>,
}

impl SizeFilter {
    pub async fn install(self, context: &ServerContext) {
        let hooks = context.extends.hook_mgr().register();
        hooks.add(Type::MessageExpiryCheck, Box::new(self)).await;
        hooks.start().await;
    }
}

#[async_trait]
impl Handler for SizeFilter {
    async fn hook(&self, event: &Parameter, result: Option<HookResult>) -> ReturnType {
        if let Parameter::MessageExpiryCheck(subscriber, _, message) = event {
            let bytes = packet_bytes(message);
            if packet_limit(subscriber).await.is_some_and(|limit| bytes > limit) {
                warn_throttled!(
                    client = ?subscriber.id.client_id,
                    bytes,
                    "a message is skipped, as it is over its subscriber's Maximum Packet Size"
                );
                return (false, Some(HookResult::MessageExpiry));
            }
            if bytes > INITIAL_BUFFER_BYTES
                && let Some(connection) = self.connections.of(&subscriber.id)
            {
                connection.will_write(bytes);
            }
        }
        (true, result)
    }
}

async fn packet_limit(subscriber: &Session) -> Option<usize> {
    let client = subscriber.connect_info().await.ok()?;
    let ConnectInfo::V5(_, connect) = &*client else { return None };
    Some(match connect.max_packet_size {
        Some(limit) => (limit.get() as usize).saturating_sub(FIXED_HEADER_BYTES),
        None => subscriber.listen_cfg().max_packet_size as usize,
    })
}
