//! Running statements. Every value is a bound parameter.

use std::fmt::Write;

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::encoding::Key;

/// Each count of rows is a prepared statement of its own, so the count is bounded.
const ROWS_AT_ONCE: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Cell<'a> {
    Number(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

macro_rules! cells {
    ($($value:expr),* $(,)?) => { [$($crate::storage::sql::link::Cell::from($value)),*] };
}
pub(super) use cells;

macro_rules! cell_from_number {
    ($($type:ty),*) => {$(
        impl From<$type> for Cell<'_> {
            fn from(number: $type) -> Self {
                Self::Number(i64::try_from(number).unwrap_or(i64::MAX))
            }
        }
    )*};
}
cell_from_number!(u64, usize, u128);

impl From<i64> for Cell<'_> {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [u8]> for Cell<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a> From<&'a Key> for Cell<'a> {
    fn from(key: &'a Key) -> Self {
        Self::Bytes(key)
    }
}

/// Reads a column. NULL is the type's default.
pub(super) trait Column {
    fn number(&self, index: usize) -> i64;
    fn text(&self, index: usize) -> &str;
    fn bytes(&self, index: usize) -> &[u8];

    fn key(&self, index: usize) -> Key {
        self.bytes(index).try_into().unwrap_or_default()
    }
}

impl Column for AnyRow {
    fn number(&self, index: usize) -> i64 {
        self.try_get(index).unwrap_or_default()
    }

    fn text(&self, index: usize) -> &str {
        self.try_get(index).unwrap_or_default()
    }

    fn bytes(&self, index: usize) -> &[u8] {
        self.try_get(index).unwrap_or_default()
    }
}

/// What the two databases spell differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    pub(super) fn pick<T>(self, sqlite: T, postgres: T) -> T {
        if self == Self::Sqlite { sqlite } else { postgres }
    }
}

pub(super) struct Link<'a> {
    pub(super) connection: &'a mut AnyConnection,
    pub(super) dialect: Dialect,
}

impl Link<'_> {
    /// Runs one statement. `{now}` is the database's time in milliseconds, on which replicas agree.
    pub(super) async fn run(&mut self, sql: &str, cells: &[Cell<'_>]) -> sqlx::Result<Vec<AnyRow>> {
        let now = self.dialect.pick(
            "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
            "CAST(date_part('epoch', clock_timestamp()) * 1000 AS BIGINT)",
        );
        let query = sqlx::query(AssertSqlSafe(sql.replace("{now}", now)));
        let query = cells.iter().fold(query, |query, cell| match *cell {
            Cell::Number(number) => query.bind(number),
            Cell::Text(text) => query.bind(text),
            Cell::Bytes(bytes) => query.bind(bytes),
        });
        query.fetch_all(&mut *self.connection).await
    }

    /// Runs a statement for any number of rows, which stand in it as `{rows}`.
    pub(super) async fn run_for<const N: usize>(
        &mut self,
        sql: &str,
        rows: &[[Cell<'_>; N]],
    ) -> sqlx::Result<Vec<AnyRow>> {
        let mut results = Vec::new();
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let mut marks = String::new();
            for index in 0..rows.len() * N {
                let before = match index {
                    0 => "(",
                    _ if index % N == 0 => "),(",
                    _ => ",",
                };
                _ = write!(marks, "{before}${}", index + 1);
            }
            let sql = sql.replace("{rows}", &(marks + ")"));
            results.extend(self.run(&sql, rows.as_flattened()).await?);
        }
        Ok(results)
    }

    /// Runs statements that have no parameters and no results.
    pub(super) async fn script(&mut self, sql: impl Into<String>) -> sqlx::Result<()> {
        sqlx::raw_sql(AssertSqlSafe(sql.into())).execute(&mut *self.connection).await.map(drop)
    }

    /// Begins a transaction. If it fails, close the connection, which rolls it back.
    pub(super) async fn begin(&mut self) -> sqlx::Result<()> {
        self.script(self.dialect.pick("BEGIN IMMEDIATE", "BEGIN")).await
    }

    pub(super) async fn commit(&mut self) -> sqlx::Result<()> {
        self.script("COMMIT").await
    }
}

/// Keys as rows of one column.
pub(super) fn key_rows<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Vec<[Cell<'a>; 1]> {
    keys.into_iter().map(|key| cells![key]).collect()
}
