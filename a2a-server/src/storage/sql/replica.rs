//! What the parts of the store share.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::SqlOptions;
use super::cache::TaskCache;
use super::database::Database;
use super::keys::AgentKeys;
use super::notifications::Notifications;

pub(super) struct Replica {
    pub(super) database: Database,
    pub(super) agent: AgentKeys,
    pub(super) lease: Duration,
    pub(super) notifications: Notifications,
    pub(super) cache: TaskCache,
    /// The other replicas that have missed a few heartbeats.
    pub(super) silent_replicas: Mutex<HashSet<u64>>,
    /// Cancelled when the store is closed or dropped.
    pub(super) closing: CancellationToken,
    is_failing: AtomicBool,
    fence: AtomicU64,
}

impl Replica {
    pub(super) fn new(database: Database, options: &SqlOptions) -> Self {
        Self {
            database,
            agent: AgentKeys::new(&options.agent),
            lease: options.lease,
            notifications: Notifications::default(),
            cache: TaskCache::default(),
            silent_replicas: Mutex::default(),
            closing: CancellationToken::new(),
            is_failing: AtomicBool::new(false),
            fence: AtomicU64::new(0),
        }
    }

    /// Zero while it has none.
    pub(super) fn fence(&self) -> u64 {
        self.fence.load(SeqCst)
    }

    /// Gives the previous one.
    pub(super) fn set_fence(&self, fence: u64) -> u64 {
        let previous = self.fence.swap(fence, SeqCst);
        self.notifications.cancel_requests.notify_one();
        previous
    }

    pub(super) fn is_writable(&self) -> bool {
        !self.is_failing.load(SeqCst) && self.fence() != 0
    }

    /// Tells whether that is a change.
    pub(super) fn set_failing(&self, is_failing: bool) -> bool {
        self.is_failing.swap(is_failing, SeqCst) != is_failing
    }

    pub(super) fn heartbeat(&self) -> Duration {
        (self.lease / 10).min(Duration::from_secs(1))
    }

    /// The SQL condition that nobody is left of the holder or receiver in this column.
    ///
    /// On PostgreSQL such a column is set to zero when its replica is retired. On SQLite the file's
    /// lock proves that any other number is a dead process's.
    pub(super) fn is_nobody(&self, column: &str) -> String {
        if self.database.is_shared() {
            format!("{column} = 0")
        } else {
            format!("{column} <> {}", self.fence())
        }
    }
}
