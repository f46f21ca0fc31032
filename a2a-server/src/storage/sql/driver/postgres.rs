//! PostgreSQL. Rows are sent as one array for each column, so that one prepared statement serves
//! any number of them.

use std::fmt::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use a2akit_core::A2AError;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, ConnectOptions, PgConnection, Postgres};

use super::postgres_url::PostgresUrl;
use super::statement::Placeholder;
use super::{Connection, Dialect, Param, Row, Statement, within};

pub(super) const DIALECT: Dialect = Dialect { is_postgres: true };

/// Plans are kept, and one that was made for a new and empty table must not scan a full one.
const SETTINGS: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET enable_sort = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
    SET default_transaction_isolation = 'read committed'";

pub(in crate::storage::sql) struct Connector {
    url: PostgresUrl,
    /// The index of the host that last took a connection, which is tried first.
    current_host: AtomicUsize,
    settings: String,
}

impl Connector {
    /// `location` is the store's URL without its scheme.
    pub(super) fn new(location: &str, lease: Duration) -> Result<Self, A2AError> {
        // A replica that is paused within a transaction must lose its locks before its lease.
        let idle_limit = (lease * 2 / 5).as_millis();
        Ok(Self {
            url: PostgresUrl::parse(location)?,
            current_host: AtomicUsize::new(0),
            settings: format!("{SETTINGS}; SET idle_in_transaction_session_timeout = {idle_limit}"),
        })
    }

    pub(super) fn dialect(&self) -> Dialect {
        DIALECT
    }

    /// Connects to the first of the hosts that can be written to.
    pub(super) async fn connect(&self) -> sqlx::Result<Connection> {
        let (hosts, first) = (&self.url.hosts, self.current_host.load(Relaxed));
        let mut failure = sqlx::Error::Configuration("the URL names no host".into());
        for index in (first..hosts.len()).chain(0..first) {
            match within(self.url.connect_timeout, self.connect_to(&hosts[index])).await {
                Ok(connection) => {
                    self.current_host.store(index, Relaxed);
                    return Ok(connection);
                }
                // A host's refusal, as of a password, says more than another's absence.
                Err(sqlx::Error::Io(_)) if matches!(failure, sqlx::Error::Database(_)) => {}
                Err(cause) => failure = cause,
            }
        }
        Err(self.url.explain(failure))
    }

    async fn connect_to(&self, host: &PgConnectOptions) -> sqlx::Result<Connection> {
        let mut connection = Connection::Postgres(host.connect().await?);
        connection.script(&self.settings).await?;
        if self.url.hosts.len() > 1 {
            let sql = "SELECT 1 WHERE current_setting('transaction_read_only') = 'on'";
            if !connection.query(sql, &[]).await?.is_empty() {
                connection.close().await?;
                return Err(std::io::Error::other("no host of the store can be written to").into());
            }
        }
        Ok(connection)
    }

    /// A connection for notifications, to the host that is in use.
    pub(in crate::storage::sql) async fn listener(&self) -> sqlx::Result<PgListener> {
        let host = self.url.hosts[self.current_host.load(Relaxed)].clone();
        let pool = PgPoolOptions::new()
            .max_connections(1)
            .max_lifetime(None)
            .idle_timeout(None)
            .acquire_timeout(self.url.connect_timeout)
            .connect_lazy_with(host);
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.eager_reconnect(false);
        Ok(listener)
    }
}

/// Appends a statement whose parameters follow the first `bound`, and which takes effect only
/// where `condition` holds.
fn write_sql(sql: &mut String, statement: &Statement<'_>, bound: usize, condition: &str) {
    statement.write_sql(sql, |sql, placeholder| {
        if placeholder == Placeholder::InKeys {
            _ = write!(sql, "= ANY(${}) AND {condition}", bound + 1);
            return;
        }
        let mut list = |start: &str, prefix: &str, offset: usize| {
            for column in 1..=statement.width {
                _ = write!(
                    sql,
                    "{}{prefix}{}",
                    if column == 1 { start } else { "," },
                    offset + column
                );
            }
        };
        list("SELECT * FROM unnest(", "$", bound);
        list(") AS given (", "column", 0);
        _ = write!(sql, ") WHERE {condition}");
    });
}

fn bind_columns<'q>(
    mut query: Query<'q, Postgres, PgArguments>,
    statement: &Statement<'_>,
) -> Query<'q, Postgres, PgArguments> {
    for index in 0..statement.width {
        let (mut integers, mut texts, mut blobs) = (Vec::new(), Vec::new(), Vec::new());
        for param in statement.params.iter().skip(index).step_by(statement.width) {
            match *param {
                Param::Integer(number) => integers.push(number),
                Param::Text(text) => texts.push(text),
                Param::Bytes(bytes) => blobs.push(bytes),
            }
        }
        query = match statement.params[index] {
            Param::Integer(_) => query.bind(integers),
            Param::Text(_) => query.bind(texts),
            Param::Bytes(_) => query.bind(blobs),
        };
    }
    query
}

pub(super) async fn run(
    connection: &mut PgConnection,
    statement: &Statement<'_>,
) -> sqlx::Result<Vec<Row>> {
    let mut sql = String::new();
    write_sql(&mut sql, statement, 0, "true");
    let query = bind_columns(sqlx::query(AssertSqlSafe(sql)), statement);
    Ok(query.fetch_all(connection).await?.into_iter().map(Row::from).collect())
}

/// Makes each statement a `WITH` query of one statement, which is a transaction by itself.
pub(super) async fn run_atomically(
    connection: &mut PgConnection,
    (guard, guard_params): (&str, &[i64]),
    statements: &[Statement<'_>],
) -> sqlx::Result<Option<Vec<Row>>> {
    let statements = || statements.iter().filter(|statement| !statement.is_empty());
    let mut sql = format!("WITH guard AS ({guard})");
    let mut result = String::from(" SELECT NULL::bytea, NULL::text FROM guard");
    let mut bound = guard_params.len();
    for statement in statements() {
        _ = write!(sql, ", step{bound} AS (");
        write_sql(&mut sql, statement, bound, "EXISTS (SELECT FROM guard)");
        sql.push(')');
        // Unlike a change, a query runs only if its result is used.
        if statement.sql.starts_with("SELECT") || statement.sql.contains("RETURNING") {
            _ = write!(result, " UNION ALL SELECT * FROM step{bound}");
        }
        bound += statement.width;
    }
    sql.push_str(&result);

    let mut query = sqlx::query(AssertSqlSafe(sql));
    for param in guard_params {
        query = query.bind(param);
    }
    for statement in statements() {
        query = bind_columns(query, statement);
    }
    let rows = query.fetch_all(connection).await?;
    Ok((!rows.is_empty()).then(|| rows.into_iter().map(Row::from).collect()))
}
