//! Who may open a store, and what a wrong setting says.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

on_every_database!(a_newer_schema_is_refused, an_executor_reads_what_it_has_just_sent);

async fn refusal(url: &str) -> String {
    format!("{:?}", SqlStorage::open(url, "agent").await.unwrap_err())
}

async fn a_newer_schema_is_refused(store: TestStore) {
    serve_on(SqlOptions::new(store.url(), "agent"), agent()).await.0.shutdown().await;
    sql(&store.url(), "INSERT INTO a2a_schema VALUES (99)").await;
    assert!(refusal(&store.url()).await.contains("schema version 99"));
}

async fn an_executor_reads_what_it_has_just_sent(store: TestStore) {
    let recall = executor_fn(|context, events| async move {
        events.working("thinking").await?;
        context.message_storage().save(Message::agent("a note")).await?;
        events.artifact("draft", "so far").await?;
        let own = context.task_storage().get(context.task_id()).await?.unwrap();
        let messages = context.message_storage().all().await?;
        let said: Vec<_> = messages.iter().map(|message| message.text()).collect();
        events.send_message(format!("{}: {}", own.text(), said.join(", "))).await
    });
    let server = A2AServer::new(recall, AgentCard::new("Recall", "", "1"));
    let (_server, client) = serve_on(SqlOptions::new(store.url(), "agent"), server).await;
    assert_eq!(run(&client, "hello").await.status.text(), "so far: hello, thinking, a note");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sqlite_file_is_private_and_has_one_process() {
    let folder = tempfile::Builder::new().prefix("天気 #1 ").tempdir().unwrap();
    let file = folder.path().join("tasks.db");
    std::fs::write(&file, "").unwrap();
    let url = format!("sqlite://{}", file.display());
    let (mut first, client) = spawn_on(&url, &[]).await;
    let task = run(&client, "task").await;
    for entry in folder.path().read_dir().unwrap().flatten() {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{entry:?}");
    }
    std::os::unix::fs::symlink(&file, folder.path().join("link.db")).unwrap();
    let by_link = format!("sqlite:{}?mode=rwc", folder.path().join("link.db").display());
    assert!(refusal(&by_link).await.contains("another process is using it"));

    first.signal("TERM").await;
    assert!(first.exit().await.success());
    let (_second, client) = spawn_on(&by_link, &[]).await;
    assert_eq!(client.get_task(&task.id).await.unwrap(), task);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_store_is_refused_with_its_cause_and_no_password() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("sqlite://{}", folder.path().join(name).display());
    std::fs::write(folder.path().join("notes.txt"), "Not a database. ".repeat(99)).unwrap();
    let _open = SqlStorage::open(path("open.db"), "agent").await.unwrap();
    let (closed_port, _reservation) = refusing_url();
    for (url, cause) in [
        ("mysql://me:hunter2@127.0.0.1/db".to_owned(), "sqlite:// or postgres://"),
        ("tasks.db".to_owned(), "sqlite:// or postgres://"),
        ("sqlite::memory:".to_owned(), "name the store's file"),
        ("sqlite://".to_owned(), "name the store's file"),
        (path("missing/tasks.db"), "No such file or directory"),
        (path("notes.txt"), "not a database"),
        (path("open.db"), "has it open for the agent"),
        ("postgres://me:hunter2@127.0.0.1:port/db".to_owned(), "invalid port"),
        ("postgres://127.0.0.1/db?sslpassword=hunter2".to_owned(), "\"sslpassword\""),
        ("postgres://127.0.0.1/db?channel_binding=require&sslmode=disable".to_owned(), "verified"),
        ("postgres://127.0.0.1/db?target_session_attrs=standby".to_owned(), "read-write"),
        ("postgres://127.0.0.1/db?gssencmode=require".to_owned(), "gssencmode"),
        ("postgres://127.0.0.1/db?connect_timeout=soon".to_owned(), "whole seconds"),
        ("postgres://127.0.0.1,127.0.0.1/db?port=1,2,3".to_owned(), "differ in length"),
        (closed_port.replace("http://", "postgresql://me:hunter2@"), "refused"),
    ] {
        let refusal = refusal(&url).await;
        assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{url}: {refusal}");
    }
    assert!(std::fs::read_to_string(folder.path().join("notes.txt")).unwrap().starts_with("Not a"));
}

#[cfg(feature = "postgres-tests")]
#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_start_together_make_one_schema() {
    let postgres = TestPostgres::start().await;
    let opening = (0..8).map(|_| SqlStorage::open(postgres.url(), "agent"));
    let _all = futures::future::try_join_all(opening).await.unwrap();
    assert_eq!(sql(&postgres.url(), "SELECT version FROM a2a_schema").await, 2);

    sql(&postgres.url(), "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0").await;
    assert!(refusal(&format!("{}?dbname=latin", postgres.url())).await.contains("UTF8"));
}
