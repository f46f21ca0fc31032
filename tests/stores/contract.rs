use std::sync::Arc;

use a2akit::storage::{InMemoryStorage, SqlStorage, contract};

#[tokio::test]
async fn memory_keeps_the_contract() {
    contract::check(async |_| Arc::new(InMemoryStorage::default())).await;
}

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite://{}", folder.path().join("tasks.db").display());
    contract::check(async |agent| SqlStorage::open(&url, agent).await.unwrap()).await;
}

#[cfg(feature = "postgres-tests")]
#[tokio::test]
async fn postgres_keeps_the_contract() {
    let postgres = a2akit_tests::TestPostgres::start().await;
    contract::check(async |agent| SqlStorage::open(postgres.url(), agent).await.unwrap()).await;
}
