//! Each limit on how much work there may be, at it and past it, on every binding.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use a2akit::prelude::*;
use a2akit::storage::{InMemoryStorage, Retention};
use a2akit::{BearerTokens, Broker, Limits, ServerHandle, TaskPushNotificationConfig};
use a2akit_tests::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

in_every_way!(
    running_and_queued_turns_are_limited,
    busy_webhooks_are_limited_for_each_caller_and_in_all,
    a_turn_that_outlasts_the_grace_at_shutdown_fails,
    an_anonymous_caller_lists_only_a_context,
);
in_every_http_way!(a_store_full_of_running_work_refuses_more);
on_every_broker!(a_full_store_refuses_work_over_mqtt);

/// The agent, and a client that does not try again after a refusal.
async fn limited(way: Way, limits: Limits) -> (ServerHandle, A2AClient) {
    impatient(way, scripted::server().limits(limits)).await
}

async fn impatient(way: Way, server: A2AServer) -> (ServerHandle, A2AClient) {
    let (server, _) = way.serve(server).await;
    let client = way.connect(way.builder().retries(0), &server).await;
    (server, client)
}

/// Sends a message without waiting for its turn to end.
async fn begin(client: &A2AClient, send: impl Into<SendMessageRequest>) -> Result<Id, A2AError> {
    let mut send = send.into();
    send.configuration.return_immediately = true;
    Ok(soon(client.send_message(send)).await?.task().unwrap().id.clone())
}

async fn running_and_queued_turns_are_limited(way: Way) {
    let limits = Limits { running_turns: 4, queued_turns: 2, ..Limits::default() };
    let (_server, client) = limited(way, limits).await;
    let held = begin(&client, "hold").await.unwrap();
    let queue = async || begin(&client, Message::user("later").task_id(&held)).await;
    for _ in 0..2 {
        queue().await.unwrap();
    }
    assert_refused(queue().await, "limit of 2 messages");
    begin(&client, "hold").await.unwrap();
    assert_refused(begin(&client, "hold").await, "limit of 4 turns (running_turns)");
    assert_eq!(client.cancel_task(&held).await.unwrap().state(), TaskState::Canceled);
}

async fn busy_webhooks_are_limited_for_each_caller_and_in_all(way: Way) {
    let limits = Limits { running_turns: 3, webhooks_per_caller: 2, ..Limits::default() };
    let tokens = BearerTokens::new([("one", "1"), ("two", "2")]);
    let server = scripted::server().limits(limits).authenticator(tokens);
    let (server, _) = way.serve(server.allow_webhook_host("127.0.0.1")).await;
    let (report, mut posts) = tokio::sync::mpsc::unbounded_channel();
    let failing = FakeAgent::start(move |post, _| {
        _ = report.send(post.uri.to_string());
        StatusCode::SERVICE_UNAVAILABLE.into_response()
    })
    .await;
    let caller = async |token| {
        let builder = way.builder().retries(0).bearer_token(way.scope(&server), token);
        way.connect(builder, &server).await
    };
    let send = async |client: &A2AClient, id: &str| {
        let config = TaskPushNotificationConfig::new(format!("{}/{id}", failing.url()));
        let config = TaskPushNotificationConfig { id: id.into(), ..config };
        client.send_message(SendMessageRequest::new("task").webhook(config)).await
    };
    let mut make_busy = async |client: &A2AClient, id: &str| {
        let reply = send(client, id).await.unwrap();
        while soon(posts.recv()).await.unwrap() != format!("/{id}") {}
        reply.task().unwrap().id.clone()
    };
    let (one, two) = (caller("1").await, caller("2").await);
    let first = make_busy(&one, "a").await;
    make_busy(&one, "b").await;
    assert_refused(send(&one, "c").await, "limit of 2 busy webhooks (webhooks_per_caller)");
    make_busy(&two, "d").await;
    assert_refused(send(&two, "e").await, "limit of 3 busy webhooks (running_turns)");

    one.delete_push_config(&first, "a").await.unwrap();
    // The delivery's place is free once it has stopped.
    soon(async { while send(&one, "c").await.is_err() {} }).await;
}

async fn a_turn_that_outlasts_the_grace_at_shutdown_fails(way: Way) {
    let limits = Limits { shutdown_grace: Duration::from_millis(50), ..Limits::default() };
    let (server, client) = limited(way, limits).await;
    let mut events = client.stream("hold").await.unwrap();
    tokio::join!(soon(server.shutdown()), chunks(&mut events)).1.unwrap();
    let task = events.into_task().unwrap();
    assert_eq!((task.state(), task.text().contains("shut down")), (TaskState::Failed, true));
}

async fn an_anonymous_caller_lists_only_a_context(way: Way) {
    let (_server, client) = way.scripted().await;
    client.ask(Message::user("task").context_id("c")).await.unwrap();
    let all = client.list_tasks(ListTasksRequest::default()).await;
    if way.is_old() {
        return assert_eq!(all.unwrap_err().kind(), ErrorKind::UnsupportedOperation);
    }
    assert_refused(all, "anonymous caller");
    assert_eq!(client.list_tasks(ListTasksRequest::in_context("c")).await.unwrap().tasks.len(), 1);
}

async fn a_store_full_of_running_work_refuses_more(way: Way) {
    let store = InMemoryStorage::new(Retention { max_bytes: 50_000, ..Retention::default() });
    let (_server, client) = impatient(way, scripted::server().storage(Arc::new(store))).await;
    let mut events = client.stream(format!("{:60000}", "hold")).await.unwrap();
    events.try_next().await.unwrap();
    assert_refused(client.ask("task").await, "limit of 50000 bytes (max_bytes)");
    client.cancel_task(&events.task().unwrap().id).await.unwrap();
    assert_eq!(client.ask("task").await.unwrap().text(), "ok");
}

async fn a_full_store_refuses_work_over_mqtt(broker: TestBroker) {
    Way::over(broker, a_store_full_of_running_work_refuses_more).await;
}

#[tokio::test]
async fn the_brokers_packet_limit_holds_from_the_first_packet() {
    let builder = Broker::builder("127.0.0.1:0").max_packet_size(NonZeroU32::new(100).unwrap());
    let broker = builder.start().await.unwrap();
    for (size, is_taken) in [(100, true), (101, false)] {
        // A CONNECT of MQTT 5, whose client id fills it to this size after its fixed header.
        let head = [0x10, size, 0, 4, b'M', b'Q', b'T', b'T', 5, 2, 0, 60, 0, 0, size - 13];
        let mut socket = TcpStream::connect(broker.local_addr()).await.unwrap();
        socket.write_all(&[&head[..], &vec![b'c'; usize::from(size) - 13]].concat()).await.unwrap();
        let mut answer = [0; 4];
        _ = soon(socket.read_exact(&mut answer)).await;
        assert_eq!(matches!(answer, [0x20, _, _, 0]), is_taken, "{answer:?}");
    }
}
