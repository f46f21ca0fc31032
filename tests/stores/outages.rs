//! A store that cannot be written for a while.

use tokio::process::Command;

use crate::support::*;

/// What a stream shows before its error. It is read raw, as a client would mend it.
async fn until_it_fails(client: &A2AClient, text: &str) -> Task {
    let send = envelope("SendStreamingMessage", user_message(text));
    let (_, mut replies) = soon(Raw::replies(raw(client).post(send))).await;
    assert_eq!(replies.pop().unwrap()["error"]["data"][0]["reason"], "UNAVAILABLE");
    let mut shown = Task::default();
    for mut reply in replies {
        shown.apply(serde_json::from_value(reply["result"].take()).unwrap());
    }
    shown
}

async fn assert_it_failed_with_all_that_was_shown(client: &A2AClient, shown: &Task) {
    let stored = output(&once_it_is(Failed, client, &shown.id).await);
    assert!(stored.starts_with(&output(shown)));
    assert_eq!(stored, counted(stored.len()));
}

/// A limit on the size of files stands for the disk, as it can be lifted with no privilege.
#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_refuses_work_until_there_is_room() {
    let (store, mut command) = (TestStore::sqlite(), Command::new("sh"));
    let limited = "trap '' XFSZ; exec prlimit --fsize=1000000: \"$@\"";
    command.args(["-c", limited, "sh", AGENT, "--port=0", "--lease=1s", "--store", &store.url()]);
    let mut process = AgentProcess::run(command);
    let client = plain_client(&process.url().await).await;
    let earlier = run(&client, "ask").await;
    let shown = until_it_fails(&client, "stream 1000000").await;

    let large = "x".repeat(2_000_000);
    for message in [Message::user(format!("echo {large}")), answer(&earlier, &large)] {
        let refusal = client.ask(message).await.unwrap_err();
        assert!(
            refusal.kind() == ErrorKind::Unavailable && refusal.message().contains("store"),
            "{refusal}"
        );
    }
    assert_eq!(client.get_task(&earlier.id).await.unwrap(), earlier);

    let lifted = Command::new("prlimit")
        .arg(format!("--pid={}", process.id()))
        .arg("--fsize=unlimited:")
        .status()
        .await;
    assert!(lifted.unwrap().success());
    assert_it_failed_with_all_that_was_shown(&client, &shown).await;
    assert_eq!(run(&client, answer(&earlier, &large)).await.text(), large);
}

#[cfg(feature = "postgres-tests")]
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
    for refusal in
        [client.ask("task").await.unwrap_err(), client.get_task(&task_id).await.unwrap_err()]
    {
        assert_eq!(refusal.kind(), ErrorKind::Unavailable, "{refusal}");
    }
    until_readiness_is(503, &client).await;
    assert_eq!(raw(&client).probe("/healthz").await, 200);
    postgres.start_again().await;
    until_readiness_is(200, &client).await;
    assert_eq!(chunks(&mut stream).await.unwrap(), counted(500));
    assert_eq!(output(&client.get_task(&task_id).await.unwrap()), counted(500));
    assert_eq!(client.list_tasks(ListTasksRequest::default()).await.unwrap().total_size, 1);
}

#[cfg(feature = "postgres-tests")]
#[tokio::test(flavor = "multi_thread")]
async fn a_long_outage_fails_running_tasks_and_the_server_goes_on() {
    let mut postgres = TestPostgres::start().await;
    let hasty = SqlOptions::new(postgres.url(), "agent").lease(Duration::from_secs(3));
    let (_server, client) = serve_on(hasty, agent()).await;
    let waiting = run(&client, "ask").await;
    let outage = async {
        let has_chunks = "SELECT 1 FROM a2a_events WHERE last_version > 20";
        eventually(async || (sql(&postgres.url(), has_chunks).await > 0).then_some(())).await;
        postgres.stop(Shutdown::Fast).await;
    };
    let (shown, ()) = tokio::join!(until_it_fails(&client, "stream 100000 2"), outage);
    let refusal = send_with_key(&client, "key", "task").await;
    assert_eq!(refusal["error"]["data"][0]["reason"], "UNAVAILABLE");

    postgres.start_again().await;
    assert_it_failed_with_all_that_was_shown(&client, &shown).await;
    assert_eq!(run(&client, answer(&waiting, "yes")).await.text(), "yes");
    let retried = send_with_key(&client, "key", "task").await;
    assert_eq!(retried["result"]["task"]["status"]["state"], "TASK_STATE_COMPLETED");
}
