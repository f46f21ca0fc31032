//! The extended card, signatures and caching.

use a2akit::prelude::*;
use a2akit::protocol::Version;
use a2akit::{AgentCardResolver, BearerTokens, Broker, CardSigner, KeySet, Network, ServerHandle};
use a2akit_tests::*;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse};
use serde_json::json;

in_every_way!(the_extended_card_is_for_authenticated_callers_and_is_signed_too);

#[tokio::test]
async fn a_card_that_is_fetched_by_url_keeps_to_its_origin() {
    let broker = TestBroker::start(BrokerKind::Embedded).await;
    let (signer, keys) = new_key();
    let signed = scripted::server().sign_card(signer).registry(broker.url(), "org/unit/signed");
    let (server, proxy) = behind_a_proxy(signed).await;
    for version in [None, Some("0.3"), Some("1.0")] {
        let mut request = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .get(format!("{}/.well-known/agent-card.json", server.url()));
        if let Some(version) = version {
            request = request.header("A2A-Version", version);
        }
        let body = request.send().await.unwrap().bytes().await.unwrap();
        let document = a2akit::CardDocument::read(&body).unwrap();
        keys.verify(&document).unwrap();
        for interface in &document.card().supported_interfaces {
            assert_eq!(interface.url, format!("{}/a2a", proxy.url()));
        }
    }

    let directory = Directory::connect(broker.url()).await.unwrap();
    for binding in [a2akit::protocol::MQTT, a2akit::protocol::GRPC] {
        let builder = A2AClient::builder().verify_cards(keys.clone()).binding(binding);
        let client = builder.discover(&directory, Query::agent("signed")).await.unwrap();
        assert_eq!(client.ask("task").await.unwrap().text(), "ok");
    }
}

fn new_key() -> (CardSigner, KeySet) {
    let signer =
        CardSigner::from_pem("k", rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    let keys = KeySet::from_jwks(signer.jwks().to_string().as_bytes()).unwrap();
    (signer, keys)
}

/// Starts a server whose public URL is a proxy in front of it.
async fn behind_a_proxy(server: A2AServer) -> (ServerHandle, Proxy) {
    let reserved = refusing_url().1;
    let address = reserved.local_addr().unwrap();
    let proxy = Proxy::start(address, |_| Cut::Never).await;
    drop(reserved);
    (server.public_url(proxy.url()).start(address).await.unwrap(), proxy)
}

async fn the_extended_card_is_for_authenticated_callers_and_is_signed_too(way: Way) {
    let (signer, keys) = new_key();
    let extended =
        AgentCard::new("Scripted", "", "1").skill(AgentSkill::new("secret", "Secret", ""));
    let server =
        scripted::server().authenticator(BearerTokens::new([("one", "1")])).extended_card(extended);
    let (server, _proxy) = behind_a_proxy(way.prepare(server.sign_card(signer))).await;

    let stranger = way.connect(way.builder().verify_cards(keys.clone()), &server).await;
    assert_eq!(stranger.card().capabilities.extended_agent_card, Some(true));
    assert_eq!(stranger.extended_card().await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    let known = way
        .connect(way.builder().verify_cards(keys).bearer_token(way.scope(&server), "1"), &server)
        .await;
    let card = known.extended_card().await.unwrap();
    assert_eq!(
        (&*card.skills[0].id, &card.supported_interfaces),
        ("secret", &known.card().supported_interfaces)
    );
}

#[tokio::test]
async fn a_client_with_keys_takes_only_cards_that_they_signed() {
    let ((signer, keys), (_, other_keys)) = (new_key(), new_key());
    let broker = Broker::start("127.0.0.1:0").await.unwrap();
    let _unsigned = start(scripted::server().registry(broker.url(), "org/unit/a")).await;
    let (signed, _proxy) =
        behind_a_proxy(scripted::server().sign_card(signer).registry(broker.url(), "org/unit/b"))
            .await;

    let directory = Directory::connect(broker.url()).await.unwrap();
    let client = A2AClient::builder()
        .verify_cards(keys.clone())
        .discover(&directory, Query::all())
        .await
        .unwrap();
    assert!(client.interface().url.starts_with(&signed.url()));
    for version in [Version::V0_3, Version::V1_0] {
        let with = |keys: &KeySet| {
            A2AClient::builder().version(version).verify_cards(keys.clone()).connect(signed.url())
        };
        with(&keys).await.unwrap();
        assert_eq!(with(&other_keys).await.unwrap_err().kind(), ErrorKind::InvalidCard);
    }
}

#[tokio::test]
async fn a_card_that_could_not_keep_its_promise_is_an_error_at_start() {
    let unplaced = scripted::server().sign_card(new_key().0).start("127.0.0.1:0").await;
    assert!(unplaced.unwrap_err().message().contains("public URL"));
    let unguarded =
        scripted::server().extended_card(AgentCard::default()).start("127.0.0.1:0").await;
    assert!(unguarded.unwrap_err().message().contains("needs an authenticator"));
}

#[tokio::test]
async fn a_resolver_keeps_a_card_while_it_is_fresh_and_then_asks_by_its_tag() {
    let site = FakeAgent::start(|request, _| {
        let caching = [("etag", "\"v1\""), ("cache-control", "public, max-age=600")];
        match request.headers.get("if-none-match") {
            Some(_) => (StatusCode::NOT_MODIFIED, caching).into_response(),
            None => (caching, axum::Json(json!({"name": "Cached", "url": "https://a.example"})))
                .into_response(),
        }
    })
    .await;
    let resolver = UrlAgentCardResolver::new(site.url()).unwrap();
    let fetch = async || {
        (
            resolver.clone().fetch(&Network::default()).await.unwrap().into_card().name,
            site.received().len(),
        )
    };
    assert_eq!(
        [fetch().await, fetch().await],
        [("Cached".to_owned(), 1), ("Cached".to_owned(), 1)]
    );
    resolver.expire();
    assert_eq!(
        [fetch().await, fetch().await],
        [("Cached".to_owned(), 2), ("Cached".to_owned(), 2)]
    );
    assert_eq!(site.received()[1].headers["if-none-match"], "\"v1\"");
}

#[tokio::test]
async fn every_line_of_cache_control_counts() {
    let caching = AppendHeaders([("cache-control", "max-age=600"), ("cache-control", "no-cache")]);
    let card = axum::Json(json!({"name": "Changing", "url": "https://a.example"}));
    let site = FakeAgent::start(move |_, _| (caching, card.clone()).into_response()).await;
    let resolver = UrlAgentCardResolver::new(site.url()).unwrap();
    for asked in 1..=2 {
        resolver.fetch(&Network::default()).await.unwrap();
        assert_eq!(site.received().len(), asked);
    }
}
