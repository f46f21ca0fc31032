//! Callers of different authenticators that have the same name.

use a2akit::prelude::*;
use a2akit::storage::SqlStorage;
use a2akit::{ApiKeys, BearerTokens, ErrorKind, JwtAuthenticator, ServerHandle, json};
use a2akit_tests::*;

async fn with_token(server: &ServerHandle, token: impl Into<String>) -> A2AClient {
    let builder = A2AClient::builder().bearer_token(server.url(), token.into());
    builder.connect(server.url()).await.unwrap()
}

async fn name_of(server: &ServerHandle, token: impl Into<String>) -> String {
    let reply = with_token(server, token).await.ask("who").await.unwrap();
    reply.text().trim_end_matches(" []").to_owned()
}

fn token_for(issuer: &Issuer, subject: &str) -> String {
    issuer.token(json!({"sub": subject}))
}

#[tokio::test]
async fn a_name_that_another_authenticator_could_give_gets_a_prefix() {
    let (first, second) = (Issuer::start().await, Issuer::start().await);
    let first_again = JwtAuthenticator::oidc(&first.url(""), "another audience").unwrap();
    let server = caller_agent()
        .authenticator(first.authenticator())
        .authenticator(second.authenticator())
        .authenticator(BearerTokens::new([("acme", "1"), ("unset", "")]))
        .authenticator(BearerTokens::new([("acme", "2"), ("zenith", "3")]))
        .authenticator(first_again);
    let server = start(server).await;
    let (one, two) = (first.url(""), second.url(""));
    for (token, name) in [
        (token_for(&first, "alice"), "alice".to_owned()),
        (first.token(json!({"aud": "another audience"})), "alice".to_owned()),
        (token_for(&first, "a#b"), "a#b".to_owned()),
        (token_for(&second, "alice"), format!("{two}#alice")),
        ("1".to_owned(), "acme".to_owned()),
        ("2".to_owned(), "authenticator4#acme".to_owned()),
        ("3".to_owned(), "zenith".to_owned()),
        (token_for(&first, "acme"), format!("{one}#acme")),
        (token_for(&first, "unset"), format!("{one}#unset")),
        (token_for(&first, &format!("{two}#alice")), format!("{one}#{two}#alice")),
        (token_for(&first, "authenticator4#acme"), format!("{one}#authenticator4#acme")),
    ] {
        assert_eq!(name_of(&server, token).await, name);
    }
}

#[tokio::test]
async fn namesakes_share_tasks_only_if_the_author_asks() {
    let issuer = Issuer::start().await;
    let guarded = || {
        let server = scripted::server().authenticator(issuer.authenticator());
        server.authenticator(BearerTokens::new([("alice", "fixed")]))
    };
    for (server, refusal) in
        [(guarded(), Some(ErrorKind::TaskNotFound)), (guarded().share_caller_names(), None)]
    {
        let server = start(server).await;
        let reply = with_token(&server, "fixed").await.ask("task").await.unwrap();
        let namesake = with_token(&server, token_for(&issuer, "alice")).await;
        let found = namesake.get_task(&reply.task().unwrap().id).await;
        assert_eq!(found.err().map(|error| error.kind()), refusal);
    }
}

/// `share_caller_names` stores each task under the bare name, as 0.1.0 always did.
#[tokio::test]
async fn tasks_that_were_stored_under_bare_names_stay_their_callers() {
    let (issuer, folder) = (Issuer::start().await, tempfile::tempdir().unwrap());
    let guarded = async || {
        let url = format!("sqlite:{}", folder.path().join("tasks.db").display());
        scripted::server()
            .storage(SqlStorage::open(url, "agent").await.unwrap())
            .authenticator(issuer.authenticator())
            .authenticator(ApiKeys::new("X-API-Key", [("acme", "key")]).unwrap())
    };
    let clients = async |server: &ServerHandle| {
        let by_key = A2AClient::builder().header("X-API-Key", "key").connect(server.url());
        [with_token(server, token_for(&issuer, "alice")).await, by_key.await.unwrap()]
    };
    let before = start(guarded().await.share_caller_names()).await;
    let mut task_ids = Vec::new();
    for client in clients(&before).await {
        task_ids.push(client.ask("task").await.unwrap().task().unwrap().id.clone());
    }
    before.shutdown().await;

    let after = start(guarded().await).await;
    for (client, task_id) in clients(&after).await.iter().zip(&task_ids) {
        assert_eq!(client.get_task(task_id).await.unwrap().text(), "ok");
    }
}
