//! Signed cards, and the fetching of their keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use a2akit_broker::RegistrySettings;
use a2akit_core::CardSigner;
use rumqttc::v5::mqttbytes::v5::PubAckReason::{
    PayloadFormatInvalid, QuotaExceeded, UnspecifiedError,
};
use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::fixtures::*;

fn signer() -> CardSigner {
    CardSigner::from_pem("k1", rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap()
}

fn signed(signer: &CardSigner, mut card: Value) -> Value {
    signer.sign(&mut card).unwrap();
    card
}

/// Serves keys over HTTPS with a self-signed certificate. Gives its origin and a count of requests.
async fn key_server(jwks: Value) -> (String, Arc<AtomicUsize>) {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(pair.signing_key.serialize_der()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![pair.cert.der().clone()], key).unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind(FREE_PORT).await.unwrap();
    let served = (format!("https://{}", listener.local_addr().unwrap()), Arc::default());
    let requests: Arc<AtomicUsize> = Arc::clone(&served.1);
    tokio::spawn(async move {
        loop {
            let Ok(stream) = tls.accept(listener.accept().await.unwrap().0).await else { continue };
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            requests.fetch_add(1, Ordering::SeqCst);
            let status =
                if head.contains("/moved") { "302 Found\r\nlocation: /" } else { "200 OK" };
            let reply = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{jwks}");
            stream.write_all(reply.as_bytes()).await.unwrap();
            let _ = stream.shutdown().await;
        }
    });
    served
}

fn trusting(prefix: &str, verify_jku_tls: bool) -> RegistrySettings {
    let trusted_jkus = vec![prefix.parse().unwrap()];
    RegistrySettings { trusted_jkus, verify_jku_tls, ..Default::default() }
}

#[tokio::test]
async fn a_signed_card_is_verified_with_keys_from_a_trusted_prefix_only() {
    let (owner, stranger) = (signer(), signer());
    let (origin, requests) = key_server(owner.jwks()).await;
    let keyed = |path: &str| card_with_keys_at(&format!("{origin}{path}"));
    let broker = start(RegistrySettings::default()).await;
    let mut agent = agent(&broker, None).await;
    agent.offer_card(signed(&stranger, keyed("/keys/jwks.json"))).await.unwrap();

    broker.registry().set_settings(trusting(&format!("{origin}/keys"), false)).unwrap();
    for (card, cause) in [
        (signed(&owner, keyed("/other/jwks.json")), "trusted_jkus"),
        (signed(&signer().jku(format!("{origin}/other")), card("Ops")), "trusted_jkus"),
        (signed(&owner, card("Ops")), "no jwksUri and no jku"),
    ] {
        assert_refused(agent.offer_card(card).await, PayloadFormatInvalid, cause);
    }
    assert_eq!(requests.load(Ordering::SeqCst), 0);

    let genuine = signed(&owner, keyed("/keys/jwks.json"));
    agent.offer_card(&genuine).await.unwrap();
    agent.offer_card(&genuine).await.unwrap();
    assert_eq!(requests.load(Ordering::SeqCst), 1);
    let mut altered = genuine;
    altered["name"] = "Altered".into();
    for card in [altered, signed(&stranger, keyed("/keys/jwks.json"))] {
        assert_refused(agent.offer_card(card).await, PayloadFormatInvalid, "signature");
    }
    let redirected = agent.offer_card(signed(&owner, keyed("/keys/moved"))).await;
    assert_refused(redirected, UnspecifiedError, "302");
}

#[tokio::test]
async fn verify_jku_tls_refuses_an_unknown_certificate() {
    let owner = signer();
    let (origin, _) = key_server(owner.jwks()).await;
    let card = signed(&owner.jku(format!("{origin}/jwks.json")), card("Ops"));
    let broker = start(trusting(&origin, false)).await;
    let mut agent = agent(&broker, None).await;
    agent.offer_card(&card).await.unwrap();
    broker.registry().set_settings(trusting(&origin, true)).unwrap();
    assert_refused(agent.offer_card(&card).await, UnspecifiedError, "certificate");
}

#[tokio::test]
async fn a_key_set_may_have_one_mebibyte() {
    for (bytes, is_taken) in [(1 << 20, true), ((1 << 20) + 1, false)] {
        let owner = signer();
        let mut jwks = owner.jwks();
        jwks["pad"] = "".into();
        jwks["pad"] = "x".repeat(bytes - jwks.to_string().len()).into();
        let (origin, _) = key_server(jwks).await;
        let broker = start(trusting(&origin, false)).await;
        let card = signed(&owner.jku(format!("{origin}/jwks.json")), card("Ops"));
        match agent(&broker, None).await.offer_card(card).await {
            verdict if is_taken => verdict.unwrap(),
            verdict => assert_refused(verdict, UnspecifiedError, "limit of 1048576 bytes"),
        }
    }
}

#[tokio::test]
async fn badly_signed_cards_cause_twenty_fetches_a_minute_and_stop_no_good_one() {
    let owner = signer();
    let (origin, requests) = key_server(owner.jwks()).await;
    let broker = start(trusting(&origin, false)).await;
    let mut agent = agent(&broker, None).await;
    let keyed = |n| card_with_keys_at(&format!("{origin}/jwks.json?{n}"));
    for n in 0..30 {
        let verdict = agent.offer_card(signed(&signer(), keyed(n))).await;
        assert_refused(
            verdict,
            if n < 20 { PayloadFormatInvalid } else { QuotaExceeded },
            "signature",
        );
    }
    agent.offer_card(signed(&owner, keyed(0))).await.unwrap();
    assert_eq!(requests.load(Ordering::SeqCst), 20);
}
