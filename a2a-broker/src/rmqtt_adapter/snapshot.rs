//! Sends a new subscriber its retained messages before its next packet is read.
//!
//! rmqtt sends them from a spawned task, which the marker that ends a directory's snapshot can
//! overtake.

use std::sync::Arc;

use async_trait::async_trait;
use rmqtt::codec::v5::RetainHandling;
use rmqtt::context::ServerContext;
use rmqtt::hook::{Handler, HookResult, Parameter, ReturnType, Type};
use rmqtt::session::Session;
use rmqtt::types::Subscribe;

use super::{RetainedMessages, Sessions};

/// A session attribute: whether the subscription being made is owed the retained messages.
const SNAPSHOT_DUE: &str = "a2akit-snapshot-due";

#[derive(Clone)]
pub(super) struct SnapshotSender {
    pub retained: RetainedMessages,
    pub sessions: Arc<Sessions>,
}

impl SnapshotSender {
    pub async fn install(self, context: &ServerContext) {
        let hooks = context.extends.hook_mgr().register();
        hooks.add(Type::ClientSubscribe, Box::new(self.clone())).await;
        hooks.add(Type::SessionSubscribed, Box::new(self)).await;
        hooks.start().await;
    }
}

/// Must be asked before the subscription is stored, to tell a new one from a repeated one.
async fn snapshot_is_due(session: &Session, subscription: &Subscribe) -> bool {
    if subscription.opts.shared_group().is_some() {
        return false;
    }
    match subscription.opts.retain_handling() {
        None | Some(RetainHandling::AtSubscribe) => true,
        Some(RetainHandling::NoAtSubscribe) => false,
        Some(RetainHandling::AtSubscribeNew) => match session.subscriptions().await {
            Ok(existing) => !existing.read().await.contains_key(&subscription.topic_filter),
            Err(_) => true,
        },
    }
}

#[async_trait]
impl Handler for SnapshotSender {
    async fn hook(&self, event: &Parameter, result: Option<HookResult>) -> ReturnType {
        match event {
            Parameter::ClientSubscribe(session, subscription) => {
                let due = snapshot_is_due(session, subscription).await;
                session.extra_attrs.write().await.insert(SNAPSHOT_DUE.into(), due);
            }
            Parameter::SessionSubscribed(session, subscription) => {
                let due = session.extra_attrs.read().await.get(SNAPSHOT_DUE) == Some(&true);
                if due && let Ok(filter) = subscription.topic_filter.parse() {
                    let messages = self.retained.matching(&filter);
                    self.sessions.send_retained(&session.id, messages, &subscription.opts);
                }
            }
            _ => {}
        }
        (true, result)
    }
}
