//! A server that ends TLS itself.

use std::path::PathBuf;

use a2akit::prelude::*;
use a2akit_tests::*;
use tempfile::TempDir;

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
    let server = start(scripted::server().tls(&chain, key)).await;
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
