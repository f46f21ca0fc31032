//! `a2actl bridge`, in front of agents that speak only HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use a2akit::prelude::*;
use a2akit::{BearerTokens, Caller};
use a2akit_core::{ErrorKind, ListTasksRequest, SendMessageRequest, Task};
use a2akit_mqtt_registry::{AgentStatus, CardReport, Directory, Query};
use a2akit_tests::{FakeAgent, chunks, counted, scripted, soon, start};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use crate::gateway::{Gateway, start_task};
use crate::shell_and_broker;
use crate::support::{AGENT, Shell, outcome};

async fn wait_for(directory: &Directory, query: Query, status: AgentStatus) {
    soon(directory.wait_for(&query.and_status(status))).await;
}

/// The tasks that the agent itself has for `caller`.
async fn tasks_of(agent: &a2akit::ServerHandle, caller: &str) -> Vec<Task> {
    agent.client(Caller::new(caller)).list_tasks(ListTasksRequest::default()).await.unwrap().tasks
}

#[tokio::test]
async fn a_bridged_agent_is_called_through_the_broker() {
    let (shell, broker) = shell_and_broker().await;
    let agent = start(scripted::server().authenticator(BearerTokens::new([("bridge", "b")]))).await;
    let _bridge = shell.spawn(&format!("bridge {} {AGENT} --token b", agent.url()));
    let directory = Directory::connect(&broker.url).await.unwrap();
    wait_for(&directory, Query::all(), AgentStatus::Online).await;
    let client = A2AClient::discover(&directory, Query::skill("scripted")).await.unwrap();
    assert!(client.interface().url.starts_with("mqtt://"));

    let file = Message::user("weigh").part(Part::raw(vec![7; 1000]));
    assert_eq!(client.ask(file).await.unwrap().text(), "1000");
    assert_eq!(chunks(&mut client.stream("stream 50").await.unwrap()).await.unwrap(), counted(50));
    let asked = start_task(&client, "ask").await;
    assert_eq!(asked.text(), "What is the answer?");
    assert_eq!(start_task(&client, Message::user("tea").task_id(&asked.id)).await.text(), "tea");
    assert_eq!(start_task(&client, "fail").await.state(), TaskState::Failed);
    assert_eq!(client.ask("unknown").await.unwrap_err().kind(), ErrorKind::TaskFailed);

    let held = start_task(&client, SendMessageRequest::new("hold").return_immediately()).await;
    assert_eq!(client.cancel_task(&held.id).await.unwrap().state(), TaskState::Canceled);
    assert_eq!(tasks_of(&agent, "bridge").await[0].state(), TaskState::Canceled);

    let gateway = Gateway::start(&shell, "").await;
    let by_url = gateway.client(&format!("agents/{AGENT}"), "").await;
    assert_eq!(by_url.ask("task").await.unwrap().text(), "ok");
}

#[tokio::test]
async fn callers_of_a_bridge_do_not_share_a_context() {
    let (shell, broker) = shell_and_broker().await;
    let agent = start(scripted::server().authenticator(BearerTokens::new([("bridge", "b")]))).await;
    let command = format!("bridge {} {AGENT} --token b --caller ann=1,bob=2", agent.url());
    let _bridge = shell.spawn(&command);
    let directory = Directory::connect(&broker.url).await.unwrap();
    wait_for(&directory, Query::all(), AgentStatus::Online).await;
    let send = async |token: &str| {
        let builder = A2AClient::builder().trust_broker().bearer_token(AGENT, token);
        let client = builder.discover(&directory, Query::all()).await.unwrap();
        client.ask(Message::user("task").context_id("chat")).await
    };
    for token in ["1", "1", "2"] {
        send(token).await.unwrap();
    }
    assert_eq!(send("3").await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    let tasks = tasks_of(&agent, "bridge").await;
    let contexts = std::collections::HashSet::<_>::from_iter(tasks.iter().map(|it| &it.context_id));
    assert_eq!((tasks.len(), contexts.len()), (3, 2));
}

#[cfg(unix)]
#[tokio::test]
async fn the_card_follows_the_agent_and_is_cleared_at_the_end() {
    let (shell, broker) = shell_and_broker().await;
    let (is_up, is_new) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicBool::new(false)));
    let (up, new) = (is_up.clone(), is_new.clone());
    // An agent of A2A 0.3, whose own card EMQX would refuse.
    let old = FakeAgent::start(move |request, _| {
        if !up.load(Relaxed) {
            return StatusCode::INTERNAL_SERVER_ERROR.into_response();
        }
        let skill = if new.load(Relaxed) { "new" } else { "old" };
        let card = json!({
            "name": "Old", "description": "", "version": "1", "protocolVersion": "0.3.0", "url": "/",
            "skills": [{"id": skill, "name": "Skill", "description": ""}],
        });
        let task = json!({"kind": "task", "id": "t", "contextId": "c", "status": {"state": "input-required"}});
        let reply = json!({"jsonrpc": "2.0", "id": 1, "result": task});
        axum::Json(if request.method().is_empty() { card } else { reply }).into_response()
    })
    .await;
    let other = start(scripted::server()).await;
    let entry =
        |url: &str, address| format!("[[agents]]\r\nurl = '{url}'\r\naddress = '{address}'\r\n");
    let entries = [entry(old.url(), "a/b/old"), entry(&other.url(), "a/b/other")];
    shell.write("bridges.toml", format!("\u{feff}{}", entries.concat()));
    let bridge = shell.spawn("bridge --file bridges.toml --interval 0.05");

    let directory = Directory::connect(&broker.url).await.unwrap();
    for skill in ["old", "scripted"] {
        wait_for(&directory, Query::skill(skill), AgentStatus::Online).await;
    }
    let published = directory.wait_for(&Query::skill("old")).await;
    assert_eq!(CardReport::of(published.document.raw().as_bytes()).unwrap().emqx_problems, []);
    let client = A2AClient::discover(&directory, Query::skill("old")).await.unwrap();
    let asked = start_task(&client, "hi").await;

    is_new.store(true, Relaxed);
    wait_for(&directory, Query::skill("new"), AgentStatus::Online).await;
    is_up.store(false, Relaxed);
    wait_for(&directory, Query::skill("new"), AgentStatus::Offline).await;
    is_up.store(true, Relaxed);
    wait_for(&directory, Query::skill("new"), AgentStatus::Online).await;
    assert_eq!(client.get_task(&asked.id).await.unwrap().state(), TaskState::InputRequired);

    let id = bridge.id().unwrap().to_string();
    let signal = tokio::process::Command::new("sh").args(["-c", "kill -TERM $0", &id]).status();
    assert!(signal.await.unwrap().success());
    outcome(bridge).await.text();
    assert!(Directory::connect(&broker.url).await.unwrap().list(&Query::all()).is_empty());
}

#[tokio::test]
async fn a_bridge_that_cannot_start_names_the_cause() {
    let shell = Shell::new(&[]);
    shell.run("bridge localhost a/b/c").await.fails_with("must be like http://");
    let entry = "[[agents]]\nurl = 'http://agent.example'\naddress = 'a/b/c'\n";
    for (text, cause) in [
        (entry.repeat(2), "a/b/c is listed twice"),
        (format!("{entry}tokn = 's3cret'"), "line 4: unknown field `tokn`"),
        ("agents = []".to_owned(), "has no [[agents]]"),
    ] {
        shell.write("bridges.toml", text);
        let refusal = shell.run("bridge --file bridges.toml").await.fails_with(cause);
        assert!(!refusal.stderr.contains("s3cret"));
    }
}
