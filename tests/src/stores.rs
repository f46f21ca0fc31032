use tempfile::TempDir;

use crate::TestPostgres;

/// An empty database, which goes when this is dropped.
pub enum TestStore {
    /// The file `tasks.db` in a folder.
    Sqlite(TempDir),
    /// A server of its own.
    Postgres(TestPostgres),
}

impl TestStore {
    /// One on SQLite.
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    /// Its URL.
    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => {
                format!("sqlite://{}", folder.path().join("tasks.db").display())
            }
            Self::Postgres(postgres) => postgres.url(),
        }
    }
}

/// Makes a test of each `async fn(TestStore)` for SQLite and PostgreSQL.
#[macro_export]
macro_rules! on_every_database {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            use $crate::TestStore;

            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                Box::pin(super::$scenario(TestStore::sqlite())).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[cfg(feature = "postgres-tests")]
            async fn postgres() {
                let store = TestStore::Postgres($crate::TestPostgres::start().await);
                Box::pin(super::$scenario(store)).await;
            }
        }
    )*};
}
