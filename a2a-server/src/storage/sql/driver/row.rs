//! A row of a result. A column that does not hold what its reader expects is an error.

use sqlx::Row as _;

use super::for_either;

pub(in crate::storage::sql) enum Row {
    #[cfg(feature = "sqlite")]
    Sqlite(sqlx::sqlite::SqliteRow),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::postgres::PgRow),
}

#[cfg(feature = "sqlite")]
impl From<sqlx::sqlite::SqliteRow> for Row {
    fn from(row: sqlx::sqlite::SqliteRow) -> Self {
        Self::Sqlite(row)
    }
}

#[cfg(feature = "postgres")]
impl From<sqlx::postgres::PgRow> for Row {
    fn from(row: sqlx::postgres::PgRow) -> Self {
        Self::Postgres(row)
    }
}

fn wrong_column(index: usize, problem: &str) -> sqlx::Error {
    sqlx::Error::ColumnDecode { index: index.to_string(), source: problem.into() }
}

/// sqlx reads SQLite's NULL as zero or as empty unless it is asked for an `Option`.
fn required<T>(index: usize, value: Option<T>) -> sqlx::Result<T> {
    value.ok_or_else(|| wrong_column(index, "it is NULL"))
}

impl Row {
    pub(in crate::storage::sql) fn optional_integer(
        &self,
        index: usize,
    ) -> sqlx::Result<Option<i64>> {
        for_either!(Self, self, row => row.try_get(index))
    }

    pub(in crate::storage::sql) fn optional_text(
        &self,
        index: usize,
    ) -> sqlx::Result<Option<&str>> {
        for_either!(Self, self, row => row.try_get(index))
    }

    pub(in crate::storage::sql) fn optional_bytes(
        &self,
        index: usize,
    ) -> sqlx::Result<Option<&[u8]>> {
        for_either!(Self, self, row => row.try_get(index))
    }

    pub(in crate::storage::sql) fn integer(&self, index: usize) -> sqlx::Result<i64> {
        required(index, self.optional_integer(index)?)
    }

    pub(in crate::storage::sql) fn unsigned(&self, index: usize) -> sqlx::Result<u64> {
        self.integer(index)?.try_into().map_err(|_| wrong_column(index, "it is negative"))
    }

    pub(in crate::storage::sql) fn text(&self, index: usize) -> sqlx::Result<&str> {
        required(index, self.optional_text(index)?)
    }

    pub(in crate::storage::sql) fn bytes(&self, index: usize) -> sqlx::Result<&[u8]> {
        required(index, self.optional_bytes(index)?)
    }

    /// Bytes of a fixed length.
    pub(in crate::storage::sql) fn key<const N: usize>(
        &self,
        index: usize,
    ) -> sqlx::Result<[u8; N]> {
        self.bytes(index)?.try_into().map_err(|_| wrong_column(index, "it has the wrong length"))
    }

    /// Text that is stored as bytes, since PostgreSQL's text cannot hold a NUL character.
    pub(in crate::storage::sql) fn optional_name(
        &self,
        index: usize,
    ) -> sqlx::Result<Option<&str>> {
        let name = self.optional_bytes(index)?.map(str::from_utf8).transpose();
        name.map_err(|_| wrong_column(index, "it is not UTF-8"))
    }

    pub(in crate::storage::sql) fn name(&self, index: usize) -> sqlx::Result<&str> {
        required(index, self.optional_name(index)?)
    }
}
