//! Telling other replicas to look at the tables. A notification carries nothing that must arrive.

use std::collections::HashMap;
use std::fmt::Write;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::committer::Replica;
use super::encoding::Key;
use super::link::{Link, cells};

/// With 33 bytes for each, a payload stays under PostgreSQL's 8,000.
const KEYS_AT_ONCE: usize = 200;
const TICKETS: &str = "tickets";

#[derive(Default)]
pub(super) struct Wakes {
    watched: Mutex<HashMap<Key, watch::Sender<()>>>,
    pub(super) tickets: Notify,
}

impl Wakes {
    pub(super) fn watch(&self, task: Key) -> BoxStream<'static, ()> {
        let mut changes = self.watched.lock().entry(task).or_default().subscribe();
        changes.mark_changed();
        let next = async |mut changes: watch::Receiver<()>| {
            changes.changed().await.ok().map(|()| ((), changes))
        };
        futures::stream::unfold(changes, next).boxed()
    }

    pub(super) fn wake(&self, task: &Key) {
        self.watched.lock().get(task).inspect(|watchers| watchers.send_replace(()));
    }

    pub(super) fn forget_unwatched(&self) {
        self.watched.lock().retain(|_, watchers| !watchers.is_closed());
    }
}

/// Tells the others, when the transaction commits, which tasks have changed and of new tickets.
pub(super) async fn notify(
    link: &mut Link<'_>,
    replica: &Replica,
    changed: &[Key],
    has_tickets: bool,
) -> sqlx::Result<()> {
    if !replica.database.is_shared() {
        return Ok(());
    }
    let sender = replica.fence().to_string();
    let listed = |keys: &[Key]| {
        keys.iter().fold(sender.clone(), |mut payload, key| {
            _ = write!(payload, " {:x}", u128::from_be_bytes(*key));
            payload
        })
    };
    let mut payloads: Vec<String> = changed.chunks(KEYS_AT_ONCE).map(listed).collect();
    payloads.extend(has_tickets.then(|| format!("{sender} {TICKETS}")));
    for payload in payloads {
        link.run("SELECT 1 FROM pg_notify($1, $2)", &cells![&*replica.agent.channel(), &*payload])
            .await?;
    }
    Ok(())
}

/// Passes the others' notifications on, for ever.
#[cfg(feature = "postgres")]
pub(super) async fn listen(replica: std::sync::Arc<Replica>) {
    loop {
        // The committer reports outages.
        _ = listen_once(&replica).await;
        tokio::time::sleep(replica.heartbeat() / 4).await;
    }
}

#[cfg(feature = "postgres")]
async fn listen_once(replica: &Replica) -> sqlx::Result<()> {
    use super::database::{CONNECT_TIMEOUT, within};

    let (url, channel) = (replica.database.options.database_url.as_str(), replica.agent.channel());
    let mut listener = within(CONNECT_TIMEOUT, sqlx::postgres::PgListener::connect(url)).await?;
    listener.eager_reconnect(false);
    within(CONNECT_TIMEOUT, listener.listen(&channel)).await?;
    // Any task may have changed while nobody listened.
    replica.wakes.watched.lock().values().for_each(|watchers| watchers.send_replace(()));
    loop {
        let Ok(received) = tokio::time::timeout(replica.lease / 2, listener.try_recv()).await
        else {
            // A connection that was cut without a word is quiet too.
            within(CONNECT_TIMEOUT, sqlx::raw_sql("SELECT 1").execute(&mut listener)).await?;
            continue;
        };
        let Some(notification) = received? else { return Ok(()) };
        let mut words = notification.payload().split(' ');
        if words.next().and_then(|sender| sender.parse().ok()) == Some(replica.fence()) {
            continue;
        }
        for word in words {
            match u128::from_str_radix(word, 16) {
                Ok(task) => replica.wakes.wake(&task.to_be_bytes()),
                Err(_tickets) => replica.wakes.tickets.notify_one(),
            }
        }
    }
}
