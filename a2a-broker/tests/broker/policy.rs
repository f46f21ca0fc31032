//! Each setting, refusing and accepting.

use a2akit_broker::RegistrySettings;
use a2akit_core::ErrorKind;
use rumqttc::v5::mqttbytes::v5::PubAckReason::*;
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, Publish};
use serde_json::json;

use crate::fixtures::*;
use crate::raw_client::{RawClient, retained};

#[tokio::test]
async fn validate_schema_names_each_problem_and_keeps_the_previous_card() {
    let broker = start(RegistrySettings::default()).await;
    let (mut agent, mut observer) = (agent(&broker, None).await, observer(&broker).await);
    agent.offer_card(card("First")).await.unwrap();
    let loose = json!({"name": "Loose", "skills": [{"id": 7, "name": "x", "description": ""}]});
    for cause in ["url is missing", "version is missing", "skills[0].id is not a string"] {
        assert_refused(agent.offer_card(&loose).await, PayloadFormatInvalid, cause);
    }
    assert_refused(agent.offer_card("{\n\"a\" 1").await, PayloadFormatInvalid, "line 2 column 5");
    assert_eq!(held(&broker).await, "First online broker");
    assert_eq!(observer.exchange([]).await.len(), 1);

    let lenient = RegistrySettings { validate_schema: false, ..Default::default() };
    broker.registry().set_settings(lenient).unwrap();
    agent.offer_card(&loose).await.unwrap();
    assert_refused(agent.offer_card("[]").await, PayloadFormatInvalid, "a JSON object");
    assert_eq!(held(&broker).await, "Loose online broker");
}

#[tokio::test]
async fn max_card_size_is_exact_and_final() {
    let size = card("Fits").to_string().len() as u32;
    let broker = start(RegistrySettings { max_card_size: size, ..Default::default() }).await;
    let mut agent = agent(&broker, None).await;
    agent.offer_card(card("Fits")).await.unwrap();
    assert_refused(agent.offer_card(card("Large")).await, PayloadFormatInvalid, "max_card_size");

    let error = register(broker.url(), "Large").await.unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidCard && error.message().contains("max_card_size"));
    assert!(held(&broker).await.starts_with("Fits"));
}

#[tokio::test]
async fn the_rate_limit_counts_only_new_accepted_cards_and_only_for_their_agent() {
    let broker = start(RegistrySettings { registration_rate_limit: 2, ..Default::default() }).await;
    let (mut agent, mut observer) =
        (agent(&broker, will(card("Will"))).await, observer(&broker).await);
    agent.offer_card("{}").await.unwrap_err();
    for payload in [card("1").to_string(), String::new(), card("2").to_string()] {
        agent.offer_card(payload).await.unwrap();
    }
    assert_refused(agent.offer_card(card("3")).await, QuotaExceeded, "registration_rate_limit");
    broker.registry().register(&"a/b/other".parse().unwrap(), card("4").to_string()).await.unwrap();

    for status in ["offline", "offline", "online", "offline", "online"] {
        agent
            .offer(retained(TOPIC, card("2").to_string(), &[("a2a-status", status)]))
            .await
            .unwrap();
    }
    observer.exchange([]).await;
    drop(agent);
    assert_eq!(observer.next_words().await, "2 offline lwt");
    crate::fixtures::agent(&broker, None).await.offer_card("").await.unwrap();
}

#[tokio::test]
async fn a_newcomer_that_uses_up_the_rate_limit_cannot_keep_the_earlier_card_out() {
    let broker = start(RegistrySettings { registration_rate_limit: 3, ..Default::default() }).await;
    let mut agent = agent(&broker, None).await;
    for name in ["Healthy", "Crash 1", "Healthy", "Crash 2", "Healthy"] {
        agent.offer_card(card(name)).await.unwrap();
    }
    assert_refused(agent.offer_card(card("Crash 3")).await, QuotaExceeded, "rate_limit");
    assert_eq!(held(&broker).await, "Healthy online broker");
}

#[tokio::test]
async fn a_card_that_was_just_deleted_is_not_new_to_the_rate_limit() {
    let broker = start(RegistrySettings { registration_rate_limit: 1, ..Default::default() }).await;
    for _ in 0..3 {
        register(broker.url(), "Same").await.unwrap().shutdown().await;
        assert_eq!(held(&broker).await, "gone");
    }
}

