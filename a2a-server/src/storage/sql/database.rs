//! Connecting to a database, and what its failures mean to callers.

use std::io::ErrorKind::TimedOut;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use sqlx::any::{AnyConnectOptions, AnyRow};
use sqlx::{AnyConnection, ConnectOptions};
use tokio::sync::watch;
use url::Url;

use super::SqlOptions;
use super::link::{Cell, Dialect, Link};
use super::readers::Readers;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(60);

const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
    PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -16384";
/// Plans are kept, and one that was made for a new and empty table must not scan a full one.
const POSTGRES_SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET enable_sort = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
    SET default_transaction_isolation = 'read committed'";

const URL_PARAMETERS: &[&str] = &[
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "user",
];

/// Keeps other processes out of a SQLite file, for as long as it is kept.
pub(super) type Exclusion = Box<dyn Send + Sync>;

pub(super) struct Database {
    pub(super) dialect: Dialect,
    pub(super) options: AnyConnectOptions,
    settings: String,
    readers: Readers,
    /// Set by the committer, so that reads need not wait to find that out.
    pub(super) is_unreachable: watch::Sender<bool>,
}

fn locate(options: &SqlOptions) -> Result<(Dialect, Url, Exclusion), A2AError> {
    let url = options.url.expose().trim();
    let (scheme, rest) = url.split_once(':').unwrap_or_default();
    let lacks = |feature| {
        A2AError::invalid_config(format!("this store needs a2akit's feature {feature:?} turned on"))
    };
    match &*scheme.to_ascii_lowercase() {
        #[cfg(feature = "sqlite")]
        "sqlite" | "sqlite3" => {
            let (url, lock) = super::file::lock(rest, &options.agent)?;
            Ok((Dialect::Sqlite, url, Box::new(lock)))
        }
        #[cfg(not(feature = "sqlite"))]
        "sqlite" | "sqlite3" => Err(lacks("sqlite")),
        "postgres" | "postgresql" if cfg!(feature = "postgres") => {
            let mut url = Url::parse(&format!("postgres:{rest}")).map_err(|cause| {
                A2AError::invalid_config(format!("the store's URL cannot be read: {cause}"))
            })?;
            // sqlx would log the value of one that it does not know, which may be a password.
            if let Some((name, _)) =
                url.query_pairs().find(|(name, _)| !URL_PARAMETERS.contains(&&**name))
            {
                let known = URL_PARAMETERS.join(", ");
                return Err(A2AError::invalid_config(format!(
                    "the store's URL has the parameter {name:?}, which is none of {known}"
                )));
            }
            url.query_pairs_mut().append_pair("statement-cache-capacity", "500");
            Ok((Dialect::Postgres, url, Box::new(())))
        }
        "postgres" | "postgresql" => Err(lacks("postgres")),
        _ => Err(A2AError::invalid_config("a store's URL begins with sqlite:// or postgres://")),
    }
}

impl Database {
    pub(super) fn new(options: &SqlOptions) -> Result<(Self, Exclusion), A2AError> {
        sqlx::any::install_default_drivers();
        let (dialect, url, exclusion) = locate(options)?;
        // A replica that is paused within a transaction must lose its locks before its lease.
        let idle_limit = (options.lease * 2 / 5).as_millis();
        let settings = dialect.pick(
            SQLITE_SETTINGS.to_owned(),
            format!("{POSTGRES_SETTINGS}; SET idle_in_transaction_session_timeout = {idle_limit}"),
        );
        let connect = AnyConnectOptions::from_url(&url).map_err(cannot_open)?;
        let (options, readers) =
            (connect.disable_statement_logging(), Readers::new(options.readers));
        let is_unreachable = watch::Sender::new(false);
        Ok((Self { dialect, options, settings, readers, is_unreachable }, exclusion))
    }

    /// Whether other replicas may use it too.
    pub(super) fn is_shared(&self) -> bool {
        self.dialect == Dialect::Postgres
    }

    /// A new connection.
    pub(super) async fn connect(&self) -> sqlx::Result<AnyConnection> {
        Box::pin(within(CONNECT_TIMEOUT, async {
            let mut connection = self.options.connect().await?;
            self.link(&mut connection).script(&self.settings).await?;
            Ok(connection)
        }))
        .await
    }

    pub(super) fn link<'a>(&self, connection: &'a mut AnyConnection) -> Link<'a> {
        Link { connection, dialect: self.dialect }
    }

    /// Runs one statement on a reader.
    pub(super) async fn read(
        &self,
        sql: &str,
        cells: &[Cell<'_>],
    ) -> Result<Vec<AnyRow>, A2AError> {
        self.patiently(async {
            let mut reader = self.readers.lend(self.connect()).await?;
            self.link(&mut reader.connection).run(sql, cells).await.inspect(|_| reader.give_back())
        })
        .await
    }

    /// Runs a statement for many rows on a reader.
    pub(super) async fn read_for(
        &self,
        sql: &str,
        rows: &[[Cell<'_>; 1]],
    ) -> Result<Vec<AnyRow>, A2AError> {
        self.patiently(async {
            let mut reader = self.readers.lend(self.connect()).await?;
            self.link(&mut reader.connection)
                .run_for(sql, rows)
                .await
                .inspect(|_| reader.give_back())
        })
        .await
    }

    async fn patiently<T>(
        &self,
        read: impl Future<Output = sqlx::Result<T>>,
    ) -> Result<T, A2AError> {
        let mut is_unreachable = self.is_unreachable.subscribe();
        tokio::select! {
            biased;
            _ = is_unreachable.wait_for(|is| *is) => Err(unavailable("cannot be reached")),
            read = Box::pin(within(READ_TIMEOUT, read)) => read.map_err(failure),
        }
    }

    pub(super) async fn close(&self) {
        self.readers.close().await;
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(sqlx::Error::Io(TimedOut.into())))
}

pub(super) fn unavailable(problem: &str) -> A2AError {
    A2AError::new(ErrorKind::Unavailable, format!("the agent's store {problem}; try again later"))
}

pub(super) fn closed() -> A2AError {
    unavailable("has been closed")
}

/// What a caller may know of a failure. The database's own words go only to the log.
pub(super) fn failure(cause: sqlx::Error) -> A2AError {
    let code = cause.as_database_error().and_then(|error| error.code());
    let problem = match code.as_deref() {
        // SQLITE_FULL, and PostgreSQL's disk_full.
        Some("13" | "53100") => "has a full disk",
        // PostgreSQL's classes for lost connections, and for shutting down or starting.
        Some(code) if !code.starts_with("08") && !code.starts_with("57P") => "has failed",
        _ if matches!(cause, sqlx::Error::PoolClosed) => return closed(),
        _ => "cannot be reached",
    };
    unavailable(problem).with_source(cause)
}

/// For the operator, who needs the database's own words.
pub(super) fn cannot_open(cause: sqlx::Error) -> A2AError {
    let is_down = matches!(cause, sqlx::Error::Io(_));
    let kind = if is_down { ErrorKind::Unavailable } else { ErrorKind::InvalidConfig };
    A2AError::new(kind, format!("the store cannot be opened: {cause}"))
}
