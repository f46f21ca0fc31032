//! Layers, and the rate limit that is one.

use std::sync::Arc;
use std::time::Duration;

use a2akit::prelude::*;
use a2akit::{
    BearerTokens, Binding, CallInfo, Caller, Layer, Next, Operation, Rate, Reply, ReplyStream,
    Request, ServerHandle, layer_fn,
};
use a2akit_tests::*;
use reqwest::Method;
use tokio::sync::Mutex;

in_every_way!(
    a_layer_sees_each_call_and_can_refuse_it_or_attach_a_value,
    each_caller_has_its_own_rate_limit,
    an_executor_can_ask_its_caller_to_come_back_later,
);

fn tokens() -> BearerTokens {
    BearerTokens::new([("ann", "ann"), ("bob", "bob")])
}

/// A client that does not retry, whose token is its name.
async fn client_of(name: &str, way: Way, server: &ServerHandle) -> A2AClient {
    way.connect(way.builder().retries(0).bearer_token(way.scope(server), name), server).await
}

#[derive(Clone)]
struct Plan(&'static str);

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<CallInfo>>>);

#[async_trait]
impl Layer for Recorder {
    async fn call(
        &self,
        call: CallInfo,
        request: Request,
        next: Next<'_>,
    ) -> Result<Reply, A2AError> {
        self.0.lock().await.push(call.clone());
        next.run(call, request).await
    }
}

async fn a_layer_sees_each_call_and_can_refuse_it_or_attach_a_value(way: Way) {
    let executor = executor_fn(|context, events| async move {
        events.artifact("plan", context.call().attached::<Plan>().unwrap().0).await?;
        events.complete().await
    });
    let billing = layer_fn(|call, _| {
        if call.caller().name() == Some("bob") {
            return Err(A2AError::new(ErrorKind::PermissionDenied, "your bill is unpaid"));
        }
        call.attach(Plan("gold"));
        Ok(())
    });
    let recorder = Recorder::default();
    let server = A2AServer::new(executor, AgentCard::new("Plans", "", "1"))
        .authenticator(tokens())
        .layer(recorder.clone())
        .layer(billing);
    let server = start(way.prepare(server)).await;

    let ann = client_of("ann", way, &server).await;
    let mut events = ann.stream("which plan?").await.unwrap();
    assert_eq!(chunks(&mut events).await.unwrap(), ["gold"]);
    ann.get_task(&events.task().unwrap().id).await.unwrap();
    let refusal = client_of("bob", way, &server).await.stream("and mine?").await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
    assert!(refusal.message().contains("unpaid"), "{refusal}");

    let calls = recorder.0.lock().await;
    let seen: Vec<_> =
        calls.iter().map(|it| (it.caller().name().unwrap(), it.operation())).collect();
    let stream = Operation::SendStreamingMessage;
    assert_eq!(seen, [("ann", stream), ("ann", Operation::GetTask), ("bob", stream)]);
    for call in calls.iter() {
        assert_eq!((call.binding().name(), call.version()), (way.0, way.1));
        let is_loopback = call.peer_address().map(|peer| peer.ip().is_loopback());
        assert_eq!(is_loopback, (!way.is_mqtt()).then_some(true));
    }
}

async fn each_caller_has_its_own_rate_limit(way: Way) {
    let server = scripted::server().authenticator(tokens()).rate_limit(Rate::per_hour(2));
    let server = start(way.prepare(server)).await;
    let ann = client_of("ann", way, &server).await;
    ann.ask("echo").await.unwrap();
    let task = ann.ask("task").await.unwrap().task().unwrap().id.clone();
    for refusal in [ann.ask("task").await.unwrap_err(), ann.stream("task").await.unwrap_err()] {
        assert_eq!(refusal.kind(), ErrorKind::RateLimited, "{refusal}");
        let wait = refusal.retry_after().unwrap().as_secs();
        assert!((1500..=1800).contains(&wait), "{wait}");
    }
    ann.get_task(task).await.unwrap();
    client_of("bob", way, &server).await.ask("task").await.unwrap();
}