#[tokio::test]
async fn a_card_that_a_will_cleared_is_not_new_to_the_rate_limit() {
    let broker = start(RegistrySettings { registration_rate_limit: 1, ..Default::default() }).await;
    let mut crashing = agent(&broker, will("")).await;
    crashing.offer_card(card("Same")).await.unwrap();
    let mut observer = observer(&broker).await;
    drop(crashing);
    while observer.next_words().await != "gone" {}
    agent(&broker, None).await.offer_card(card("Same")).await.unwrap();
}

#[tokio::test]
async fn a_start_whose_card_meets_the_rate_limit_fails_with_the_cause() {
    let broker = start(RegistrySettings { registration_rate_limit: 1, ..Default::default() }).await;
    register(broker.url(), "First").await.unwrap().shutdown().await;
    let error = register(broker.url(), "Second").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded);
    assert!(error.message().contains("registration_rate_limit"), "{error}");
    assert_eq!(held(&broker).await, "gone");
}

#[tokio::test]
async fn properties_are_no_way_around_the_size_limit() {
    let broker = start(RegistrySettings::default()).await;
    let mut agent = agent(&broker, None).await;
    // The pair's name and framing take 8 bytes.
    let padded =
        |bytes: usize| retained(TOPIC, card("Ops").to_string(), &[("pad", &"x".repeat(bytes - 8))]);
    agent.offer(padded(4096)).await.unwrap();
    assert_refused(agent.offer(padded(4097)).await, PayloadFormatInvalid, "the limit is 4096");
}

#[tokio::test]
async fn require_security_metadata_wants_a_jwks_uri() {
    let settings = RegistrySettings { require_security_metadata: true, ..Default::default() };
    let broker = start(settings).await;
    let mut agent = agent(&broker, None).await;
    assert_refused(agent.offer_card(card("Bare")).await, PayloadFormatInvalid, "jwksUri");
    agent.offer_card(card_with_keys_at("https://keys.example/jwks.json")).await.unwrap();
}

#[tokio::test]
async fn trusted_jkus_hold_a_jwks_uri_to_their_prefixes() {
    let trusted_jkus = vec!["https://keys.example/agents".parse().unwrap()];
    let broker = start(RegistrySettings { trusted_jkus, ..Default::default() }).await;
    let mut agent = agent(&broker, None).await;
    agent.offer_card(card("Bare")).await.unwrap();
    agent.offer_card(card_with_keys_at("https://keys.example/agents/jwks.json")).await.unwrap();
    for url in ["https://keys.example/agents2/jwks.json", "https://keys.example.net/agents", "x"] {
        let verdict = agent.offer_card(card_with_keys_at(url)).await;
        assert_refused(verdict, PayloadFormatInvalid, "trusted_jkus");
    }
}

#[tokio::test]
async fn only_the_agent_writes_its_card_while_the_registry_is_enabled() {
    let broker = start(RegistrySettings::default()).await;
    let mut agent = agent(&broker, None).await;
    agent.offer_card(card("Own")).await.unwrap();
    let mut other = RawClient::connect(broker.local_addr()).await;
    assert_refused(other.offer_card(card("Other")).await, NotAuthorized, AGENT);
    assert_refused(other.offer_card("").await, NotAuthorized, AGENT);
    let with_will = RawClient::open(broker.local_addr(), "a/b/c", will(""), None).await;
    assert_eq!(with_will.err(), Some(ConnectReturnCode::NotAuthorized));

    let passing = Publish { retain: false, ..retained(TOPIC, card("Own").to_string(), &[]) };
    assert_refused(agent.offer(passing).await, PayloadFormatInvalid, "retain");
    let too_deep = retained(&format!("{TOPIC}/more"), card("Own").to_string(), &[]);
    assert_refused(agent.offer(too_deep).await, TopicNameInvalid, "three parts");
    assert_eq!(held(&broker).await, "Own online broker");

    let registry = broker.registry();
    registry.set_settings(RegistrySettings { enable: false, ..Default::default() }).unwrap();
    other.offer_card(json!({"name": "Other"})).await.unwrap();
    assert_eq!(held(&broker).await, "Other - -");
    let mut observer = observer(&broker).await;
    registry.set_settings(RegistrySettings::default()).unwrap();
    assert_eq!(observer.next_words().await, "Other online broker");
}
