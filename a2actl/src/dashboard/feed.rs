//! The latest listing, shared by every open page.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::A2AError;
use a2akit_mqtt_registry::{AgentAddress, AgentEntry};
use futures::stream::{BoxStream, StreamExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::source::{Listing, Stats, not_registered};

/// Shorter than the time for which proxies keep a quiet request.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

pub(super) struct Revision {
    /// Random, so that a page which outlives a restart does not take a new listing for its own.
    pub id: String,
    pub listing: Listing,
    pub stats: Stats,
}

impl Revision {
    fn of(listing: Listing) -> Arc<Self> {
        Arc::new(Self { id: uuid::Uuid::new_v4().to_string(), stats: listing.stats(), listing })
    }
}

pub(super) struct Feed(watch::Receiver<Arc<Revision>>);

impl Feed {
    pub fn start(
        first: Listing,
        mut later: BoxStream<'static, Listing>,
        stop: CancellationToken,
    ) -> Self {
        let (sender, receiver) = watch::channel(Revision::of(first));
        tokio::spawn(stop.run_until_cancelled_owned(async move {
            while let Some(listing) = later.next().await {
                if sender.borrow().listing != listing {
                    sender.send_replace(Revision::of(listing));
                }
            }
        }));
        Self(receiver)
    }

    /// The latest revision, after waiting a while for one other than `known`.
    pub async fn after(&self, known: &str) -> Arc<Revision> {
        let mut revisions = self.0.clone();
        drop(tokio::time::timeout(LONGEST_WAIT, revisions.wait_for(|it| it.id != known)).await);
        self.0.borrow().clone()
    }

    pub fn agent(&self, address: &str) -> Result<Arc<AgentEntry>, A2AError> {
        let address: AgentAddress = address.parse()?;
        let agents = &self.0.borrow().listing.agents;
        let found = agents.binary_search_by(|agent| agent.address.cmp(&address));
        found.map(|index| agents[index].clone()).map_err(|_| not_registered(&address))
    }
}
