//! The tests that every store must pass. Run them on a store of your own:
//!
//! ```
//! # use std::sync::Arc;
//! use a2akit_server::storage::{InMemoryStorage, contract};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! contract::check(async |_agent| Arc::new(InMemoryStorage::default())).await;
//! # }
//! ```

mod durability;
mod journal;
mod listing;
mod replicas;
mod tasks;
mod test_task;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{Id, Timestamp};

use super::{Coordinator, Storage, StorageKey};

/// Checks a kind of store, and panics at the first rule that it breaks.
///
/// `open` gives a store for the agent with a name, and each test has a new name. If the store has a
/// [`Coordinator`], it is also closed and opened again under the same name. If it is
/// [shared](Storage::is_shared), two are open at once.
pub async fn check<S: Storage>(open: impl AsyncFn(&str) -> Arc<S>) {
    let open = async |name: &str| open(name).await as Arc<dyn Storage>;
    let (store, other_agent) = (open(&Id::random()).await, open(&Id::random()).await);
    tasks::events_make_the_task(&*store).await;
    tasks::a_reader_keeps_the_task_that_it_got(&*store).await;
    tasks::messages_come_back_in_order(&*store).await;
    tasks::large_messages_come_back_whole(&*store).await;
    tasks::callers_and_agents_are_apart(&*store, &*other_agent).await;
    listing::tasks_are_listed_in_pages(&*store).await;
    listing::every_callers_tasks_are_listed(&*other_agent).await;
    journal::entries_keep_their_order(&*store).await;
    journal::the_queue_keeps_its_order(&*store).await;
    journal::a_task_is_due_at_its_wake_up(&*store).await;
    webhooks::webhooks_are_set_and_removed(&*store).await;
    webhooks::a_webhook_is_claimed_while_it_is_behind(&*store).await;
    webhooks::a_skipped_owners_webhooks_wait(&*store).await;
    assert!(store.try_lease("job").await.unwrap(), "a free named lease is granted");
    assert_eq!(store.release_lease("job").await, store.is_shared().then_some(false));
    if store.coordinator().is_none() {
        return;
    }

    durability::changes_begin_anywhere(&*store).await;
    durability::an_idempotency_key_is_granted_once(&*store).await;
    durability::everything_outlasts_a_restart(&open).await;
    if store.is_shared() {
        let name = Id::random();
        let (one, two) = (open(&name).await, open(&name).await);
        replicas::a_lease_has_one_holder(&*one, &*two).await;
        replicas::turns_follow_the_queue(&*one, &*two).await;
        replicas::the_holder_hears_of_a_cancel(&*one, &*two).await;
        replicas::watchers_hear_of_commits(&*one, &*two).await;
        replicas::a_webhook_has_one_claim(&*one, &*two).await;
        replicas::a_named_lease_has_one_holder(&*one, &*two).await;
        replicas::what_a_replica_leaves_passes_on(&*one, &*two).await;
        close(&*two).await;
    }
    close(&*store).await;
    close(&*other_agent).await;
}

fn time(unix_millis: i64) -> Timestamp {
    Timestamp::from_unix_millis(unix_millis).expect("the time is in range")
}

/// The tasks that are due at this time.
async fn due(store: &dyn Storage, unix_millis: i64) -> Vec<StorageKey> {
    store.due(time(unix_millis), 100).await.unwrap().tasks
}

fn coordinator(store: &dyn Storage) -> &dyn Coordinator {
    store.coordinator().expect("the store has a coordinator")
}

async fn close(store: &dyn Storage) {
    coordinator(store).close().await;
}

/// Asks until there is an answer. The limit only turns a hang into a failure.
async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(60), asking).await.expect(what)
}
