//! Databases that earlier versions wrote. Each must open whole, so never write one again.
//!
//! `fixtures/N.db` and `fixtures/N.sql` hold the same work on schema N, in SQLite and PostgreSQL.
//! `N.db.json` and `N.sql.json` have what callers were shown of it. The agent was killed while its
//! task `stream` was running.

use std::path::PathBuf;

use a2akit::storage::{Storage, StorageKey, TaskQuery};

use crate::support::*;

on_every_database!(
    a_database_of_schema_1_opens_whole,
    tasks_of_schema_1_get_their_owners_name_when_it_is_seen,
);

const AGENT_NAME: &str = "com.example/demo/scripted";

/// Fills the store, and gives what callers were shown.
async fn load_schema_1(store: &TestStore) -> Value {
    let fixtures = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("stores/fixtures");
    let read = |name| std::fs::read_to_string(fixtures.join(name)).unwrap();
    let shown = match store {
        TestStore::Sqlite(folder) => {
            std::fs::copy(fixtures.join("1.db"), folder.path().join("tasks.db")).unwrap();
            read("1.db.json")
        }
        TestStore::Postgres(postgres) => {
            sql(&postgres.url(), &read("1.sql")).await;
            read("1.sql.json")
        }
    };
    serde_json::from_str(&shown).unwrap()
}

async fn a_database_of_schema_1_opens_whole(store: TestStore) {
    let shown = load_schema_1(&store).await;
    let task = |name: &str| -> Task { serde_json::from_value(shown[name].clone()).unwrap() };
    // The fixture's retry key is long past its time, so it is made new again.
    sql(&store.url(), "UPDATE a2a_retry_keys SET since = 4000000000000").await;

    let recall = executor_fn(|context, events| async move {
        let said = context.message_storage().all().await?;
        events.send_message(said.iter().map(|it| it.text()).collect::<Vec<_>>().join("|")).await
    });
    let tokens = a2akit::BearerTokens::new([("天気", "secret")]);
    let server = A2AServer::new(recall, AgentCard::new("Recall", "", "1")).authenticator(tokens);
    let (server, _) = serve_on(SqlOptions::new(store.url(), AGENT_NAME), server).await;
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
    let retry = async |data: &str| {
        let as_written = r#"{"n":18446744073709551615,"x":[0.1,null]}"#;
        let body = shown["keyedRequest"].to_string();
        assert!(body.contains(as_written));
        let request = Raw::new(server.url()).post(&shown["keyedRequest"]).bearer_auth("secret");
        let request = request.body(body.replace(as_written, data));
        Raw::reply(request.header("Idempotency-Key", "key")).await
    };
    let other = retry(r#"{"n":18446744073709551615,"x":[null,0.1]}"#).await;
    assert!(other["error"].to_string().contains("another request"), "{other}");
    // That release hashed this with its keys in order, each once, and its number as 0.1.
    let same = retry(r#"{"x":{"a":[],"b":{}},"x":[0.10,null],"n":18446744073709551615}"#).await;
    assert_eq!(same["result"]["task"], shown["task"], "{same}");
}

async fn tasks_of_schema_1_get_their_owners_name_when_it_is_seen(store: TestStore) {
    let waiting: Task =
        serde_json::from_value(load_schema_1(&store).await["waiting"].take()).unwrap();
    // A running task's lease would give the name away.
    sql(&store.url(), "DELETE FROM a2a_leases").await;
    let storage = SqlStorage::open(store.url(), AGENT_NAME).await.unwrap();
    let owners = async |context_id: Option<Id>| -> Vec<Option<Id>> {
        let query = TaskQuery { context_id, page_size: 9, ..TaskQuery::default() };
        storage.list(&query).await.unwrap().tasks.into_iter().map(|listed| listed.owner).collect()
    };
    assert_eq!(owners(None).await, [const { None }; 6]);
    assert_eq!(owners(Some(waiting.context_id)).await, [None]);

    let name = Id::from("天気");
    storage.get(&StorageKey::new(&name, &"any".into())).await.unwrap();
    eventually(async || (owners(None).await == vec![Some(name.clone()); 6]).then_some(())).await;
    assert_eq!(storage.owners_of(&waiting.id).await.unwrap(), [name]);
}

#[cfg(feature = "postgres-tests")]
#[tokio::test(flavor = "multi_thread")]
async fn replicas_migrate_together_and_the_old_release_is_told_why_it_cannot_write() {
    use sqlx::Connection;

    let store = TestStore::Postgres(TestPostgres::start().await);
    load_schema_1(&store).await;
    // The old release is in the middle of a transaction, whose work must not be lost.
    let mut old = sqlx::PgConnection::connect(&store.url()).await.unwrap();
    let mut run_old =
        async |statements: &'static str| sqlx::raw_sql(statements).execute(&mut old).await;
    run_old("BEGIN; UPDATE a2a_replicas SET last_group = last_group + 1").await.unwrap();
    let opening =
        futures::future::try_join_all((0..4).map(|_| SqlStorage::open(store.url(), AGENT_NAME)));
    let finishing = async {
        let is_waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'relation'";
        eventually(async || (sql(&store.url(), is_waiting).await > 0).then_some(())).await;
        run_old("UPDATE a2a_tasks SET state = 7 WHERE state = 4; COMMIT").await.unwrap();
    };
    let (replicas, ()) = tokio::join!(opening, finishing);
    let rejected = TaskQuery { state: Some(Rejected), page_size: 9, ..TaskQuery::default() };
    for replica in replicas.unwrap() {
        assert_eq!(replica.list(&rejected).await.unwrap().total, 1);
    }

    // It begins each transaction at its row, and asks for a new row when that has gone.
    assert_eq!(run_old("UPDATE a2a_replicas SET last_group = 9").await.unwrap().rows_affected(), 0);
    let enrol =
        "INSERT INTO a2a_replicas (agent, address, last_group, expires) VALUES ('a', '', 0, 0)";
    assert!(run_old(enrol).await.unwrap_err().to_string().contains("upgrade this replica"));
    // Nor can it show a task in part, or begin a sweep.
    assert!(run_old("SELECT 1 FROM a2a_events").await.is_err());
    assert!(run_old("SELECT 1 FROM a2a_retry_keys").await.is_err());
}
