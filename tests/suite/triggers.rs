//! Tasks that MQTT messages and schedules start.

use std::time::Duration;

use a2akit::storage::SqlStorage;
use a2akit::{Broker, Caller, Rate, Schedule, Subscription, prelude::*};
use a2akit_tests::{TestStore, soon, start};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::{AsyncClient, MqttOptions};
use tokio::sync::mpsc;

const ADDRESS: &str = "org/unit/returns";

/// An agent that reports the caller, the topic and the text of each task that it starts.
fn reporter(reports: &mpsc::UnboundedSender<String>) -> A2AServer {
    let reports = reports.clone();
    let workflow = workflow_fn(move |flow| {
        let reports = reports.clone();
        async move {
            let (caller, topic) = (flow.caller().name(), flow.topic());
            let report = format!("{} {} {}", caller.unwrap(), topic.unwrap_or("-"), flow.text());
            flow.step("report", |_| async { Ok(reports.send(report.clone())?) }).await
        }
    });
    A2AServer::new(workflow, card())
}

fn card() -> AgentCard {
    AgentCard::new("Returns", "Takes returns", "1").skill(AgentSkill::new("r", "R", "Returns"))
}

fn publisher(broker: &Broker) -> AsyncClient {
    let options = MqttOptions::new("shop", "127.0.0.1", broker.local_addr().port());
    let (client, mut connection) = AsyncClient::new(options, 64);
    tokio::spawn(async move { while connection.poll().await.is_ok() {} });
    client
}

#[tokio::test]
async fn each_new_message_starts_one_task_among_the_replicas_and_a_retained_one_none() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let shop = publisher(&broker);
    let mut watcher = Subscription::start(broker.url(), "shop/#").await.unwrap();
    shop.publish("shop/0/returns", QoS::AtLeastOnce, true, "old").await.unwrap();
    soon(watcher.next()).await;

    let (reports, mut received) = mpsc::unbounded_channel();
    let replica = || reporter(&reports).registry(broker.url(), ADDRESS);
    let first = start(replica().on_topic("shop/+/returns", "returns")).await;
    let second = start(replica().on_topic("shop/+/returns", "returns")).await;
    let mut expected = Vec::new();
    for number in 0..20 {
        let topic = format!("shop/{number}/returns");
        expected.push(format!("returns {topic} 返品"));
        shop.publish(topic, QoS::AtLeastOnce, false, "返品").await.unwrap();
    }
    expected.push("returns shop/empty/returns ".into());
    shop.publish("shop/empty/returns", QoS::AtLeastOnce, false, "").await.unwrap();
    expected.push("returns shop/binary/returns ".into());
    shop.publish("shop/binary/returns", QoS::AtLeastOnce, false, vec![255]).await.unwrap();

    let mut started = Vec::new();
    while started.len() < expected.len() {
        started.push(soon(received.recv()).await.unwrap());
    }
    tokio::join!(first.shutdown(), second.shutdown());
    assert!(received.try_recv().is_err());
    started.sort();
    expected.sort();
    assert_eq!(started, expected);
}

#[tokio::test]
async fn a_flood_is_cut_to_the_rate() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let (reports, mut received) = mpsc::unbounded_channel();
    let server = reporter(&reports).registry(broker.url(), ADDRESS);
    let server = server.on_topic("flood", "sensors").on_topic("end", "shop");
    let server = start(server.trigger_rate(Rate::per_hour(5))).await;
    let shop = publisher(&broker);
    for _ in 0..500 {
        shop.publish("flood", QoS::AtLeastOnce, false, "x").await.unwrap();
    }
    shop.publish("end", QoS::AtLeastOnce, false, "x").await.unwrap();
    for _ in 0..6 {
        soon(received.recv()).await;
    }
    let sensors = server.local().as_caller(Caller::new("sensors"));
    server.shutdown().await;
    assert_eq!(sensors.list_tasks(Default::default()).await.unwrap().tasks.len(), 5);
}

#[tokio::test]
async fn an_agent_publishes_on_its_event_topic_only_when_its_author_says() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let mut events = Subscription::start(broker.url(), "$a2a/v1/event/#").await.unwrap();
    let announcer = executor_fn(|context, events| async move {
        if context.text() != "quiet" {
            context.publish_event(context.text().to_owned()).await?;
        }
        events.send_message("ok").await
    });
    let server = start(A2AServer::new(announcer, card()).registry(broker.url(), ADDRESS)).await;
    server.local().ask("quiet").await.unwrap();
    server.local().ask("news").await.unwrap();
    let event = soon(events.next()).await;
    assert_eq!((event.topic, event.payload), (format!("$a2a/v1/event/{ADDRESS}"), "news".into()));
}

#[tokio::test]
async fn a_trigger_that_cannot_work_is_refused_at_the_start() {
    let (reports, _) = mpsc::unbounded_channel();
    let never = Schedule::cron("whenever");
    for (server, problem) in [
        (reporter(&reports).on_topic("a/b", "shop"), "needs a registry"),
        (reporter(&reports).on_schedule(never, "clock", "tick"), "not a cron pattern"),
    ] {
        a2akit_tests::assert_refused(server.start("127.0.0.1:0").await, problem);
    }
}

/// Each start makes up for the latest time, which the start before it may have had.
async fn each_scheduled_time_starts_one_task_through_restarts(store: TestStore) {
    let (reports, mut received) = mpsc::unbounded_channel();
    let serve = async || {
        let storage = SqlStorage::open(store.url(), "returns").await.unwrap();
        let server = reporter(&reports).storage(storage);
        start(server.on_schedule(Schedule::every(Duration::from_secs(1)), "clock", "tick")).await
    };
    let mut times = Vec::new();
    for _ in 0..2 {
        let mut replicas = vec![serve().await];
        if matches!(store, TestStore::Postgres(_)) {
            replicas.push(serve().await);
        }
        for _ in 0..2 {
            assert_eq!(soon(received.recv()).await.unwrap(), "clock - tick");
        }
        let clock = replicas[0].local().as_caller(Caller::new("clock"));
        let tasks = clock.list_tasks(Default::default()).await.unwrap().tasks;
        let time = |task: &Task| task.history[0].metadata["a2akit.scheduledAt"].to_string();
        times = tasks.iter().map(time).collect();
        futures::future::join_all(replicas.into_iter().map(|it| it.shutdown())).await;
    }
    let count = times.len();
    times.sort();
    times.dedup();
    assert!(count >= 4 && times.len() == count, "{count} tasks for {times:?}");
}

a2akit_tests::on_every_database!(each_scheduled_time_starts_one_task_through_restarts);
