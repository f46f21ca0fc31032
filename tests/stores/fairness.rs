//! One caller's use of a store does not cost the others.

use std::sync::Arc;

use a2akit::storage::{InMemoryStorage, Retention, Storage, StorageKey};
use a2akit::{Caller, LocalAgent};

use crate::support::*;

on_every_database!(pollers_of_a_large_task_share_one_read);

const MAX_BYTES: usize = 4 << 20;

/// An agent on a small memory store, as two callers.
fn two_callers() -> (Arc<InMemoryStorage>, [LocalAgent; 2]) {
    let storage =
        Arc::new(InMemoryStorage::new(Retention { max_bytes: MAX_BYTES, ..Retention::default() }));
    let agent = agent().storage(storage.clone()).local();
    (storage, ["greedy", "modest"].map(|name| agent.as_caller(Caller::new(name))))
}

async fn send(agent: &LocalAgent, message: impl Into<SendMessageRequest>) -> Task {
    agent.send_message(message).await.unwrap().task().unwrap().clone()
}

fn with_rows(text: &str, count: usize) -> Message {
    let rows: Vec<_> = (0..count).map(|id| json!({"id": id, "tags": ["a", "b"]})).collect();
    Message::user([Part::text(text), Part::data(&rows).unwrap()])
}

async fn assert_it_is_served(modest: &LocalAgent, earlier: &[Task; 2]) {
    for task in earlier {
        assert_eq!(&modest.get_task(&task.id).await.unwrap(), task);
    }
    assert_eq!(send(modest, "task").await.state(), Completed);
}

#[tokio::test]
async fn a_caller_that_fills_the_store_with_running_work_is_the_one_refused() {
    let (storage, [greedy, modest]) = two_callers();
    let earlier = [send(&modest, "task").await, send(&modest, "ask").await];
    let held = send(&greedy, SendMessageRequest::new("hold").return_immediately()).await;
    let flood = || greedy.send_message(with_rows("echo", 10_000).context_id(&held.context_id));
    while flood().await.is_ok() {
        assert!(storage.used_bytes() < MAX_BYTES * 5 / 4);
    }
    assert_refused(flood().await, "max_bytes");
    storage.sweep().await;
    assert_it_is_served(&modest, &earlier).await;

    greedy.cancel_task(&held.id).await.unwrap();
    flood().await.unwrap();
    assert_it_is_served(&modest, &earlier).await;
}

#[tokio::test]
async fn a_caller_that_overflows_the_store_loses_only_its_own_tasks() {
    for text in ["task", "ask"] {
        let (storage, [greedy, modest]) = two_callers();
        let earlier = [send(&modest, "task").await, send(&modest, "ask").await];
        let mut own = Vec::new();
        for _ in 0..60 {
            own.push(send(&greedy, with_rows(text, 3000)).await.id);
            assert!(storage.used_bytes() < MAX_BYTES * 9 / 8);
        }
        assert!(greedy.get_task(&own[0]).await.is_err() && greedy.get_task(&own[59]).await.is_ok());
        assert_it_is_served(&modest, &earlier).await;
    }
}

#[tokio::test]
async fn many_callers_share_the_store_and_none_is_refused() {
    let (storage, [agent, _]) = two_callers();
    for index in 0..3000 {
        let caller = agent.as_caller(Caller::new(format!("caller {}", index % 1500)));
        assert_eq!(send(&caller, with_rows("task", 50)).await.state(), Completed);
        assert!(storage.used_bytes() < MAX_BYTES * 9 / 8);
    }
    assert!(storage.used_bytes() > MAX_BYTES * 7 / 8);
}

/// The task is read and decoded once, however many poll it.
async fn pollers_of_a_large_task_share_one_read(store: TestStore) {
    let (server, client) = serve_on(SqlOptions::new(store.url(), "agent"), agent()).await;
    let task = run(&client, format!("task {}", "x".repeat(2 << 20))).await;
    server.shutdown().await;

    let storage = SqlStorage::open(store.url(), "agent").await.unwrap();
    let key = StorageKey::new(&Id::default(), &task.id);
    let polls = futures::future::try_join_all((0..32).map(|_| storage.get(&key))).await.unwrap();
    let tasks: Vec<_> = polls.into_iter().map(|stored| stored.unwrap().task).collect();
    assert_eq!(*tasks[0], task);
    assert!(tasks.iter().all(|task| Arc::ptr_eq(task, &tasks[0])));
}
