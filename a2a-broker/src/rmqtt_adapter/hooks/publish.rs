//! Checks, stores and delivers each message and each will.
//!
//! rmqtt cannot be told to drop a will, or to drop a message and acknowledge it, and its own delivery
//! counts no bytes. So all is done here, and rmqtt is handed an empty stand-in whose topic nobody can
//! name or match.

use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::AgentAddress;
use bytes::Bytes;
use rmqtt::codec::v5::PublishAckReason;
use rmqtt::context::ServerContext;
use rmqtt::session::Session;
use rmqtt::types::{From, FromType, Id, Publish, PublishAclResult, PublishResult, TopicName};

use super::identify;
use crate::access::Users;
use crate::limits::warn_throttled;
use crate::policy::invalid_card;
use crate::registry::CardRules;
use crate::rmqtt_adapter::conformance::protocol_error;
use crate::rmqtt_adapter::sessions::Delivery;
use crate::rmqtt_adapter::{Publisher, RetainedMessages, Sessions, message};
use crate::topics::{self, DISCOVERY, VERSION};

/// A session attribute: the answer to the message that is being published, if it is no success.
const ANSWER: &str = "a2akit-answer";

pub(super) struct PublishHooks {
    rules: Arc<CardRules>,
    users: Option<Arc<Users>>,
    sessions: Arc<Sessions>,
    retained: RetainedMessages,
    /// The topic of the stand-in for a message that is acknowledged as a success.
    accepted: TopicName,
    /// The topic of the stand-in for any other.
    not_accepted: TopicName,
}

impl PublishHooks {
    pub fn new(
        rules: Arc<CardRules>,
        users: Option<Arc<Users>>,
        sessions: Arc<Sessions>,
        retained: RetainedMessages,
    ) -> Self {
        let secret_topic = || format!("${}", uuid::Uuid::new_v4().simple()).into();
        let (accepted, not_accepted) = (secret_topic(), secret_topic());
        Self { rules, users, sessions, retained, accepted, not_accepted }
    }

    /// Handles a message, and gives its stand-in.
    pub async fn take(&self, session: &Session, from: &From, message: &Publish) -> Publish {
        let topic = match self.answer(session, from, message).await {
            None => &self.accepted,
            Some(answer) => {
                session.extra_attrs.write().await.insert(ANSWER.into(), answer);
                &self.not_accepted
            }
        };
        let mut stand_in = message::retained(topic.clone(), Bytes::new());
        stand_in.retain = false;
        stand_in
    }

    pub async fn acknowledgement(&self, session: &Session, stand_in: &Publish) -> PublishAclResult {
        if stand_in.topic == self.accepted {
            return PublishAclResult::allow();
        }
        let answer = session.extra_attrs.read().await.get::<PublishResult>(ANSWER).cloned();
        PublishAclResult(answer.unwrap_or_default())
    }

    /// `None` for a plain success.
    async fn answer(
        &self,
        session: &Session,
        from: &From,
        message: &Publish,
    ) -> Option<PublishResult> {
        if let Some(problem) = protocol_error(message) {
            warn_throttled!(client = ?session.id.client_id, problem, "a client is disconnected");
            let code = PublishAckReason::UnspecifiedError;
            return Some(PublishResult::reason_code(code, Some(problem.into()), true));
        }
        let publisher = identify(self.users.as_deref(), &session.id);
        let is_will = matches!(from.typ(), FromType::LastWill);
        let refusal = match self.publish(&session.scx, &publisher, message, is_will).await {
            Ok(Delivery::NoSubscriber) if topics::is_call(&message.topic) => {
                let code = PublishAckReason::NoMatchingSubscribers;
                return Some(PublishResult::reason_code(code, None, false));
            }
            Ok(Delivery::Dropped) if topics::is_call(&message.topic) => {
                A2AError::new(ErrorKind::LimitExceeded, "too much waits for the receiver already")
            }
            Ok(_) => return None,
            Err(refusal) => refusal,
        };
        let code = match refusal.kind() {
            ErrorKind::PermissionDenied => PublishAckReason::NotAuthorized,
            ErrorKind::InvalidConfig => PublishAckReason::TopicNameInvalid,
            ErrorKind::InvalidCard => PublishAckReason::PayloadFormatInvalid,
            ErrorKind::LimitExceeded => PublishAckReason::QuotaExceeded,
            _ => PublishAckReason::UnspecifiedError,
        };
        // Before MQTT 5, a PUBACK can only mean success.
        let hang_up = session.protocol().await.is_ok_and(|version| version < 5);
        let reason = format!("{:.1000}", refusal.to_string().replace(['\n', '\t'], " "));
        Some(PublishResult::reason_code(code, Some(reason.into()), hang_up))
    }

    async fn publish(
        &self,
        context: &ServerContext,
        publisher: &Publisher,
        message: &Publish,
        is_will: bool,
    ) -> Result<Delivery, A2AError> {
        if let Some(address) = message.topic.strip_prefix(DISCOVERY) {
            let address = address.parse::<AgentAddress>();
            if self.rules.settings().enable || address.is_ok() && message.retain {
                // Boxed, since it is large, and most messages are no cards.
                let card = self.publish_card(context, publisher, address, message, is_will);
                return Box::pin(card).await.map(|()| Delivery::Queued).inspect_err(|error| {
                    let (client, reason) = (&publisher.id.client_id, error.message());
                    tracing::warn!(?client, ?reason, "a card was refused");
                });
            }
        }
        self.check_rights(&publisher.id, message)?;
        if !message.retain {
            return Ok(self.sessions.publish(context, Some(publisher), message).await);
        }
        self.retained.check_room(message, &publisher.user)?;
        let message = message::detached(message);
        self.retained.put(message.clone(), Some(&publisher.user));
        Ok(self.sessions.publish(context, Some(publisher), &message).await)
    }

    async fn publish_card(
        &self,
        context: &ServerContext,
        publisher: &Publisher,
        address: Result<AgentAddress, A2AError>,
        message: &Publish,
        is_will: bool,
    ) -> Result<(), A2AError> {
        let address = address?;
        self.check_rights(&publisher.id, message)?;
        if is_will && self.rules.settings().enable {
            self.rules.will(context, &address, publisher, message.clone()).await
        } else if message.retain {
            self.rules.publish(context, &address, Some(publisher), message.clone()).await
        } else {
            Err(invalid_card("a card must be published with the retain flag"))
        }
    }

    pub fn check_rights(&self, client: &Id, message: &Publish) -> Result<(), A2AError> {
        let denied = |reason: &str| A2AError::new(ErrorKind::PermissionDenied, reason);
        if message.topic == VERSION {
            return Err(denied("only the broker may publish its version"));
        }
        if let Some(owner) = message.topic.strip_prefix(DISCOVERY)
            && self.rules.settings().enable
            && owner.parse::<AgentAddress>()?.as_str() != &*client.client_id
        {
            return Err(denied(&format!("only the client whose id is {owner} may write its card")));
        }
        let Some(users) = &self.users else { return Ok(()) };
        let rights =
            users.rights(client.username.as_deref().unwrap_or_default(), &client.client_id);
        rights
            .ok_or_else(|| denied("the user is not known"))?
            .check_publish(message)
            .map_err(denied)
    }
}
