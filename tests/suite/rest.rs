//! REST on the wire.

use a2akit::prelude::*;
use a2akit_tests::*;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use reqwest::{Method, RequestBuilder};
use serde_json::json;

fn request(url: &str, method: Method, path: &str) -> RequestBuilder {
    Raw::new(format!("{url}/a2a")).request(method, path).header("A2A-Version", "1.0")
}

#[tokio::test]
async fn a_task_is_subscribed_to_by_get_or_post_and_cancelled_with_no_body() {
    let (server, client) = scripted_pair().await;
    let id = client.ask("ask").await.unwrap().task().unwrap().id.clone();
    let call = |method, verb: &str| request(&server.url(), method, &format!("/tasks/{id}{verb}"));
    let streams = [
        call(Method::GET, ":subscribe").send().await,
        call(Method::POST, ":subscribe").send().await,
    ];

    assert_eq!(
        Raw::replies(call(Method::POST, ":cancel").header("Origin", "https://page.example"))
            .await
            .0,
        415
    );
    assert_eq!(
        Raw::reply(call(Method::POST, ":cancel")).await["status"]["state"],
        "TASK_STATE_CANCELED"
    );
    for stream in streams {
        let events = stream.unwrap().text().await.unwrap();
        assert!(
            events.starts_with("data: {\"task\":") && events.contains("TASK_STATE_CANCELED"),
            "{events}"
        );
    }
    assert_eq!(
        Raw::reply(call(Method::GET, "?history_length=1&other=x")).await["history"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn errors_have_their_status_and_reason() {
    let server = start(scripted::server()).await;
    let call = |method, path| request(&server.url(), method, path);
    let json = |body: &'static str| {
        call(Method::POST, "/message:send").header("Content-Type", "application/json").body(body)
    };
    for (request, code, status, reason) in [
        (call(Method::GET, "/tasks/missing"), 404, "NOT_FOUND", "TASK_NOT_FOUND"),
        (
            call(Method::GET, "/tasks?contextId=c&pageSize=0"),
            400,
            "INVALID_ARGUMENT",
            "INVALID_PARAMS",
        ),
        (
            call(Method::GET, "/tasks?contextId=c&includeArtifacts=perhaps"),
            400,
            "INVALID_ARGUMENT",
            "INVALID_PARAMS",
        ),
        (
            call(Method::GET, "/extendedAgentCard"),
            400,
            "FAILED_PRECONDITION",
            "UNSUPPORTED_OPERATION",
        ),
        (call(Method::GET, "/no/such/path"), 404, "UNIMPLEMENTED", "METHOD_NOT_FOUND"),
        (call(Method::GET, "/message:send"), 405, "UNIMPLEMENTED", "METHOD_NOT_FOUND"),
        (json("{"), 400, "INVALID_ARGUMENT", "PARSE_ERROR"),
        (json("{}"), 400, "INVALID_ARGUMENT", "INVALID_PARAMS"),
        (
            Raw::new(server.url()).request(Method::GET, "/a2a/tasks/t"),
            400,
            "FAILED_PRECONDITION",
            "VERSION_NOT_SUPPORTED",
        ),
    ] {
        let (http_status, replies) = Raw::replies(request).await;
        let error = &replies[0]["error"];
        assert_eq!(
            json!([http_status, error["code"], error["status"], error["details"][0]["reason"]]),
            json!([code, code, status, reason])
        );
    }
}

#[tokio::test]
async fn a_wrong_method_is_told_all_that_the_path_takes() {
    let server = start(scripted::server()).await;
    for (path, allowed) in [
        ("/message:send", "POST"),
        ("/tasks/t/pushNotificationConfigs", "GET, POST"),
        ("/west/tasks/t/pushNotificationConfigs/c", "GET, DELETE"),
    ] {
        let response = request(&server.url(), Method::PUT, path).send().await.unwrap();
        assert_eq!(response.status(), 405);
        assert_eq!(response.headers()["allow"], allowed);
    }
}

#[tokio::test]
async fn the_reply_has_the_media_type_that_the_caller_named() {
    let server = start(scripted::server()).await;
    for media_type in ["application/json", "application/a2a+json"] {
        let send = request(&server.url(), Method::POST, "/message:send")
            .header("Content-Type", media_type);
        let response = send.body(user_message("echo").to_string()).send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
            (200, media_type)
        );
    }
}

#[tokio::test]
async fn the_client_subscribes_by_get_after_a_405() {
    let agent = FakeAgent::start(|_, earlier| match earlier {
        0 => StatusCode::METHOD_NOT_ALLOWED.into_response(),
        _ => (
            [("content-type", "text/event-stream")],
            "data: {\"task\":{\"id\":\"a/b\",\"status\":{\"state\":3}}}\n\n",
        )
            .into_response(),
    })
    .await;
    let interface = a2akit::AgentInterface {
        tenant: Some("west".into()),
        ..a2akit::AgentInterface::new(format!("{}/v1/", agent.url()), "HTTP+JSON")
    };
    let client =
        A2AClient::new(AgentCard::new("Rest", "", "1").interface(interface)).await.unwrap();
    assert_eq!(client.subscribe("a/b").await.unwrap().count().await, 1);
    assert_eq!(agent.received()[1].uri, "/v1/west/tasks/a%2Fb:subscribe");
    assert_eq!(client.get_task("..").await.unwrap_err().kind(), ErrorKind::InvalidParams);
}

#[tokio::test]
async fn the_path_names_the_task_whatever_the_query_or_the_body_says() {
    let (server, client) = scripted_pair().await;
    let real = client.ask("ask").await.unwrap().task().unwrap().id.clone();
    let call =
        |method, rest: String| request(&server.url(), method, &format!("/tasks/missing{rest}"));
    for request in [
        call(Method::GET, format!("?id={real}")),
        call(Method::GET, format!("/pushNotificationConfigs?task_id={real}")),
        call(Method::DELETE, "/pushNotificationConfigs/x".into())
            .json(&json!({"taskId": real, "id": "x"})),
        call(Method::POST, ":cancel".into()).json(&json!({"id": real})),
    ] {
        assert_eq!(Raw::replies(request).await.0, 404);
    }
}
