//! One caller's use of a store does not cost the others.

use std::sync::Arc;

use a2akit::storage::{InMemoryStorage, Retention, Storage, StorageKey};
use a2akit::{Caller, Limits, LocalAgent};
use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::support::*;

on_every_database!(
    pollers_of_a_large_task_share_one_read,
    later_turns_hold_only_their_callers_share_of_large_tasks,
    webhooks_that_fall_due_together_leave_room_for_other_callers,
);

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

#[tokio::test]
async fn a_sends_configuration_counts_until_its_turn_ends() {
    let limits = Limits { in_flight_bytes: 4 << 20, ..Limits::default() };
    let server = start(agent().limits(limits)).await;
    let client = plain_client(&server.url()).await;
    let receiver = FakeAgent::start(|_, _| StatusCode::OK.into_response()).await;

    let (hold, large) =
        (|| SendMessageRequest::new("hold").return_immediately(), "x".repeat(3 << 19));
    let mut with_modes = hold();
    with_modes.configuration.accepted_output_modes = vec!["text/plain".into(), large.clone()];
    let webhook = TaskPushNotificationConfig::new(receiver.url());
    let with_webhook =
        hold().webhook(TaskPushNotificationConfig { task_id: large.into(), ..webhook });
    // It swells when it is parsed, so it is refused without a wait.
    let probe = || client.send_message(Message::user("echo").metadata("k", json!(vec![0; 10_000])));
    for request in [with_modes, with_webhook] {
        let held = run(&client, request).await;
        assert_refused(probe().await, "in_flight_bytes");
        client.cancel_task(&held.id).await.unwrap();
        eventually(async || probe().await.ok()).await;
    }
}

async fn later_turns_hold_only_their_callers_share_of_large_tasks(store: TestStore) {
    let executor = executor_fn(|context, events| async move {
        if context.task().is_some() {
            std::future::pending::<()>().await;
        }
        events.input_required("Go on?").await
    });
    let agent = A2AServer::new(executor, AgentCard::default())
        .limits(Limits { in_flight_bytes: 1 << 20, ..Limits::default() })
        .storage(SqlStorage::open(store.url(), "agent").await.unwrap())
        .local();
    let [greedy, modest] = ["greedy", "modest"].map(|name| agent.as_caller(Caller::new(name)));
    let large = || "x".repeat(200 << 10);
    let go_on = |task: &Task| SendMessageRequest::new(answer(task, "yes")).return_immediately();
    let mut waiting = Vec::new();
    for _ in 0..3 {
        waiting.push(send(&greedy, large()).await);
    }
    send(&greedy, go_on(&waiting[0])).await;
    send(&greedy, go_on(&waiting[1])).await;
    assert_refused(greedy.send_message(go_on(&waiting[2])).await, "in_flight_bytes");
    assert_eq!(greedy.get_task(&waiting[2].id).await.unwrap(), waiting[2]);

    // Its short tasks and other callers' large ones go on.
    for (caller, text) in [(&greedy, "short".to_owned()), (&modest, large())] {
        let task = send(caller, text).await;
        send(caller, go_on(&task)).await;
    }
    for task in &waiting[..2] {
        greedy.cancel_task(&task.id).await.unwrap();
    }
    eventually(async || greedy.send_message(go_on(&waiting[2])).await.ok()).await;
}

async fn webhooks_that_fall_due_together_leave_room_for_other_callers(store: TestStore) {
    let storage = SqlStorage::open(store.url(), "agent").await.unwrap();
    for server in [agent(), agent().storage(storage)] {
        let limits = Limits { running_turns: 8, webhooks_per_caller: 2, ..Limits::default() };
        let agent = server.limits(limits).local();
        let [greedy, modest] = ["greedy", "modest"].map(|name| agent.as_caller(Caller::new(name)));
        let (report, mut posts) = tokio::sync::mpsc::unbounded_channel();
        let failing = FakeAgent::start(move |post, _| {
            _ = report.send(post.uri.to_string());
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        })
        .await;
        let webhook = |id: &str| TaskPushNotificationConfig {
            id: id.into(),
            ..TaskPushNotificationConfig::new(format!("{}/{id}", failing.url()))
        };
        let mut next_post = async || soon(posts.recv()).await.unwrap()[1..].to_owned();

        let task = send(&greedy, "ask").await;
        for id in 0..10 {
            let config =
                TaskPushNotificationConfig { task_id: task.id.clone(), ..webhook(&id.to_string()) };
            greedy.client().create_push_config(config).await.unwrap();
        }
        greedy.cancel_task(&task.id).await.unwrap();
        let mut busy = std::collections::BTreeSet::new();
        while busy.len() < 2 {
            busy.insert(next_post().await);
        }
        send(&modest, SendMessageRequest::new("task").webhook(webhook("modest"))).await;
        loop {
            match next_post().await {
                id if id == "modest" => break,
                id => assert!(busy.contains(&id), "{id} is over the caller's limit"),
            }
        }

        // A webhook that waits takes the first place that comes free.
        let removed = busy.first().unwrap().as_str();
        greedy.client().delete_push_config(&task.id, removed).await.unwrap();
        busy.insert("modest".to_owned());
        while busy.contains(&next_post().await) {}
    }
}
