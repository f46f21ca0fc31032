//! What a store with a coordinator must do.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::TaskState::*;
use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, ErrorKind, Id, Message, SendMessageRequest};

use super::keeping::webhook;
use super::{Scribe, chunk, close, coordinator, eventually, ticket};
use crate::storage::{Answer, Commit, KeyClaim, Outcome, Release, Storage, StorageKey};

pub(super) async fn changes_begin_anywhere(store: &dyn Storage) {
    let mut scribe = Scribe::begin(store, "changes", "c").await;
    for step in 0..40 {
        let chunks = (0..=step % 3).map(|index| chunk(format!("{step}.{index}"))).collect();
        scribe.write(store, chunks, |_| {}).await;
    }
    assert!(coordinator(store).changes(&scribe.key, 0).await.unwrap().is_held);
    scribe.settle(store, Completed, 1).await;
    for after in 0..=scribe.events.len() {
        let mut events = Vec::new();
        loop {
            let version = (after + events.len()) as u64;
            let changes = coordinator(store).changes(&scribe.key, version).await.unwrap();
            events.extend(changes.events);
            assert!(!changes.is_held);
            if !changes.has_more {
                break;
            }
        }
        assert_eq!(events, scribe.events[after..]);
    }
    let missing = coordinator(store).changes(&scribe.context, 0).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::TaskNotFound);
}

fn key(text: &str) -> StorageKey {
    StorageKey::new(&"retries".into(), &text.into())
}

fn request(text: &str) -> SendMessageRequest {
    Message { message_id: "m".into(), ..Message::user(text) }.into()
}

async fn claim(store: &dyn Storage, name: &str, text: &str) -> KeyClaim {
    coordinator(store).claim_key(&key(name), &request(text), Duration::MAX).await.unwrap()
}

async fn answer(store: &dyn Storage, name: &str, outcome: Outcome) {
    let answer = Some(Box::new((key(name), outcome)));
    store.commit(Commit { answer, ..Commit::new(key(name), key(name)) }).await.unwrap();
}

pub(super) async fn a_retry_key_is_granted_once(store: &dyn Storage) {
    assert!(matches!(claim(store, "k", "a").await, KeyClaim::Granted));
    assert!(matches!(claim(store, "k", "a").await, KeyClaim::Pending));
    assert!(matches!(claim(store, "k", "b").await, KeyClaim::Mismatched));
    coordinator(store).free_key(&key("k"));
    let granted = |claim| matches!(claim, KeyClaim::Granted).then_some(());
    eventually("a freed key is granted", async || granted(claim(store, "k", "b").await)).await;

    answer(store, "k", Err(A2AError::new(ErrorKind::LimitExceeded, "too long"))).await;
    coordinator(store).free_key(&key("k"));
    let KeyClaim::Answered(Err(error)) = claim(store, "k", "b").await else { panic!("no answer") };
    assert_eq!((error.kind(), error.message()), (ErrorKind::LimitExceeded, "too long"));

    let (brief, body) = (key("brief"), request("a"));
    let claim_briefly = async || {
        granted(coordinator(store).claim_key(&brief, &body, Duration::ZERO).await.unwrap())
    };
    assert!(claim_briefly().await.is_some());
    assert!(claim_briefly().await.is_none(), "a key does not expire before its answer");
    answer(store, "brief", Ok(Answer::Task("t".into()))).await;
    eventually("an answered key expires", claim_briefly).await;
}

pub(super) async fn everything_outlasts_a_restart(open: &impl AsyncFn(&str) -> Arc<dyn Storage>) {
    let name = Id::random();
    let store = &*open(&name).await;
    let (said, webhooks) = (vec![Arc::new(Message::user("Hi"))], vec![webhook("w", Version::V1_0)]);
    let mut running = Scribe::begin(store, "\0caller", "c").await;
    let with_more = |commit: &mut Commit| {
        (commit.messages, commit.webhooks) = (said.clone(), Some(webhooks.clone()))
    };
    running.write(store, vec![chunk("so far")], with_more).await;
    let mut waiting = Scribe::begin(store, "", "c").await;
    waiting.settle(store, InputRequired, 1).await;
    let mut left = Scribe::begin(store, "", "c").await;
    left.write(store, vec![], |commit| commit.release = Some(Release::Unfinished)).await;
    assert_eq!(coordinator(store).orphans().await.unwrap(), [left.key.clone()]);
    let answered = Answer::Message { context_id: "c".into(), message_id: "m".into() };
    claim(store, "answered", "a").await;
    answer(store, "answered", Ok(answered.clone())).await;
    claim(store, "unanswered", "a").await;
    close(store).await;

    let store = &*open(&name).await;
    running.assert_is_in(store).await;
    waiting.assert_is_in(store).await;
    assert_eq!(store.messages(&running.context, 9).await.unwrap(), said);
    assert_eq!(store.webhooks(&running.key).await.unwrap(), webhooks);
    assert!(
        matches!(claim(store, "answered", "a").await, KeyClaim::Answered(Ok(it)) if it == answered)
    );
    assert!(matches!(claim(store, "unanswered", "a").await, KeyClaim::Interrupted));
    assert!(matches!(claim(store, "unanswered", "a").await, KeyClaim::Pending));
    coordinator(store).free_key(&key("unanswered"));
    assert!(matches!(claim(store, "unanswered", "a").await, KeyClaim::Interrupted));

    let mut late = Commit::new(running.key.clone(), running.context.clone());
    (late.events, late.version, late.lease) = (vec![chunk("late")], 2, running.lease);
    assert!(store.commit(late).await.is_err(), "a lease from before the restart is void");
    running.assert_is_in(store).await;

    let orphans = coordinator(store).orphans().await.unwrap();
    assert!(orphans.len() == 2 && orphans.contains(&running.key) && orphans.contains(&left.key));
    for orphan in [&mut running, &mut left] {
        orphan.take_lease(store, &ticket(&orphan.key, 0, None)).await;
        orphan.settle(store, Failed, 2).await;
        orphan.assert_is_in(store).await;
    }
    assert_eq!(coordinator(store).orphans().await.unwrap(), []);
    close(store).await;
}
