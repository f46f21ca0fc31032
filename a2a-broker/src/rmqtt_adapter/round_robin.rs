//! Shared subscriptions: each message goes to one member of the group.

use std::collections::HashMap;

use async_trait::async_trait;
use parking_lot::Mutex;
use rmqtt::context::ServerContext;
use rmqtt::session::Session;
use rmqtt::subscribe::SharedSubscription;
use rmqtt::types::{
    ClientId, Id, IsOnline, NodeId, SharedGroup, Subscribe, SubscriptionIdentifier,
    SubscriptionOptions, TopicName,
};

use crate::topics::REQUEST;

type Member =
    (NodeId, ClientId, SubscriptionOptions, Option<Vec<SubscriptionIdentifier>>, Option<IsOnline>);

/// rmqtt does not say when a group ends, so past this many the turns start afresh.
const MAX_GROUPS: usize = 10_000;

/// Takes a group's connected members in turn.
#[derive(Default)]
pub(super) struct RoundRobin {
    turns: Mutex<HashMap<SharedGroup, usize>>,
}

impl RoundRobin {
    fn next_turn(&self, group: &SharedGroup) -> usize {
        let mut turns = self.turns.lock();
        if turns.len() > MAX_GROUPS {
            turns.clear();
        }
        *turns.entry(group.clone()).and_modify(|turn| *turn = turn.wrapping_add(1)).or_default()
    }
}

#[async_trait]
impl SharedSubscription for RoundRobin {
    fn is_supported(&self) -> bool {
        true
    }

    async fn choice(
        &self,
        _: &ServerContext,
        group: &SharedGroup,
        _publisher: &Id,
        _: &TopicName,
        members: &[Member],
    ) -> Option<(usize, IsOnline)> {
        let turn = self.next_turn(group);
        let online = || members.iter().enumerate().filter(|(_, (.., up))| *up == Some(true));
        match turn.checked_rem(online().count()) {
            Some(nth) => online().nth(nth).map(|(index, _)| (index, true)),
            // The message waits in the session of a member that may come back.
            None => Some((turn.checked_rem(members.len())?, false)),
        }
    }
}

/// Moves a new shared subscription into a group of its user's own, so that no other user can take its
/// messages by choosing the same name. A pool stays one group for all users that cover its unit.
pub(super) async fn scope_group_to_user(session: &Session, subscription: &Subscribe) {
    let mut scoped = subscription.clone();
    let group = match &mut scoped.opts {
        SubscriptionOptions::V3(options) => &mut options.shared_group,
        SubscriptionOptions::V5(options) => &mut options.shared_group,
    };
    let (Some(group), Some(user)) = (group, &session.id.username) else { return };
    if !subscription.topic_filter.starts_with(REQUEST) {
        // A group's own name has no slash.
        *group = format!("{group}/{user}").into();
        let entry = session.scx.extends.shared().await.entry(session.id.clone());
        // This replaces the subscription, and fails only if the client has gone.
        let _ = entry.subscribe(&scoped).await;
    }
}
