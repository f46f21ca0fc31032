//! Our client against agents and proxies that behave otherwise than ours.

use a2akit::prelude::*;
use a2akit_tests::*;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

fn task(state: &str, output: &str) -> Value {
    let artifacts = if output.is_empty() {
        json!(null)
    } else {
        json!([{"artifactId": "a", "parts": [{"text": output}]}])
    };
    json!({"id": "t", "contextId": "c", "status": {"state": format!("TASK_STATE_{state}")}, "artifacts": artifacts})
}

fn chunk(text: &str) -> Value {
    let artifact = json!({"artifactId": "a", "parts": [{"text": text}]});
    json!({"artifactUpdate": {"taskId": "t", "contextId": "c", "artifact": artifact, "append": true}})
}

fn result(result: Value) -> Response {
    Json(json!({"jsonrpc": "2.0", "id": 1, "result": result, "error": null})).into_response()
}

fn error(code: i64) -> Response {
    Json(json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "no"}}))
        .into_response()
}

async fn client_of(agent: &FakeAgent) -> A2AClient {
    A2AClient::new(agent.card()).await.unwrap()
}

#[tokio::test]
async fn a_stream_that_closes_cleanly_mid_task_is_not_a_success() {
    let agent = FakeAgent::start(|request, _| match request.method() {
        "SendStreamingMessage" => sse([json!({"task": task("WORKING", "")}), chunk("晴れ")]),
        "SubscribeToTask" => error(-32602),
        _ => result(task("COMPLETED", "晴れのち雨")),
    })
    .await;
    let mut events = client_of(&agent).await.stream("go").await.unwrap();
    assert_eq!(chunks(&mut events).await.unwrap(), ["晴れ", "のち雨"]);
    assert_eq!(events.task().unwrap().state(), TaskState::Completed);

    let forgetful =
        FakeAgent::start(|_, earlier| if earlier == 0 { sse([chunk("a")]) } else { error(-32001) })
            .await;
    let failure =
        chunks(&mut client_of(&forgetful).await.stream("go").await.unwrap()).await.unwrap_err();
    assert_eq!(
        (failure.kind(), failure.task_id()),
        (ErrorKind::TaskNotFound, Some(&Id::from("t")))
    );
}

#[tokio::test]
async fn a_later_turn_that_opens_with_the_waiting_task_is_read_on() {
    let done = json!({"statusUpdate": {"taskId": "t", "status": {"state": 3}}});
    let agent = FakeAgent::start(move |request, _| match request.method() {
        "SendMessage" => result(json!({"task": task("INPUT_REQUIRED", "")})),
        _ => sse([json!({"task": task("INPUT_REQUIRED", "")}), chunk("ok"), done.clone()]),
    })
    .await;
    let mut chat = client_of(&agent).await.conversation();
    chat.ask("go").await.unwrap();
    assert_eq!(chunks(&mut chat.stream("answer").await.unwrap()).await.unwrap(), ["ok"]);
    let answer = &agent.received()[1].body["params"]["message"];
    assert_eq!(
        (&answer["taskId"], &answer["contextId"], chat.is_waiting()),
        (&json!("t"), &json!("c"), false)
    );
}

#[tokio::test]
async fn an_agent_that_cannot_stream_or_block_is_polled() {
    let agent = FakeAgent::start(|_, earlier| match earlier {
        0 => result(json!({"task": task("SUBMITTED", "")})),
        1 => result(task("WORKING", "a")),
        _ => result(task("COMPLETED", "ab")),
    })
    .await;
    let client = A2AClient::new(agent.card().capabilities(Default::default())).await.unwrap();
    assert_eq!(client.ask("go").await.unwrap().text(), "ab");
}

