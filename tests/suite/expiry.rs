//! Streams that outlast the credentials with which they were opened.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use a2akit::prelude::*;
use a2akit::{Authenticator, Caller, json};
use a2akit_tests::*;
use reqwest::header::HeaderMap;

in_every_way!(a_stream_goes_on_only_while_its_caller_is_let_in_again);

/// Lets anyone in for a moment at a time, until it is closed.
struct Turnstile(Arc<AtomicBool>);

#[async_trait]
impl Authenticator for Turnstile {
    async fn authenticate(&self, _: &HeaderMap) -> Result<Caller, A2AError> {
        let expiry = SystemTime::now() + Duration::from_millis(100);
        let caller = self.0.load(SeqCst).then(|| Caller::new("alice").with_expiry(expiry));
        caller.ok_or_else(|| A2AError::new(ErrorKind::Unauthenticated, "closed"))
    }

    fn describe(&self, _: &mut AgentCard) {}
}

async fn a_stream_goes_on_only_while_its_caller_is_let_in_again(way: Way) {
    let is_open = Arc::new(AtomicBool::new(true));
    let (_server, client) =
        way.serve(scripted::server().authenticator(Turnstile(is_open.clone()))).await;
    let mut outlasting = client.stream("stream 20 20").await.unwrap();
    assert_eq!(chunks(&mut outlasting).await.unwrap(), counted(20));

    let mut held = client.stream("hold").await.unwrap();
    is_open.store(false, SeqCst);
    assert_eq!(chunks(&mut held).await.unwrap_err().kind(), ErrorKind::Unauthenticated);
    is_open.store(true, SeqCst);
    let task = client.get_task(&held.task().unwrap().id).await.unwrap();
    assert_eq!(task.state(), TaskState::Working);
}

#[tokio::test]
async fn a_stream_ends_when_its_jwt_expires() {
    let issuer = Issuer::start().await;
    let guard = issuer.authenticator().leeway(Duration::ZERO);
    let server = start(scripted::server().authenticator(guard)).await;
    let raw = Raw::new(server.url());
    let events = soon(async {
        // On a busy machine, a token this brief may have expired when it arrives.
        loop {
            let token = issuer.token(json!({"exp": jsonwebtoken::get_current_timestamp() + 2}));
            let request = raw.post(envelope("SendStreamingMessage", user_message("hold")));
            if let (200, events) = Raw::replies(request.bearer_auth(token)).await {
                break events;
            }
        }
    });
    let last = events.await.pop().unwrap();
    assert!(last["error"]["message"].as_str().unwrap().contains("have expired"), "{last}");
}
