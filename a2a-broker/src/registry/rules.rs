//! The registry's rules: what each publish, will, connect and disconnect does to a card.

use std::collections::HashMap;
use std::sync::Arc;

use a2akit_core::A2AError;
use a2akit_mqtt_registry::AgentStatus::{Offline, Online, Unknown};
use a2akit_mqtt_registry::{AgentAddress, AgentStatus, StatusSource};
use parking_lot::{Mutex, RwLock};
use rmqtt::context::ServerContext;
use rmqtt::types::{Id, Publish};

use super::card::{check_properties, marked, stated_status};
use super::store::{LockedCard, Store};
use crate::RegistrySettings;
use crate::policy::Policy;
use crate::rmqtt_adapter::Publisher;

/// The client that holds an address.
struct Holder {
    id: Id,
    /// Its will must not bring back a card that has been deleted.
    saw_delete: bool,
}

pub(crate) struct CardRules {
    pub(super) store: Store,
    pub(super) settings: RwLock<Arc<RegistrySettings>>,
    policy: Policy,
    holders: Mutex<HashMap<AgentAddress, Holder>>,
}

impl CardRules {
    pub(super) fn new(store: Store, settings: RegistrySettings) -> Self {
        let settings = RwLock::new(Arc::new(settings));
        Self { store, settings, policy: Policy::default(), holders: Mutex::default() }
    }

    pub fn settings(&self) -> Arc<RegistrySettings> {
        self.settings.read().clone()
    }

    /// Registers a card, or clears it if the message is empty. `from` is `None` for an operator.
    pub async fn publish(
        &self,
        context: &ServerContext,
        address: &AgentAddress,
        from: Option<&Publisher>,
        message: Publish,
    ) -> Result<(), A2AError> {
        let settings = self.settings();
        let is_delete = message.payload.is_empty();
        let user = from.map(|it| it.user.clone()).unwrap_or_default();
        if settings.enable && !is_delete {
            check_properties(&message)?;
            self.policy.check(&message.payload, &user, &settings).await?;
        }
        let slot = self.store.lock(address).await;
        self.store.retained.check_room(&message, &user)?;
        if !settings.enable {
            return slot.write(context, from, message).await;
        }
        let held = slot.message().map(|held| held.payload.clone());
        if !is_delete {
            self.policy.count(address, held.as_deref(), &message.payload, &settings)?;
        } else if let Some(held) = held {
            self.policy.note_delete(address, &held);
        }
        let message = match stated_status(&message) {
            Unknown => marked(message, self.connection_status(address), StatusSource::Broker),
            stated => marked(message, stated, StatusSource::Agent),
        };
        slot.write(context, from, message).await?;
        if let Some(holder) = self.holders.lock().get_mut(address) {
            holder.saw_delete = is_delete;
        }
        Ok(())
    }

    /// A will was written at connect, so it only marks a card that has been acknowledged since.
    pub async fn will(
        &self,
        context: &ServerContext,
        address: &AgentAddress,
        from: &Publisher,
        will: Publish,
    ) -> Result<(), A2AError> {
        let settings = self.settings();
        let is_valid = will.retain
            && check_properties(&will).is_ok()
            && self.store.retained.check_room(&will, &from.user).is_ok()
            && (will.payload.is_empty()
                || self.policy.check(&will.payload, &from.user, &settings).await.is_ok());
        let slot = self.store.lock(address).await;
        let is_obsolete = |holder: &Holder| holder.id != from.id || holder.saw_delete;
        let will = is_valid.then_some(will);
        let card = match self.holders.lock().get(address) {
            Some(holder) if is_obsolete(holder) => None,
            _ if will.as_ref().is_some_and(|will| will.payload.is_empty()) => will,
            Some(_) => slot.message().or(will),
            // The will was delayed, and its card may have been deleted meanwhile.
            None => slot.message(),
        };
        let Some(card) = card else { return Ok(()) };
        if card.payload.is_empty()
            && let Some(held) = slot.message()
        {
            self.policy.note_delete(address, &held.payload);
        }
        slot.write(context, Some(from), marked(card, Offline, StatusSource::Lwt)).await
    }

    pub async fn connected(&self, context: &ServerContext, address: &AgentAddress, id: &Id) {
        let slot = self.store.lock(address).await;
        self.holders.lock().insert(address.clone(), Holder { id: id.clone(), saw_delete: false });
        self.restate(context, address, slot).await;
    }

    pub async fn disconnected(&self, context: &ServerContext, address: &AgentAddress, id: &Id) {
        let slot = self.store.lock(address).await;
        // A displaced client can finish after its successor has connected.
        if self.holders.lock().get(address).is_some_and(|holder| holder.id == *id) {
            self.holders.lock().remove(address);
            self.restate(context, address, slot).await;
        }
    }

    /// Makes a card's status that of its connection.
    pub(super) async fn restate(
        &self,
        context: &ServerContext,
        address: &AgentAddress,
        slot: LockedCard<'_>,
    ) {
        let status = self.connection_status(address);
        let outdated = slot.message().filter(|card| stated_status(card) != status);
        if let Some(card) = outdated.filter(|_| self.settings().enable) {
            // Only the disk can fail, and a status does not go there.
            let _ = slot.write(context, None, marked(card, status, StatusSource::Broker)).await;
        }
    }

    fn connection_status(&self, address: &AgentAddress) -> AgentStatus {
        if self.holders.lock().contains_key(address) { Online } else { Offline }
    }
}
