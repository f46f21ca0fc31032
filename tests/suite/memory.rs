//! The budget for requests and replies in flight, on every binding.

use std::sync::Arc;

use a2akit::prelude::*;
use a2akit::{BearerTokens, Limits};
use a2akit_tests::*;
use tokio::sync::Semaphore;

const KIB: usize = 1 << 10;

in_every_way!(a_caller_at_its_share_is_refused_and_the_next_is_served);

async fn a_caller_at_its_share_is_refused_and_the_next_is_served(way: Way) {
    let release = Arc::new(Semaphore::new(0));
    let released = release.clone();
    let executor = executor_fn(move |context, events| {
        let released = released.clone();
        async move {
            events.working("working").await?;
            if context.text().starts_with("hold") {
                _ = released.acquire().await;
            }
            events.complete().await
        }
    });
    let server = A2AServer::new(executor, AgentCard::new("Holder", "", "1"))
        .authenticator(BearerTokens::new([("ann", "ann"), ("bob", "bob")]))
        .limits(Limits { in_flight_bytes: 1024 * KIB, ..Limits::default() });
    let server = start(way.prepare(server)).await;
    let client_of = async |name: &str| {
        way.connect(way.builder().retries(0).bearer_token(way.scope(&server), name), &server).await
    };
    let (ann, bob) = (client_of("ann").await, client_of("bob").await);
    // Short on the wire, so that it is read at once, and some hundred KiB once it is parsed.
    let swelling = Message::user("go").metadata("rows", vec![a2akit::json!({"": 0}); 150]);

    let mut large = SendMessageRequest::from(format!("hold{}", " ".repeat(400 * KIB)));
    large.configuration.history_length = Some(0);
    let mut held = ann.stream(large).await.unwrap();
    held.try_next().await.unwrap();
    let refusal = ann.ask(swelling.clone()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unavailable);
    assert!(refusal.message().contains("in_flight_bytes") && refusal.retry_after().is_some());
    ann.ask("a short one").await.unwrap();
    bob.ask(swelling.clone()).await.unwrap();

    release.close();
    chunks(&mut held).await.unwrap();
    soon(async { while ann.ask(swelling.clone()).await.is_err() {} }).await;
}

#[tokio::test]
async fn with_no_room_for_its_reply_a_send_that_has_run_names_its_task() {
    let executor = executor_fn(|_, events| async move {
        events.artifact("large", "x".repeat(3 << 20)).await?;
        events.complete().await
    });
    let limits = Limits { in_flight_bytes: 5 << 20, ..Limits::default() };
    let server =
        start(A2AServer::new(executor, AgentCard::new("Large", "", "1")).limits(limits)).await;
    // With this window, the reply stays in the server.
    let http = reqwest::Client::builder().no_proxy().http2_prior_knowledge();
    let http = http.http2_initial_stream_window_size(1024).build().unwrap();
    let request = http.post(server.url()).header("A2A-Version", "1.0");
    let unread = request.json(&envelope("SendMessage", user_message("go"))).send().await.unwrap();

    let client = A2AClient::builder().retries(0).connect(server.url()).await.unwrap();
    let error = client.send_message("go").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown, "{error}");
    let task_id = error.task_id().unwrap();
    assert_eq!(client.get_task(task_id).await.unwrap_err().kind(), ErrorKind::Unavailable);
    unread.bytes().await.unwrap();
    let task = soon(async {
        loop {
            if let Ok(task) = client.get_task(task_id).await {
                return task;
            }
        }
    });
    assert_eq!(task.await.state(), TaskState::Completed);
}
