//! Several servers on one PostgreSQL.

use std::sync::Arc;

use a2akit::{AgentStatus, CancelTaskRequest, WebhookReceiver};
use tokio::sync::{Semaphore, mpsc};

use crate::support::*;

struct Replicas<const N: usize> {
    clients: [A2AClient; N],
    servers: Vec<ServerHandle>,
    postgres: TestPostgres,
}

async fn replicas<const N: usize>(server: impl Fn() -> A2AServer) -> Replicas<N> {
    let (postgres, mut started) = (TestPostgres::start().await, Vec::new());
    for _ in 0..N {
        started.push(serve_on(SqlOptions::new(postgres.url(), "agent"), server()).await);
    }
    let (servers, clients): (_, Vec<_>) = started.into_iter().unzip();
    Replicas { clients: clients.try_into().unwrap(), servers, postgres }
}

async fn nothing_is_held(postgres: &TestPostgres) {
    let held = "SELECT 1 FROM a2a_leases UNION ALL SELECT 1 FROM a2a_queue";
    eventually(async || (sql(&postgres.url(), held).await == 0).then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_replica_follows_continues_and_lists_any_task() {
    let Replicas { clients: [one, two, three], postgres, .. } = &replicas(agent).await;
    let streaming = begin(one, "stream 3000 1").await;
    let waiting = run(one, "ask").await;
    let follow = async |client: &A2AClient, task: &Task| client.subscribe(&task.id).await.unwrap();
    let subscriptions = [
        follow(two, &streaming).await,
        follow(one, &waiting).await,
        follow(two, &waiting).await,
        follow(three, &waiting).await,
    ];
    assert_eq!(run(two, answer(&waiting, "Nara")).await.text(), "Nara");
    for mut subscription in subscriptions {
        let mut task = Task::default();
        while let Some(event) = soon(subscription.try_next()).await.unwrap() {
            task.apply(event);
        }
        let stored = three.get_task(&task.id).await.unwrap();
        assert_eq!((task.state(), &task.artifacts), (Completed, &stored.artifacts));
    }
    assert_eq!(
        three.list_tasks(ListTasksRequest::default().status(Completed)).await.unwrap().total_size,
        2
    );
    nothing_is_held(postgres).await;
}

/// Each turn reports its text, waits for a permit, and asks for more. A cancel reports its reason.
#[derive(Clone)]
struct Gated(mpsc::UnboundedSender<String>, Arc<Semaphore>);

#[async_trait]
impl AgentExecutor for Gated {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        events.status(Working).await?;
        self.0.send(context.text().to_owned())?;
        self.1.acquire().await?.forget();
        events.artifact("turn", context.text()).await?;
        events.auth_required("More?").await
    }

    async fn cancel(&self, context: RequestContext, _: SessionEventProcessor) -> Result<()> {
        Ok(self.0.send(json!(context.metadata().get("why")).to_string())?)
    }
}

async fn gated() -> (Replicas<3>, mpsc::UnboundedReceiver<String>, Arc<Semaphore>) {
    let ((report, reports), permits) = (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
    let (executor, card) = (Gated(report, permits.clone()), AgentCard::new("Gated", "", "1"));
    let server = || A2AServer::new(executor.clone(), card.clone()).allow_webhook_host("127.0.0.1");
    (replicas(server).await, reports, permits)
}

#[tokio::test(flavor = "multi_thread")]
async fn turns_run_one_at_a_time_in_the_order_of_arrival() {
    let (replicas, mut begun, permits) = gated().await;
    let task = begin(&replicas.clients[0], "first").await;
    assert_eq!(soon(begun.recv()).await.unwrap(), "first");
    let mut elsewhere = replicas.clients[2].subscribe(&task.id).await.unwrap();
    let later = [(1, "second"), (0, "third"), (2, "fourth"), (1, "fifth")];
    for (replica, text) in later {
        assert_eq!(begin(&replicas.clients[replica], answer(&task, text)).await.state(), Working);
    }
    for (_, text) in later {
        assert!(begun.is_empty());
        permits.add_permits(1);
        assert_eq!(soon(begun.recv()).await.unwrap(), text);
    }
    permits.add_permits(1);
    // It ends at one of the pauses, though the next turn may hide some from another replica.
    let heard = chunks(&mut elsewhere).await.unwrap();
    nothing_is_held(&replicas.postgres).await;
    let all = output(&replicas.clients[1].get_task(&task.id).await.unwrap());
    assert_eq!(all, ["first", "second", "third", "fourth", "fifth"]);
    assert!(!heard.is_empty() && all.starts_with(&heard));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_and_a_webhook_reach_the_replica_that_runs_the_task() {
    let (Replicas { clients: [one, two, three], postgres, .. }, reports, _) = &mut gated().await;
    let task = begin(one, "work").await;
    assert_eq!(soon(reports.recv()).await.unwrap(), "work");
    let (mut posts, webhook) = WebhookReceiver::listen("127.0.0.1:0").await.unwrap();
    let kept = two.create_push_config(webhook.clone().task_id(&task.id)).await.unwrap();
    let removed = two.create_push_config(webhook.token("other").task_id(&task.id)).await.unwrap();
    three.delete_push_config(&task.id, &removed.id).await.unwrap();
    assert_eq!(one.list_push_configs(&task.id).await.unwrap().configs, [kept]);

    let metadata = [("why".to_owned(), json!(7))].into_iter().collect();
    let cancel = CancelTaskRequest { metadata, ..(&task.id).into() };
    assert_eq!(three.cancel_task(cancel).await.unwrap().state(), Canceled);
    assert_eq!(soon(reports.recv()).await.unwrap(), "7");
    posted_until(Canceled, &mut posts, task.clone()).await;
    assert_eq!(two.cancel_task(&task.id).await.unwrap_err().code(), -32002);
    nothing_is_held(postgres).await;
    assert!(reports.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_webhook_does_not_keep_a_task_from_another_replica() {
    let Replicas { clients: [one, two], .. } = &replicas(agent).await;
    let (dead, _reservation) = refusing_url();
    let waiting =
        run(one, SendMessageRequest::new("ask").webhook(TaskPushNotificationConfig::new(dead)))
            .await;
    assert_eq!(run(two, answer(&waiting, "yes")).await.text(), "yes");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_key_runs_once_over_all_replicas() {
    let Replicas { clients, .. } = &replicas::<3>(agent).await;
    for text in ["sleep 300", "echo", "silent"] {
        let replies =
            futures::future::join_all(clients.iter().map(|it| send_with_key(it, text, text))).await;
        assert!(replies.iter().all(|reply| *reply == replies[0]), "{replies:#?}");
    }
    assert_eq!(clients[0].list_tasks(ListTasksRequest::default()).await.unwrap().total_size, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_was_paused_cannot_write() {
    let Replicas { clients: [other], postgres, .. } = &replicas(agent).await;
    let (mut paused, client) =
        spawn_on(&postgres.url(), &["--store-name", "agent", "--lease", "3s"]).await;
    let task = begin(&client, "stream 100000 1").await;
    let mut subscription = other.subscribe(&task.id).await.unwrap();
    paused.signal("STOP").await;
    chunks(&mut subscription).await.unwrap();
    let failed = other.get_task(&task.id).await.unwrap();
    assert_eq!(failed.state(), Failed);

    paused.signal("CONT").await;
    paused.logged("could not be stored").await;
    eventually(async || client.ask("task").await.ok()).await;
    assert_eq!(client.get_task(&task.id).await.unwrap(), failed);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_last_replica_to_stop_clears_the_card() {
    let broker = TestBroker::start(BrokerKind::Embedded).await;
    let Replicas { mut servers, postgres: _postgres, .. } =
        replicas::<3>(|| agent().registry(broker.url(), "org/unit/agent")).await;
    let directory = Directory::connect(broker.url()).await.unwrap();
    let state = |server: &ServerHandle| server.registration().unwrap().state();
    let status = || directory.get(&"org/unit/agent".parse().unwrap()).map(|entry| entry.status);
    loop {
        let is_settled = |it: &ServerHandle| state(it) != a2akit::RegistrationState::Connecting;
        let holder = || servers.iter().position(|server| state(server).is_registered());
        let holder = eventually(async || holder().filter(|_| servers.iter().all(is_settled))).await;
        eventually(async || (status() == Some(AgentStatus::Online)).then_some(())).await;
        let client = A2AClient::builder()
            .binding(a2akit::protocol::MQTT)
            .discover(&directory, Query::agent("agent"))
            .await;
        assert_eq!(run(&client.unwrap(), "task").await.text(), "ok");
        servers.remove(holder).shutdown().await;
        if servers.is_empty() {
            break;
        }
        assert!(status().is_some());
    }
    eventually(async || status().is_none().then_some(())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_gets_each_event_once_as_its_task_moves_between_replicas() {
    let (replicas, _begun, permits) = gated().await;
    permits.add_permits(12);
    let (mut posts, webhook) = WebhookReceiver::listen("127.0.0.1:0").await.unwrap();
    let task = run(&replicas.clients[0], SendMessageRequest::new("0 ").webhook(webhook)).await;
    for turn in 1..12 {
        run(&replicas.clients[turn % 3], answer(&task, &format!("{turn} "))).await;
    }
    replicas.clients[1].cancel_task(&task.id).await.unwrap();
    let mut told = Vec::new();
    loop {
        match soon(posts.next()).await.unwrap() {
            Event::ArtifactUpdate(update) => told.push(update.artifact.text().into_owned()),
            event if event.state() == Some(Canceled) => break,
            _ => {}
        }
    }
    assert_eq!(told, counted(12));
}

/// Applies what is posted, until the task has this state.
async fn posted_until(state: TaskState, posts: &mut WebhookReceiver, mut task: Task) -> Task {
    while task.state() != state {
        task.apply(soon(posts.next()).await.unwrap());
    }
    task
}
