//! What is on the wire, seen without our client.

use a2akit::prelude::*;
use a2akit_tests::*;
use reqwest::Method;
use serde_json::{Value, json};

#[tokio::test]
async fn a_request_id_keeps_its_value_and_type_in_every_event() {
    let server = start(scripted::server()).await;
    let raw = Raw::new(server.url());
    for id in [json!(0), json!("7"), json!(-3), json!("あ\n"), json!(9007199254740993_u64)] {
        for (method, count) in [("SendMessage", 1), ("SendStreamingMessage", 4), ("Nothing", 1)] {
            let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": user_message("task")});
            let replies = Raw::replies(raw.post(request)).await.1;
            assert_eq!(
                replies.iter().map(|reply| &reply["id"]).collect::<Vec<_>>(),
                vec![&id; count]
            );
            assert!(!json!(replies).to_string().contains("null"));
        }
    }
}

#[tokio::test]
async fn a_broken_request_gets_its_code_and_harms_nothing() {
    let server = start(scripted::server()).await;
    let raw = Raw::new(server.url());
    let no_parts = envelope("SendMessage", json!({"message": {"messageId": "m", "role": 1}}));
    for (body, code) in [
        (r#"{"jsonrpc":"2.0","#.to_owned(), -32700),
        ("[".repeat(1 << 20), -32600),
        (json!({"jsonrpc": "2.0", "id": {}, "method": "GetTask"}).to_string(), -32600),
        (envelope("Nothing", json!({})).to_string(), -32601),
        (envelope("SendStreamingMessage", Value::Null).to_string(), -32602),
        (no_parts.to_string(), -32602),
    ] {
        assert_eq!(Raw::reply(raw.post(body)).await["error"]["code"], code);
    }
    let details = &Raw::reply(raw.post(no_parts)).await["error"]["data"];
    assert_eq!(details[1]["fieldViolations"][0]["field"], "message.parts");
    let reply = Raw::reply(raw.post(envelope("SendMessage", user_message("task")))).await;
    assert_eq!(reply["result"]["task"]["status"]["state"], "TASK_STATE_COMPLETED");
}

#[tokio::test]
async fn the_version_comes_in_a_header_or_the_query_and_the_endpoint_takes_a_slash() {
    let server = start(scripted::server()).await;
    let raw = Raw::new(server.url());
    let send = |path: &str| {
        raw.request(Method::POST, path).json(&envelope("SendMessage", user_message("echo")))
    };
    assert!(Raw::reply(send("/a2a/").header("A2A-Version", "1.0.4")).await["result"].is_object());
    assert!(Raw::reply(send("/a2a?A2A-Version=1.0")).await["result"].is_object());
    assert_eq!(
        Raw::reply(send("/a2a").header("A2A-Version", "9.9")).await["error"]["code"],
        -32009
    );
    let unversioned = Raw::reply(send("/a2a")).await;
    assert_eq!(unversioned["error"]["code"], -32009);
    assert!(unversioned["error"]["message"].as_str().unwrap().contains("A2A-Version: 1.0"));
}

#[tokio::test]
async fn the_card_is_complete_and_can_be_cached() {
    let server = start(scripted::server().advertise_grpc()).await;
    let raw = Raw::new(server.url());
    let response = raw.card().send().await.unwrap();
    assert!(response.headers()["last-modified"].to_str().unwrap().ends_with(" GMT"));
    let tag = response.headers()["etag"].to_str().unwrap().to_owned();
    let document = a2akit::CardDocument::read(&response.bytes().await.unwrap()).unwrap();
    assert_eq!((document.card(), document.oddities()), (&server.card(), &[][..]));
    assert_eq!(server.card().supported_interfaces[0].url, format!("{}/a2a", server.url()));
    assert_eq!(server.card().capabilities.streaming, Some(true));

    for (held, status) in
        [(tag.clone(), 304), (format!("\"x\", W/{tag}"), 304), ("\"x\"".to_owned(), 200)]
    {
        assert_eq!(raw.card().header("If-None-Match", held).send().await.unwrap().status(), status);
    }
    assert_eq!(
        raw.request(Method::GET, "/.well-known/agent.json").send().await.unwrap().status(),
        200
    );
}

#[tokio::test]
async fn a_router_can_be_mounted_in_an_application() {
    let application = axum::Router::new().nest("/agents/one", scripted::server().router().unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/agents/one", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, application).into_future());

    let client = A2AClient::connect(&url).await.unwrap();
    assert_eq!(client.card().supported_interfaces[0].url, format!("{url}/a2a"));
    assert_eq!(chunks(&mut client.stream("stream 3").await.unwrap()).await.unwrap(), counted(3));
    assert_eq!(
        Raw::new(url).card().header("Host", "rebound.example").send().await.unwrap().status(),
        403
    );
}
