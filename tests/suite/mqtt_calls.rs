//! Calls through a broker, when things are slow, large or broken.

mod deploys;
mod faults;

use std::time::Duration;

use a2akit::calls::CallTimeouts;
use a2akit::prelude::*;
use a2akit::protocol::{JSON_RPC, MQTT};
use a2akit::{BearerTokens, ClientBuilder, Limits, ServerHandle};
use a2akit_tests::*;

on_every_broker!(
    an_agent_with_no_port_finishes_its_calls_at_shutdown,
    the_client_prefers_http_and_turns_to_the_broker_when_it_cannot_connect,
    an_agent_that_is_not_there_gives_way_to_the_next,
    a_restart_of_the_broker_loses_and_repeats_no_chunk,
    a_connection_to_the_broker_that_is_cut_loses_and_repeats_no_chunk,
    a_task_outlasts_every_time_out_and_runs_once,
    a_queued_message_does_not_get_the_question_of_the_turn_before_it,
    credentials_go_only_through_a_broker_that_is_trusted,
    a_reply_that_the_broker_would_not_take_is_an_error_and_costs_no_connection,
    a_header_arrives_whole_or_is_an_error,
    an_agent_has_twice_as_many_calls_open_as_it_runs_turns,
);

async fn portless(server: A2AServer, broker: &TestBroker) -> ServerHandle {
    server.registry(broker.url(), "org/unit/agent").start_without_http().await.unwrap()
}

async fn found(builder: ClientBuilder, broker_url: String) -> Result<A2AClient, A2AError> {
    builder.discover(&Directory::connect(broker_url).await?, Query::all()).await
}

async fn an_agent_with_no_port_finishes_its_calls_at_shutdown(broker: TestBroker) {
    let server = portless(scripted::server(), &broker).await;
    assert_eq!(
        server.card().supported_interfaces,
        [a2akit::AgentInterface::new(broker.url(), MQTT)]
    );
    let client = found(A2AClient::builder(), broker.url()).await.unwrap();
    let mut events = client.stream("stream 20 20").await.unwrap();
    server.shutdown().await;
    assert_eq!(chunks(&mut events).await.unwrap(), counted(20));
    assert!(Directory::connect(broker.url()).await.unwrap().list(&Query::all()).is_empty());
    assert!(
        scripted::server()
            .start_without_http()
            .await
            .unwrap_err()
            .message()
            .contains("needs a registry")
    );
}

async fn the_client_prefers_http_and_turns_to_the_broker_when_it_cannot_connect(
    broker: TestBroker,
) {
    let (behind_nat, _socket) = refusing_url();
    let _server =
        start(scripted::server().public_url(behind_nat).registry(broker.url(), "org/unit/agent"))
            .await;
    let client = found(A2AClient::builder(), broker.url()).await.unwrap();
    assert_eq!(client.interface().protocol_binding, JSON_RPC);
    assert_eq!(
        (&*client.ask("task").await.unwrap().text(), &*client.interface().protocol_binding),
        ("ok", MQTT)
    );
}

async fn an_agent_that_is_not_there_gives_way_to_the_next(broker: TestBroker) {
    let options =
        a2akit::RegistrationOptions::new(broker.url(), "org/unit/absent".parse().unwrap());
    let card = AgentCard::new("Absent", "", "1")
        .interface(a2akit::AgentInterface::new(broker.url(), MQTT));
    let _absent = a2akit::Registration::start(options, move |_| card.clone()).await.unwrap();
    let _present = portless(scripted::server(), &broker).await;
    let client = found(A2AClient::builder(), broker.url()).await.unwrap();
    assert_eq!(client.card().name, "Absent");
    assert_eq!(client.ask("task").await.unwrap().text(), "ok");
}

async fn a_restart_of_the_broker_loses_and_repeats_no_chunk(mut broker: TestBroker) {
    let _server = portless(scripted::server(), &broker).await;
    let client = found(A2AClient::builder().resume_timeout(Duration::from_secs(100)), broker.url())
        .await
        .unwrap();
    let mut events = client.stream("stream 1200 5").await.unwrap();
    let early: Vec<_> = (&mut events)
        .skip(2)
        .take(10)
        .map_ok(|event| event.text().into_owned())
        .try_collect()
        .await
        .unwrap();
    broker.restart().await;
    assert_eq!([early, chunks(&mut events).await.unwrap()].concat(), counted(1200));
}

async fn a_connection_to_the_broker_that_is_cut_loses_and_repeats_no_chunk(broker: TestBroker) {
    let _server = portless(scripted::server(), &broker).await;
    let mut random = fastrand::Rng::with_seed(6);
    let proxy =
        Proxy::start(broker.address(), move |_| Cut::After(random.u64(15_000..30_000))).await;
    let client = found(A2AClient::builder(), proxy.url().replace("http", "mqtt")).await.unwrap();
    assert_eq!(
        chunks(&mut client.stream("stream 300 5").await.unwrap()).await.unwrap(),
        counted(300)
    );
    assert!(proxy.connections() > 1);
}

