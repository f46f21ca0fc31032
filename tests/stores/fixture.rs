//! Databases that earlier versions wrote. Each must open whole, so never write one again.
//!
//! `fixtures/N.db` and `fixtures/N.sql` hold the same work on schema N, in SQLite and PostgreSQL.
//! `N.db.json` and `N.sql.json` have what callers were shown of it. The agent was killed while its
//! task `stream` was running.

use std::path::PathBuf;

use crate::support::*;

on_every_database!(a_database_of_schema_1_opens_whole);

async fn a_database_of_schema_1_opens_whole(store: TestStore) {
    let fixtures = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("stores/fixtures");
    let read = |name| std::fs::read_to_string(fixtures.join(name)).unwrap();
    let shown = match &store {
        TestStore::Sqlite(folder) => {
            std::fs::copy(fixtures.join("1.db"), folder.path().join("tasks.db")).unwrap();
            read("1.db.json")
        }
        TestStore::Postgres(postgres) => {
            sql(&postgres.url(), &read("1.sql")).await;
            read("1.sql.json")
        }
    };
    let shown: Value = serde_json::from_str(&shown).unwrap();
    let task = |name: &str| -> Task { serde_json::from_value(shown[name].clone()).unwrap() };
    // The fixture's retry key is long past its time, so it is made new again.
    sql(&store.url(), "UPDATE a2a_retry_keys SET since = 4000000000000").await;

    let recall = executor_fn(|context, events| async move {
        let said = context.message_storage().all().await?;
        events.send_message(said.iter().map(|it| it.text()).collect::<Vec<_>>().join("|")).await
    });
    let tokens = a2akit::BearerTokens::new([("天気", "secret")]);
    let server = A2AServer::new(recall, AgentCard::new("Recall", "", "1")).authenticator(tokens);
    let (server, _) =
        serve_on(SqlOptions::new(store.url(), "com.example/demo/scripted"), server).await;
    let client = A2AClient::builder()
        .bearer_token(server.url(), "secret")
        .connect(server.url())
        .await
        .unwrap();

    for task in ["task", "answered", "waiting", "failed", "canceled"].map(task) {
        assert_eq!(client.get_task(&task.id).await.unwrap(), task);
    }
    let interrupted = once_it_is(Failed, &client, &task("stream").id).await;
    assert!(
        output(&interrupted).starts_with(&output(&task("stream")))
            && !task("stream").artifacts.is_empty()
    );
    let page = client.list_tasks(ListTasksRequest::default()).await.unwrap();
    assert_eq!((page.total_size, page.tasks.len()), (6, 6));

    let webhooks = client.list_push_configs(&task("canceled").id).await.unwrap().configs;
    assert_eq!(json!(webhooks), shown["webhooks"]);
    assert_eq!(
        run(&client, answer(&task("waiting"), "now")).await.text(),
        "ask|What is the answer?|now"
    );
    let retry = Raw::new(server.url()).post(&shown["keyedRequest"]).bearer_auth("secret");
    assert_eq!(
        Raw::reply(retry.header("Idempotency-Key", "key")).await["result"]["task"],
        shown["task"]
    );
}
