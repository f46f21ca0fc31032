//! What becomes of running turns and queued messages when a process goes.

use crate::support::*;

on_every_database!(
    an_acknowledged_message_runs_after_a_kill,
    a_shutdown_logs_what_it_fails_and_leaves_messages_to_the_next_start
);

/// A task whose turn still runs, and whose next message has been acknowledged.
async fn with_queued_answer(client: &A2AClient) -> Task {
    let asked = run(client, "linger 600000").await;
    assert_eq!(begin(client, answer(&asked, "Nara")).await, asked);
    asked
}

async fn an_acknowledged_message_runs_after_a_kill(store: TestStore) {
    let (mut process, client) = spawn_on(&store.url(), &["--lease", "4s"]).await;
    let task = with_queued_answer(&client).await;
    process.signal("KILL").await;
    process.exit().await;

    let (_process, client) = spawn_on(&store.url(), &[]).await;
    assert_eq!(once_it_is(Completed, &client, &task.id).await.text(), "Nara");
}

async fn a_shutdown_logs_what_it_fails_and_leaves_messages_to_the_next_start(store: TestStore) {
    let (mut process, client) = spawn_on(&store.url(), &["--shutdown-grace", "100ms"]).await;
    let (held, task) = (begin(&client, "hold").await, with_queued_answer(&client).await);
    process.signal("TERM").await;
    process.logged("a queued message was left in the store").await;
    process.exit().await;

    let (mut process, client) = spawn_on(&store.url(), &["--shutdown-grace", "100ms"]).await;
    assert!(client.get_task(&held.id).await.unwrap().text().contains("shut down"));
    assert_eq!(once_it_is(Completed, &client, &task.id).await.text(), "Nara");

    let held = begin(&client, "hold").await;
    process.signal("TERM").await;
    assert!(process.logged("the shutdown failed a turn").await.contains(held.id.as_str()));
}
