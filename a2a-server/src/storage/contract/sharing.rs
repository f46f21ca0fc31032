//! What a store must do for replicas.

use a2akit_core::TaskState::*;
use a2akit_core::protocol::Version;
use futures::StreamExt;

use super::keeping::webhook;
use super::{Scribe, chunk, coordinator, eventually, ticket};
use crate::storage::{Acquired, Errand, Storage, Ticket};

async fn try_once(store: &dyn Storage, ticket: &mut Ticket) -> Acquired {
    let acquired = coordinator(store).acquire(ticket).await.unwrap();
    ticket.is_queued |= acquired == Acquired::Held;
    acquired
}

pub(super) async fn turns_get_the_lease_in_order(one: &dyn Storage, two: &dyn Storage) {
    let mut scribe = Scribe::begin(one, "turns", "c").await;
    let [mut earlier, mut later] =
        [1, 2].map(|since| ticket(&scribe.key, since, Some(Errand::Turn)));
    assert_eq!(try_once(two, &mut earlier).await, Acquired::Held);
    scribe.settle(one, InputRequired, 1).await;
    assert_eq!(try_once(one, &mut later).await, Acquired::Held, "an earlier turn waits");

    scribe.take_lease(two, &earlier).await;
    coordinator(two).withdraw(&earlier.id);
    assert_eq!(try_once(one, &mut later).await, Acquired::Held, "the other replica has it");
    scribe.settle(two, InputRequired, 2).await;
    scribe.take_lease(one, &later).await;
    coordinator(one).withdraw(&later.id);
    scribe.settle(one, Completed, 3).await;
    scribe.assert_is_in(two).await;
}

pub(super) async fn the_holder_gets_errands(one: &dyn Storage, two: &dyn Storage) {
    let scribe = Scribe::begin(one, "errands", "c").await;
    let cancel = Errand::Cancel([("why".to_owned(), "late".into())].into_iter().collect());
    for errand in
        [cancel, Errand::SetWebhook(webhook("w", Version::V0_3)), Errand::RemoveWebhook("w".into())]
    {
        let mut ticket = ticket(&scribe.key, 1, Some(errand));
        assert_eq!(try_once(two, &mut ticket).await, Acquired::Held);
        let has_it =
            async || coordinator(one).tickets().await.unwrap().contains(&ticket).then_some(());
        eventually("the holder gets the ticket", has_it).await;
        coordinator(one).withdraw(&ticket.id);
        let is_done = async || (try_once(two, &mut ticket).await == Acquired::Done).then_some(());
        eventually("the asker hears that it is done", is_done).await;
    }
}

pub(super) async fn watchers_hear_of_commits(one: &dyn Storage, two: &dyn Storage) {
    let mut scribe = Scribe::begin(one, "watchers", "c").await;
    let mut wakes = coordinator(two).watch(&scribe.key);
    for after in 1..4 {
        scribe.write(one, vec![chunk("a")], |_| {}).await;
        let news = async || {
            wakes.next().await?;
            coordinator(two).changes(&scribe.key, after).await.unwrap().events.pop()
        };
        assert_eq!(eventually("the watcher is woken", news).await, chunk("a"));
    }
}

pub(super) async fn the_last_to_leave_knows_it(one: &dyn Storage, two: &dyn Storage) {
    let (one, two) = (coordinator(one), coordinator(two));
    futures::join!(one.enlist("org/unit/a"), two.enlist("org/unit/b"));
    assert_eq!(one.leave().await, Some(false), "the other serves another address");
    futures::join!(one.enlist("org/unit/a"), two.enlist("org/unit/a"));
    assert_eq!([one.leave().await, two.leave().await], [Some(true), Some(false)]);
}
