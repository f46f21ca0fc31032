//! The task behind a directory: it keeps a session open, and says when to take a snapshot.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::A2AError;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::snapshot::{Ending, Session};
use super::store::Store;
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

    /// Opens a session, and takes its first snapshot.
    pub async fn connect(&self) -> Result<Session, A2AError> {
        let (endpoint, store) = (self.endpoint.clone(), self.store.clone());
        let mut session = Session::open(endpoint, &self.client, store, &self.requester).await?;
        let mut ending = self.synchronize(&mut session).await?;
        for _ in 0..SNAPSHOT_RETRIES {
            if ending == Ending::CutShort {
                ending = self.synchronize(&mut session).await?;
            }
        }
        let cause = match ending {
            Ending::Complete => return Ok(session),
            Ending::CutShort => "the broker dropped some; on Mosquitto, raise max_queued_messages",
            Ending::NoMarker => "this client may not publish and read its own reply topics",
        };
        tracing::warn!(client = %self.client, "the directory may lack cards: {cause}");
        Ok(session)
    }

    pub async fn run(self, mut session: Session, stop: CancellationToken) {
        let mut backoff = Backoff::new();
        while let Some(Err(error)) = stop.run_until_cancelled(self.follow(&mut session)).await {
            drop(session);
            self.store.complete.send_replace(false);
            match stop.run_until_cancelled(self.reconnect(error, &mut backoff)).await {
                Some(next) => session = next,
                None => return,
            }
        }
        session.connection.close().await;
    }

    async fn reconnect(&self, error: A2AError, backoff: &mut Backoff) -> Session {
        sleep(backoff.next_pause()).await;
        // Only after the pause, since a program that ends may drop the connection's task first.
        tracing::warn!(%error, "the directory is reconnecting");
        let mut logged = None;
        loop {
            match self.connect().await {
                Ok(session) => return session,
                // A long outage gets one line, not one for each attempt.
                Err(error) if logged.replace(error.kind()) == Some(error.kind()) => {}
                Err(error) => tracing::warn!(%error, "the directory cannot reconnect yet"),
            }
            sleep(backoff.next_pause()).await;
        }
    }

    async fn follow(&self, session: &mut Session) -> Result<Infallible, A2AError> {
        let mut pause = INCOMPLETE_PAUSE;
        loop {
            let complete = *self.store.complete.borrow();
            // Directories that reconnected together should not resynchronise together.
            let wait = if complete { RESYNC_INTERVAL } else { pause };
            session
                .follow_until(Instant::now() + wait.mul_f32(1.0 + fastrand::f32() / 5.0))
                .await?;
            pause = if complete { INCOMPLETE_PAUSE } else { RESYNC_INTERVAL.min(2 * pause) };
            self.synchronize(session).await?;
        }
    }

    async fn synchronize(&self, session: &mut Session) -> Result<Ending, A2AError> {
        let ending = session.synchronize(&self.filter).await?;
        self.store.complete.send_replace(ending == Ending::Complete);
        Ok(ending)
    }
}
