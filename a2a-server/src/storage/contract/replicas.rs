//! What a store must do for replicas.

use a2akit_core::TaskState::*;
use a2akit_core::protocol::Version;
use futures::StreamExt;

use super::test_task::{TestTask, chunk};
use super::webhooks::{progress, webhook};
use super::{close, coordinator, due, eventually};
use crate::storage::LeasePurpose::{Cancel, Turn};
use crate::storage::Storage;

pub(super) async fn a_lease_has_one_holder(one: &dyn Storage, two: &dyn Storage) {
    let mut task = TestTask::begin(one, "leases", "c").await;
    for (holder, other) in [(one, two), (two, one), (one, two)] {
        task.take_lease(holder).await;
        assert!(!task.try_lease(other, Turn).await, "the other replica has it");
        task.write(holder, vec![chunk("a")], |_| {}).await;
        task.settle(holder, InputRequired, 1).await;
        task.assert_is_in(other).await;
        task.assert_is_in(holder).await;
    }
}

pub(super) async fn turns_follow_the_queue(one: &dyn Storage, two: &dyn Storage) {
    let mut task = TestTask::begin(one, "turns", "c").await;
    let (earlier, later) = (task.enqueue(two, "1").await, task.enqueue(one, "2").await);
    task.settle(one, InputRequired, 1).await;
    assert!(!task.try_lease(one, Turn).await, "the other replica's message is first");
    assert_eq!(due(one, 0).await, []);
    assert!(task.try_lease(one, Cancel("1".into())).await, "a cancel does not queue");
    task.settle(one, InputRequired, 2).await;

    for (store, id) in [(two, earlier), (one, later)] {
        task.take_lease(store).await;
        task.change(store, |commit| commit.dequeued = vec![id]).await;
        task.settle(store, InputRequired, 3).await;
    }
}

pub(super) async fn the_holder_hears_of_a_cancel(one: &dyn Storage, two: &dyn Storage) {
    let mut task = TestTask::begin(one, "cancels", "c").await;
    assert!(!task.try_lease(two, Cancel("\"late\"".into())).await);
    let requests = async || coordinator(one).cancel_requests().await.unwrap();
    let heard = eventually("the holder hears of it", async || requests().await.pop()).await;
    assert_eq!(heard, (task.key.clone(), "\"late\"".into()));
    task.settle(one, InputRequired, 1).await;
    task.take_lease(one).await;
    assert_eq!(requests().await, [], "it goes with the lease");
    task.settle(one, Canceled, 2).await;
}

pub(super) async fn watchers_hear_of_commits(one: &dyn Storage, two: &dyn Storage) {
    let mut task = TestTask::begin(one, "watchers", "c").await;
    let mut wakes = coordinator(two).watch(&task.key);
    for after in 1..4 {
        task.write(one, vec![chunk("a")], |_| {}).await;
        let news = async || {
            wakes.next().await?;
            two.changes(&task.key, after).await.unwrap().events.pop()
        };
        assert_eq!(eventually("the watcher is woken", news).await, chunk("a"));
    }
    task.settle(one, Completed, 1).await;
}

pub(super) async fn a_webhook_has_one_claim(one: &dyn Storage, two: &dyn Storage) {
    let mut task = TestTask::begin(one, "webhooks", "c").await;
    two.set_webhook(&task.key, webhook("w", Version::V1_0)).await.unwrap();
    task.settle(one, Completed, 1).await;
    let (first, second) = futures::join!(one.claim_webhooks(9, &[]), two.claim_webhooks(9, &[]));
    let (holder, other) = match (first.unwrap().len(), second.unwrap().len()) {
        (1, 0) => (one, two),
        (0, 1) => (two, one),
        claims => panic!("the replicas got {claims:?} claims"),
    };
    let id = "w".into();
    assert_eq!(other.update_webhook(&task.key, &id, progress(2, true)).await.unwrap(), None);
    assert!(holder.update_webhook(&task.key, &id, progress(2, true)).await.unwrap().is_some());
}

pub(super) async fn a_named_lease_has_one_holder(one: &dyn Storage, two: &dyn Storage) {
    let holds = async |store: &dyn Storage, name| store.try_lease(name).await.unwrap();
    assert_eq!(
        [holds(one, "a").await, holds(two, "a").await, holds(one, "a").await],
        [true, false, true]
    );
    assert!(holds(two, "b").await);
    assert_eq!(two.release_lease("b").await, Some(false), "the other has asked for another lease");
    assert_eq!(one.release_lease("a").await, Some(true));
    assert_eq!([holds(two, "a").await, holds(one, "a").await], [true, false]);
    let (first, second) = futures::join!(one.release_lease("a"), two.release_lease("a"));
    assert!([first, second].contains(&Some(false)), "the last to leave knows it");
}

/// It closes `one`.
pub(super) async fn what_a_replica_leaves_passes_on(one: &dyn Storage, two: &dyn Storage) {
    let mut running = TestTask::begin(one, "leaving", "c").await;
    running.change(one, |commit| commit.webhook = Some(webhook("w", Version::V1_0).into())).await;
    assert_eq!(one.claim_webhooks(9, &[]).await.unwrap().len(), 1);
    let mut queued = TestTask::begin(two, "leaving", "c").await;
    queued.enqueue(one, "1").await;
    queued.settle(two, InputRequired, 1).await;
    assert!(one.try_lease("job").await.unwrap());
    assert_eq!((due(two, 0).await, two.claim_webhooks(9, &[]).await.unwrap()), (vec![], vec![]));

    close(one).await;
    let all_due = due(two, 0).await;
    for task in [&mut running, &mut queued] {
        assert!(all_due.contains(&task.key));
        task.take_lease(two).await;
    }
    assert_eq!(two.claim_webhooks(9, &[]).await.unwrap().len(), 1);
    assert!(two.try_lease("job").await.unwrap());
}
