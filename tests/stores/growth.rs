//! What is stored and read grows with the work, not with a task's or a context's past.
//!
//! To show that a row is not read, a test damages it.

use crate::support::*;

on_every_database!(
    a_large_message_is_stored_once,
    a_repeated_send_reads_only_its_answer,
    a_turn_reads_only_what_is_new,
    a_long_stream_is_read_from_its_snapshot,
);

const DAMAGE: &str = "'{damaged}'";

async fn a_large_message_is_stored_once(store: TestStore) {
    let (_server, client) = serve_on(SqlOptions::new(store.url(), "agent"), agent()).await;
    let task = run(&client, format!("task {}", "needle ".repeat(999))).await;
    let copies = "SELECT 1 FROM a2a_journal WHERE events LIKE '%needle%'
        UNION ALL SELECT 1 FROM a2a_messages WHERE message LIKE '%needle%'
        UNION ALL SELECT 1 FROM a2a_parts WHERE parts LIKE '%needle%'";
    assert_eq!(sql(&store.url(), copies).await, 1);
    let listed = client.list_tasks(ListTasksRequest::default().include_artifacts()).await.unwrap();
    assert_eq!(listed.tasks, [task]);
}

async fn a_repeated_send_reads_only_its_answer(store: TestStore) {
    let (_server, client) = serve_on(SqlOptions::new(store.url(), "agent"), agent()).await;
    let other = || client.ask(Message::user("echo other").context_id("c"));
    let keyed = async || {
        let message = json!({"messageId": "m", "contextId": "c", "role": "ROLE_USER", "parts": [{"text": "echo"}]});
        let request = raw(&client).post(envelope("SendMessage", json!({"message": message})));
        Raw::reply(request.header("Idempotency-Key", "key")).await["result"]["message"].take()
    };
    other().await.unwrap();
    let first = keyed().await;
    other().await.unwrap();
    sql(
        &store.url(),
        &format!("UPDATE a2a_messages SET message = {DAMAGE} WHERE message LIKE '%other%'"),
    )
    .await;
    assert!(first.is_object() && keyed().await == first);
}

async fn a_turn_reads_only_what_is_new(store: TestStore) {
    let interview = || {
        let executor = executor_fn(|_, events| async move { events.input_required("More?").await });
        A2AServer::new(executor, AgentCard::new("Interview", "", "1"))
    };
    // On PostgreSQL the turns go to two replicas in turn.
    let mut replicas = vec![serve_on(SqlOptions::new(store.url(), "agent"), interview()).await];
    if matches!(store, TestStore::Postgres(_)) {
        replicas.push(serve_on(SqlOptions::new(store.url(), "agent"), interview()).await);
    }
    let mut task = run(&replicas[0].1, "first").await;
    for turn in 1..10 {
        task = run(&replicas[turn % replicas.len()].1, answer(&task, "more")).await;
        if turn == 3 {
            sql(
                &store.url(),
                &format!("UPDATE a2a_journal SET events = {DAMAGE} WHERE first_version < 6"),
            )
            .await;
        }
    }
    assert_eq!((task.history.len(), &*task.history[0].text()), (20, "first"));
}

async fn a_long_stream_is_read_from_its_snapshot(store: TestStore) {
    let start = || serve_on(SqlOptions::new(store.url(), "agent"), agent());
    let (server, client) = start().await;
    let task = run(&client, "stream 10000").await;
    server.shutdown().await;
    for _ in 0..2 {
        let (server, client) = start().await;
        assert_eq!(client.get_task(&task.id).await.unwrap(), task);
        server.shutdown().await;
        sql(&store.url(), &format!("UPDATE a2a_journal SET events = {DAMAGE}")).await;
    }
}
