//! Push notifications, from our server to receivers on loopback.

use std::time::Duration;

use a2akit::prelude::*;
use a2akit::protocol::{JSON_RPC, Version};
use a2akit::{
    Caller, Limits, ListTaskPushNotificationConfigsRequest, TaskPushNotificationConfig,
    WebhookReceiver,
};
use a2akit_tests::*;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use serde_json::{Value, json};
use tokio::sync::mpsc;

in_every_way!(
    a_webhook_in_the_first_message_gets_every_event,
    a_webhook_follows_its_task_through_later_turns_failures_and_cancels,
    configs_are_added_got_listed_and_removed,
    a_webhook_that_could_not_be_used_is_refused_before_anything_runs,
);

const NEW: Way = Way(JSON_RPC, Version::V1_0);

async fn receiver() -> (WebhookReceiver, TaskPushNotificationConfig) {
    WebhookReceiver::listen("127.0.0.1:0").await.unwrap()
}

/// Applies what is posted to the task, until it has this state.
async fn until(state: TaskState, posts: &mut WebhookReceiver, task: &mut Task) -> usize {
    let mut count = 0;
    while task.state() != state {
        task.apply(soon(posts.next()).await.unwrap());
        count += 1;
    }
    count
}

/// A receiver that answers its first posts with these statuses, and passes on the ones that it takes.
async fn flaky(first: &'static [u16]) -> (FakeAgent, mpsc::UnboundedReceiver<Received>) {
    let (taken, posts) = mpsc::unbounded_channel();
    let receiver = FakeAgent::start(move |post, earlier| match first.get(earlier) {
        Some(307) => Redirect::temporary("/elsewhere").into_response(),
        Some(status) => StatusCode::from_u16(*status).unwrap().into_response(),
        None => if taken.send(post.clone()).is_ok() { StatusCode::OK } else { StatusCode::GONE }
            .into_response(),
    });
    (receiver.await, posts)
}

async fn a_webhook_in_the_first_message_gets_every_event(way: Way) {
    let ((_server, client), (mut posts, webhook)) = (way.scripted().await, receiver().await);
    let reply = client.ask(SendMessageRequest::new("stream 30").webhook(webhook)).await.unwrap();
    let mut task = Task::default();
    let count = until(TaskState::Completed, &mut posts, &mut task).await;
    assert_eq!(Some(&task), reply.task());
    assert!(count == 33 || way.is_old(), "{count} posts");
}

async fn a_webhook_follows_its_task_through_later_turns_failures_and_cancels(way: Way) {
    let ((_server, client), (mut posts, webhook)) = (way.scripted().await, receiver().await);
    let mut task = client.ask("ask").await.unwrap().task().unwrap().clone();
    client.create_push_config(webhook.clone().task_id(&task.id)).await.unwrap();
    client.ask(Message::user("Nara").task_id(&task.id)).await.unwrap();
    until(TaskState::Completed, &mut posts, &mut task).await;
    assert_eq!(task.text(), "Nara");

    let send = async |text| {
        client.send_message(SendMessageRequest::new(text).webhook(webhook.clone())).await.unwrap()
    };
    send("fail").await;
    until(TaskState::Failed, &mut posts, &mut task).await;
    send("ask").await;
    until(TaskState::InputRequired, &mut posts, &mut task).await;
    client.cancel_task(&task.id).await.unwrap();
    until(TaskState::Canceled, &mut posts, &mut task).await;
}

async fn configs_are_added_got_listed_and_removed(way: Way) {
    let (_server, client) = way.scripted().await;
    let task_id = client.ask("ask").await.unwrap().task().unwrap().id.clone();
    let config = |index| {
        let config = TaskPushNotificationConfig::new(format!("http://127.0.0.1:1/{index}"));
        config.task_id(&task_id).token("t").authentication("Bearer", "c")
    };
    let mut made = Vec::new();
    for index in 0..16 {
        made.push(client.create_push_config(config(index)).await.unwrap());
    }
    assert!(
        client
            .create_push_config(config(16))
            .await
            .unwrap_err()
            .message()
            .contains("limit of 16 webhooks")
    );
    assert_eq!(
        client.get_push_config(&task_id, &made[3].id).await.unwrap(),
        TaskPushNotificationConfig { id: made[3].id.clone(), ..config(3) }
    );

    let removed = made.remove(0);
    for _ in 0..2 {
        client.delete_push_config(&task_id, &removed.id).await.unwrap();
    }
    assert_eq!(client.list_push_configs(&task_id).await.unwrap().configs, made);
    assert_eq!(
        client.get_push_config(&task_id, &removed.id).await.unwrap_err().kind(),
        ErrorKind::TaskNotFound
    );
    assert_eq!(
        client.list_push_configs("missing").await.unwrap_err().kind(),
        ErrorKind::TaskNotFound
    );
    if !way.is_old() {
        let page = |page_token| ListTaskPushNotificationConfigsRequest {
            page_size: 10,
            page_token,
            ..(&task_id).into()
        };
        let first = client.list_push_configs(page(String::new())).await.unwrap();
        let second = client.list_push_configs(page(first.next_page_token)).await.unwrap();
        assert_eq!(
            ([first.configs, second.configs].concat(), &*second.next_page_token),
            (made, "")
        );
    }
}

