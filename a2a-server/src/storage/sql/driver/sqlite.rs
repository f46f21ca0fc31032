//! SQLite. Each connection has a thread of its own, and a round trip is a switch to it and back.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use a2akit_core::A2AError;
use parking_lot::Mutex;
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::sqlite_lock::{self, FileLock};
use super::statement::Placeholder;
use super::{Connection, Dialect, Durability, PREPARED_STATEMENTS, Row, Statement};

pub(super) const DIALECT: Dialect = Dialect { is_postgres: false };

const SETTINGS: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -16384";
/// Each count of rows is a prepared statement of its own, so the count is bounded.
const ROWS_AT_ONCE: usize = 64;
/// Statements of up to this many rows each are sent together, as one prepared script.
const SCRIPT_ROWS: usize = 3;
/// SQLITE_IOERR_SHMOPEN and SQLITE_IOERR_SHMSIZE: the file `-shm` cannot be made.
const NO_ROOM_FOR_INDEX: [&str; 2] = ["4618", "4874"];

pub(in crate::storage::sql) struct Connector {
    options: SqliteConnectOptions,
    lock: Mutex<Option<FileLock>>,
    /// Whether the disk had no room for the log's index, which is then kept in memory.
    has_index_in_memory: AtomicBool,
}

impl Connector {
    /// `location` is the store's URL without its scheme.
    pub(super) fn new(location: &str, agent: &str) -> Result<Self, A2AError> {
        let lock = sqlite_lock::lock(location, agent)?;
        let options = SqliteConnectOptions::new()
            .filename(lock.path())
            .statement_cache_capacity(PREPARED_STATEMENTS)
            .disable_statement_logging();
        Ok(Self { options, lock: Mutex::new(Some(lock)), has_index_in_memory: false.into() })
    }

    pub(super) fn dialect(&self) -> Dialect {
        DIALECT
    }

    pub(super) async fn connect(&self) -> sqlx::Result<Connection> {
        if !self.has_index_in_memory.load(Relaxed) {
            match open(&self.options).await {
                Err(sqlx::Error::Database(cause))
                    if cause.code().is_some_and(|code| NO_ROOM_FOR_INDEX.contains(&&*code)) =>
                {
                    tracing::warn!(
                        "the store's disk is full, so no other program can open its file until the agent is restarted"
                    );
                    self.has_index_in_memory.store(true, Relaxed);
                }
                opened => return opened,
            }
        }
        open(&self.options.clone().vfs("unix-excl")).await
    }

    pub(super) fn unlock(&self) {
        *self.lock.lock() = None;
    }
}

async fn open(options: &SqliteConnectOptions) -> sqlx::Result<Connection> {
    let mut connection = Connection::Sqlite(options.connect().await?);
    match connection.script(SETTINGS).await {
        Ok(()) => Ok(connection),
        Err(cause) => {
            // Its locks must be gone before the next attempt.
            _ = connection.close().await;
            Err(cause)
        }
    }
}

fn write_sql(sql: &mut String, statement: &Statement<'_>, rows: usize) {
    statement.write_sql(sql, |sql, placeholder| {
        let (start, separator) = match placeholder {
            Placeholder::Rows => ("VALUES (", "),("),
            Placeholder::InKeys => ("IN (", ","),
        };
        for row in 0..rows {
            sql.push_str(if row == 0 { start } else { separator });
            sql.push('?');
            sql.extend(std::iter::repeat_n(",?", statement.width - 1));
        }
        sql.push(')');
    });
}

pub(super) async fn run(
    connection: &mut Connection,
    statement: &Statement<'_>,
) -> sqlx::Result<Vec<Row>> {
    let mut results = Vec::new();
    for params in statement.params.chunks(ROWS_AT_ONCE * statement.width) {
        let mut sql = String::new();
        write_sql(&mut sql, statement, params.len() / statement.width);
        results.extend(connection.query(&sql, params).await?);
    }
    Ok(results)
}

pub(super) async fn run_atomically(
    connection: &mut Connection,
    statements: &[Statement<'_>],
    durability: Durability,
) -> sqlx::Result<Vec<Row>> {
    let rows = |statement: &Statement<'_>| statement.params.len() / statement.width;
    let statements: Vec<_> = statements.iter().filter(|statement| !statement.is_empty()).collect();
    let (is_one, most_rows) = (statements.len() == 1, statements.iter().map(|it| rows(it)).max());
    let Some(most_rows) = most_rows else { return Ok(Vec::new()) };
    if most_rows > if is_one { ROWS_AT_ONCE } else { SCRIPT_ROWS } {
        connection.begin().await?;
        let mut results = Vec::new();
        for statement in statements {
            results.extend(run(connection, statement).await?);
        }
        return connection.commit().await.map(|()| results);
    }

    let (mut sql, mut params) = (String::new(), Vec::new());
    for statement in statements {
        write_sql(&mut sql, statement, rows(statement));
        sql.push(';');
        params.extend_from_slice(&statement.params);
    }
    if !is_one {
        sql = format!("BEGIN IMMEDIATE;{sql}COMMIT;");
    }
    if durability == Durability::WhileProcessLives {
        sql = format!("PRAGMA synchronous = NORMAL;{sql}PRAGMA synchronous = FULL");
    }
    connection.query(&sql, &params).await
}
