//! `a2actl gateway`, between real clients and real agents.

use a2akit::prelude::*;
use a2akit_core::protocol::{self, IDEMPOTENCY_EXTENSION, Version};
use a2akit_core::{AgentInterface, ErrorKind, ListTasksRequest, SendMessageRequest, Task};
use a2akit_tests::{FakeAgent, Issuer, chunks, counted, refusing_url, scripted, soon};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::io::BufReader;
use tokio::process::Child;

use crate::shell_and_broker;
use crate::support::{AGENT, Shell, line_with};

const CALLERS: &str = "--caller ann=token-of-ann,bob=token-of-bob";

pub struct Gateway {
    pub url: String,
    process: Child,
}

impl Gateway {
    pub async fn start(shell: &Shell, options: &str) -> Self {
        let command = format!("gateway --port 0 --data-dir . {options}");
        let mut process = shell.spawn(command.trim_end());
        let line = line_with(&mut BufReader::new(process.stdout.take().unwrap()), "gateway").await;
        Self { url: line.split_whitespace().last().unwrap().to_owned(), process }
    }

    pub async fn client(&self, path: &str, caller: &str) -> A2AClient {
        let builder = A2AClient::builder().retries(0);
        let builder = builder.bearer_token(&self.url, format!("token-of-{caller}"));
        builder.connect(self.card_url(path)).await.unwrap()
    }

    fn card_url(&self, path: &str) -> String {
        format!("{}/{path}{}", self.url, protocol::CARD_PATH)
    }

