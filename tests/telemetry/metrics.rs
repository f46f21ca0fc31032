//! A scrape's figures match the work done. The recorder is the process's, so each test names its agent.

use a2akit::prelude::*;
use a2akit::protocol::{GRPC, Version};
use a2akit::{BearerTokens, ServerHandle, TaskPushNotificationConfig, json};
use a2akit_tests::{
    Raw, Way, chunks, envelope, in_every_http_way, in_every_way, let_pass, scripted, soon, start,
};
use axum::http::StatusCode;
use reqwest::Method;

async fn scrape(server: &ServerHandle, token: &str) -> (u16, String) {
    let request = Raw::new(server.url()).request(Method::GET, "/metrics").bearer_auth(token);
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// Waits until the series with this name and these labels add up to each figure. A call is counted
/// once it has ended, which may be after its caller has the answer.
async fn until_it_shows(server: &ServerHandle, own: &str, figures: &[(&str, &[&str], f64)]) {
    let mut text = String::new();
    let matching = async {
        loop {
            text = scrape(server, "").await.1;
            let is_shown = |(name, labels, figure): &(&str, &[&str], f64)| {
                let is_meant = |line: &&str| {
                    let has = |value: &&str| line.contains(&format!("=\"{value}\""));
                    line.starts_with(&format!("{name}{{")) && has(&own) && labels.iter().all(has)
                };
                let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
                text.lines().filter(is_meant).map(value).sum::<f64>() == *figure
            };
            if figures.iter().all(is_shown) {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    let patience = std::time::Duration::from_secs(120);
    if tokio::time::timeout(patience, matching).await.is_err() {
        let lines = Vec::from_iter(text.lines().filter(|line| line.contains(own)));
        panic!("{figures:?} are not in {lines:#?}");
    }
}

/// The scripted agent, under a name of its own. To `mute` it never answers.
fn metered() -> (A2AServer, String) {
    let name = Id::random().to_string();
    let card = AgentCard::new(&name, "Counts", "1").skill(AgentSkill::new("a", "A", "A skill"));
    let executor = executor_fn(|context, events| async move {
        match context.text() {
            "mute" => std::future::pending().await,
            _ => scripted::execute(context, events).await,
        }
    });
    (A2AServer::new(executor, card).serve_open_metrics(), name)
}

in_every_way!(calls_states_and_streams_are_counted);

async fn calls_states_and_streams_are_counted(way: Way) {
    let (server, name) = metered();
    let (server, client) = way.serve(server).await;
    for text in ["task", "task", "echo", "fail", "ask", "nonsense"] {
        client.send_message(text).await.unwrap();
    }
    client.get_task("chosen-by-the-caller").await.unwrap_err();
    assert_eq!(chunks(&mut client.stream("stream 50").await.unwrap()).await.unwrap().len(), 50);
    let mut held = client.stream("hold").await.unwrap();
    let task_id = soon(held.try_next()).await.unwrap().unwrap().task_id().unwrap().clone();
    let running: &[(_, &[_], _)] = &[
        ("a2a_streams_open", &[], 1.0),
        ("a2a_turns_running", &[], 1.0),
        ("a2a_task_states_total", &["working"], 5.0),
    ];
    until_it_shows(&server, &name, running).await;
    client.cancel_task(&task_id).await.unwrap();
    chunks(&mut held).await.unwrap();

    // Over MQTT a client first sends a probe, which is not a call.
    let figures: &[(_, &[_], _)] = &[
        ("a2a_calls_total", &[way.0], 10.0),
        ("a2a_calls_total", &["SendMessage", "OK"], 6.0),
        ("a2a_calls_total", &["SendStreamingMessage", "OK"], 2.0),
        ("a2a_calls_total", &["GetTask", "TASK_NOT_FOUND"], 1.0),
        ("a2a_call_duration_seconds_count", &[], 10.0),
        ("a2a_call_duration_seconds_bucket", &["SendMessage", "+Inf"], 6.0),
        ("a2a_turn_duration_seconds_count", &[], 8.0),
        ("a2a_task_states_total", &["completed"], 3.0),
        ("a2a_task_states_total", &["failed"], 1.0),
        ("a2a_task_states_total", &["input-required"], 1.0),
        ("a2a_task_states_total", &["rejected"], 1.0),
        ("a2a_task_states_total", &["canceled"], 1.0),
        ("a2a_streams_open", &[], 0.0),
        ("a2a_turns_running", &[], 0.0),
        ("a2a_registration_state", &[], way.is_mqtt().into()),
        ("a2a_registration_state", &["registered"], way.is_mqtt().into()),
    ];
    until_it_shows(&server, &name, figures).await;
    let (_, text) = scrape(&server, "").await;
    assert!(!text.contains("chosen-by") && !text.contains(task_id.as_str()));
}

/// A send that waits, a stream that has had an event, and one that has had none.
const THREE_CALLS: &[(&str, &[&str], f64)] =
    &[("a2a_turns_running", &[], 3.0), ("a2a_streams_open", &[], 2.0)];

in_every_http_way!(a_call_is_abandoned_if_its_caller_leaves_before_any_answer);

async fn a_call_is_abandoned_if_its_caller_leaves_before_any_answer(way: Way) {
    let (server, name) = metered();
    let (server, client) = way.serve(server).await;
    let answered = client.stream("hold").await.unwrap();
    tokio::select! {
        _ = client.ask("hold") => unreachable!(),
        _ = client.stream("mute") => unreachable!(),
        () = until_it_shows(&server, &name, THREE_CALLS) => drop(answered),
    }
    let figures: &[(_, &[_], _)] = &[
        ("a2a_streams_open", &[], 0.0),
        ("a2a_calls_total", &["SendMessage", "ABANDONED"], 1.0),
        ("a2a_calls_total", &["SendStreamingMessage", "ABANDONED"], 1.0),
        ("a2a_calls_total", &["SendStreamingMessage", "OK"], 1.0),
    ];
    until_it_shows(&server, &name, figures).await;
}

#[tokio::test]
async fn a_stream_whose_deadline_passes_is_counted_as_timed_out() {
    let (way, (server, name)) = (Way(GRPC, Version::V1_0), metered());
    let server = start(way.prepare(server)).await;
    let client =
        way.connect(way.builder().header("grpc-timeout", "100S").retries(0), &server).await;
    let _answered = client.stream("hold").await.unwrap();
    let expire = async {
        until_it_shows(&server, &name, THREE_CALLS).await;
        let_pass(100).await;
    };
    let (asked, mute, ()) = tokio::join!(client.ask("hold"), client.stream("mute"), expire);
    for error in [asked.err(), mute.err()] {
        assert_eq!(error.unwrap().kind(), ErrorKind::Timeout);
    }
    let figures: &[(_, &[_], _)] = &[
        ("a2a_streams_open", &[], 0.0),
        ("a2a_calls_total", &["SendMessage", "ABANDONED"], 1.0),
        ("a2a_calls_total", &["SendStreamingMessage", "TIMEOUT"], 2.0),
    ];
    until_it_shows(&server, &name, figures).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn webhook_posts_are_counted() {
    let (server, name) = metered();
    let server = start(server.allow_webhook_host("127.0.0.1")).await;
    let client = A2AClient::connect(server.url()).await.unwrap();
    for status in [StatusCode::OK, StatusCode::GONE] {
        let url = crate::serve(axum::Router::new().fallback(move || async move { status })).await;
        let mut request = SendMessageRequest::new(Message::user("stream 3"));
        request.configuration.task_push_notification_config =
            Some(TaskPushNotificationConfig::new(url).into());
        client.ask(request).await.unwrap();
    }
    // The task, its start, three chunks and its end.
    let figures: &[(_, &[_], _)] = &[
        ("a2a_webhook_posts_total", &["delivered"], 6.0),
        ("a2a_webhook_posts_total", &["failed"], 1.0),
        ("a2a_webhooks_given_up_total", &[], 1.0),
    ];
    until_it_shows(&server, &name, figures).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_are_counted_once_wherever_the_server_puts_them() {
    let usage = |output| json!({"prompt_tokens": 10, "completion_tokens": output});
    // A running count with each chunk, as vLLM can give, and the total after the finish.
    let chunks = [
        json!({"choices": [{"delta": {"content": "Hello"}}], "usage": usage(1)}),
        json!({"choices": [{"finish_reason": "stop"}], "usage": null}),
        json!({"choices": [], "usage": usage(3)}),
    ];
    let body = chunks.map(|chunk| format!("data: {chunk}\n\n")).concat() + "data: [DONE]\n\n";
    let reply = move || async move { ([("content-type", "text/event-stream")], body) };
    let model = OpenAI::new(crate::serve(axum::Router::new().fallback(reply)).await).unwrap();
    let server = A2AServer::new(AIAgent::new(model, "counted"), AgentCard::new("A", "B", "1"));
    let server = start(server.serve_open_metrics()).await;
    let client = A2AClient::connect(server.url()).await.unwrap();
    for _ in 0..2 {
        assert_eq!(client.ask("Hi").await.unwrap().text(), "Hello");
    }
    let figures: &[(_, &[_], _)] = &[
        ("a2a_model_tokens_total", &["input"], 20.0),
        ("a2a_model_tokens_total", &["output"], 6.0),
    ];
    until_it_shows(&server, "counted", figures).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_are_served_only_when_asked_for_and_only_to_their_readers() {
    assert_eq!(scrape(&start(scripted::server()).await, "").await.0, 404);

    let (server, name) = metered();
    let server = server.authenticator(BearerTokens::new([("alice", "caller")]));
    let server = start(server.serve_metrics(BearerTokens::new([("prometheus", "reader")]))).await;
    let call = Raw::new(server.url()).post(envelope("GetTask", json!({"id": "1"})));
    assert_eq!(Raw::replies(call.bearer_auth("reader")).await.0, 401);
    for token in ["", "caller"] {
        assert_eq!(scrape(&server, token).await.0, 401);
    }
    let (status, text) = scrape(&server, "reader").await;
    assert_eq!(status, 200);
    assert!(
        text.contains(&format!("a2a_credentials_refused_total{{agent=\"{name}\"}} 1\n")),
        "{text}"
    );
}
