//! Authentication in every binding, and where a client's credentials go.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use a2akit::prelude::*;
use a2akit::{
    BearerTokens, Broker, CredentialProvider, FixedCredentials, HeaderMap,
    TaskPushNotificationConfig,
};
use a2akit_tests::*;

in_every_way!(
    every_operation_is_guarded_and_callers_are_kept_apart,
    a_provider_is_asked_for_each_call_and_refreshed_once
);

fn guarded(server: A2AServer) -> A2AServer {
    server
        .authenticator(BearerTokens::new([("one", "1")]))
        .authenticator(BearerTokens::new([("two", "2")]))
}

fn who_am_i() -> A2AServer {
    let executor = executor_fn(|context, events| async move {
        events.send_message(context.caller().name().unwrap_or_default()).await
    });
    guarded(A2AServer::new(executor, AgentCard::new("Mirror", "", "1")))
}

async fn every_operation_is_guarded_and_callers_are_kept_apart(way: Way) {
    let (server, stranger) =
        way.serve(guarded(scripted::server().allow_webhook_host("127.0.0.1"))).await;
    let with = async |token| {
        way.connect(way.builder().bearer_token(way.scope(&server), token), &server).await
    };
    let (one, two) = (with("1").await, with("2").await);
    let task = one.ask("ask").await.unwrap().task().unwrap().clone();
    let webhook = TaskPushNotificationConfig::new("http://127.0.0.1:1").task_id(&task.id);
    let config = one.create_push_config(webhook.clone()).await.unwrap();

    let answer = Message::user("x").task_id(&task.id);
    for (client, kind) in [
        (stranger, ErrorKind::Unauthenticated),
        (with("3").await, ErrorKind::Unauthenticated),
        (two, ErrorKind::TaskNotFound),
    ] {
        let errors = [
            client.get_task(&task.id).await.err(),
            client.cancel_task(&task.id).await.err(),
            client.subscribe(&task.id).await.err(),
            client.create_push_config(webhook.clone()).await.err(),
            client.get_push_config(&task.id, &config.id).await.err(),
            client.list_push_configs(&task.id).await.err(),
            client.delete_push_config(&task.id, &config.id).await.err(),
            client.send_message(answer.clone()).await.err(),
            client.stream(answer.clone()).await.err(),
        ];
        assert!(
            errors.iter().all(|error| error.as_ref().map(A2AError::kind) == Some(kind)),
            "{errors:?}"
        );
    }
    assert_eq!(
        (
            one.get_task(&task.id).await.unwrap(),
            one.list_push_configs(&task.id).await.unwrap().configs
        ),
        (task, vec![config])
    );
}

/// Gives its number as the token, and counts up when it is refreshed.
#[derive(Clone, Default)]
struct Counting(Arc<AtomicUsize>);

#[async_trait]
impl CredentialProvider for Counting {
    async fn headers(&self) -> Result<HeaderMap, A2AError> {
        FixedCredentials::bearer(self.0.load(SeqCst).to_string()).headers().await
    }

    async fn refresh(&self, _refused: &HeaderMap) -> bool {
        self.0.fetch_add(1, SeqCst);
        true
    }
}

async fn a_provider_is_asked_for_each_call_and_refreshed_once(way: Way) {
    let (server, token) = (start(way.prepare(who_am_i())).await, Counting::default());
    let client =
        way.connect(way.builder().credentials(way.scope(&server), token.clone()), &server).await;
    assert_eq!(client.ask("who?").await.unwrap().text(), "one");
    token.0.store(2, SeqCst);
    assert_eq!(client.stream("who?").await.unwrap().next().await.unwrap().unwrap().text(), "two");
    token.0.store(7, SeqCst);
    assert_eq!(
        (client.ask("who?").await.unwrap_err().kind(), token.0.load(SeqCst)),
        (ErrorKind::Unauthenticated, 8)
    );
}

#[tokio::test]
async fn credentials_for_an_address_prefix_go_only_to_agents_registered_under_it() {
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let server = start(who_am_i().registry(broker.url(), "com.example/billing/a")).await;
    let directory = Directory::connect(broker.url()).await.unwrap();
    for (scope, is_sent) in [
        ("com.example/", true),
        ("com.example/billing/a", true),
        ("com.example/bill", false),
        ("com/", false),
    ] {
        let client = A2AClient::builder()
            .bearer_token(scope, "1")
            .discover(&directory, Query::all())
            .await
            .unwrap();
        assert_eq!(client.ask("who?").await.is_ok(), is_sent, "{scope}");
    }
    assert!(
        A2AClient::builder()
            .bearer_token("agents.example", "1")
            .connect(server.url())
            .await
            .is_err()
    );
    let posing = AgentCard { name: "com.example/billing/a".into(), ..server.card() };
    let client =
        A2AClient::builder().bearer_token("com.example/", "1").resolve(posing).await.unwrap();
    assert_eq!(client.ask("who?").await.unwrap_err().kind(), ErrorKind::Unauthenticated);
}
