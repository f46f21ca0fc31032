pub use std::time::Duration;

pub use a2akit::TaskState::*;
pub use a2akit::prelude::*;
pub use a2akit::storage::{SqlOptions, SqlStorage};
pub use a2akit::{ServerHandle, TaskPushNotificationConfig};
pub use a2akit_tests::*;
pub use serde_json::{Value, json};
use sqlx::Connection;

pub const AGENT: &str = env!("CARGO_BIN_EXE_scripted-agent");

pub fn agent() -> A2AServer {
    scripted::server().allow_webhook_host("127.0.0.1").open_task_list()
}

/// A client that does not try again, so that a test sees each failure.
pub async fn plain_client(url: &str) -> A2AClient {
    A2AClient::builder().retries(0).resume_timeout(Duration::ZERO).connect(url).await.unwrap()
}

pub async fn serve_on(options: SqlOptions, server: A2AServer) -> (ServerHandle, A2AClient) {
    let server = start(server.storage(options.open().await.unwrap())).await;
    let client = plain_client(&server.url()).await;
    (server, client)
}

/// The scripted agent in a process of its own.
pub async fn spawn_on(store: &str, more: &[&str]) -> (AgentProcess, A2AClient) {
    let options = ["--store", store, "--allow-webhook-host", "127.0.0.1", "--open-task-list"];
    let mut process = AgentProcess::spawn(AGENT, &[&options, more].concat());
    let client = plain_client(&process.url().await).await;
    (process, client)
}

pub async fn run(client: &A2AClient, request: impl Into<SendMessageRequest>) -> Task {
    soon(client.send_message(request)).await.unwrap().task().expect("a task").clone()
}

pub async fn begin(client: &A2AClient, message: impl Into<Message>) -> Task {
    run(client, SendMessageRequest::new(message).return_immediately()).await
}

pub fn answer(task: &Task, text: &str) -> Message {
    Message::user(text).task_id(&task.id)
}

/// Asks until there is an answer.
pub async fn eventually<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    soon(async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
    })
    .await
}

pub async fn once_it_is(state: TaskState, client: &A2AClient, task_id: &Id) -> Task {
    eventually(async || client.get_task(task_id).await.ok().filter(|it| it.state() == state)).await
}

pub fn output(task: &Task) -> Vec<String> {
    let parts = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
    parts.flat_map(|part| part.as_text().unwrap().split_inclusive(' ')).map(str::to_owned).collect()
}

pub fn raw(client: &A2AClient) -> Raw {
    Raw::new(client.interface().url.trim_end_matches("/a2a"))
}

/// The reply to a send with a retry key.
pub async fn send_with_key(client: &A2AClient, key: &str, text: &str) -> Value {
    let message = json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]});
    let request = raw(client).post(envelope("SendMessage", json!({"message": message})));
    Raw::reply(request.header("Idempotency-Key", key)).await
}

/// Runs statements on a store's database, and gives the number of rows that they return.
pub async fn sql(url: &str, statements: &str) -> usize {
    sqlx::any::install_default_drivers();
    let mut connection = sqlx::AnyConnection::connect(url).await.unwrap();
    let rows = sqlx::raw_sql(sqlx::AssertSqlSafe(statements)).fetch_all(&mut connection).await;
    connection.close().await.unwrap();
    rows.unwrap().len()
}