    async fn search(&self, query: &str, token: &str) -> (u16, Value) {
        let request = reqwest::Client::new().get(format!("{}/agents?{query}", self.url));
        let response = request.bearer_auth(token).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    async fn wait_for_status(&self, path: &str, status: u16) {
        soon(async {
            while reqwest::get(self.card_url(path)).await.unwrap().status() != status {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        })
        .await;
    }
}

fn path() -> String {
    format!("agents/{AGENT}")
}

async fn portless_agent(broker: &str, address: &str) -> a2akit::ServerHandle {
    scripted::server().registry(broker, address).start_without_http().await.unwrap()
}

pub async fn start_task(client: &A2AClient, request: impl Into<SendMessageRequest>) -> Task {
    soon(client.send_message(request)).await.unwrap().task().unwrap().clone()
}

/// Registers a card by hand, with the skill `scripted`.
async fn register(shell: &Shell, address: &str, url: &str) {
    let card = AgentCard::new("By hand", "Has no connection", "1")
        .interface(AgentInterface::json_rpc(url))
        .skill(AgentSkill::new("scripted", "Scripted", "Runs a script").tags(["test"]))
        .input_modes(["text/plain"])
        .output_modes(["text/plain"]);
    shell.write("card.json", json!(card));
    shell.run(&format!("registry register card.json {address}")).await.text();
}

/// An agent that answers a send with `hello`, and lists a task of another context than was asked.
async fn foreign_agent() -> FakeAgent {
    FakeAgent::start(|request, _| {
        let result = match request.method() {
            "ListTasks" => json!({"tasks": [{"id": "theirs", "contextId": "other"}]}),
            _ => json!({"message": Message::agent("hello")}),
        };
        axum::Json(json!({"jsonrpc": "2.0", "id": 1, "result": result})).into_response()
    })
    .await
}

#[tokio::test]
async fn an_agent_with_no_port_is_called_on_every_http_binding() {
    let (shell, broker) = shell_and_broker().await;
    let _agent = portless_agent(&broker.url, AGENT).await;
    let gateway = Gateway::start(&shell, "").await;
    for (binding, version) in [
        (protocol::JSON_RPC, Version::V1_0),
        (protocol::JSON_RPC, Version::V0_3),
        (protocol::REST, Version::V1_0),
    ] {
        let builder = A2AClient::builder().binding(binding).version(version);
        let client = builder.connect(format!("{}/{}", gateway.url, path())).await.unwrap();
        assert_eq!(client.ask("echo hi").await.unwrap().text(), "echo hi");
        let mut events = client.stream("stream 50").await.unwrap();
        assert_eq!(chunks(&mut events).await.unwrap(), counted(50));

        let question = Message::user("ask");
        let asked = start_task(&client, question.clone()).await;
        assert_eq!(asked.history[0].message_id, question.message_id);
        assert!(asked.history[0].metadata.is_empty());
        let answer = Message::user("tea").task_id(&asked.id).context_id(&asked.context_id);
        let done = start_task(&client, answer).await;
        assert_eq!((&done.id, &*done.text()), (&asked.id, "tea"));
        assert_eq!(client.get_task(&asked.id).await.unwrap().context_id, asked.context_id);

        let held = start_task(&client, SendMessageRequest::new("hold").return_immediately()).await;
        let mut events = client.subscribe(&held.id).await.unwrap();
        assert_eq!(client.cancel_task(&held.id).await.unwrap().state(), TaskState::Canceled);
        chunks(&mut events).await.unwrap();
        assert_eq!(events.task().unwrap().state(), TaskState::Canceled);
        let refusal = client.cancel_task(&held.id).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::TaskNotCancelable);
    }
}

#[tokio::test]
async fn no_caller_sees_or_touches_the_task_or_context_of_another() {
    let (shell, broker) = shell_and_broker().await;
    let agent = scripted::server().registry(&broker.url, AGENT).start("127.0.0.1:0").await.unwrap();
    let gateway = Gateway::start(&shell, CALLERS).await;
    let (ann, bob) = (gateway.client(&path(), "ann").await, gateway.client(&path(), "bob").await);
    let task = start_task(&ann, "ask").await;
    let own_id = task.id.split('~').next().unwrap();
    A2AClient::connect(agent.url()).await.unwrap().get_task(own_id).await.unwrap();

    for id in [task.id.as_str(), own_id] {
        let refusals = [
            bob.get_task(id).await.unwrap_err(),
            bob.cancel_task(id).await.unwrap_err(),
            bob.subscribe(id).await.unwrap_err(),
            bob.send_message(Message::user("mine").task_id(id)).await.unwrap_err(),
        ];
        assert_eq!(refusals.map(|error| error.kind()), [ErrorKind::TaskNotFound; 4]);
        let referring = start_task(&bob, Message::user("task").reference_task(id)).await;
        assert!(referring.history[0].reference_task_ids.is_empty());
    }

    let listed = async |client: &A2AClient, context: &str| -> Vec<_> {
        let page = client.list_tasks(ListTasksRequest::in_context(context)).await.unwrap();
        page.tasks.into_iter().map(|task| task.id).collect()
    };
    for context in [task.context_id.as_str(), task.context_id.split('~').next().unwrap()] {
        let intruder = start_task(&bob, Message::user("task").context_id(context)).await;
        assert_eq!(listed(&bob, context).await, [intruder.id]);
    }
    assert_eq!(listed(&ann, &task.context_id).await, std::slice::from_ref(&task.id));
    for client in [&ann, &bob] {
        let own = start_task(client, Message::user("task").context_id("chat-1")).await;
        assert_eq!(own.context_id, "chat-1");
        assert_eq!(listed(client, "chat-1").await, [own.id]);
    }
    let unscoped = bob.list_tasks(ListTasksRequest::default()).await.unwrap_err();
    assert_eq!(unscoped.kind(), ErrorKind::InvalidParams);
    assert_eq!(ann.get_task(&task.id).await.unwrap().state(), TaskState::InputRequired);

    let keyed = async |client: &A2AClient| {
        let task = start_task(&client.with_idempotency_key("same"), "task").await;
        task.id.split('~').next().unwrap().to_owned()
    };
    assert_eq!(keyed(&ann).await, keyed(&ann).await);
    assert_ne!(keyed(&ann).await, keyed(&bob).await);
}

#[tokio::test]
async fn ids_hold_on_each_replica_with_the_same_key() {
    let (shell, broker) = shell_and_broker().await;
    let _agent = portless_agent(&broker.url, AGENT).await;
    let first = Gateway::start(&shell, "").await;
    let asked = start_task(&first.client(&path(), "").await, "ask").await;
    drop(first);

    let stranger = Gateway::start(&shell, "--id-key another-key-of-some-length").await;
    let missing = stranger.client(&path(), "").await.get_task(&asked.id).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::TaskNotFound);
    let second = Gateway::start(&shell, "").await;
    let answer = Message::user("tea").task_id(&asked.id);
    assert_eq!(start_task(&second.client(&path(), "").await, answer).await.text(), "tea");
}

