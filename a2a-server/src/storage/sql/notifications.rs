//! Telling other replicas to look at the tables. A notification carries nothing that must arrive.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use futures::StreamExt;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::driver::{Statement, params};
use super::keys::{Key, to_hex};
use super::replica::Replica;

/// With 33 bytes for each, a payload stays under PostgreSQL's 8,000.
const KEYS_AT_ONCE: usize = 200;
const CANCEL_REQUESTS: &str = "cancel-requests";

/// Those in this process who wait for notifications.
#[derive(Default)]
pub(super) struct Notifications {
    watched: Mutex<HashMap<Key, watch::Sender<()>>>,
    pub(super) cancel_requests: Notify,
    /// Set when the listener has lost its connection. The committer's is then likely lost too.
    pub(super) has_lost_connection: AtomicBool,
}

impl Notifications {
    pub(super) fn watch(&self, task: Key) -> BoxStream<'static, ()> {
        let mut changes = self.watched.lock().entry(task).or_default().subscribe();
        changes.mark_changed();
        let next = async |mut changes: watch::Receiver<()>| {
            changes.changed().await.ok().map(|()| ((), changes))
        };
        futures::stream::unfold(changes, next).boxed()
    }

    pub(super) fn wake(&self, task: &Key) {
        if let Some(watchers) = self.watched.lock().get(task) {
            watchers.send_replace(());
        }
    }

    pub(super) fn forget_unwatched(&self) {
        self.watched.lock().retain(|_, watchers| !watchers.is_closed());
    }
}

/// What a transaction tells the other replicas when it commits.
#[derive(Default)]
pub(super) struct Announcement {
    channel: String,
    payloads: Vec<String>,
}

impl Announcement {
    pub(super) fn new(replica: &Replica, changed_tasks: &[Key], has_cancel_requests: bool) -> Self {
        if !replica.database.is_shared() || changed_tasks.is_empty() && !has_cancel_requests {
            return Self::default();
        }
        let sender = replica.fence();
        let payload = |tasks: &[Key]| {
            format!("{sender} {}", tasks.iter().map(to_hex).collect::<Vec<_>>().join(" "))
        };
        let mut payloads: Vec<String> = changed_tasks.chunks(KEYS_AT_ONCE).map(payload).collect();
        payloads.extend(has_cancel_requests.then(|| format!("{sender} {CANCEL_REQUESTS}")));
        Self { channel: replica.agent.channel(), payloads }
    }

    pub(super) fn statement(&self) -> Statement<'_> {
        Statement::new(
            "SELECT NULL::bytea, pg_notify(column1, column2)::text FROM ({rows}) payloads",
            self.payloads.iter().map(|payload| params![&self.channel, payload]),
        )
    }
}

/// Passes the other replicas' notifications on, for ever.
#[cfg(feature = "postgres")]
pub(super) async fn listen(replica: std::sync::Arc<Replica>) {
    let Some(connector) = replica.database.connector.as_postgres() else { return };
    loop {
        // The committer reports outages.
        if let Ok(listener) = connector.listener().await {
            _ = pass_on(&replica, listener).await;
            replica
                .notifications
                .has_lost_connection
                .store(true, std::sync::atomic::Ordering::SeqCst);
        }
        tokio::time::sleep(replica.heartbeat() / 4).await;
    }
}

#[cfg(feature = "postgres")]
async fn pass_on(replica: &Replica, mut listener: sqlx::postgres::PgListener) -> sqlx::Result<()> {
    use super::driver::{CONNECT_TIMEOUT, within};

    within(CONNECT_TIMEOUT, listener.listen(&replica.agent.channel())).await?;
    // Any task may have changed while nobody listened.
    for watchers in replica.notifications.watched.lock().values() {
        watchers.send_replace(());
    }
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
            match super::keys::from_hex(word) {
                Some(task) => replica.notifications.wake(&task),
                None => replica.notifications.cancel_requests.notify_one(),
            }
        }
    }
}
