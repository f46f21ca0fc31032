//! JWTs from an issuer whose keys change, and API keys beside them.

use std::time::Duration;

use a2akit::prelude::*;
use a2akit::{ApiKeys, Authenticator, Caller, JwtAuthenticator, KeyRefresh, json};
use a2akit_tests::*;
use futures::future::join_all;
use jsonwebtoken::{EncodingKey, Header, get_current_timestamp as now};
use reqwest::header::HeaderMap;

const NEVER: Duration = Duration::MAX;
const AT_ONCE: Duration = Duration::ZERO;

fn refresh(max_age: Duration, min_interval: Duration, outage_grace: Duration) -> KeyRefresh {
    KeyRefresh { max_age, min_interval, outage_grace }
}

fn header(name: &'static str, value: &str) -> HeaderMap {
    HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])
}

async fn show(guard: &JwtAuthenticator, token: &str) -> Result<Caller, A2AError> {
    soon(guard.authenticate(&header("authorization", &format!("Bearer {token}")))).await
}

async fn refusal(guard: &JwtAuthenticator, token: &str) -> ErrorKind {
    show(guard, token).await.unwrap_err().kind()
}

#[tokio::test]
async fn the_executor_sees_the_caller_and_the_card_names_the_issuer() {
    let issuer = Issuer::start().await;
    let server = start(caller_agent().authenticator(issuer.authenticator().scopes(["read"]))).await;
    let raw = Raw::new(server.url());
    let send = || raw.post(envelope("SendMessage", user_message("who")));
    let status = async |token: String| Raw::replies(send().bearer_auth(token)).await.0;

    let reply = Raw::reply(send().bearer_auth(issuer.token(json!({"scope": "read write"})))).await;
    assert_eq!(reply["result"]["message"]["parts"][0]["text"], r#"alice ["read", "write"]"#);
    assert_eq!(status(issuer.token(json!({"scp": ["read"]}))).await, 200);
    assert_eq!(status(issuer.token(json!({"scope": "reader"}))).await, 403);
    assert_eq!(Raw::replies(send()).await.0, 401);

    let card = Raw::reply(raw.card()).await;
    assert_eq!(
        card["securitySchemes"]["oidc"]["openIdConnectSecurityScheme"]["openIdConnectUrl"],
        issuer.url("/.well-known/openid-configuration")
    );
    assert_eq!(card["securityRequirements"], json!([{"schemes": {"oidc": {"list": ["read"]}}}]));
}

#[tokio::test]
async fn each_claim_is_checked_every_time() {
    let issuer = Issuer::start().await;
    let guard = JwtAuthenticator::jwks(&issuer.url("/keys"), &issuer.url(""), AUDIENCE).unwrap();
    let guard = guard.leeway(Duration::from_secs(1000));
    for (changes, cause) in [
        (json!({"exp": now() - 2000}), "expired"),
        (json!({"exp": null}), "exp"),
        (json!({"nbf": now() + 2000}), "nbf"),
        (json!({"nbf": "soon"}), "nbf"),
        (json!({"iss": issuer.url("/")}), "iss"),
        (json!({"iss": null}), "iss"),
        (json!({"aud": ["other", "agent too"]}), "aud"),
        (json!({"aud": null}), "aud"),
        (json!({"sub": ""}), "sub"),
    ] {
        let token = issuer.token(changes);
        for _ in ["new", "remembered"] {
            let error = show(&guard, &token).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unauthenticated);
            assert!(error.message().contains(cause), "{error}");
        }
    }
    let skewed = json!({"exp": now() - 1, "nbf": now() + 500, "aud": ["x", AUDIENCE], "team": 7});
    let caller = show(&guard, &issuer.token(skewed)).await.unwrap();
    assert_eq!(caller.claims().unwrap()["team"], 7);
}

#[tokio::test]
async fn a_token_for_another_purpose_is_refused() {
    let (issuer, key) = (Issuer::start().await, IssuerKey::new("only"));
    issuer.publish(&[&key]);
    let (guard, claims) = (issuer.authenticator(), issuer.claims(json!({})));
    for kind in ["JWT", "at+jwt", "application/AT+JWT"] {
        assert_eq!(show(&guard, &key.sign_as(kind, &claims)).await.unwrap().name(), Some("alice"));
    }
    let error = show(&guard, &key.sign_as("logout+jwt", &claims)).await.unwrap_err();
    assert!(error.message().ends_with("its typ is not that of an access token"), "{error}");
}

