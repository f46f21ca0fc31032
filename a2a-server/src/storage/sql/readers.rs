//! The connections for reading.
//!
//! sqlx's pool pings each connection that comes back, with no time-out. That doubles a read's round
//! trips, and after a silent failover it keeps every slot until TCP gives up.

use std::time::Duration;

use parking_lot::Mutex;
use sqlx::{AnyConnection, Connection};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use super::database::{CONNECT_TIMEOUT, within};

/// A connection that has been idle for longer may be from before a restart.
const TRUSTED_IDLE_TIME: Duration = Duration::from_millis(100);

pub(super) struct Readers {
    idle: Mutex<Vec<(AnyConnection, Instant)>>,
    slots: Semaphore,
    count: u32,
}

/// A connection on loan. One that is not given back, as after an error, is closed.
pub(super) struct Reader<'a> {
    pub(super) connection: AnyConnection,
    readers: &'a Readers,
    _slot: SemaphorePermit<'a>,
}

impl Reader<'_> {
    pub(super) fn give_back(self) {
        self.readers.idle.lock().push((self.connection, Instant::now()));
    }
}

impl Readers {
    pub(super) fn new(count: u32) -> Self {
        Self { idle: Mutex::default(), slots: Semaphore::new(count as usize), count }
    }

    pub(super) async fn lend(
        &self,
        connect: impl Future<Output = sqlx::Result<AnyConnection>>,
    ) -> sqlx::Result<Reader<'_>> {
        let slot = self.slots.acquire().await.map_err(|_| sqlx::Error::PoolClosed)?;
        let mut idle = self.idle.lock().pop();
        if let Some((connection, since)) = &mut idle
            && since.elapsed() > TRUSTED_IDLE_TIME
            && within(CONNECT_TIMEOUT, connection.ping()).await.is_err()
        {
            idle = None;
        }
        let connection = match idle {
            Some((connection, _)) => connection,
            None => connect.await?,
        };
        Ok(Reader { connection, readers: self, _slot: slot })
    }

    /// Waits for the reads that are under way.
    pub(super) async fn close(&self) {
        _ = self.slots.acquire_many(self.count).await.map(SemaphorePermit::forget);
        self.slots.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for (connection, _) in idle {
            _ = connection.close().await;
        }
    }
}
