use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, Secret};

use super::SqlStorage;

/// The settings of a [`SqlStorage`].
///
/// ```no_run
/// # async fn run() -> anyhow::Result<()> {
/// use std::time::Duration;
/// use a2akit_server::storage::SqlOptions;
///
/// let month = Duration::from_secs(30 * 24 * 3600);
/// let storage = SqlOptions::new("postgres://agents@db/agents", "weather").keep_ended(month).open().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SqlOptions {
    pub(super) url: Secret,
    pub(super) agent: String,
    pub(super) keep_ended: Option<Duration>,
    pub(super) keep_waiting: Option<Duration>,
    pub(super) lease: Duration,
    pub(super) readers: u32,
}

impl SqlOptions {
    /// The defaults, for the database and the agent that [`SqlStorage::open`] describes.
    pub fn new(url: impl Into<String>, agent: impl Into<String>) -> Self {
        let (url, agent, lease) = (url.into().into(), agent.into(), Duration::from_secs(10));
        Self { url, agent, keep_ended: None, keep_waiting: None, lease, readers: 4 }
    }

    /// Deletes ended tasks, and contexts with no task left, once they have been unchanged for this
    /// long. By default nothing is deleted.
    pub fn keep_ended(mut self, age: Duration) -> Self {
        self.keep_ended = Some(age);
        self
    }

    /// Deletes tasks that have waited this long for input or credentials.
    pub fn keep_waiting(mut self, age: Duration) -> Self {
        self.keep_waiting = Some(age);
        self
    }

    /// Sets how long a replica on PostgreSQL may be silent while another can write, before the others
    /// take its work. The default is 10 s, and the least is 1 s.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease;
        self
    }

    /// Sets the most connections for reading. One caller's reads use all but one. The default is 4.
    /// One more writes, and on PostgreSQL one listens.
    pub fn readers(mut self, connections: u32) -> Self {
        self.readers = connections;
        self
    }

    /// Connects, and creates or migrates the tables.
    ///
    /// # Errors
    ///
    /// A setting is wrong, the database cannot be reached, a newer version has written it, or
    /// another process has the SQLite file open.
    pub async fn open(self) -> Result<Arc<SqlStorage>, A2AError> {
        let problem = if self.agent.is_empty() || self.agent.contains(char::is_control) {
            "the agent's name in the store must be one line of text"
        } else if !(1..=86_400).contains(&self.lease.as_secs()) {
            "the store's lease must be from a second to a day"
        } else if self.readers == 0 {
            "the store needs at least one connection for reading"
        } else {
            return SqlStorage::start(self).await;
        };
        Err(A2AError::invalid_config(problem))
    }
}