async fn a_webhook_that_could_not_be_used_is_refused_before_anything_runs(way: Way) {
    let (server, client) =
        way.serve(scripted::server().open_task_list().allow_webhook_host("localhost")).await;
    let at = TaskPushNotificationConfig::new;
    for (webhook, cause) in [
        (at("http://127.0.0.1:1"), "allow_webhook_host"),
        (at("file:///hook"), "https://"),
        (at("http://localhost:1").token("a\r\nX-Other: b"), "token: must hold no line break"),
        (
            at("http://localhost:1").authentication("Bearer", "a\nb"),
            "credentials: must hold no line break",
        ),
    ] {
        let error = client.ask(SendMessageRequest::new("task").webhook(webhook)).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.message().contains(cause)),
            (ErrorKind::InvalidParams, true),
            "{error}"
        );
    }
    let lister = A2AClient::connect(server.url()).await.unwrap();
    assert_eq!(lister.list_tasks(Default::default()).await.unwrap().total_size, 0);

    let capabilities = AgentCapabilities { push_notifications: Some(false), ..Default::default() };
    let card = AgentCard::new("Quiet", "", "1").capabilities(capabilities);
    let (_server, client) =
        way.serve(A2AServer::new(executor_fn(|_, _| async { Ok(()) }), card)).await;
    assert_eq!(
        client.list_push_configs("any").await.unwrap_err().kind(),
        ErrorKind::PushNotificationNotSupported
    );
}

#[tokio::test]
async fn refused_posts_are_tried_again_in_order_with_their_credentials_and_no_redirect() {
    let ((_server, client), (receiver, mut posts)) =
        (NEW.scripted().await, flaky(&[503, 307]).await);
    let webhook =
        TaskPushNotificationConfig::new(receiver.url()).token("t1").authentication("Bearer", "c1");
    client.ask(SendMessageRequest::new("stream 2").webhook(webhook)).await.unwrap();
    for kind in ["task", "statusUpdate", "artifactUpdate", "artifactUpdate", "statusUpdate"] {
        let post = soon(posts.recv()).await.unwrap();
        assert!(post.body[kind].is_object(), "{}", post.body);
        assert_eq!(
            [&post.headers["authorization"], &post.headers["x-a2a-notification-token"]],
            ["Bearer c1", "t1"]
        );
    }
    assert!(receiver.received().iter().all(|post| post.uri == "/"));
}

#[tokio::test]
async fn a_caller_of_0_3_gets_only_the_newest_whole_task() {
    let ((_server, client), (receiver, mut posts)) =
        (Way(JSON_RPC, Version::V0_3).scripted().await, flaky(&[503]).await);
    client
        .ask(
            SendMessageRequest::new("stream 50")
                .webhook(TaskPushNotificationConfig::new(receiver.url())),
        )
        .await
        .unwrap();
    let mut task = Value::Null;
    while task["status"]["state"] != "completed" {
        task = soon(posts.recv()).await.unwrap().body;
        assert_eq!(task["kind"], "task");
    }
    assert_eq!(
        task["artifacts"][0]["parts"],
        json!([{"kind": "text", "text": counted(50).concat()}])
    );
    assert!(receiver.received().len() < 10);
}

#[tokio::test]
async fn a_webhook_that_is_far_behind_gets_the_task_in_place_of_what_it_missed() {
    let redraw = executor_fn(|_, events| async move {
        for index in 0..200 {
            events
                .send_task_event(TaskArtifactUpdateEvent::new(
                    Artifact::new(index.to_string().repeat(30_000)).id("a"),
                ))
                .await?;
        }
        events.complete().await
    });
    let server =
        A2AServer::new(redraw, AgentCard::new("Redraw", "", "1")).allow_webhook_host("127.0.0.1");
    let (_server, client) = NEW.serve(server).await;
    let (receiver, mut posts) = flaky(&[503]).await;
    let reply = client
        .ask(SendMessageRequest::new("go").webhook(TaskPushNotificationConfig::new(receiver.url())))
        .await;
    let whole = json!(reply.unwrap());
    while soon(posts.recv()).await.unwrap().body != whole {}
    assert!(receiver.received().len() < 200, "it got every event");
}