async fn an_executor_can_ask_its_caller_to_come_back_later(way: Way) {
    const WAIT: Duration = Duration::from_secs(90);
    let executor = executor_fn(|context, _| async move {
        let is_busy = context.text() == "busy";
        let kind = if is_busy { ErrorKind::Unavailable } else { ErrorKind::RateLimited };
        Err(A2AError::new(kind, "not now").with_retry_after(Some(WAIT)).into())
    });
    let (_server, client) =
        way.serve(A2AServer::new(executor, AgentCard::new("Busy", "", "1"))).await;
    for (text, kind) in [("busy", ErrorKind::Unavailable), ("quota", ErrorKind::RateLimited)] {
        for refusal in [client.ask(text).await.unwrap_err(), client.stream(text).await.unwrap_err()]
        {
            assert_eq!((refusal.kind(), refusal.retry_after()), (kind, Some(WAIT)), "{refusal}");
        }
    }
}

#[tokio::test]
async fn past_the_rate_limit_http_gives_429_with_retry_after() {
    let east = scripted::server();
    let server = start(scripted::server().rate_limit(Rate::per_hour(1)).mount("east", east)).await;
    let raw = Raw::new(server.url());
    let send = envelope("SendMessage", user_message("echo"));
    assert_eq!(Raw::replies(raw.post(&send)).await.0, 200);
    for (path, body) in
        [("/a2a", &send), ("/east/a2a", &send), ("/a2a/message:send", &user_message("echo"))]
    {
        let request = raw.request(Method::POST, path).header("A2A-Version", "1.0");
        let response = request.json(body).send().await.unwrap();
        let wait: u64 = response.headers()["retry-after"].to_str().unwrap().parse().unwrap();
        assert!(response.status() == 429 && (3300..=3600).contains(&wait), "{path}: {response:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_comes_back_evenly() {
    let agent = scripted::server().rate_limit(Rate::per_minute(2)).local();
    let sent = async || agent.send_message("echo").await.map_err(|error| error.retry_after());
    assert!(sent().await.is_ok() && sent().await.is_ok());
    assert_eq!(sent().await.unwrap_err(), Some(Duration::from_secs(30)));
    // Enough other callers for the idle ones to be looked for. This one is not idle.
    for number in 0..5000 {
        agent.as_caller(Caller::new(number.to_string())).send_message("echo").await.unwrap();
    }
    assert!(sent().await.is_err());
    tokio::time::advance(Duration::from_secs(30)).await;
    assert!(sent().await.is_ok() && sent().await.is_err());
}

#[test]
fn a_rate_is_read_as_people_write_it() {
    for text in ["60/min", "60/m", " 60 / Minute "] {
        assert_eq!(text.parse::<Rate>().unwrap(), Rate::per_minute(60));
    }
    for text in ["", "60", "0/min", "-1/s", "1.5/s", "60/day"] {
        assert!(text.parse::<Rate>().unwrap_err().message().contains("60/min"), "{text}");
    }
}

struct OnlyStatuses;

#[async_trait]
impl Layer for OnlyStatuses {
    async fn call(
        &self,
        call: CallInfo,
        request: Request,
        next: Next<'_>,
    ) -> Result<Reply, A2AError> {
        assert_eq!(call.binding(), Binding::Local);
        Ok(match next.run(call, request).await? {
            Reply::Stream(events) => Reply::Stream(ReplyStream::new(
                events.try_filter(|it| std::future::ready(!matches!(it, Event::ArtifactUpdate(_)))),
            )),
            response => response,
        })
    }
}

#[tokio::test]
async fn a_layer_can_change_a_stream() {
    let agent = scripted::server().layer(OnlyStatuses).local();
    let events: Vec<_> = agent.stream("stream 50").await.unwrap().try_collect().await.unwrap();
    assert!(events.iter().all(|event| event.status().is_some()));
    assert_eq!(events.last().unwrap().status().unwrap().state, TaskState::Completed);
}

/// A pool's member repeats a slow send by itself, to answer with the task as it stands.
#[tokio::test]
async fn a_slow_send_through_a_pool_counts_once() {
    let broker = a2akit::Broker::start("127.0.0.1:0").await.unwrap();
    let registry = a2akit::RegistrationOptions::new(broker.url(), "org/unit/a".parse().unwrap());
    let server = scripted::server().registry_options(registry.pool("workers"));
    let _server = server.rate_limit(Rate::per_hour(1)).start_without_http().await.unwrap();
    let directory = Directory::connect(broker.url()).await.unwrap();
    let client = A2AClient::discover(&directory, Query::all()).await.unwrap();
    assert_eq!(client.ask("sleep 3500").await.unwrap().text(), "ok");
}
