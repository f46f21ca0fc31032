//! The task behind a directory: it keeps a session open, and says when to take a snapshot.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::snapshot::{Ending, Session};
use super::store::{Completeness, Store};
use crate::AgentAddress;
use crate::calls::Requester;
use crate::connection::{Backoff, Endpoint};

/// Changes made through EMQX's admin API reach no subscriber.
const RESYNC_INTERVAL: Duration = Duration::from_secs(300);
/// How often a snapshot that was cut short is taken again at once.
const SNAPSHOT_RETRIES: usize = 3;
/// The first wait before an incomplete snapshot is taken again. It doubles each time.
const INCOMPLETE_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Follower {
    endpoint: Arc<Endpoint>,
    client: AgentAddress,
    filter: String,
    store: Arc<Store>,
    pub requester: Arc<Requester>,
}

impl Follower {
    pub fn new(endpoint: Endpoint, store: Arc<Store>) -> Result<Self, A2AError> {
        let filter = endpoint.topics.card(&store.filter.address_pattern()?);
        let (client, endpoint) = (endpoint.client_id("directory"), Arc::new(endpoint));
        Ok(Self {
            requester: Arc::new(Requester::new(endpoint.clone())),
            endpoint,
            client,
            filter,
            store,
        })
    }

    /// Follows the broker until `stop`. A failure before the first snapshot is final.
    pub async fn run(self, stop: CancellationToken) {
        let mut session = None;
        stop.run_until_cancelled(self.stay_connected(&mut session)).await;
        if let Some(session) = session {
            session.connection.close().await;
        }
    }

    async fn stay_connected(&self, session: &mut Option<Session>) {
        let (mut backoff, mut may_probe, mut logged) = (Backoff::new(), true, None);
        loop {
            let Err(error) = self.follow(session, may_probe).await;
            let was_connected = session.take().is_some();
            if matches!(self.store.completeness(), Completeness::Loading) {
                // Some brokers hang up on a client that uses a topic which their rules do not list.
                if may_probe && was_connected && error.kind() == ErrorKind::ConnectionLost {
                    may_probe = false;
                    continue;
                }
                return self.store.set_completeness(Completeness::Failed(error));
            }
            if matches!(self.store.completeness(), Completeness::Complete) {
                logged = None;
            }
            self.store.set_completeness(Completeness::Incomplete(error.clone()));
            sleep(backoff.next_pause()).await;
            // Only after the pause, since a program that ends may drop the connection's task first.
            // A long outage gets one line, not one for each attempt.
            if logged.replace(error.kind()) != Some(error.kind()) {
                tracing::warn!(%error, "the directory is reconnecting");
            }
        }
    }

    /// Opens a session in `session`, and keeps the directory up to date until that fails.
    async fn follow(
        &self,
        session: &mut Option<Session>,
        may_probe: bool,
    ) -> Result<Infallible, A2AError> {
        let connection = self.requester.connect(&self.client).await?;
        let (endpoint, store) = (self.endpoint.clone(), self.store.clone());
        let session =
            session.insert(Session::new(connection, endpoint, &self.client, store, may_probe)?);
        if !matches!(self.store.completeness(), Completeness::Loading) {
            self.store.set_completeness(Completeness::Checking);
        }
        let mut pause = INCOMPLETE_PAUSE;
        loop {
            let is_complete = self.synchronize(session).await?;
            let wait = if is_complete { RESYNC_INTERVAL } else { pause };
            pause = if is_complete { INCOMPLETE_PAUSE } else { RESYNC_INTERVAL.min(2 * pause) };
            // Directories that reconnected together should not resynchronize together.
            session
                .follow_until(Instant::now() + wait.mul_f32(1.0 + fastrand::f32() / 5.0))
                .await?;
        }
    }

    /// Returns whether the directory is complete.
    async fn synchronize(&self, session: &mut Session) -> Result<bool, A2AError> {
        let mut ending = session.synchronize(&self.filter).await?;
        for _ in 0..SNAPSHOT_RETRIES {
            if ending == Ending::CutShort {
                ending = session.synchronize(&self.filter).await?;
            }
        }
        let Some(cause) = session.explain(ending) else {
            self.store.set_completeness(Completeness::Complete);
            return Ok(true);
        };
        if !matches!(self.store.completeness(), Completeness::Incomplete(_)) {
            tracing::warn!(client = %self.client, "the directory may lack cards: {cause}");
        }
        self.store.set_completeness(Completeness::Incomplete(cause));
        Ok(false)
    }
}
