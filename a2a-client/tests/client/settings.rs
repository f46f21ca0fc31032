//! The user's own HTTP client, client certificate, transport and idempotency key.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use a2akit::prelude::*;
use a2akit::{HeaderMap, Request, Response, Transport};
use a2akit_client::reqwest;
use a2akit_tests::*;
use futures::stream::BoxStream;
use rumqttc::tokio_rustls::{TlsAcceptor, rustls};
use tokio::net::{TcpListener, TcpStream};

#[tokio::test]
async fn every_request_goes_through_the_users_http_client() {
    let agent = AnswerSample::all()[0].agent().await;
    let http = reqwest::Client::builder().no_proxy().user_agent("mine").build().unwrap();
    let builder = A2AClient::builder().http_client(http);
    builder.clone().connect(agent.url()).await.unwrap().ask("hi").await.unwrap();
    let agents: Vec<_> =
        agent.received().iter().map(|it| it.headers["user-agent"].clone()).collect();
    assert_eq!(agents, ["mine", "mine"]);

    let error = builder.ca_file("ca.pem").connect(agent.url()).await.unwrap_err();
    assert!(error.message().contains("takes the place of ca_file"), "{error}");
}

#[tokio::test]
async fn a_server_that_wants_a_client_certificate_gets_it() {
    let [server_pair, client_pair] = ["127.0.0.1", "caller"]
        .map(|name| rcgen::generate_simple_self_signed([name.to_owned()]).unwrap());
    let folder = tempfile::tempdir().unwrap();
    // As Notepad saves them.
    let save = |name: &str, pem: String| {
        let path = folder.path().join(name);
        std::fs::write(&path, format!("\u{feff}{}", pem.trim().replace('\n', "\r\n"))).unwrap();
        path
    };
    let authority = save("ca.pem", server_pair.cert.pem());
    let chain = save("caller.pem", client_pair.cert.pem());
    let key = save("caller.key", client_pair.signing_key.serialize_pem());
    let both = save("both.pem", client_pair.signing_key.serialize_pem() + &client_pair.cert.pem());

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut callers = rustls::RootCertStore::empty();
    callers.add(client_pair.cert.der().clone()).unwrap();
    let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(
        callers.into(),
        provider.clone(),
    );
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![server_pair.cert.der().clone()], server_pair.signing_key.into());
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let sample = &AnswerSample::all()[0];
    let agent = sample.agent().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let plain = agent.url().replace("http://", "");
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(mut caller) = tls.accept(socket).await else { continue };
            let mut agent = TcpStream::connect(&plain).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut caller, &mut agent).await },
            );
        }
    });

    let builder = || A2AClient::builder().retries(0).ca_file(&authority);
    for (chain, key) in [(&chain, &key), (&both, &both)] {
        let client = builder().client_certificate(chain, key).connect(&url).await.unwrap();
        assert_eq!(client.ask("hi").await.unwrap().text(), sample.answer);
    }
    assert!(builder().connect(&url).await.is_err());
    let error = builder().client_certificate(&chain, &chain).connect(&url).await.unwrap_err();
    assert!(error.message().contains("unencrypted PEM key in"), "{error}");
}

/// Refuses its first call with this kind of error, and then says how many calls it has had.
struct RefusesOnce(ErrorKind, AtomicUsize);

#[async_trait]
impl Transport for RefusesOnce {
    fn card(&self) -> Arc<AgentCard> {
        Arc::new(AgentCard::new("No interface", "", "1"))
    }

    async fn call(&self, _: Request, _: HeaderMap) -> Result<Response, A2AError> {
        match self.1.fetch_add(1, SeqCst) + 1 {
            1 => Err(A2AError::new(self.0, "no").with_retry_after(Some(Duration::from_secs(9)))),
            calls => Ok(Response::SentMessage(Message::agent(calls.to_string()).into())),
        }
    }

    async fn stream(
        &self,
        _: Request,
        _: HeaderMap,
    ) -> Result<BoxStream<'static, Result<Event, A2AError>>, A2AError> {
        Err(A2AError::new(ErrorKind::UnsupportedOperation, "it does not stream"))
    }
}

#[tokio::test(start_paused = true)]
async fn a_send_with_no_key_is_repeated_only_if_it_never_ran() {
    let client = |kind| A2AClient::in_process(RefusesOnce(kind, AtomicUsize::new(0)));
    let began = tokio::time::Instant::now();
    assert_eq!(client(ErrorKind::RateLimited).ask("hi").await.unwrap().text(), "2");
    assert!(began.elapsed() >= Duration::from_secs(9));
    for kind in [ErrorKind::OutcomeUnknown, ErrorKind::ConnectionLost] {
        let error = client(kind).ask("hi").await.unwrap_err();
        assert_eq!((error.kind(), error.is_remote()), (kind, true));
    }
}

#[tokio::test]
async fn another_client_with_the_same_key_joins_the_first_send() {
    let (server, first) = scripted_pair().await;
    let second = A2AClient::connect(server.url()).await.unwrap();
    assert!(first.deduplicates_sends());
    let mut tasks = Vec::new();
    for (client, key) in [(&first, "order 7"), (&second, "order 7"), (&first, "order 8")] {
        let reply = client.with_idempotency_key(key).ask("task").await.unwrap();
        tasks.push(reply.task().unwrap().id.clone());
    }
    assert!(tasks[0] == tasks[1] && tasks[0] != tasks[2], "{tasks:?}");
}
