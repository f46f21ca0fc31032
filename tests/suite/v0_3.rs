//! A2A 0.3 on the wire, as clients such as Koog's need it.

use a2akit::BearerTokens;
use a2akit::prelude::*;
use a2akit::protocol::Version;
use a2akit_tests::*;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};

fn message(text: &str) -> Value {
    json!({"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": text}]})
}

/// Calls with no version header, and gives each reply.
async fn call(url: &str, method: &str, params: Value) -> Vec<Value> {
    Raw::replies(Raw::new(url).request(Method::POST, "/a2a").json(&envelope(method, params)))
        .await
        .1
}

async fn card_for_old_clients(url: &str) -> reqwest::Response {
    Raw::new(url).request(Method::GET, "/.well-known/agent-card.json").send().await.unwrap()
}

#[tokio::test]
async fn parts_keep_their_old_shapes() {
    let server = start(scripted::server()).await;
    let mut sent = message("echo");
    sent["parts"].as_array_mut().unwrap().extend([
        json!({"kind": "file", "file": {"bytes": "AAEC", "name": "a.bin", "mimeType": "x/y"}}),
        json!({"kind": "file", "file": {"uri": "https://files.example/a"}, "metadata": {"n": null}}),
        json!({"kind": "data", "data": {"n": 9007199254740993_u64}}),
    ]);
    let reply =
        &call(&server.url(), "message/send", json!({"message": sent, "configuration": null})).await
            [0]["result"];
    assert_eq!(
        [&reply["kind"], &reply["role"], &reply["parts"]],
        [&json!("message"), &json!("agent"), &sent["parts"]]
    );

    sent["parts"][1]["file"] = json!({});
    let error = &call(&server.url(), "message/send", json!({"message": sent})).await[0]["error"];
    assert_eq!(
        (&error["code"], &error["message"]),
        (&json!(-32602), &json!("message.parts[1]: the file has neither bytes nor uri"))
    );
}

#[tokio::test]
async fn only_a_false_blocking_returns_early() {
    let server = start(scripted::server()).await;
    for (text, configuration, state) in [
        ("sleep 20", json!({}), "completed"),
        ("sleep 20", json!({"blocking": null}), "completed"),
        ("hold", json!({"blocking": false}), "working"),
    ] {
        let replies = call(
            &server.url(),
            "message/send",
            json!({"message": message(text), "configuration": configuration}),
        )
        .await;
        assert_eq!(replies[0]["result"]["status"]["state"], state);
    }
}

#[tokio::test]
async fn every_stream_of_a_task_ends_with_its_one_final_event() {
    let executor = executor_fn(|context, events| async move {
        match context.text() {
            "ask" => events.input_required("?").await,
            "auth" => events.auth_required("?").await,
            "whole" => events.send_task_event(Task::new(TaskState::Completed)).await,
            _ => {
                events.auth_required("?").await?;
                events.artifact("a", "ok").await?;
                events.complete().await
            }
        }
    });
    let server = start(A2AServer::new(executor, AgentCard::default())).await;
    for (text, expected) in [
        ("ask", "task input-required:true"),
        ("auth", "task auth-required:false auth-required:true"),
        ("whole", "task completed:true"),
        ("resume", "task auth-required:false artifact-update completed:true"),
    ] {
        let events = call(&server.url(), "message/stream", json!({"message": message(text)})).await;
        let told = events.iter().map(|event| &event["result"]).map(|event| {
            match event["kind"].as_str().unwrap() {
                "status-update" => {
                    format!("{}:{}", event["status"]["state"].as_str().unwrap(), event["final"])
                }
                kind => kind.to_owned(),
            }
        });
        assert_eq!(told.collect::<Vec<_>>().join(" "), expected);
    }
}

#[tokio::test]
async fn a_webhook_with_no_id_is_the_tasks_one() {
    let server = start(scripted::server().allow_webhook_host("127.0.0.1")).await;
    let call =
        async |method, params| call(&server.url(), method, params).await.remove(0)["result"].take();
    let id = call("message/send", json!({"message": message("ask")})).await["id"].take();
    for url in ["http://127.0.0.1:1/old", "http://127.0.0.1:1/new"] {
        call(
            "tasks/pushNotificationConfig/set",
            json!({"taskId": id, "pushNotificationConfig": {"url": url}}),
        )
        .await;
    }
    let config = json!({"taskId": id, "pushNotificationConfig": {"id": id, "url": "http://127.0.0.1:1/new"}});
    assert_eq!(call("tasks/pushNotificationConfig/get", json!({"id": id})).await, config);
    assert_eq!(call("tasks/pushNotificationConfig/list", json!({"id": id})).await, json!([config]));
}