#[tokio::test]
async fn an_answer_that_is_no_stream_gives_the_typed_error_or_the_start_of_the_page() {
    let stream_of =
        |text: &'static str| ([("content-type", "text/event-stream")], text).into_response();
    let agent = FakeAgent::start(move |_, earlier| match earlier {
        0 => error(-32005),
        1 => (StatusCode::BAD_GATEWAY, "<html>\n<h1>Bad Gateway</h1>").into_response(),
        2 => "<html>Sign in".into_response(),
        3 => stream_of("data: {\"result\": {\"task\": {\"status\": 7}}}\n\n"),
        _ => stream_of("data: {oops\n\n"),
    })
    .await;
    let client = client_of(&agent).await;
    assert_eq!(client.stream("go").await.unwrap_err().kind(), ErrorKind::ContentTypeNotSupported);
    for cause in [
        "HTTP 502 Bad Gateway: <html> <h1>Bad",
        "HTTP 200 OK: <html>Sign in",
        "result.task.status",
        "line 1 column 2",
    ] {
        let failure = client.stream("go").await.unwrap_err();
        assert!(failure.to_string().contains(cause), "{failure}");
    }
}

#[tokio::test]
async fn a_read_is_retried_but_a_send_only_where_the_card_allows() {
    let flaky = |_: &Received, earlier: usize| match earlier % 2 {
        0 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        _ => result(task("WORKING", "")),
    };
    let agent = FakeAgent::start(flaky).await;
    let client = client_of(&agent).await;
    assert_eq!(client.get_task("t").await.unwrap().state(), TaskState::Working);
    assert_eq!(client.send_message("go").await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(
        agent.received().iter().map(Received::method).collect::<Vec<_>>(),
        ["GetTask", "GetTask", "SendMessage"]
    );
}

#[tokio::test]
async fn a_busy_agent_is_tried_again_whatever_code_it_gives() {
    let agent = FakeAgent::start(|_, earlier| match earlier {
        0 => (StatusCode::TOO_MANY_REQUESTS, error(-32000)).into_response(),
        1 => (StatusCode::SERVICE_UNAVAILABLE, error(-32603)).into_response(),
        _ => result(task("WORKING", "")),
    })
    .await;
    assert_eq!(client_of(&agent).await.get_task("t").await.unwrap().state(), TaskState::Working);
}

#[tokio::test]
async fn the_endpoint_and_the_tenant_are_used_as_the_card_gives_them() {
    let agent = FakeAgent::start(|_, _| result(task("WORKING", ""))).await;
    let mut card = agent.card();
    card.supported_interfaces[0].url += "/rpc/?key=1";
    card.supported_interfaces[0].tenant = Some("west".into());
    card.supported_interfaces
        .insert(0, a2akit::AgentInterface::new("wss://agents.example", "urn:sockets"));
    A2AClient::new(card).await.unwrap().get_task("t").await.unwrap();
    let request = &agent.received()[0];
    assert_eq!(
        (request.uri.to_string(), &request.body["params"]["tenant"]),
        ("/rpc/?key=1".to_owned(), &json!("west"))
    );
}

#[tokio::test]
async fn an_agent_that_asks_for_a_long_rest_is_not_called_again() {
    let busy = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]);
    let agent = FakeAgent::start(move |_, _| busy.into_response()).await;
    let call = client_of(&agent).await.get_task("t").await.unwrap_err();
    let card = A2AClient::connect(format!("{}/card.json", agent.url())).await.unwrap_err();
    assert_eq!([call, card].map(|it| it.retry_after().unwrap().as_secs()), [3600; 2]);
    assert_eq!(agent.received().len(), 2);
}

#[tokio::test]
async fn a_long_rest_neither_shortens_nor_lengthens_the_time_to_resume() {
    let agent = FakeAgent::start(|_, earlier| match earlier {
        0 => sse([chunk("a")]),
        _ => (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "3600")]).into_response(),
    })
    .await;
    let builder = A2AClient::builder().resume_timeout(std::time::Duration::from_secs(1));
    let began = std::time::Instant::now();
    let mut events = builder.resolve(agent.card()).await.unwrap().stream("go").await.unwrap();
    let error = soon(chunks(&mut events)).await.unwrap_err();
    assert_eq!(error.retry_after().unwrap().as_secs(), 3600);
    assert!(began.elapsed().as_secs() >= 1 && agent.received().len() <= 3);
}
