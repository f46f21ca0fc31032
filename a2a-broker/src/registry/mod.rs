//! The cards that the broker holds, and how they change.
//!
//! It asks `policy` about each card, and publishes each change through `rmqtt_adapter`.

mod card;
mod disk;
mod rules;
mod store;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::AgentAddress;
use bytes::Bytes;
use rmqtt::context::ServerContext;
use tokio::runtime::Handle;
use tokio::sync::watch;

pub use self::card::RegisteredCard;
pub(crate) use self::rules::CardRules;
use self::store::Store;
use crate::RegistrySettings;
use crate::policy::invalid_card;
use crate::rmqtt_adapter::{RetainedMessages, Sessions};

/// An operator's access to the cards of a running [`Broker`](crate::Broker).
///
/// Changes made here reach subscribers, and disconnect no agent.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), a2akit_core::A2AError> {
/// let broker = a2akit_broker::Broker::start("127.0.0.1:0").await?;
/// let card = r#"{"name": "Stock", "description": "Counts stock", "version": "1",
///                "url": "https://stock.example/a2a", "skills": []}"#;
/// broker.registry().register(&"com.example/shop/stock".parse()?, card).await?;
/// assert_eq!(broker.registry().list().len(), 1);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct CardRegistry {
    pub(crate) rules: Arc<CardRules>,
    context: ServerContext,
    runtime: Handle,
}

impl CardRegistry {
    /// Must be called on the broker's runtime.
    pub(crate) fn open(
        context: ServerContext,
        sessions: Arc<Sessions>,
        retained: RetainedMessages,
        folder: Option<&Path>,
        settings: RegistrySettings,
    ) -> Result<Self, A2AError> {
        let rules = Arc::new(CardRules::new(Store::open(folder, sessions, retained)?, settings));
        Ok(Self { rules, context, runtime: Handle::current() })
    }

    /// Every card, in order of address.
    pub fn list(&self) -> Vec<Arc<RegisteredCard>> {
        self.rules.store.list()
    }

    /// The card at an address.
    pub fn get(&self, address: &AgentAddress) -> Option<Arc<RegisteredCard>> {
        self.rules.store.get(address)
    }

    /// Wakes its reader whenever a card or a status has changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.rules.store.changes.subscribe()
    }

    /// Registers a card, and returns once it is saved.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidCard`] if the settings refuse the card, [`ErrorKind::LimitExceeded`] at
    /// the rate limit or `max_retained_bytes`, and [`ErrorKind::Unavailable`] if the disk or the card's keys are.
    pub async fn register(
        &self,
        address: &AgentAddress,
        card: impl Into<Bytes>,
    ) -> Result<(), A2AError> {
        match card.into() {
            card if card.is_empty() => Err(invalid_card("the card is empty")),
            card => self.publish(address.clone(), card).await,
        }
    }

    /// Deletes the card at an address, if there is one. It stays deleted until its agent publishes
    /// it again.
    pub async fn delete(&self, address: &AgentAddress) -> Result<(), A2AError> {
        self.publish(address.clone(), Bytes::new()).await
    }

    /// The settings in force.
    pub fn settings(&self) -> RegistrySettings {
        RegistrySettings::clone(&self.rules.settings())
    }

    /// Applies settings at once. Cards that are registered already are not checked again.
    pub fn set_settings(&self, settings: RegistrySettings) -> Result<(), A2AError> {
        settings.check()?;
        let earlier = std::mem::replace(&mut *self.rules.settings.write(), Arc::new(settings));
        if !earlier.enable {
            self.runtime.spawn(self.clone().catch_up_on_connections());
        }
        Ok(())
    }

    /// Statuses are not kept up while the registry is off.
    async fn catch_up_on_connections(self) {
        for card in self.list() {
            let slot = self.rules.store.lock(&card.address).await;
            self.rules.restate(&self.context, &card.address, slot).await;
        }
    }

    async fn publish(&self, address: AgentAddress, json: Bytes) -> Result<(), A2AError> {
        let Self { rules, context, runtime } = self.clone();
        // A task of its own, so that a caller who gives up cannot leave a change half made.
        let change = runtime.spawn(async move {
            rules.publish(&context, &address, None, card::message(&address, json)).await
        });
        change.await.unwrap_or_else(|_| Err(stopped()))
    }
}

impl fmt::Debug for CardRegistry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("CardRegistry").finish_non_exhaustive()
    }
}

fn stopped() -> A2AError {
    A2AError::new(ErrorKind::Unavailable, "the broker has stopped")
}