#[tokio::test]
async fn a_receiver_that_never_answers_holds_up_no_task_and_a_dead_one_is_given_up() {
    let limits = Limits { webhook_patience: Duration::ZERO, running_turns: 2, ..Limits::default() };
    let (_server, client) =
        NEW.serve(scripted::server().allow_webhook_host("127.0.0.1").limits(limits)).await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (dead, _socket) = refusing_url();
    // More webhooks than may be busy at once, so the dead ones must have been let go.
    for url in
        [format!("http://{}", silent.local_addr().unwrap()), dead.clone(), dead.clone(), dead]
    {
        let reply = client
            .ask(SendMessageRequest::new("task").webhook(TaskPushNotificationConfig::new(url)))
            .await;
        assert_eq!(reply.unwrap().text(), "ok");
    }
}

#[tokio::test]
async fn a_removed_webhook_gets_no_more_and_shutdown_tells_the_others() {
    let limits = Limits { shutdown_grace: Duration::ZERO, ..Limits::default() };
    let (server, client) =
        NEW.serve(scripted::server().allow_webhook_host("127.0.0.1").limits(limits)).await;
    let ((mut posts, kept), (removed, _)) = (receiver().await, flaky(&[]).await);
    let held =
        client.send_message(SendMessageRequest::new("hold").return_immediately()).await.unwrap();
    let mut task = held.task().unwrap().clone();
    let config = client
        .create_push_config(TaskPushNotificationConfig::new(removed.url()).task_id(&task.id))
        .await
        .unwrap();
    client.create_push_config(kept.task_id(&task.id)).await.unwrap();
    client.delete_push_config(&task.id, config.id).await.unwrap();
    server.shutdown().await;
    assert_eq!(
        (until(TaskState::Failed, &mut posts, &mut task).await, removed.received().len()),
        (1, 0)
    );
}

#[tokio::test]
async fn the_receiver_takes_only_events_with_its_token() {
    let (mut posts, webhook) = receiver().await;
    let post = async |token: &str, body: Value| {
        let request = Raw::new(&webhook.url).request(reqwest::Method::POST, "").json(&body);
        request.header("X-A2A-Notification-Token", token).send().await.unwrap().status().as_u16()
    };
    let (token, event) =
        (webhook.token.expose(), |id| json!({"task": {"id": id, "status": {"state": 3}}}));
    let statuses = [
        post("", event("a")).await,
        post("x", event("b")).await,
        post(token, json!([])).await,
        post(token, event("c")).await,
    ];
    assert_eq!(statuses, [401, 401, 400, 200]);
    assert_eq!(posts.next().await.unwrap().task_id().unwrap(), "c");
}

#[tokio::test]
async fn a_webhook_that_was_given_up_gets_the_whole_task_when_that_settles() {
    let limits = Limits { webhook_patience: Duration::ZERO, ..Limits::default() };
    let (_server, client) =
        NEW.serve(scripted::server().allow_webhook_host("127.0.0.1").limits(limits)).await;
    let (receiver, mut posts) = flaky(&[503]).await;
    let request = SendMessageRequest::new("stream 100 10")
        .webhook(TaskPushNotificationConfig::new(receiver.url()));
    let reply = client.ask(request).await.unwrap();
    assert_eq!(soon(posts.recv()).await.unwrap().body, json!(reply));
}

#[tokio::test]
async fn a_webhook_whose_receiver_is_gone_for_good_is_removed() {
    let ((_server, client), (receiver, _posts)) = (NEW.scripted().await, flaky(&[410]).await);
    let request =
        SendMessageRequest::new("ask").webhook(TaskPushNotificationConfig::new(receiver.url()));
    let task_id = client.ask(request).await.unwrap().task().unwrap().id.clone();
    soon(async { while !client.list_push_configs(&task_id).await.unwrap().configs.is_empty() {} })
        .await;
    client.ask(Message::user("answer").task_id(task_id)).await.unwrap();
    assert_eq!(receiver.received().len(), 1);
}

#[tokio::test]
async fn a_caller_with_silent_receivers_leaves_posts_for_others() {
    let agent = scripted::server().allow_webhook_host("127.0.0.1").local();
    let (connected, mut connections) = mpsc::unbounded_channel();
    for _ in 0..9 {
        let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let webhook =
            TaskPushNotificationConfig::new(format!("http://{}", silent.local_addr().unwrap()));
        let connected = connected.clone();
        tokio::spawn(
            async move { while connected.send(silent.accept().await.unwrap()).is_ok() {} },
        );
        for _ in 0..64 {
            let request = SendMessageRequest::new("task").webhook(webhook.clone());
            agent.as_caller(Caller::new("greedy")).send_message(request).await.unwrap();
        }
    }
    let mut open = Vec::new();
    while open.len() < 128 {
        open.push(soon(connections.recv()).await);
    }

    let (mut posts, webhook) = receiver().await;
    let request = SendMessageRequest::new("task").webhook(webhook);
    agent.as_caller(Caller::new("modest")).send_message(request).await.unwrap();
    until(TaskState::Completed, &mut posts, &mut Task::default()).await;
    assert!(open.len() + connections.len() < 512, "one caller had every post");
}
