//! What outlives `kill -9`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::support::*;

on_every_database!(all_that_was_shown_outlives_a_kill, a_webhook_gets_what_it_missed_after_a_kill);

async fn kill(mut process: AgentProcess) {
    process.signal("KILL").await;
    process.exit().await;
}

async fn all_that_was_shown_outlives_a_kill(store: TestStore) {
    let (process, client) = spawn_on(&store.url(), &["--lease", "4s"]).await;
    let [ended, waiting] = [run(&client, "task").await, run(&client, "ask").await];
    let keyed =
        [send_with_key(&client, "a", "task").await, send_with_key(&client, "b", "echo").await];
    let mut stream = client.stream("stream 100000 1").await.unwrap();
    let mut shown = Task::default();
    while output(&shown).len() < 200 {
        shown.apply(soon(stream.try_next()).await.unwrap().unwrap());
    }
    kill(process).await;
    while let Ok(Some(event)) = soon(stream.try_next()).await {
        shown.apply(event);
    }

    let (_process, client) = spawn_on(&store.url(), &[]).await;
    let failed = once_it_is(Failed, &client, &shown.id).await;
    assert!(failed.text().contains("crashed"), "{}", failed.text());
    assert!(output(&failed).starts_with(&output(&shown)));
    assert_eq!(output(&failed), counted(output(&failed).len()));

    assert_eq!(client.get_task(&ended.id).await.unwrap(), ended);
    assert_eq!(client.get_task(&waiting.id).await.unwrap(), waiting);
    assert_eq!(run(&client, answer(&waiting, "奈良")).await.text(), "奈良");
    assert_eq!(
        [send_with_key(&client, "a", "task").await, send_with_key(&client, "b", "echo").await],
        keyed
    );
    assert_eq!(send_with_key(&client, "a", "ask").await["error"]["code"], -32602);
    assert_eq!(client.list_tasks(ListTasksRequest::default()).await.unwrap().total_size, 4);
}

async fn a_webhook_gets_what_it_missed_after_a_kill(store: TestStore) {
    let (is_up, (taken, mut posts)) =
        (Arc::new(AtomicBool::new(false)), tokio::sync::mpsc::unbounded_channel());
    let takes = is_up.clone();
    let receiver = FakeAgent::start(move |post, earlier| {
        let is_taken = (earlier < 5 || takes.load(SeqCst)) && taken.send(post.body.clone()).is_ok();
        if is_taken { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }.into_response()
    })
    .await;
    let (process, client) = spawn_on(&store.url(), &["--lease", "4s"]).await;
    let webhook = TaskPushNotificationConfig::new(receiver.url()).token("secret");
    let task = run(&client, SendMessageRequest::new("stream 20").webhook(webhook)).await;
    // A post is a repeat until the note that it was taken is stored.
    let noted = "SELECT 1 FROM a2a_webhooks WHERE posted = 5";
    eventually(async || (sql(&store.url(), noted).await == 1).then_some(())).await;
    kill(process).await;

    is_up.store(true, SeqCst);
    let _restarted = spawn_on(&store.url(), &[]).await;
    let (mut told, mut count) = (Task::default(), 0);
    while told.state() != Completed {
        told.apply(serde_json::from_value(soon(posts.recv()).await.unwrap()).unwrap());
        count += 1;
    }
    assert_eq!((told, count), (task, 23));
    assert_eq!(receiver.received().last().unwrap().headers["x-a2a-notification-token"], "secret");
    eventually(async || (sql(&store.url(), "SELECT 1 FROM a2a_leases").await == 0).then_some(()))
        .await;
}
