//! Parameters, and statements that take any number of rows.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub(in crate::storage::sql) enum Param<'a> {
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// An array of [`Param`]s.
macro_rules! params {
    ($($value:expr),* $(,)?) => { [$($crate::storage::sql::driver::Param::from($value)),*] };
}
pub(in crate::storage::sql) use params;

macro_rules! param_from_integer {
    ($($type:ty),*) => {$(
        impl From<$type> for Param<'_> {
            fn from(number: $type) -> Self {
                Self::Integer(i64::try_from(number).unwrap_or(i64::MAX))
            }
        }
    )*};
}
param_from_integer!(u64, usize, u128);

impl From<i64> for Param<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<bool> for Param<'_> {
    fn from(flag: bool) -> Self {
        Self::Integer(flag.into())
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a String> for Param<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a [u8]> for Param<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a, const N: usize> From<&'a [u8; N]> for Param<'a> {
    fn from(key: &'a [u8; N]) -> Self {
        Self::Bytes(key)
    }
}

/// A statement with its rows of parameters. Its text has one of these placeholders, once:
///
/// - `{rows}` is a query that gives the rows, with the columns `column1`, `column2` and so on.
/// - `{in_keys}` follows a column, and is true where that is among the rows, which have one value.
///
/// Join a table to the rows with `key BETWEEN column1 AND column1`. PostgreSQL keeps its plans, and
/// for an equality it may plan to scan a table that is empty now and large later.
pub(in crate::storage::sql) struct Statement<'a> {
    pub(super) sql: Cow<'static, str>,
    /// How many parameters a row has.
    pub(super) width: usize,
    pub(super) params: Vec<Param<'a>>,
}

impl<'a> Statement<'a> {
    pub(in crate::storage::sql) fn new<const N: usize>(
        sql: impl Into<Cow<'static, str>>,
        rows: impl IntoIterator<Item = [Param<'a>; N]>,
    ) -> Self {
        Self { sql: sql.into(), width: N, params: rows.into_iter().flatten().collect() }
    }

    /// A statement with the placeholder `{in_keys}`.
    pub(in crate::storage::sql) fn for_keys(
        sql: impl Into<Cow<'static, str>>,
        keys: impl IntoIterator<Item: Into<Param<'a>>>,
    ) -> Self {
        Self::new(sql, keys.into_iter().map(|key| [key.into()]))
    }

    pub(in crate::storage::sql) fn is_empty(&self) -> bool {
        self.params.is_empty()
    }

    /// Appends the statement's text, with what `fill` writes in place of the placeholder.
    pub(super) fn write_sql(
        &self,
        output: &mut String,
        fill: impl FnOnce(&mut String, Placeholder),
    ) {
        let (before, rest) = self.sql.split_once('{').expect("a statement has a placeholder");
        let (name, after) = rest.split_once('}').expect("a placeholder ends");
        output.push_str(before);
        fill(output, if name == "rows" { Placeholder::Rows } else { Placeholder::InKeys });
        output.push_str(after);
    }
}

/// The SQL condition that a table has a row which matches, as in `exists("t WHERE key = u.key")`.
/// The offset keeps PostgreSQL from making a join of it, whose plan may scan the table.
pub(in crate::storage::sql) fn exists(table_and_condition: &str) -> String {
    format!("EXISTS (SELECT 1 FROM {table_and_condition} LIMIT 1 OFFSET 0)")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placeholder {
    Rows,
    InKeys,
}
