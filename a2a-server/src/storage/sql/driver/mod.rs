//! One kind of connection for both databases. Every value is a bound parameter.
//!
//! This is the only module that knows how SQLite and PostgreSQL are reached, and how each takes
//! many rows or many statements in one round trip. It knows none of the tables.

#[cfg(feature = "postgres")]
pub(super) mod postgres;
#[cfg(feature = "postgres")]
mod postgres_url;
mod row;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(feature = "sqlite")]
mod sqlite_lock;
mod statement;

use std::io::ErrorKind::TimedOut;
use std::time::Duration;

use a2akit_core::A2AError;
use sqlx::{AssertSqlSafe, Connection as _};

pub(super) use self::row::Row;
pub(super) use self::statement::{Param, Statement, exists, params};
use super::SqlOptions;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How many prepared statements a connection keeps.
const PREPARED_STATEMENTS: usize = 500;

/// Evaluates `$body` for whichever database `$value` belongs to.
macro_rules! for_either {
    ($type:ident, $value:expr, $inner:ident => $body:expr) => {
        match $value {
            #[cfg(feature = "sqlite")]
            $type::Sqlite($inner) => $body,
            #[cfg(feature = "postgres")]
            $type::Postgres($inner) => $body,
        }
    };
}
use for_either;

/// Chooses between the two databases' spellings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Dialect {
    pub(super) is_postgres: bool,
}

impl Dialect {
    pub(super) fn pick<T>(self, sqlite: T, postgres: T) -> T {
        if self.is_postgres { postgres } else { sqlite }
    }

    /// Ends a query that locks its rows, and leaves out those that another transaction has locked.
    pub(super) fn skip_locked(self) -> &'static str {
        self.pick("", "FOR UPDATE SKIP LOCKED")
    }
}

/// What a transaction must outlive once it has returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    /// Any crash.
    Synced,
    /// Any crash that this process outlives. SQLite then syncs it with the next transaction.
    WhileProcessLives,
}

/// Opens connections to one database.
pub(super) enum Connector {
    #[cfg(feature = "sqlite")]
    Sqlite(Box<sqlite::Connector>),
    #[cfg(feature = "postgres")]
    Postgres(postgres::Connector),
}

impl Connector {
    /// Reads the store's URL. A SQLite file is created, and locked until [`unlock`](Self::unlock).
    pub(super) fn new(options: &SqlOptions) -> Result<Self, A2AError> {
        let (scheme, rest) = options.url.expose().trim().split_once(':').unwrap_or_default();
        let feature = match &*scheme.to_ascii_lowercase() {
            "sqlite" | "sqlite3" => "sqlite",
            "postgres" | "postgresql" => "postgres",
            _ => {
                let problem = "a store's URL begins with sqlite:// or postgres://";
                return Err(A2AError::invalid_config(problem));
            }
        };
        match feature {
            #[cfg(feature = "sqlite")]
            "sqlite" => Ok(Self::Sqlite(Box::new(sqlite::Connector::new(rest, &options.agent)?))),
            #[cfg(feature = "postgres")]
            "postgres" => postgres::Connector::new(rest, options.lease).map(Self::Postgres),
            _ => Err(A2AError::invalid_config(format!(
                "this store needs a2akit's feature {feature:?} turned on"
            ))),
        }
    }

    pub(super) fn dialect(&self) -> Dialect {
        for_either!(Self, self, connector => connector.dialect())
    }

    pub(super) async fn connect(&self) -> sqlx::Result<Connection> {
        for_either!(Self, self, connector => Box::pin(connector.connect()).await)
    }

    #[cfg(feature = "postgres")]
    pub(super) fn as_postgres(&self) -> Option<&postgres::Connector> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => None,
            Self::Postgres(connector) => Some(connector),
        }
    }

    /// Lets another process open the database. Close every connection first.
    pub(super) fn unlock(&self) {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(connector) => connector.unlock(),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => {}
        }
    }
}

/// An open connection. After an error, drop it, which rolls back its transaction.
pub(super) enum Connection {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
}

impl Connection {
    pub(super) fn dialect(&self) -> Dialect {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => sqlite::DIALECT,
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => postgres::DIALECT,
        }
    }

    /// Runs one statement, whose parameters are `$1`, `$2` and so on.
    pub(super) async fn query(
        &mut self,
        sql: &str,
        params: &[Param<'_>],
    ) -> sqlx::Result<Vec<Row>> {
        for_either!(Self, self, connection => {
            let mut query = sqlx::query(AssertSqlSafe(sql));
            for param in params {
                query = match *param {
                    Param::Integer(number) => query.bind(number),
                    Param::Text(text) => query.bind(text),
                    Param::Bytes(bytes) => query.bind(bytes),
                };
            }
            Ok(query.fetch_all(connection).await?.into_iter().map(Row::from).collect())
        })
    }

    /// Runs a statement for all of its rows. With none, it does nothing.
    pub(super) async fn run(&mut self, statement: &Statement<'_>) -> sqlx::Result<Vec<Row>> {
        if statement.is_empty() {
            return Ok(Vec::new());
        }
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => sqlite::run(self, statement).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(connection) => postgres::run(connection, statement).await,
        }
    }

    /// Runs statements as one transaction, in as few round trips as the database allows.
    ///
    /// No statement may depend on another's effect, or change a row that another changes. One that
    /// has a `RETURNING` clause must return bytes and a text. The result has all such rows, and maybe
    /// some of NULLs.
    ///
    /// On PostgreSQL nothing happens unless `guard` returns a row, and the result is then `None`.
    /// SQLite has one writer, and needs no guard.
    #[cfg_attr(not(all(feature = "postgres", feature = "sqlite")), expect(unused_variables))]
    pub(super) async fn run_atomically(
        &mut self,
        guard: (&str, &[i64]),
        statements: &[Statement<'_>],
        durability: Durability,
    ) -> sqlx::Result<Option<Vec<Row>>> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => sqlite::run_atomically(self, statements, durability).await.map(Some),
            #[cfg(feature = "postgres")]
            Self::Postgres(connection) => {
                postgres::run_atomically(connection, guard, statements).await
            }
        }
    }

    /// Runs statements that have no parameters and no results.
    pub(super) async fn script(&mut self, sql: &str) -> sqlx::Result<()> {
        for_either!(Self, self, connection => {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection).await.map(drop)
        })
    }

    pub(super) async fn begin(&mut self) -> sqlx::Result<()> {
        self.script(self.dialect().pick("BEGIN IMMEDIATE", "BEGIN")).await
    }

    pub(super) async fn commit(&mut self) -> sqlx::Result<()> {
        self.script("COMMIT").await
    }

    pub(super) async fn ping(&mut self) -> sqlx::Result<()> {
        for_either!(Self, self, connection => connection.ping().await)
    }

    pub(super) async fn close(self) -> sqlx::Result<()> {
        for_either!(Self, self, connection => connection.close().await)
    }
}

/// Gives work a time limit. The connection that it was using must then be dropped.
pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    tokio::time::timeout(limit, work)
        .await
        .unwrap_or_else(|_| Err(sqlx::Error::Io(TimedOut.into())))
}
