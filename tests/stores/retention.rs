use crate::support::*;

on_every_database!(only_what_has_a_retention_expires);

async fn is_gone(client: &A2AClient, task: &Task) -> Option<()> {
    client.get_task(&task.id).await.err().map(|error| assert_eq!(error.code(), -32001))
}

async fn only_what_has_a_retention_expires(store: TestStore) {
    let (options, moment) = (|name| SqlOptions::new(store.url(), name), Duration::from_secs(1));
    let (_other, other) = serve_on(options("keeps all"), agent()).await;
    let kept = run(&other, "task").await;
    let (server, client) = serve_on(options("agent").keep_ended(moment), agent()).await;
    let (waiting, running) = (run(&client, "ask").await, begin(&client, "hold").await);
    client.ask("echo").await.unwrap();
    let ended = run(&client, "stream 3").await;
    eventually(async || is_gone(&client, &ended).await).await;
    assert_eq!(client.list_tasks(ListTasksRequest::default()).await.unwrap().total_size, 2);
    // One for each task that is left, and the waiting one's question.
    eventually(async || (sql(&store.url(), "SELECT 1 FROM a2a_messages").await == 4).then_some(()))
        .await;
    assert_eq!(client.get_task(&waiting.id).await.unwrap(), waiting);
    client.cancel_task(&running.id).await.unwrap();
    server.shutdown().await;

    let brief = options("agent").keep_ended(moment).keep_waiting(8 * moment);
    let (_server, client) = serve_on(brief, agent()).await;
    let mut subscription = client.subscribe(run(&client, "ask").await.id).await.unwrap();
    assert_eq!(chunks(&mut subscription).await.unwrap_err().kind(), ErrorKind::TaskNotFound);
    for table in ["tasks", "journal", "messages"] {
        let rows = format!("SELECT 1 FROM a2a_{table}");
        eventually(async || (sql(&store.url(), &rows).await == 1).then_some(())).await;
    }
    assert_eq!(client.list_tasks(ListTasksRequest::default()).await.unwrap().total_size, 0);
    assert_eq!(other.get_task(&kept.id).await.unwrap(), kept);
}

#[tokio::test(flavor = "multi_thread")]
async fn expiry_shrinks_a_sqlite_file() {
    let store = TestStore::sqlite();
    let TestStore::Sqlite(folder) = &store else { unreachable!() };
    let size = || -> u64 {
        let files = folder.path().read_dir().unwrap().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
    };
    let (server, client) = serve_on(SqlOptions::new(store.url(), "agent"), agent()).await;
    for _ in 0..4 {
        run(&client, format!("task {}", "x".repeat(1 << 20))).await;
    }
    server.shutdown().await;
    assert!((4 << 20..5 << 20).contains(&size()), "{}", size());

    let brief = SqlOptions::new(store.url(), "agent").keep_ended(Duration::from_secs(1));
    let _running = serve_on(brief, agent()).await;
    eventually(async || (size() < 1 << 20).then_some(())).await;
}