#[tokio::test]
async fn cognitos_access_tokens_name_the_audience_as_client_id() {
    let issuer = Issuer::start().await;
    let guard = issuer.authenticator().also_audience("second").scopes(["agent/read"]);
    let token = |client_id: &str, token_use: Option<&str>| {
        issuer.token(json!({
            "aud": null, "client_id": client_id, "token_use": token_use, "scope": "agent/read",
            "auth_time": now(),
        }))
    };
    for client_id in [AUDIENCE, "second"] {
        show(&guard, &token(client_id, Some("access"))).await.unwrap();
    }
    let error = show(&guard, &token("third", Some("access"))).await.unwrap_err();
    assert!(error.message().ends_with("its client_id does not name agent or second"), "{error}");

    let for_another_api = json!({"aud": "other", "client_id": AUDIENCE, "token_use": "access"});
    for token in [token(AUDIENCE, None), issuer.token(for_another_api)] {
        assert_eq!(refusal(&guard, &token).await, ErrorKind::Unauthenticated);
    }
}

#[tokio::test]
async fn the_roles_of_an_entra_application_are_its_scopes() {
    let issuer = Issuer::start().await;
    let guard = issuer.authenticator().scopes(["Agent.Call"]);
    for claims in [
        json!({"tid": "t", "ver": "2.0", "azp": "app", "roles": ["Agent.Call"]}),
        json!({"tid": "t", "ver": "2.0", "azp": AUDIENCE, "roles": ["Agent.Call"]}),
        json!({"tid": "t", "ver": "1.0", "appid": "app", "roles": ["Agent.Call"]}),
    ] {
        assert_eq!(show(&guard, &issuer.token(claims)).await.unwrap().scopes(), ["Agent.Call"]);
    }
    for claims in [
        json!({"tid": "t", "ver": "2.0", "azp": "app", "roles": ["Agent.Read"]}),
        json!({"tid": "t", "ver": "2.0", "azp": "app", "roles": ["Agent.Call"], "scp": "Other"}),
        json!({"roles": ["Agent.Call"]}),
    ] {
        assert_eq!(refusal(&guard, &issuer.token(claims)).await, ErrorKind::PermissionDenied);
    }
}

#[tokio::test]
async fn an_id_token_passes_only_if_the_author_asks() {
    let issuer = Issuer::start().await;
    let (strict, lenient) = (issuer.authenticator(), issuer.authenticator().accept_id_tokens());
    for id_token in [
        json!({"token_use": "id"}),
        json!({"typ": "ID", "scope": "openid"}),
        json!({"at_hash": "x", "client_id": AUDIENCE}),
        json!({"tid": "t", "ver": "2.0", "roles": ["Admin"]}),
        json!({"azp": AUDIENCE}),
        json!({"nonce": "n"}),
        json!({"auth_time": now()}),
        json!({"sid": "s"}),
    ] {
        let token = issuer.token(id_token);
        let error = show(&strict, &token).await.unwrap_err();
        assert!(error.message().contains("it is an ID token"), "{error}");
        show(&lenient, &token).await.unwrap();
    }
    for access_token in [
        json!({"typ": "Bearer", "nonce": "n", "azp": AUDIENCE}),
        json!({"scp": ["read"], "auth_time": now()}),
        json!({"client_id": "app", "auth_time": now(), "sid": "s"}),
        json!({"azp": "app"}),
    ] {
        show(&strict, &issuer.token(access_token)).await.unwrap();
    }
}

#[tokio::test]
async fn only_the_issuers_signature_counts() {
    let issuer = Issuer::start().await;
    let (guard, claims) = (issuer.authenticator(), issuer.claims(json!({})));
    let (alices, bobs) = (issuer.token(json!({})), issuer.token(json!({"sub": "bob"})));
    show(&guard, &alices).await.unwrap();
    let [alice, bob] = [&alices, &bobs].map(|token| token.split('.').collect::<Vec<_>>());
    let shared = EncodingKey::from_secret(b"first").unwrap();
    let no_algorithm = "eyJhbGciOiJub25lIn0";
    for token in [
        IssuerKey::new("first").sign(&claims),
        [alice[0], bob[1], alice[2]].join("."),
        [no_algorithm, alice[1], ""].join("."),
        jsonwebtoken::encode(&Header::default(), &claims, &shared).unwrap(),
        "..".to_owned(),
        "opaque".to_owned(),
    ] {
        assert_eq!(refusal(&guard, &token).await, ErrorKind::Unauthenticated, "{token}");
    }
}

