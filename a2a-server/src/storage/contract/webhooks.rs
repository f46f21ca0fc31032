//! Webhooks, with their cursors and claims.

use a2akit_core::TaskState::*;
use a2akit_core::protocol::Version;
use a2akit_core::{ErrorKind, TaskPushNotificationConfig};

use super::test_task::{TestTask, chunk};
use crate::storage::{Storage, Webhook, WebhookProgress};

pub(super) fn webhook(id: &str, version: Version) -> Webhook {
    let config = TaskPushNotificationConfig::new("https://hooks.example/a").token("t");
    let config =
        TaskPushNotificationConfig { id: id.into(), ..config.authentication("Bearer", "s") };
    Webhook::new(config, version)
}

pub(super) fn progress(posted: u64, releases: bool) -> WebhookProgress {
    WebhookProgress { posted, is_behind: false, releases }
}

pub(super) async fn webhooks_are_set_and_removed(store: &dyn Storage) {
    let mut task = TestTask::begin(store, "webhooks", "c").await;
    assert_eq!(store.webhooks(&task.key).await.unwrap(), []);
    let mut first = Webhook { posted: 1, ..webhook("z\0", Version::V1_0) };
    let second = Webhook { posted: 2, ..webhook("a", Version::V0_3) };
    store.set_webhook(&task.key, Webhook { posted: 0, ..first.clone() }).await.unwrap();
    task.write(store, vec![chunk("a")], |_| {}).await;
    store.set_webhook(&task.key, Webhook { posted: 0, ..second.clone() }).await.unwrap();

    // A webhook that is set again keeps its place and its cursor.
    first.version = Version::V0_3;
    store.set_webhook(&task.key, Webhook { posted: 9, ..first.clone() }).await.unwrap();
    first.config.url.push('b');
    let again = Box::new(Webhook { posted: 9, ..first.clone() });
    task.write(store, vec![chunk("b")], |commit| commit.webhook = Some(again)).await;
    assert_eq!(store.webhooks(&task.key).await.unwrap(), [first.clone(), second.clone()]);
    for (removed, left) in
        [(&first, vec![second.clone()]), (&first, vec![second.clone()]), (&second, vec![])]
    {
        store.remove_webhook(&task.key, &removed.config.id).await.unwrap();
        assert_eq!(store.webhooks(&task.key).await.unwrap(), left);
    }
    assert_eq!(store.claim_webhooks(9, &[]).await.unwrap(), []);

    let missing = &task.context;
    for refusal in [
        store.webhooks(missing).await.unwrap_err(),
        store.remove_webhook(missing, &first.config.id).await.unwrap_err(),
        store.set_webhook(missing, first).await.unwrap_err(),
        store.changes(missing, 0).await.unwrap_err(),
    ] {
        assert_eq!(refusal.kind(), ErrorKind::TaskNotFound);
    }
}

pub(super) async fn a_webhook_is_claimed_while_it_is_behind(store: &dyn Storage) {
    let mut task = TestTask::begin(store, "\0claims", "c").await;
    let (key, hook) = (task.key.clone(), webhook("w", Version::V1_0));
    let at = |posted| Webhook { posted, ..hook.clone() };
    let update =
        async |progress| store.update_webhook(&key, &hook.config.id, progress).await.unwrap();
    let claim = async || store.claim_webhooks(9, &[]).await.unwrap();
    store.set_webhook(&key, hook.clone()).await.unwrap();
    assert_eq!(claim().await, []);
    assert_eq!(update(progress(7, false)).await, None, "it has not been claimed");

    assert!(task.write(store, vec![chunk("a"), chunk("b")], |_| {}).await.owes_webhooks);
    assert_eq!(claim().await, [(key.clone(), at(1))]);
    task.write(store, vec![chunk("c")], |_| {}).await;
    assert_eq!(claim().await, [], "it is claimed already");
    for after in 1..=4 {
        let changes = store.changes(&key, after).await.unwrap();
        assert_eq!((&*changes.events, changes.version), (&task.events[after as usize..], 4));
        assert_eq!(update(progress(after, false)).await, Some(at(after)));
    }

    // An event that comes just before the release is not lost.
    task.settle(store, InputRequired, 1).await;
    update(progress(4, true)).await;
    assert_eq!(claim().await, [(key.clone(), at(4))]);
    update(WebhookProgress { is_behind: true, ..progress(5, true) }).await;
    assert_eq!([claim().await, claim().await], [[], []]);

    task.take_lease(store).await;
    let other = Box::new(Webhook { posted: 5, ..webhook("other", Version::V0_3) });
    assert!(
        task.write(store, vec![chunk("d")], |commit| commit.webhook = Some(other))
            .await
            .owes_webhooks
    );
    task.settle(store, Completed, 2).await;
    let claimed = [store.claim_webhooks(1, &[]).await.unwrap(), claim().await];
    assert!(claimed.iter().all(|claimed| claimed.len() == 1));
    assert!(claimed.concat().contains(&(key.clone(), Webhook { is_behind: true, ..at(5) })));
    store.remove_webhook(&key, &hook.config.id).await.unwrap();
    assert_eq!(update(progress(7, true)).await, None, "it has been removed");
}

pub(super) async fn a_skipped_owners_webhooks_wait(store: &dyn Storage) {
    let mut keys = Vec::new();
    for owner in ["\0busy", "also busy", "quiet"] {
        let mut task = TestTask::begin(store, owner, "c").await;
        store.set_webhook(&task.key, webhook("w", Version::V1_0)).await.unwrap();
        task.settle(store, Completed, 1).await;
        keys.push(task.key);
    }
    let owners = [keys[0].owner().clone(), keys[1].owner().clone()];
    let claim = async |skipped: usize| -> Vec<_> {
        let claimed = store.claim_webhooks(1, &owners[..skipped]).await.unwrap();
        claimed.into_iter().map(|(key, _)| key).collect()
    };
    assert_eq!(claim(2).await, keys[2..]);
    assert_eq!(claim(2).await, []);
    assert_eq!(claim(1).await, keys[1..2]);
    assert_eq!(claim(0).await, keys[..1]);
    for key in &keys {
        store.remove_webhook(key, &"w".into()).await.unwrap();
    }
}
