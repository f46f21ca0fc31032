//! A server that ends TLS itself, and peers behind a private certificate authority.

use std::path::PathBuf;
use std::sync::Arc;

use a2akit::prelude::*;
use a2akit::{JwtAuthenticator, json};
use a2akit_tests::*;
use rumqttc::tokio_rustls::{TlsAcceptor, rustls};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};

in_every_http_way!(calls_go_over_tls_to_a_server_that_the_client_trusts);

/// A certificate for loopback and its key, saved as Notepad would.
fn certificate(folder: &TempDir, name: &str) -> [PathBuf; 2] {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    [("crt", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(|(ending, pem)| {
        let path = folder.path().join(format!("{name}.{ending}"));
        std::fs::write(&path, format!("\u{feff}{}", pem.replace('\r', "").replace('\n', "\r\n")))
            .unwrap();
        path
    })
}

async fn calls_go_over_tls_to_a_server_that_the_client_trusts(way: Way) {
    let folder = TempDir::new().unwrap();
    let [chain, key] = certificate(&folder, "agent");
    let server = start(way.prepare(scripted::server().tls(&chain, key))).await;
    assert!(server.url().starts_with("https://"));
    let client = way.builder().ca_file(chain).connect(server.url()).await.unwrap();
    assert_eq!(
        chunks(&mut client.stream("stream 500").await.unwrap()).await.unwrap(),
        counted(500)
    );

    let wary = way.builder().retries(0).resolve(server.card()).await.unwrap();
    let error = wary.ask("task").await.unwrap_err();
    assert_eq!(
        (error.kind(), format!("{error:?}").contains("certificate")),
        (ErrorKind::Unreachable, true),
        "{error:?}"
    );
}

#[tokio::test]
async fn files_that_cannot_be_used_are_named_at_start() {
    let folder = TempDir::new().unwrap();
    let ([chain, key], [_, other_key]) = (certificate(&folder, "a"), certificate(&folder, "b"));
    let missing = folder.path().join("missing.pem");
    for (chain, key, cause) in [
        (&missing, &key, "missing.pem"),
        (&key, &key, "no PEM certificate"),
        (&chain, &chain, "no unencrypted PEM private key"),
        (&chain, &other_key, "b.key"),
    ] {
        let error = scripted::server().tls(chain, key).start("127.0.0.1:0").await.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

/// Ends TLS in front of a plain server. Gives its own URL, and its certificate in PEM.
async fn behind_tls(plain_url: &str) -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into());
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let plain = plain_url.replace("http://", "");
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(mut caller) = tls.accept(socket).await else { continue };
            let mut server = TcpStream::connect(&plain).await.unwrap();
            _ = tokio::io::copy_bidirectional(&mut caller, &mut server).await;
        }
    });
    (url, made.cert.pem())
}

#[tokio::test]
async fn an_issuers_keys_may_be_behind_a_private_authority() {
    let (issuer, folder) = (Issuer::start().await, TempDir::new().unwrap());
    let (url, authority) = behind_tls(&issuer.url("")).await;
    let file = folder.path().join("ca.pem");
    let guard =
        || JwtAuthenticator::jwks(&format!("{url}/keys"), &issuer.url(""), AUDIENCE).unwrap();
    assert!(guard().ca_file(&file).unwrap_err().message().contains("ca.pem"));

    std::fs::write(&file, authority).unwrap();
    for (guard, status) in [(guard(), 503), (guard().ca_file(file).unwrap(), 200)] {
        let server = start(caller_agent().authenticator(guard)).await;
        let send = Raw::new(server.url()).post(envelope("SendMessage", user_message("who")));
        assert_eq!(Raw::replies(send.bearer_auth(issuer.token(json!({})))).await.0, status);
    }
}
