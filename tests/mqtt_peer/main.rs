//! a2akit against the Python package a2a-over-mqtt, in both directions and on both brokers.

use a2akit::prelude::*;
use a2akit_tests::*;
use serde_json::json;

on_every_broker!(our_client_calls_their_agent, their_client_calls_our_agent);

async fn our_client_calls_their_agent(broker: TestBroker) {
    let _agent = MqttPeer(&broker).agent();
    let directory = Directory::connect(broker.url()).await.unwrap();
    soon(directory.wait_for(&Query::skill("python"))).await;
    let client = A2AClient::discover(&directory, Query::skill("python")).await.unwrap();

    let mut chat = client.conversation();
    let answer = chat.ask("大阪").await.unwrap().text().into_owned();
    let context_id = chat.context_id().unwrap();
    assert_eq!(answer, format!("大阪 in {context_id}"));
    let events = chat
        .stream("again")
        .await
        .unwrap()
        .map_ok(|event| (event.state(), event.text().into_owned()));
    assert_eq!(
        events.try_collect::<Vec<_>>().await.unwrap(),
        [
            (Some(TaskState::Submitted), String::new()),
            (Some(TaskState::Working), "thinking".to_owned()),
            (None, format!("again in {context_id}")),
            (Some(TaskState::Completed), String::new()),
        ]
    );
    assert_eq!(client.ask("fail").await.unwrap_err().kind(), ErrorKind::TaskFailed);

    let mut held = client.stream("hold").await.unwrap();
    let task_id = held.by_ref().skip(1).next().await.unwrap().unwrap().task_id().unwrap().clone();
    assert_eq!(client.cancel_task(&task_id).await.unwrap().state(), TaskState::Canceled);
    chunks(&mut held).await.unwrap();
    assert_eq!(held.task().unwrap().state(), TaskState::Canceled);
    assert_eq!(
        client.get_task(task_id).await.unwrap_err().kind(),
        ErrorKind::InvalidRequest,
        "it has no GetTask"
    );
}

async fn their_client_calls_our_agent(broker: TestBroker) {
    let _agent = scripted::server()
        .registry(broker.url(), "org/unit/ours")
        .start_without_http()
        .await
        .unwrap();
    let call = async |text| MqttPeer(&broker).client(&["call", "ours", text]).await;
    assert_eq!(call("stream 3").await, json!([["terminal", "0 1 2 "]]));
    assert_eq!(call("ask").await, json!([["input_required", "What is the answer?"]]));
    assert_eq!([&call("fail").await[0][0], &call("silent").await[0][0]], ["failed", "error"]);
}
