use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, Secret};

use crate::storage::{InMemoryStorage, Retention, Storage};

/// The options that say where an agent keeps its tasks. They are part of
/// [`ServerArgs`](crate::ServerArgs).
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct StoreArgs {
    /// Where tasks are kept: memory (the default), sqlite://FILE or postgres://USER:PASSWORD@HOST/DB
    #[arg(long, env = "A2A_STORE", value_name = "URL", hide_env_values = true)]
    pub store: Option<Secret>,
    /// The agent's name in a database, where that is not its address or its pool's
    #[arg(long, env = "A2A_STORE_NAME", value_name = "NAME", requires = "store")]
    pub store_name: Option<String>,
    /// Delete ended tasks and idle contexts after this long, as 12h or 30d
    #[arg(long, env = "A2A_KEEP_ENDED", value_name = "TIME", value_parser = duration)]
    pub keep_ended: Option<Duration>,
    /// Delete tasks that have waited this long for input
    #[arg(long, env = "A2A_KEEP_WAITING", value_name = "TIME", value_parser = duration)]
    pub keep_waiting: Option<Duration>,
    /// How long a replica may be silent before the others take its work [default: 10s]
    #[arg(long, env = "A2A_LEASE", value_name = "TIME", value_parser = duration, requires = "store")]
    pub lease: Option<Duration>,
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let span = text.parse::<jiff::Span>();
    let time = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    time.and_then(Duration::try_from).map_err(|_| "give a time such as 90s, 15m, 12h or 30d".into())
}

impl StoreArgs {
    /// Opens the store, unless no option is given. `agent` is the name in a database where
    /// `--store-name` is not given.
    pub async fn open(&self, agent: &str) -> Result<Option<Arc<dyn Storage>>, A2AError> {
        match self.store.as_ref().map(Secret::expose).filter(|url| !url.is_empty()) {
            None if self.keep_ended.or(self.keep_waiting).is_none() => Ok(None),
            None | Some("memory" | "memory://") => {
                let mut retention = Retention::default();
                retention.ended = self.keep_ended.unwrap_or(retention.ended);
                retention.waiting = self.keep_waiting.unwrap_or(retention.waiting);
                Ok(Some(Arc::new(InMemoryStorage::new(retention))))
            }
            Some(url) => {
                self.open_sql(url, self.store_name.as_deref().unwrap_or(agent)).await.map(Some)
            }
        }
    }

    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    async fn open_sql(&self, url: &str, agent: &str) -> Result<Arc<dyn Storage>, A2AError> {
        use crate::storage::SqlOptions;

        let mut options = SqlOptions::new(url, agent);
        if let Some(age) = self.keep_ended {
            options = options.keep_ended(age);
        }
        if let Some(age) = self.keep_waiting {
            options = options.keep_waiting(age);
        }
        if let Some(lease) = self.lease {
            options = options.lease(lease);
        }
        Ok(options.open().await?)
    }

    #[cfg(not(any(feature = "sqlite", feature = "postgres")))]
    async fn open_sql(&self, _url: &str, _agent: &str) -> Result<Arc<dyn Storage>, A2AError> {
        Err(A2AError::invalid_config(
            "--store needs a2akit's feature \"sqlite\" or \"postgres\" turned on",
        ))
    }
}
