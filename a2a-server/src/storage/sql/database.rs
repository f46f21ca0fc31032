//! The connections for reading, which callers share fairly.
//!
//! sqlx's pool pings each connection that comes back, with no time-out. That doubles a read's round
//! trips, and after a silent failover it keeps every slot until TCP gives up.

use std::hash::BuildHasher;
use std::time::Duration;

use a2akit_core::{A2AError, Id};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::Instant;

use super::SqlOptions;
use super::driver::{
    CONNECT_TIMEOUT, Connection, Connector, Dialect, Param, Row, Statement, within,
};
use super::errors::{failure, unavailable};

const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// A connection that has been idle for longer may be from before a restart.
const TRUSTED_IDLE_TIME: Duration = Duration::from_millis(100);
/// Callers' names are hashed to this many shares.
const SHARES: usize = 512;

pub(super) struct Database {
    pub(super) connector: Connector,
    pub(super) dialect: Dialect,
    /// Set by the committer, so that reads need not wait to find that out.
    pub(super) is_unreachable: watch::Sender<bool>,
    idle: Mutex<Vec<(Connection, Instant)>>,
    slots: Semaphore,
    connections: u32,
    /// Each lets its callers use all connections but one.
    shares: Vec<Semaphore>,
    hasher: foldhash::quality::RandomState,
}

enum Read<'a> {
    Query(&'a str, &'a [Param<'a>]),
    Statement(&'a Statement<'a>),
}

impl Database {
    pub(super) fn new(options: &SqlOptions) -> Result<Self, A2AError> {
        let (connector, connections) = (Connector::new(options)?, options.readers as usize);
        Ok(Self {
            dialect: connector.dialect(),
            connector,
            is_unreachable: watch::Sender::new(false),
            idle: Mutex::default(),
            slots: Semaphore::new(connections),
            connections: options.readers,
            shares: (0..SHARES).map(|_| Semaphore::new((connections - 1).max(1))).collect(),
            hasher: foldhash::quality::RandomState::default(),
        })
    }

    /// Whether other replicas may use it too.
    pub(super) fn is_shared(&self) -> bool {
        self.dialect.is_postgres
    }

    /// Waits until a caller may read. Hold it over a read that may be long.
    pub(super) async fn share_of(&self, owner: &Id) -> Option<SemaphorePermit<'_>> {
        self.shares[self.hasher.hash_one(owner) as usize % SHARES].acquire().await.ok()
    }

    /// Runs one statement outside the committer.
    pub(super) async fn query(
        &self,
        sql: &str,
        params: &[Param<'_>],
    ) -> Result<Vec<Row>, A2AError> {
        self.unless_unreachable(Read::Query(sql, params)).await
    }

    pub(super) async fn run(&self, statement: &Statement<'_>) -> Result<Vec<Row>, A2AError> {
        if statement.is_empty() {
            return Ok(Vec::new());
        }
        self.unless_unreachable(Read::Statement(statement)).await
    }

    async fn unless_unreachable(&self, read: Read<'_>) -> Result<Vec<Row>, A2AError> {
        let mut is_unreachable = self.is_unreachable.subscribe();
        tokio::select! {
            biased;
            _ = is_unreachable.wait_for(|is| *is) => Err(unavailable("cannot be reached")),
            rows = Box::pin(within(READ_TIMEOUT, self.on_a_connection(read))) => rows.map_err(failure),
        }
    }

    /// A connection that fails, or whose read is dropped, is closed.
    async fn on_a_connection(&self, read: Read<'_>) -> sqlx::Result<Vec<Row>> {
        let _slot = self.slots.acquire().await.map_err(|_| sqlx::Error::PoolClosed)?;
        let mut idle = self.idle.lock().pop();
        if let Some((connection, since)) = &mut idle
            && self.is_shared()
            && since.elapsed() > TRUSTED_IDLE_TIME
            && within(CONNECT_TIMEOUT, connection.ping()).await.is_err()
        {
            idle = None;
        }
        let mut connection = match idle {
            Some((connection, _)) => connection,
            None => self.connector.connect().await?,
        };
        let rows = match read {
            Read::Query(sql, params) => connection.query(sql, params).await?,
            Read::Statement(statement) => connection.run(statement).await?,
        };
        self.idle.lock().push((connection, Instant::now()));
        Ok(rows)
    }

    /// Drops the idle connections, which may lead to a host that is no longer the primary.
    pub(super) fn drop_idle_connections(&self) {
        self.idle.lock().clear();
    }

    /// Waits for the reads that are under way.
    pub(super) async fn close(&self) {
        if let Ok(slots) = self.slots.acquire_many(self.connections).await {
            slots.forget();
        }
        self.slots.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for (connection, _) in idle {
            _ = connection.close().await;
        }
    }
}
