//! Client credentials from an issuer, and an agent that checks them.

use a2akit::prelude::*;
use a2akit::{CredentialProvider, OAuthClientCredentials, json};
use a2akit_tests::*;
use futures::future::join_all;

const SECRET: &str = "s3cret:+";

fn credentials(issuer: &Issuer) -> OAuthClientCredentials {
    OAuthClientCredentials::new(&issuer.url("/token"), "planner", SECRET).unwrap()
}

fn issue(issuer: &Issuer, token: &str, lifetime: serde_json::Value) {
    issuer.answer("/token", 200, json!({"access_token": token, "expires_in": lifetime}));
}

async fn bearer(credentials: &OAuthClientCredentials) -> Result<String, A2AError> {
    Ok(soon(credentials.headers()).await?["authorization"].to_str().unwrap().to_owned())
}

async fn connect(url: &str, credentials: OAuthClientCredentials) -> A2AClient {
    A2AClient::builder().credentials(url, credentials).connect(url).await.unwrap()
}

#[tokio::test]
async fn one_token_serves_the_card_and_every_call() {
    let issuer = Issuer::start().await;
    let server = start(caller_agent().authenticator(issuer.authenticator().scopes(["read"]))).await;
    let credentials = credentials(&issuer).scopes(["read", "write"]).audience(AUDIENCE);
    let client = connect(&server.url(), credentials).await;
    for answer in join_all([client.ask("who"), client.ask("who")]).await {
        assert_eq!(answer.unwrap().text(), r#"alice ["read", "write"]"#);
    }
    let [(headers, form)] = issuer.requests("/token").try_into().unwrap();
    // That is planner:s3cret%3A%2B.
    assert_eq!(headers["authorization"], "Basic cGxhbm5lcjpzM2NyZXQlM0ElMkI=");
    assert_eq!(
        json!(form),
        json!({"grant_type": "client_credentials", "scope": "read write", "audience": AUDIENCE})
    );
}

#[tokio::test]
async fn the_secret_can_go_in_the_form() {
    let issuer = Issuer::start().await;
    bearer(&credentials(&issuer).secret_in_body()).await.unwrap();
    let [(headers, form)] = issuer.requests("/token").try_into().unwrap();
    assert!(!headers.contains_key("authorization"));
    assert_eq!(
        json!(form),
        json!({"grant_type": "client_credentials", "client_id": "planner", "client_secret": SECRET})
    );
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let issuer = Issuer::start().await;
    let server = start(caller_agent().authenticator(issuer.authenticator())).await;
    issue(&issuer, "revoked", json!(null));
    let client = connect(&server.url(), credentials(&issuer)).await;
    assert_eq!(client.ask("who").await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    assert_eq!(issuer.requests("/token").len(), 2);
    issuer.mend();
    assert_eq!(client.ask("who").await.unwrap().text(), "alice []");
    assert_eq!(issuer.requests("/token").len(), 3);
}

#[tokio::test]
async fn a_late_refusal_does_not_discard_a_newer_token() {
    let issuer = Issuer::start().await;
    let credentials = credentials(&issuer);
    issue(&issuer, "old", json!(3600));
    let old = credentials.headers().await.unwrap();
    for next in ["new", "newer"] {
        issue(&issuer, next, json!(3600));
        assert!(credentials.refresh(&old).await);
        assert_eq!(bearer(&credentials).await.unwrap(), "Bearer new");
    }
}

#[tokio::test]
async fn a_token_is_renewed_before_it_expires_and_kept_while_that_fails() {
    let issuer = Issuer::start().await;
    let credentials = credentials(&issuer);
    issue(&issuer, "first", json!("3600"));
    bearer(&credentials).await.unwrap();
    issue(&issuer, "second", json!(3600));
    let_pass(3000).await;
    assert_eq!(bearer(&credentials).await.unwrap(), "Bearer first");
    let_pass(570).await;
    assert_eq!(bearer(&credentials).await.unwrap(), "Bearer second");

    issuer.answer("/token", 503, json!({}));
    let_pass(3570).await;
    assert_eq!(bearer(&credentials).await.unwrap(), "Bearer second");
    let_pass(30).await;
    assert_eq!(bearer(&credentials).await.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn calls_at_one_time_share_a_fetch_and_its_failure() {
    let issuer = Issuer::start().await;
    let credentials = credentials(&issuer);
    issuer.answer("/token", 503, json!({}));
    assert!(join_all((0..20).map(|_| bearer(&credentials))).await.iter().all(Result::is_err));
    issuer.mend();
    assert!(join_all((0..20).map(|_| bearer(&credentials))).await.iter().all(Result::is_ok));
    assert_eq!(issuer.requests("/token").len(), 2);
}

#[tokio::test]
async fn errors_name_the_cause_and_no_secret() {
    use ErrorKind::{InvalidConfig, PermissionDenied, Unauthenticated, Unavailable};
    let issuer = Issuer::start().await;
    let credentials = credentials(&issuer);
    let said = |error, more| json!({"error": error, "error_description": more});
    for (status, body, kind, cause) in [
        (400, said("invalid_client", SECRET), Unauthenticated, "invalid_client"),
        (400, said("invalid_scope", "no such scope"), PermissionDenied, "no such scope"),
        (502, json!(SECRET), Unavailable, "502"),
        (404, json!({}), InvalidConfig, "404"),
        (200, json!({"token": SECRET}), InvalidConfig, "access_token"),
        (200, json!({"access_token": SECRET, "token_type": "DPoP"}), InvalidConfig, "token_type"),
        (200, json!("x".repeat(1 << 20)), Unavailable, "limit"),
    ] {
        issuer.answer("/token", status, body);
        let error = bearer(&credentials).await.unwrap_err();
        assert_eq!(error.kind(), kind);
        assert!(error.message().contains(cause), "{error}");
        assert!(!format!("{error:?} {credentials:?}").contains("s3cret"), "{error}");
    }

    let (url, _socket) = refusing_url();
    let down = OAuthClientCredentials::new(&format!("{url}/?key=s3cret"), "id", SECRET).unwrap();
    let error = bearer(&down).await.unwrap_err();
    assert_eq!(error.kind(), Unavailable);
    assert!(error.message().contains("cannot connect") && !error.message().contains("s3cret"));
    let open = OAuthClientCredentials::new("http://login.invalid/token", "id", SECRET);
    assert!(open.unwrap_err().message().contains("https"));
}