#[tokio::test]
async fn credentials_go_only_where_the_operator_says() {
    let (shell, _broker) = shell_and_broker().await;
    let agent = foreign_agent().await;
    let expected = [
        ("a/plain/x", None),
        ("a/own/x", Some("Bearer own")),
        ("a/trusted/x", Some("Bearer token-of-ann")),
    ];
    for (address, _) in expected {
        register(&shell, address, agent.url()).await;
    }
    let options = format!("{CALLERS} --agent-token a/own=own --forward-credentials a/trusted");
    let gateway = Gateway::start(&shell, &options).await;
    for (address, authorization) in expected {
        let client = gateway.client(&format!("agents/{address}"), "ann").await;
        assert_eq!(client.ask("hi").await.unwrap().text(), "hello");
        let headers = agent.received().pop().unwrap().headers;
        assert_eq!(headers.get("authorization").map(|it| it.to_str().unwrap()), authorization);
    }

    let client = gateway.client("agents/a/plain/x", "ann").await;
    let card = client.card();
    assert!(card.supported_interfaces.iter().all(|it| it.url.starts_with(&gateway.url)));
    assert!(card.security_schemes.contains_key("bearer"));
    assert!(!card.has_extension(IDEMPOTENCY_EXTENSION));
    let unfiltered = client.list_tasks(ListTasksRequest::in_context("mine")).await.unwrap_err();
    assert_eq!(unfiltered.kind(), ErrorKind::UnsupportedOperation);
    let stranger = gateway.client("agents/a/plain/x", "eve").await;
    assert_eq!(stranger.ask("hi").await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    assert_eq!(gateway.search("", "token-of-eve").await.0, 401);
}

#[tokio::test]
async fn a_card_cannot_aim_the_gateway_at_an_address_that_is_not_allowed() {
    let (shell, _broker) = shell_and_broker().await;
    let agent = foreign_agent().await;
    register(&shell, "a/b/ip", agent.url()).await;
    register(&shell, "a/b/name", &agent.url().replace("127.0.0.1", "localhost")).await;
    // With a public URL the gateway is not on loopback. It then prints that URL, and not its port.
    let ask = async |options: &str, name: &str| {
        let (url, port) = refusing_url();
        let number = port.local_addr().unwrap().port();
        drop(port);
        let mut process = shell.spawn(&format!(
            "gateway --port {number} --data-dir . --public-url https://gateway.example {options}"
        ));
        line_with(&mut BufReader::new(process.stdout.take().unwrap()), "gateway").await;
        let card = AgentCard::default()
            .interface(AgentInterface::json_rpc(format!("{url}/agents/a/b/{name}")));
        (A2AClient::new(card).await.unwrap().ask("hi").await, process)
    };
    for name in ["ip", "name"] {
        let (outcome, mut process) = ask("--allow-network 127.0.0.2", name).await;
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::PermissionDenied);
        line_with(&mut BufReader::new(process.stderr.take().unwrap()), "--allow-network").await;
    }
    assert!(agent.received().is_empty());
    assert_eq!(ask("--allow-network 127.0.0.0/8", "ip").await.0.unwrap().text(), "hello");
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_loop_ends() {
    let (shell, _broker) = shell_and_broker().await;
    let target = foreign_agent().await;
    let location = target.url().to_owned();
    let redirecting = FakeAgent::start(move |_, _| {
        axum::response::Redirect::temporary(&location).into_response()
    })
    .await;
    register(&shell, "a/b/redirect", redirecting.url()).await;
    let gateway = Gateway::start(&shell, "").await;
    gateway.client("agents/a/b/redirect", "").await.ask("hi").await.unwrap_err();
    assert!(target.received().is_empty());

    register(&shell, "a/b/loop", &format!("{}/agents/a/b/loop", gateway.url)).await;
    gateway.wait_for_status("agents/a/b/loop", 200).await;
    let error = gateway.client("agents/a/b/loop", "").await.ask("hi").await.unwrap_err();
    assert!(error.message().contains("limit of 4 gateways"), "{error:?}");
}

#[tokio::test]
async fn a_skill_spreads_new_tasks_and_keeps_follow_ups_with_their_agent() {
    let (shell, broker) = shell_and_broker().await;
    let _agents = [
        portless_agent(&broker.url, "a/b/one").await,
        portless_agent(&broker.url, "a/b/two").await,
    ];
    let gateway = Gateway::start(&shell, "").await;
    let client = gateway.client("skills/scripted", "").await;
    let holder = |task: &Task| task.id.split('~').nth(3).unwrap().to_owned();
    let mut holders = std::collections::BTreeSet::new();
    let chosen = start_task(&client, Message::user("task").context_id("chat")).await;
    for _ in 0..32 {
        let asked = start_task(&client, "ask").await;
        holders.insert(holder(&asked));
        let done = start_task(&client, Message::user("tea").task_id(&asked.id)).await;
        assert_eq!(done.text(), "tea");
        for earlier in [&asked, &chosen] {
            let next = Message::user("task").context_id(&earlier.context_id);
            assert_eq!(holder(&start_task(&client, next).await), holder(earlier));
        }
    }
    assert_eq!(Vec::from_iter(holders), ["one", "two"]);
}

#[tokio::test]
async fn a_dead_agent_gives_a_clear_error_and_a_skill_passes_over_it() {
    let (shell, _broker) = shell_and_broker().await;
    let (dead_url, _refusing) = refusing_url();
    let live = foreign_agent().await;
    register(&shell, "a/b/dead", &dead_url).await;
    register(&shell, "a/b/live", live.url()).await;
    let mut gateway = Gateway::start(&shell, "").await;
    let error = gateway.client("agents/a/b/dead", "").await.ask("hi").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(error.message(), "the agent a/b/dead cannot be reached");
    line_with(&mut BufReader::new(gateway.process.stderr.as_mut().unwrap()), &dead_url).await;

    let client = gateway.client("skills/scripted", "").await;
    for _ in 0..16 {
        assert_eq!(client.ask("hi").await.unwrap().text(), "hello");
    }
}

#[tokio::test]
async fn the_urls_and_the_search_follow_the_directory() {
    let (shell, broker) = shell_and_broker().await;
    let issuer = Issuer::start().await;
    let options = format!("--oidc-issuer {} --audience agent --rate-limit 1/h", issuer.url(""));
    let gateway = Gateway::start(&shell, &options).await;
    let token = issuer.token(json!({}));
    assert_eq!(gateway.search("", &token).await, (200, json!([])));

    let agent = portless_agent(&broker.url, AGENT).await;
    gateway.wait_for_status("skills/scripted", 200).await;
    let (_, found) = gateway.search("q=FIRST+word&skill=scripted", &token).await;
    assert_eq!((&found[0]["address"], &found[0]["status"]), (&json!(AGENT), &json!("online")));
    for query in ["q=first+absent", "skill=absent"] {
        assert_eq!(gateway.search(query, &token).await.1, json!([]));
    }
    let builder = A2AClient::builder().retries(0).bearer_token(&gateway.url, token.as_str());
    let client = builder.connect(found[0]["url"].as_str().unwrap()).await.unwrap();
    assert_eq!(client.ask("task").await.unwrap().text(), "ok");
    assert_eq!(client.ask("task").await.unwrap_err().kind(), ErrorKind::RateLimited);

    agent.shutdown().await;
    gateway.wait_for_status(&path(), 404).await;
    gateway.wait_for_status("skills/scripted", 404).await;
}

#[tokio::test]
async fn a_broker_with_users_runs_a_gateway_of_its_own() {
    let shell = Shell::new(&[]);
    let hash = shell.run_with_input("hash-password", "s3cret\n").await.text();
    let user = format!("name = 'ops'\nprefix = 'com.example'\npassword_hash = '{}'", hash.trim());
    shell.write("broker.toml", format!("[[users]]\n{user}"));
    let mut process = shell.spawn(
        "broker --port 0 --dashboard-port 0 --data-dir . -o json --gateway --gateway-port 0",
    );
    let line = line_with(&mut BufReader::new(process.stdout.take().unwrap()), "gateway").await;
    let facts: Value = serde_json::from_str(&line).unwrap();
    let broker = facts["broker"].as_str().unwrap().replace("//", "//ops:s3cret@");
    let gateway = Gateway { url: facts["gateway"].as_str().unwrap().to_owned(), process };

    let _agent = portless_agent(&broker, AGENT).await;
    gateway.wait_for_status(&path(), 200).await;
    assert_eq!(gateway.client(&path(), "").await.ask("task").await.unwrap().text(), "ok");
}

#[tokio::test]
async fn a_gateway_that_cannot_start_names_the_cause() {
    let (shell, _broker) = shell_and_broker().await;
    for (options, cause) in [
        ("--host 0.0.0.0", "could call this agent"),
        ("--caller s3cret", "NAME=SECRET"),
        ("--id-key short", "at least 16"),
        ("--allow-network 10.0.0.0/99", "a network such as"),
        ("--forward-credentials word", "broker prefix"),
    ] {
        let command = format!("gateway --port 0 --data-dir . {options}");
        assert!(!shell.run(&command).await.fails_with(cause).stderr.contains("s3cret"));
    }
}
