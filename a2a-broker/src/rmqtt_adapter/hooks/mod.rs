//! Applies the users' rights, the limits and the registry's rules to what clients do.

mod login;
mod publish;

use std::sync::Arc;

use async_trait::async_trait;
use rmqtt::codec::v5::SubscribeAckReason;
use rmqtt::context::ServerContext;
use rmqtt::hook::{Handler, HookResult, Parameter, ReturnType, Type};
use rmqtt::types::{Id, SubscribeReturn, TopicFilter};

use self::login::LoginHooks;
use self::publish::PublishHooks;
use super::connection::Connections;
use super::round_robin::scope_group_to_user;
use super::{Publisher, RetainedMessages, Sessions};
use crate::access::Users;
use crate::registry::CardRules;

/// Receives rmqtt's events, and hands each to the part that decides on it.
#[derive(Clone)]
pub(super) struct AccessHooks {
    rules: Arc<CardRules>,
    users: Option<Arc<Users>>,
    sessions: Arc<Sessions>,
    login: Arc<LoginHooks>,
    publish: Arc<PublishHooks>,
}

impl AccessHooks {
    pub fn new(
        rules: Arc<CardRules>,
        users: Option<Users>,
        connections: Arc<Connections>,
        sessions: Arc<Sessions>,
        retained: RetainedMessages,
    ) -> Self {
        let users = users.map(Arc::new);
        let publish =
            Arc::new(PublishHooks::new(rules.clone(), users.clone(), sessions.clone(), retained));
        let login = Arc::new(LoginHooks {
            users: users.clone(),
            connections,
            sessions: sessions.clone(),
            publish: publish.clone(),
        });
        Self { rules, users, sessions, login, publish }
    }

    pub async fn install(self, context: &ServerContext) {
        let hooks = context.extends.hook_mgr().register();
        for event in [
            Type::ClientAuthenticate,
            Type::ClientConnected,
            Type::ClientDisconnected,
            Type::ClientSubscribe,
            Type::ClientSubscribeCheckAcl,
            Type::SessionSubscribed,
            Type::SessionUnsubscribed,
            Type::MessagePublish,
            Type::MessagePublishCheckAcl,
            Type::SessionTerminated,
        ] {
            hooks.add(event, Box::new(self.clone())).await;
        }
        hooks.start().await;
    }

    fn subscription_refusal(&self, id: &Id, filter: &TopicFilter) -> Option<SubscribeAckReason> {
        if let Some(users) = &self.users {
            let rights = users.rights(id.username.as_deref().unwrap_or_default(), &id.client_id);
            if !rights.is_some_and(|rights| rights.may_subscribe(filter)) {
                return Some(SubscribeAckReason::NotAuthorized);
            }
        }
        (!self.sessions.add_subscription(id, filter)).then_some(SubscribeAckReason::QuotaExceeded)
    }
}

/// With no users, the name that a client gives has not been checked, and counts for nothing.
fn identify(users: Option<&Users>, id: &Id) -> Publisher {
    let user = users.and_then(|users| users.name(id.username.as_deref()?));
    Publisher { id: id.clone(), user: user.unwrap_or_default() }
}

#[async_trait]
impl Handler for AccessHooks {
    async fn hook(&self, event: &Parameter, result: Option<HookResult>) -> ReturnType {
        let verdict = match event {
            Parameter::ClientAuthenticate(client) => {
                Some(HookResult::AuthResult(Box::pin(self.login.authenticate(client)).await))
            }
            Parameter::ClientConnected(session) => {
                self.login.connected(session).await;
                if let Ok(address) = session.id.client_id.parse() {
                    Box::pin(self.rules.connected(&session.scx, &address, &session.id)).await;
                }
                None
            }
            Parameter::ClientDisconnected(session, _) => {
                if let Ok(address) = session.id.client_id.parse() {
                    Box::pin(self.rules.disconnected(&session.scx, &address, &session.id)).await;
                }
                None
            }
            Parameter::SessionTerminated(session, _) => {
                self.sessions.close(&session.id);
                None
            }
            // The filter is a slice of the connection's read buffer, and would keep all of it alive.
            Parameter::ClientSubscribe(_, subscription) => {
                Some(HookResult::TopicFilter(Some(subscription.topic_filter.to_string().into())))
            }
            Parameter::ClientSubscribeCheckAcl(session, subscription) => self
                .subscription_refusal(&session.id, &subscription.topic_filter)
                .map(|reason| HookResult::SubscribeAclResult(SubscribeReturn::new_failure(reason))),
            Parameter::SessionSubscribed(session, subscription) if self.users.is_some() => {
                Box::pin(scope_group_to_user(session, subscription)).await;
                None
            }
            Parameter::SessionUnsubscribed(session, subscription) => {
                self.sessions.remove_subscription(&session.id, &subscription.topic_filter);
                None
            }
            Parameter::MessagePublish(Some(session), from, message) => {
                Some(HookResult::Publish(self.publish.take(session, from, message).await))
            }
            Parameter::MessagePublishCheckAcl(session, stand_in) => {
                let answer = self.publish.acknowledgement(session, stand_in).await;
                Some(HookResult::PublishAclResult(answer))
            }
            _ => None,
        };
        (true, verdict.or(result))
    }
}
