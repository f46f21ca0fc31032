//! A registry, wherever it is: in this process, behind MQTT, or behind an admin API.

mod admin;
mod listing;

use std::sync::Arc;
use std::time::Duration;

use a2akit_broker::CardRegistry;
use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::{AgentAddress, AgentEntry, BrokerOptions, CardEditor, Directory, Query};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::time::{sleep, timeout};

pub(crate) use self::admin::AdminClient;
use self::listing::Row;
pub(crate) use self::listing::{Listing, Stats};

/// How long a directory whose snapshot was cut short may keep asking.
const COMPLETION_TIME: Duration = Duration::from_secs(3);
/// A burst of changes costs one listing.
const BATCH_TIME: Duration = Duration::from_millis(100);
/// For what has no event of its own.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) enum Source {
    Embedded(CardRegistry),
    Mqtt(BrokerOptions),
    Admin(AdminClient),
}

/// Every card now, and again whenever something may have changed.
pub(crate) struct Following {
    pub first: Listing,
    pub later: BoxStream<'static, Listing>,
    /// The directory behind them, if there is one.
    pub directory: Option<Directory>,
}

impl Source {
    pub async fn list(&self, query: Query) -> Result<Listing, A2AError> {
        let rows = match self {
            Self::Embedded(registry) => registry.list().iter().map(|card| row(card)).collect(),
            Self::Admin(admin) => admin.list().await?,
            Self::Mqtt(broker) => {
                let directory = Directory::connect_filtered(broker, query).await?;
                if directory.confirm_complete().await.is_err_and(|it| it.kind().is_transient()) {
                    let _ = timeout(COMPLETION_TIME, directory.wait_until_complete()).await;
                }
                let incomplete_because =
                    directory.confirm_complete().await.err().map(|it| it.to_string());
                return Ok(Listing { incomplete_because, ..Listing::of_directory(&directory) });
            }
        };
        Ok(Listing::of_rows(rows, &query))
    }

    pub async fn get(&self, address: &AgentAddress) -> Result<Arc<AgentEntry>, A2AError> {
        self.find(address).await?.1
    }

    /// Returns once the card has been read back. `force` permits disconnecting a live agent.
    pub async fn register(
        &self,
        address: &AgentAddress,
        card: &str,
        force: bool,
    ) -> Result<(), A2AError> {
        match self {
            Self::Embedded(registry) => registry.register(address, card.to_owned()).await,
            Self::Admin(admin) => admin.register(address, card).await,
            Self::Mqtt(broker) => {
                CardEditor::new(broker).register(address, card.as_bytes(), force).await
            }
        }
    }

    /// Fails if there is no card, which is most likely a mistyped address.
    pub async fn delete(&self, address: &AgentAddress) -> Result<(), A2AError> {
        match self {
            Self::Mqtt(broker) => CardEditor::new(broker).delete(address).await,
            Self::Embedded(registry) => {
                self.find(address).await.map(|_| registry.delete(address))?.await
            }
            Self::Admin(admin) => self.find(address).await.map(|_| admin.delete(address))?.await,
        }
    }

    pub async fn follow(&self) -> Result<Following, A2AError> {
        let hints = match self {
            Self::Mqtt(broker) => return Ok(follow_directory(Directory::connect(broker).await?)),
            Self::Embedded(registry) => stream::unfold(registry.changes(), async |mut changes| {
                changes.changed().await.ok()?;
                sleep(BATCH_TIME).await;
                Some(((), changes))
            })
            .boxed(),
            Self::Admin(_) => ticks(),
        };
        let first = self.list(Query::all()).await?;
        let state = (self.clone(), hints, first.clone());
        let later = stream::unfold(state, async |(source, mut hints, last)| {
            hints.next().await?;
            let next = source.list(Query::all()).await;
            let next = next.unwrap_or(Listing { is_complete: false, ..last });
            Some((next.clone(), (source, hints, next)))
        });
        Ok(Following { first, later: later.boxed(), directory: None })
    }

    async fn find(&self, address: &AgentAddress) -> Result<Row, A2AError> {
        let found = match self {
            Self::Embedded(registry) => registry.get(address).map(|card| row(&card)),
            Self::Admin(admin) => admin.get(address).await?,
            Self::Mqtt(broker) => {
                let look =
                    Directory::connect_filtered(broker, Query::address(address.clone())).await?;
                let completeness = look.confirm_complete().await;
                let unreadable = || look.unreadable().pop().map(|card| Err(card.error));
                match look.get(address).map(Ok).or_else(unreadable) {
                    Some(card) => Some((address.to_string(), card)),
                    None => completeness.map(|()| None)?,
                }
            }
        };
        found.ok_or_else(|| not_registered(address))
    }
}

pub(crate) fn not_registered(address: &AgentAddress) -> A2AError {
    A2AError::new(ErrorKind::AgentNotFound, format!("no card is registered at {address}"))
}

fn row(card: &a2akit_broker::RegisteredCard) -> Row {
    (card.address.to_string(), card.entry.clone())
}

fn follow_directory(directory: Directory) -> Following {
    let changes = directory.watch(Query::all()).ready_chunks(1 << 14).then(|_| sleep(BATCH_TIME));
    let (first, kept) = (Listing::of_directory(&directory), directory.clone());
    let later = stream::select(changes, ticks()).map(move |()| Listing::of_directory(&directory));
    Following { first, later: later.boxed(), directory: Some(kept) }
}

fn ticks() -> BoxStream<'static, ()> {
    stream::repeat(()).then(|()| sleep(POLL_INTERVAL)).boxed()
}