async fn a_task_outlasts_every_time_out_and_runs_once(broker: TestBroker) {
    let slow = executor_fn(|context, events| async move {
        tokio::time::sleep(Duration::from_secs(4)).await;
        events.send_message(context.message_storage().all().await?.len().to_string()).await
    });
    let _server = portless(A2AServer::new(slow, AgentCard::new("Slow", "", "1")), &broker).await;
    let (second, backoff) = (Duration::from_secs(1), Duration::from_millis(100));
    let timeouts = CallTimeouts {
        first_reply: second,
        stream_idle: second,
        backoff,
        ..CallTimeouts::default()
    };
    let client = found(A2AClient::builder().mqtt_timeouts(timeouts), broker.url()).await.unwrap();
    let streamed = streamed_text(&client, "go");
    let (sent, streamed) = tokio::join!(client.send_message("go"), streamed);
    assert_eq!((&*sent.unwrap().text(), &*streamed.unwrap()), ("1", "1"));
}

async fn a_queued_message_does_not_get_the_question_of_the_turn_before_it(broker: TestBroker) {
    let executor = executor_fn(|context, events| async move {
        if context.task().is_some() {
            return events.send_message(context.text()).await;
        }
        events.status(TaskState::Working).await?;
        tokio::time::sleep(Duration::from_secs(3)).await;
        events.input_required("?").await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(())
    });
    let _server =
        portless(A2AServer::new(executor, AgentCard::new("Slow", "", "1")), &broker).await;
    let timeouts = CallTimeouts {
        first_reply: Duration::from_secs(1),
        backoff: Duration::ZERO,
        ..CallTimeouts::default()
    };
    let client = found(A2AClient::builder().mqtt_timeouts(timeouts), broker.url()).await.unwrap();
    let first =
        client.send_message(SendMessageRequest::new("go").return_immediately()).await.unwrap();
    assert_eq!(
        client.ask(Message::user("early").task_id(&first.task().unwrap().id)).await.unwrap().text(),
        "early"
    );
}

async fn credentials_go_only_through_a_broker_that_is_trusted(broker: TestBroker) {
    let _server =
        portless(scripted::server().authenticator(BearerTokens::new([("one", "1")])), &broker)
            .await;
    let builder = A2AClient::builder().bearer_token("org/unit", "1");
    assert!(
        found(builder.clone(), broker.url()).await.unwrap_err().message().contains("trust_broker")
    );
    if cfg!(target_os = "linux") {
        // The same broker, by a name that does not promise loopback.
        let unsure = broker.url().replace("127.0.0.1", "0.0.0.0");
        let error = found(builder.clone().trust_broker(), unsure).await.unwrap_err();
        assert!(error.message().contains("only over TLS"), "{error}");
    }
    assert_eq!(
        found(builder.trust_broker(), broker.url())
            .await
            .unwrap()
            .ask("task")
            .await
            .unwrap()
            .text(),
        "ok"
    );
}

async fn a_reply_that_the_broker_would_not_take_is_an_error_and_costs_no_connection(
    broker: TestBroker,
) {
    let executor = executor_fn(|context, events| async move {
        events.send_message(Part::raw(vec![0; context.text().parse::<usize>()? << 20])).await
    });
    let limits = Limits { request_bytes: 100 << 20, ..Limits::default() };
    let server = portless(
        A2AServer::new(executor, AgentCard::new("Large", "", "1")).limits(limits),
        &broker,
    )
    .await;
    let states = server.registration().unwrap().watch();
    let client = found(A2AClient::builder(), broker.url()).await.unwrap();
    assert!(
        client.ask("48").await.unwrap_err().message().contains("broker's limit of 67108864 bytes")
    );
    assert!(client.ask("0").await.is_ok() && states.borrow().is_registered());
}

async fn a_header_arrives_whole_or_is_an_error(broker: TestBroker) {
    let executor = executor_fn(|context, events| async move {
        events.send_message(context.headers()["x-note"].len().to_string()).await
    });
    let _server =
        portless(A2AServer::new(executor, AgentCard::new("Noted", "", "1")), &broker).await;
    let ask = async |note: &str| {
        found(A2AClient::builder().header("x-note", note), broker.url()).await?.ask("go").await
    };
    assert_eq!(ask(&"x".repeat(65_535)).await.unwrap().text(), "65535");
    for note in ["a\tb", &"x".repeat(65_536)] {
        assert!(ask(note).await.unwrap_err().message().contains("x-note cannot go over MQTT"));
    }
}

async fn an_agent_has_twice_as_many_calls_open_as_it_runs_turns(broker: TestBroker) {
    let limits = Limits { running_turns: 2, ..Limits::default() };
    let _server = portless(scripted::server().limits(limits), &broker).await;
    let client = found(A2AClient::builder().retries(0), broker.url()).await.unwrap();
    let mut first = client.stream("hold").await.unwrap();
    first.try_next().await.unwrap();
    let id = first.task().unwrap().id.clone();
    let mut others = Vec::new();
    // The call that looked for a sign of life counts until its reply is acknowledged.
    let subscribe = async {
        while others.len() < 3 {
            others.extend(client.subscribe(&id).await.ok());
        }
    };
    soon(subscribe).await;
    assert!(client.get_task(&id).await.unwrap_err().message().contains("too many calls open"));
    others.pop();
    soon(async { while client.get_task(&id).await.is_err() {} }).await;
}
