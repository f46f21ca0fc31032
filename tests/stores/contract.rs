use std::sync::Arc;

use a2akit::storage::{InMemoryStorage, contract};

use crate::support::*;

on_every_database!(keeps_the_contract);

async fn keeps_the_contract(store: TestStore) {
    contract::check(async |agent| SqlStorage::open(store.url(), agent).await.unwrap()).await;
}

#[tokio::test]
async fn memory_keeps_the_contract() {
    contract::check(async |_| Arc::new(InMemoryStorage::default())).await;
}
