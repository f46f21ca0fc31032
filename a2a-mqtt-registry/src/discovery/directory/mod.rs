//! A live local copy of the cards on a broker.

mod entry;
mod follower;
mod index;
mod intake;
mod query;
mod snapshot;
mod store;
mod watch;

use std::fmt;
use std::sync::Arc;

use a2akit_core::A2AError;
use futures::StreamExt;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::entry::{AgentEntry, UnreadableCard};
use self::follower::Follower;
pub use self::query::Query;
use self::store::{Completeness, Store};
pub use self::watch::{DirectoryEvent, DirectoryWatch};
use crate::calls::Requester;
use crate::{AgentAddress, BrokerOptions};

/// A live, indexed copy of the cards on a broker. Reading it makes no network call.
///
/// It reconnects by itself, and answers from what it last knew meanwhile. Clones share one
/// connection, which closes when the last clone or watch is dropped.
///
/// ```no_run
/// use a2akit_mqtt_registry::{Directory, Query};
///
/// # async fn example() -> Result<(), a2akit_core::A2AError> {
/// let directory = Directory::connect("mqtt://localhost:1883").await?;
/// for agent in directory.list(&Query::org("com.example").and_tag("weather")) {
///     println!("{} is {}: {}", agent.address, agent.status, agent.card().name);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Directory {
    store: Arc<Store>,
    requester: Arc<Requester>,
    _stop: Arc<DropGuard>,
}

impl Directory {
    /// Follows every card on the broker, and returns after the first snapshot.
    ///
    /// a2akit's broker and Mosquitto show where a snapshot ends. On any other, this returns once no
    /// card has come for 2 s, and [`confirm_complete`](Self::confirm_complete) waits longer.
    ///
    /// # Errors
    ///
    /// The options are invalid, or the broker cannot be reached or refuses this client.
    pub async fn connect(broker: impl Into<BrokerOptions>) -> Result<Self, A2AError> {
        Self::connect_filtered(broker, Query::all()).await
    }

    /// Follows only the cards that match `filter`, and returns after the first snapshot.
    ///
    /// The broker applies the org, unit and agent of the filter, so other cards are never sent.
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect), and if the filter names an invalid org, unit or agent.
    pub async fn connect_filtered(
        broker: impl Into<BrokerOptions>,
        filter: Query,
    ) -> Result<Self, A2AError> {
        let store = Arc::new(Store::new(filter));
        let follower = Follower::new(broker.into().check()?, store.clone())?;
        let (stop, requester) = (CancellationToken::new(), follower.requester.clone());
        tokio::spawn(follower.run(stop.clone()));
        let directory = Self { store, requester, _stop: Arc::new(stop.drop_guard()) };
        match directory.store.wait_for(|it| !matches!(it, Completeness::Loading)).await {
            Completeness::Failed(error) => Err(error),
            _ => Ok(directory),
        }
    }

    /// What makes calls to agents over this directory's connection.
    pub(crate) fn requester(&self) -> &Requester {
        &self.requester
    }

    /// The agents that match: online ones first and offline ones last, each in order of address.
    pub fn list(&self, query: &Query) -> Vec<Arc<AgentEntry>> {
        self.store.list(query)
    }

    /// The agent at an address.
    pub fn get(&self, address: &AgentAddress) -> Option<Arc<AgentEntry>> {
        self.store.get(address.as_str())
    }

    /// The agents that match now, in the order of [`list`](Self::list), and then each change.
    pub fn watch(&self, query: Query) -> DirectoryWatch {
        DirectoryWatch::new(self.store.watch(query), self.clone())
    }

    /// The best match, once there is one. Wrap this in a time-out to give up.
    pub async fn wait_for(&self, query: &Query) -> Arc<AgentEntry> {
        let mut events = self.watch(query.clone());
        loop {
            if let Some(DirectoryEvent::Added(entry)) = events.next().await {
                return entry;
            }
        }
    }

    /// Whether this copy is known to hold every card.
    ///
    /// It is not while the broker is away, while more cards may come, or if the broker has cut a
    /// snapshot short or hides cards. The directory keeps asking until it is.
    pub fn is_complete(&self) -> bool {
        matches!(self.store.completeness(), Completeness::Complete)
    }

    /// Returns once [`is_complete`](Self::is_complete). Wrap this in a time-out to give up.
    pub async fn wait_until_complete(&self) {
        self.store.wait_for(|it| matches!(it, Completeness::Complete)).await;
    }

    /// Waits for the end of a snapshot that is under way. Call this before you take a card to be
    /// absent. It can take 11 s on a broker such as EMQX, which sends cards at its own pace.
    ///
    /// # Errors
    ///
    /// Why cards may be missing: the broker is away, has dropped some, or hides them.
    pub async fn confirm_complete(&self) -> Result<(), A2AError> {
        match self.store.wait_for(|it| !matches!(it, Completeness::Checking)).await {
            Completeness::Incomplete(cause) => Err(cause),
            _ => Ok(()),
        }
    }

    /// The cards that are left out because they cannot be read, in order of address.
    pub fn unreadable(&self) -> Vec<UnreadableCard> {
        self.store.unreadable()
    }
}

impl fmt::Debug for Directory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Directory");
        fields.field("filter", &self.store.filter).field("complete", &self.is_complete());
        fields.finish_non_exhaustive()
    }
}
