//! The shop's database.

use std::path::Path;

use a2akit::Result;
use serde::Serialize;
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;

const SET_UP: &str = "
    CREATE TABLE IF NOT EXISTS orders (
        number INTEGER PRIMARY KEY, customer TEXT NOT NULL, item TEXT NOT NULL, cents INTEGER NOT NULL,
        refund TEXT
    );
    INSERT OR IGNORE INTO orders (number, customer, item, cents)
        VALUES (1001, 'alice', 'Teapot', 4200), (1002, 'alice', 'Tea', 900), (1003, 'bob', 'Kettle', 6500);
";

/// An order.
#[derive(Debug, Serialize)]
pub struct Order {
    /// Its number.
    pub number: i64,
    /// What was bought.
    pub item: String,
    /// Its price.
    pub cents: i64,
    /// Whether that has been paid back.
    pub is_refunded: bool,
}

/// The orders, in an SQLite file. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Shop(SqlitePool);

impl Shop {
    /// Opens the file, or creates it with a few orders of `alice` and `bob`.
    pub async fn open(file: impl AsRef<Path>) -> Result<Self> {
        let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
        let pool = SqlitePool::connect_with(options).await?;
        sqlx::raw_sql(SET_UP).execute(&pool).await?;
        Ok(Self(pool))
    }

    /// The order with this number, if it is this customer's.
    pub async fn order(&self, customer: &str, number: i64) -> Result<Option<Order>> {
        let query =
            "SELECT item, cents, refund IS NOT NULL FROM orders WHERE number = ? AND customer = ?";
        let row = sqlx::query_as(query).bind(number).bind(customer).fetch_optional(&self.0).await?;
        Ok(row.map(|(item, cents, is_refunded)| Order { number, item, cents, is_refunded }))
    }

    /// Records a refund under `reference`, and tells whether it is the order's first.
    pub async fn refund(&self, order: &Order, reference: &str) -> Result<bool> {
        let query = "UPDATE orders SET refund = ? WHERE number = ? AND refund IS NULL";
        let done = sqlx::query(query).bind(reference).bind(order.number).execute(&self.0).await?;
        Ok(done.rows_affected() == 1)
    }
}