#[tokio::test]
async fn the_card_has_the_old_fields_only_for_callers_with_no_version() {
    let server = start(scripted::server().authenticator(BearerTokens::new([("one", "1")]))).await;
    let response = card_for_old_clients(&server.url()).await;
    assert_eq!(response.headers()["vary"], "A2A-Version");
    let mut card: Value = response.json().await.unwrap();
    let url = format!("{}/a2a", server.url());
    let old_fields = json!({
        "url": url, "protocolVersion": "0.3.0", "preferredTransport": "JSONRPC",
        "additionalInterfaces": [{"url": url, "transport": "JSONRPC"}], "security": [{"bearer": []}],
    });
    for (key, value) in old_fields.as_object().unwrap() {
        assert_eq!(card.as_object_mut().unwrap().remove(key).as_ref(), Some(value));
    }
    let scheme = card["securitySchemes"]["bearer"].as_object_mut().unwrap();
    assert_eq!(
        [scheme.remove("type"), scheme.remove("scheme")],
        [Some(json!("http")), Some(json!("Bearer"))]
    );
    let skill = card["skills"][0].as_object_mut().unwrap();
    for modes in ["inputModes", "outputModes"] {
        assert_eq!(skill.remove(modes), Some(json!(["text/plain"])));
    }
    assert_eq!(card, Raw::reply(Raw::new(server.url()).card()).await);
}

/// That is how fasta2a's client calls.
#[tokio::test]
async fn a_send_with_no_kind_gets_each_result_under_the_key_of_1_0_too() {
    let server = start(scripted::server()).await;
    for (method, text, keys) in [
        ("message/send", "echo", &["message"][..]),
        ("message/send", "task", &["task"]),
        ("message/stream", "task", &["task", "statusUpdate", "artifactUpdate", "statusUpdate"]),
    ] {
        let message = json!({"role": "user", "messageId": "m", "parts": [{"text": text}]});
        let replies = call(&server.url(), method, json!({"message": message})).await;
        assert_eq!(replies.len(), keys.len());
        for (mut reply, key) in replies.into_iter().zip(keys) {
            let copy = reply["result"].as_object_mut().unwrap().remove(*key);
            assert_eq!(copy.as_ref(), Some(&reply["result"]));
        }
    }
}

#[tokio::test]
async fn it_can_be_switched_off() {
    let server = start(scripted::server().without_v0_3()).await;
    assert_eq!(
        card_for_old_clients(&server.url()).await.json::<Value>().await.unwrap(),
        Raw::reply(Raw::new(server.url()).card()).await
    );
    assert_eq!(
        call(&server.url(), "message/send", json!({"message": message("echo")})).await[0]["error"]
            ["code"],
        -32009
    );
}

#[tokio::test]
async fn the_client_takes_the_version_from_the_interface_and_can_forbid_the_old_one() {
    let answer =
        json!({"role": "agent", "messageId": "r", "parts": [{"type": "text", "text": "hi"}]});
    let agent = FakeAgent::start(move |_, _| {
        axum::Json(json!({"id": 1, "result": answer})).into_response()
    })
    .await;
    let mut card = agent.card();
    card.supported_interfaces[0].protocol_version = "0.3".into();
    assert_eq!(
        A2AClient::new(card.clone()).await.unwrap().ask("hello").await.unwrap().text(),
        "hi"
    );
    let request = &agent.received()[0];
    assert_eq!(
        (request.method(), &request.body["params"]["configuration"]["blocking"]),
        ("message/send", &json!(true))
    );

    let strict = A2AClient::builder().version(Version::V1_0).resolve(card.clone()).await;
    assert!(strict.unwrap_err().message().contains("offers JSONRPC 0.3"));
    let both = card.interface(a2akit::AgentInterface::new(agent.url(), a2akit::protocol::REST));
    assert_eq!(A2AClient::new(both).await.unwrap().interface().version(), Some(Version::V1_0));
}