#[tokio::test]
async fn a_new_key_works_at_once_and_the_one_it_replaces_stops() {
    let issuer = Issuer::start().await;
    let guard = issuer.authenticator().key_refresh(refresh(NEVER, AT_ONCE, NEVER));
    let old = issuer.token(json!({}));
    show(&guard, &old).await.unwrap();
    issuer.publish(&[&IssuerKey::new("second")]);
    show(&guard, &issuer.token(json!({}))).await.unwrap();
    assert_eq!(issuer.requests("/keys").len(), 2);
    assert_eq!(refusal(&guard, &old).await, ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn a_removed_key_stops_working_once_the_keys_are_old() {
    let issuer = Issuer::start().await;
    let guard = issuer.authenticator().key_refresh(refresh(AT_ONCE, AT_ONCE, NEVER));
    let token = issuer.token(json!({}));
    show(&guard, &token).await.unwrap();
    issuer.publish(&[]);
    assert_eq!(refusal(&guard, &token).await, ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn many_callers_and_unknown_keys_cause_one_fetch() {
    let issuer = Issuer::start().await;
    let guard = issuer.authenticator().key_refresh(refresh(NEVER, NEVER, NEVER));
    let good = issuer.token(json!({}));
    let unknown = IssuerKey::new("unknown").sign(&issuer.claims(json!({})));
    let results = join_all([&good, &unknown].repeat(20).iter().map(|it| show(&guard, it))).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false].repeat(20));
    assert_eq!(issuer.requests("/keys").len(), 1);
}

#[tokio::test]
async fn an_outage_lets_nobody_new_in_and_keeps_known_keys_for_its_grace() {
    let issuer = Issuer::start().await;
    let [patient, strict, cold] = [NEVER, AT_ONCE, NEVER]
        .map(|grace| issuer.authenticator().key_refresh(refresh(AT_ONCE, AT_ONCE, grace)));
    let token = issuer.token(json!({}));
    show(&patient, &token).await.unwrap();
    show(&strict, &token).await.unwrap();

    issuer.answer("/keys", 500, json!({}));
    for _ in ["finds the outage", "knows of it"] {
        show(&patient, &issuer.token(json!({}))).await.unwrap();
    }
    let unknown = IssuerKey::new("unknown").sign(&issuer.claims(json!({})));
    assert_eq!(refusal(&patient, &unknown).await, ErrorKind::Unavailable);
    assert_eq!(refusal(&strict, &token).await, ErrorKind::Unavailable);
    assert_eq!(refusal(&cold, &token).await, ErrorKind::Unavailable);
    assert_eq!(refusal(&cold, "opaque").await, ErrorKind::Unauthenticated);

    issuer.mend();
    show(&strict, &token).await.unwrap();
    show(&cold, &token).await.unwrap();
}

#[tokio::test]
async fn keys_are_not_taken_from_a_doubtful_answer() {
    let issuer = Issuer::start().await;
    let discovery = "/.well-known/openid-configuration";
    for (path, body) in [
        (discovery, json!({"issuer": issuer.url("/other"), "jwks_uri": issuer.url("/keys")})),
        (discovery, json!({"issuer": issuer.url(""), "jwks_uri": "data:,keys"})),
        ("/keys", json!("a proxy's page")),
    ] {
        issuer.mend();
        issuer.answer(path, 200, body);
        let kind = refusal(&issuer.authenticator(), &issuer.token(json!({}))).await;
        assert_eq!(kind, ErrorKind::Unavailable);
    }
}

#[tokio::test]
async fn a_key_set_may_have_1_mib() {
    let issuer = Issuer::start().await;
    let mut set = Raw::reply(Raw::new(issuer.url("")).request(reqwest::Method::GET, "/keys")).await;
    for (bytes, refusal) in [(1 << 20, None), ((1 << 20) + 1, Some(ErrorKind::Unavailable))] {
        set["padding"] = json!("");
        set["padding"] = json!(" ".repeat(bytes - set.to_string().len()));
        issuer.answer("/keys", 200, set.clone());
        let outcome = show(&issuer.authenticator(), &issuer.token(json!({}))).await;
        assert_eq!(outcome.err().map(|error| error.kind()), refusal);
    }
}

#[test]
fn unsafe_settings_are_refused() {
    for (guard, cause) in [
        (JwtAuthenticator::oidc("http://login.invalid", AUDIENCE), "https"),
        (JwtAuthenticator::jwks("http://login.invalid/keys", "issuer", AUDIENCE), "https"),
        (JwtAuthenticator::oidc("https://login.invalid", ""), "audience"),
    ] {
        assert!(guard.unwrap_err().message().contains(cause));
    }
    assert!(ApiKeys::new("API key", [("one", "1st")]).is_err());
}

#[tokio::test]
async fn api_keys_name_their_callers_and_their_headers() {
    let keys = ApiKeys::new("X-API-Key", [("one", "1st\n"), ("unset", "")]).unwrap();
    let caller = keys.authenticate(&header("x-api-key", "1st")).await.unwrap();
    assert_eq!((caller.name(), caller.claims()), (Some("one"), None));
    for wrong in [header("x-api-key", "1s"), header("x-api-key", ""), header("x-other", "1st")] {
        assert_eq!(keys.authenticate(&wrong).await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    }
    assert!(!format!("{keys:?}").contains("1st"));

    let mut card = AgentCard::default();
    for keys in [&keys, &keys, &ApiKeys::new("X-Other", [("two", "2nd")]).unwrap()] {
        keys.describe(&mut card);
    }
    let schemes = json!(card.security_schemes);
    assert_eq!(schemes["apiKey"]["apiKeySecurityScheme"]["name"], "X-API-Key");
    assert_eq!(schemes["apiKey2"]["apiKeySecurityScheme"]["name"], "X-Other");
    assert_eq!(card.security_requirements.len(), 2);
}
