//! A store that cannot be written for a while.

use tokio::process::Command;

use crate::support::*;

/// A limit on the size of files stands for the disk, as it can be lifted with no privilege.
async fn spawn_with_room(bytes: usize, store: &TestStore) -> (AgentProcess, A2AClient) {
    let mut command = Command::new("sh");
    let limited = format!("trap '' XFSZ; exec prlimit --fsize={bytes}: \"$@\"");
    command.args(["-c", &limited, "sh", AGENT, "--port=0", "--lease=1s", "--open-task-list"]);
    command.args(["--store", &store.url()]);
    let mut process = AgentProcess::run(command);
    let client = plain_client(&process.url().await).await;
    (process, client)
}

async fn make_room(process: &AgentProcess) {
    let mut command = Command::new("prlimit");
    command.args([&format!("--pid={}", process.id()), "--fsize=unlimited:"]);
    assert!(command.status().await.unwrap().success());
}

#[track_caller]
fn assert_the_store_refused(refusal: A2AError) {
    assert!(
        refusal.kind() == ErrorKind::Unavailable && refusal.message().contains("store"),
        "{refusal}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_refuses_new_work_and_holds_running_work_until_there_is_room() {
    let store = TestStore::sqlite();
    let (mut process, client) = spawn_with_room(1_000_000, &store).await;
    let earlier = run(&client, "ask").await;
    let mut stream = client.stream("stream 10000").await.unwrap();
    process.logged("the store cannot be written").await;
    until_readiness_is(503, &client).await;

    assert_the_store_refused(client.ask("task").await.unwrap_err());
    assert_the_store_refused(client.ask(answer(&earlier, "yes")).await.unwrap_err());
    assert_eq!(client.get_task(&earlier.id).await.unwrap(), earlier);

    make_room(&process).await;
    assert_eq!(chunks(&mut stream).await.unwrap(), counted(10_000));
    assert_eq!(run(&client, answer(&earlier, "yes")).await.text(), "yes");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_starts_and_reads_on_a_full_disk() {
    let store = TestStore::sqlite();
    for signal in ["TERM", "KILL"] {
        let (mut process, client) = spawn_on(&store.url(), &["--shutdown-grace", "0s"]).await;
        let (ended, running) = (run(&client, "task").await, begin(&client, "hold").await);
        process.signal(signal).await;
        process.exit().await;

        let (process, client) = spawn_with_room(0, &store).await;
        assert_eq!(client.get_task(&ended.id).await.unwrap(), ended);
        assert!(client.list_tasks(ListTasksRequest::default()).await.unwrap().tasks.len() >= 2);
        assert_the_store_refused(client.ask("task").await.unwrap_err());

        make_room(&process).await;
        until_readiness_is(200, &client).await;
        once_it_is(Failed, &client, &running.id).await;
        assert_eq!(run(&client, "task").await.text(), "ok");
        process.stop().await;
    }
}

async fn until_readiness_is(status: u16, client: &A2AClient) {
    eventually(async || (raw(client).probe("/readyz").await == status).then_some(())).await;
}

#[cfg(feature = "postgres-tests")]
#[tokio::test(flavor = "multi_thread")]
async fn a_running_task_rides_out_a_restart_of_the_database() {
    let mut postgres = TestPostgres::start().await;
    let patient = SqlOptions::new(postgres.url(), "agent").lease(Duration::from_secs(120));
    let (_server, client) = serve_on(patient, agent()).await;
    let mut stream = client.stream("stream 500 2").await.unwrap();
    let task_id = soon(stream.try_next()).await.unwrap().unwrap().task_id().unwrap().clone();
    postgres.stop(Shutdown::Immediate).await;
    until_readiness_is(503, &client).await;
    for refusal in
        [client.ask("task").await.unwrap_err(), client.get_task(&task_id).await.unwrap_err()]
    {
        assert_eq!(refusal.kind(), ErrorKind::Unavailable, "{refusal}");
    }
    assert_eq!(raw(&client).probe("/healthz").await, 200);
    postgres.start_again().await;
    until_readiness_is(200, &client).await;
    assert_eq!(chunks(&mut stream).await.unwrap(), counted(500));
    assert_eq!(output(&client.get_task(&task_id).await.unwrap()), counted(500));
    assert_eq!(client.list_tasks(ListTasksRequest::default()).await.unwrap().total_size, 1);
}

#[cfg(feature = "postgres-tests")]
#[tokio::test(flavor = "multi_thread")]
async fn an_outage_longer_than_the_lease_fails_no_task_of_any_replica() {
    const LEASE: Duration = Duration::from_secs(3);
    let mut postgres = TestPostgres::start().await;
    let options = || SqlOptions::new(postgres.url(), "agent").lease(LEASE);
    let replicas = [serve_on(options(), agent()).await, serve_on(options(), agent()).await];
    let mut running = Vec::new();
    for (_, client) in &replicas {
        running.push((begin(client, "hold").await, client.stream("stream 1000 2").await.unwrap()));
    }
    postgres.stop(Shutdown::Fast).await;
    let client = &replicas[0].1;
    until_readiness_is(503, client).await;
    let refusal = send_with_key(client, "key", "task").await;
    assert_eq!(refusal["error"]["data"][0]["reason"], "UNAVAILABLE");
    tokio::time::sleep(LEASE * 2).await;

    postgres.start_again().await;
    for (_, stream) in &mut running {
        assert_eq!(chunks(stream).await.unwrap(), counted(1000));
    }
    for (held, _) in running {
        assert_eq!(client.cancel_task(&held.id).await.unwrap().state(), Canceled);
    }
    let retried = send_with_key(client, "key", "task").await;
    assert_eq!(retried["result"]["task"]["status"]["state"], "TASK_STATE_COMPLETED");
}

#[cfg(feature = "postgres-tests")]
#[tokio::test(flavor = "multi_thread")]
async fn a_commit_whose_answer_is_lost_is_stored_once() {
    use a2akit::storage::{Commit, Coordinator, KeyClaim, Storage, StorageKey};

    let postgres = TestPostgres::start().await;
    let direct = SqlStorage::open(postgres.url(), "agent").await.unwrap();
    let address = postgres.url().split(['@', '/']).nth(3).unwrap().to_owned();
    let cut = |connection: usize| Cut::After(1500 + connection as u64 * 37 % 400);
    let proxy = Proxy::start(address.parse().unwrap(), cut).await;
    let url = postgres.url().replace(&address, &proxy.url().replace("http://", ""));
    let storage = SqlStorage::open(url, "agent").await.unwrap();

    let key = StorageKey::new(&Id::default(), &"c".into());
    let said: Vec<_> =
        (0..100).map(|index| std::sync::Arc::new(Message::user(index.to_string()))).collect();
    for message in &said {
        let mut commit = Commit::new(key.clone(), key.clone());
        commit.messages = vec![message.clone()];
        storage.commit(commit).await.unwrap();
        let (key, request) = (StorageKey::new(key.owner(), &message.message_id), "a".into());
        let claim =
            eventually(async || storage.claim_key(&key, &request, Duration::MAX).await.ok()).await;
        assert!(matches!(claim, KeyClaim::Granted { .. }), "{claim:?}");
    }
    assert!(proxy.connections() > 10);
    assert_eq!(direct.messages(&key, 999).await.unwrap(), said);
}
