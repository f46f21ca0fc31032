//! What a store with a coordinator must do.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::TaskState::*;
use a2akit_core::protocol::Version;
use a2akit_core::{A2AError, ErrorKind, Id, Message, SendMessageRequest};

use super::test_task::{TestTask, chunk};
use super::webhooks::webhook;
use super::{close, coordinator, due, eventually, time};
use crate::storage::{Answer, Commit, KeyClaim, Outcome, Release, Storage, StorageKey};

pub(super) async fn changes_begin_anywhere(store: &dyn Storage) {
    let mut task = TestTask::begin(store, "changes", "c").await;
    for step in 0..40 {
        let chunks = (0..=step % 3).map(|index| chunk(format!("{step}.{index}"))).collect();
        task.write(store, chunks, |_| {}).await;
    }
    assert!(store.changes(&task.key, 0).await.unwrap().is_held);
    task.settle(store, Completed, 1).await;
    for after in 0..=task.events.len() {
        let mut events = Vec::new();
        loop {
            let version = (after + events.len()) as u64;
            let changes = store.changes(&task.key, version).await.unwrap();
            events.extend(changes.events);
            assert_eq!((changes.is_held, changes.version), (false, task.version()));
            if !changes.has_more {
                break;
            }
        }
        assert_eq!(events, task.events[after..]);
    }
    let missing = store.changes(&task.context, 0).await.unwrap_err();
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

pub(super) async fn an_idempotency_key_is_granted_once(store: &dyn Storage) {
    assert!(matches!(claim(store, "k", "a").await, KeyClaim::Granted { .. }));
    assert!(matches!(claim(store, "k", "a").await, KeyClaim::Pending));
    assert!(matches!(claim(store, "k", "b").await, KeyClaim::Mismatched));
    coordinator(store).free_key(&key("k"), false);
    let granted = |claim| matches!(claim, KeyClaim::Granted { .. }).then_some(());
    eventually("a freed key is granted", async || granted(claim(store, "k", "b").await)).await;

    answer(store, "k", Err(A2AError::new(ErrorKind::LimitExceeded, "too long"))).await;
    coordinator(store).free_key(&key("k"), false);
    let KeyClaim::Answered(Err(error)) = claim(store, "k", "b").await else { panic!("no answer") };
    assert_eq!((error.kind(), error.message()), (ErrorKind::LimitExceeded, "too long"));

    claim(store, "ran", "a").await;
    coordinator(store).free_key(&key("ran"), true);
    assert!(matches!(claim(store, "ran", "a").await, KeyClaim::Interrupted { .. }));
    let queued = Answer::Queued { task_id: "t".into(), queue_id: "q".into() };
    answer(store, "ran", Ok(queued.clone())).await;
    assert!(matches!(claim(store, "ran", "a").await, KeyClaim::Answered(Ok(it)) if it == queued));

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
    let (said, hook) = (vec![Arc::new(Message::user("Hi"))], webhook("w", Version::V1_0));
    let mut running = TestTask::begin(store, "\0caller", "c").await;
    let with_more = |commit: &mut Commit| {
        commit.messages = said.clone();
        commit.webhook = Some(Box::new(hook.clone()));
        commit.entries = vec![("step".into(), Some("1".into()))];
    };
    running.write(store, vec![chunk("so far")], with_more).await;
    assert_eq!(store.claim_webhooks(9, &[]).await.unwrap().len(), 1);
    let mut sleeping = TestTask::begin(store, "", "c").await;
    sleeping.change(store, |commit| commit.wake_at = Some(Some(time(500)))).await;
    sleeping.settle(store, InputRequired, 1).await;
    let mut queued = TestTask::begin(store, "", "c").await;
    queued.settle(store, InputRequired, 1).await;
    let queue_id = queued.enqueue(store, "1").await;
    let mut left = TestTask::begin(store, "", "c").await;
    left.change(store, |commit| commit.release = Some(Release::Unfinished)).await;
    assert_eq!(due(store, 0).await, [left.key.clone()]);
    let answered = Answer::Message { context_id: "c".into(), message_id: "m".into() };
    claim(store, "answered", "a").await;
    answer(store, "answered", Ok(answered.clone())).await;
    claim(store, "unanswered", "a").await;
    let store_id = store.id();
    close(store).await;

    let store = &*open(&name).await;
    assert_eq!(store.id(), store_id);
    running.assert_is_in(store).await;
    sleeping.assert_is_in(store).await;
    assert_eq!(store.messages(&running.context, 9).await.unwrap(), said);
    assert_eq!(store.entries(&running.key, "").await.unwrap(), [("step".into(), "1".into())]);
    assert_eq!(store.claim_webhooks(9, &[]).await.unwrap(), [(running.key.clone(), hook)]);
    assert!(
        matches!(claim(store, "answered", "a").await, KeyClaim::Answered(Ok(it)) if it == answered)
    );
    assert!(matches!(claim(store, "unanswered", "a").await, KeyClaim::Interrupted { .. }));
    assert!(matches!(claim(store, "unanswered", "a").await, KeyClaim::Pending));
    coordinator(store).free_key(&key("unanswered"), false);
    assert!(matches!(claim(store, "unanswered", "a").await, KeyClaim::Interrupted { .. }));

    let mut late = Commit::new(running.key.clone(), running.context.clone());
    (late.events, late.version, late.lease) = (vec![chunk("late")], 2, running.lease);
    assert!(store.commit(late).await.is_err(), "a lease from before the restart is void");
    running.assert_is_in(store).await;

    assert_eq!(due(store, 499).await.len(), 3);
    let all_due = due(store, 500).await;
    for task in [&mut running, &mut left, &mut queued, &mut sleeping] {
        assert!(all_due.contains(&task.key));
        task.take_lease(store).await;
        task.change(store, |commit| {
            commit.dequeued = vec![queue_id.clone()];
            commit.wake_at = Some(None);
        })
        .await;
        task.settle(store, Failed, 2).await;
        task.assert_is_in(store).await;
    }
    assert_eq!(due(store, 500).await, []);
    close(store).await;
}
