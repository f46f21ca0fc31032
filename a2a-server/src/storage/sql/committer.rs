//! The one task that writes: it commits in groups, and keeps this replica's row alive.
//!
//! The row's id is the fencing number. Each transaction begins by updating the row, so none commits
//! once another replica has deleted it. The row also has the number of the last group, which tells
//! whether a commit whose answer was lost took place. A group is therefore stored exactly once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use a2akit_core::A2AError;
use parking_lot::Mutex;
use sqlx::{AnyConnection, Connection};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::database::{
    CONNECT_TIMEOUT, Database, Exclusion, cannot_open, failure, unavailable, within,
};
use super::encoding::Agent;
use super::group::{Group, Write};
use super::link::{Column, cells};
use super::wakes::Wakes;
use super::{SqlOptions, schema};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A transaction may take the lease's time, and a second more for this much.
const SLOWEST_BYTES_A_SECOND: u64 = 1 << 20;

/// What the parts of the store share.
pub(super) struct Replica {
    pub(super) database: Database,
    pub(super) agent: Agent,
    pub(super) lease: Duration,
    pub(super) wakes: Wakes,
    /// The registry address that it serves, if any.
    pub(super) address: Mutex<String>,
    /// Since when it has been able to write.
    pub(super) well_since: Mutex<Option<Instant>>,
    pub(super) stop: CancellationToken,
    fence: AtomicU64,
    abandoned: AtomicU64,
}

impl Replica {
    /// Zero while it has no row.
    pub(super) fn fence(&self) -> u64 {
        self.fence.load(SeqCst)
    }

    /// The last fencing number that it has given up.
    pub(super) fn abandoned(&self) -> u64 {
        self.abandoned.load(SeqCst)
    }

    pub(super) fn is_well(&self) -> bool {
        self.well_since.lock().is_some() && self.fence() != 0
    }

    pub(super) fn heartbeat(&self) -> Duration {
        (self.lease / 10).min(Duration::from_secs(1))
    }
}

struct Committer {
    replica: Arc<Replica>,
    queue: mpsc::UnboundedReceiver<Write>,
    /// Taken from the queue during an outage, and kept.
    backlog: VecDeque<Write>,
    connection: Option<AnyConnection>,
    group_number: u64,
    /// Whether the present group may have been committed already.
    is_in_doubt: bool,
}

pub(super) async fn start(
    options: &SqlOptions,
) -> Result<(Arc<Replica>, mpsc::UnboundedSender<Write>), A2AError> {
    let (database, exclusion) = Database::new(options)?;
    let mut connection = database.connect().await.map_err(cannot_open)?;
    schema::migrate(&mut database.link(&mut connection)).await?;
    let replica = Arc::new(Replica {
        database,
        agent: Agent { name: options.agent.clone() },
        lease: options.lease,
        wakes: Wakes::default(),
        address: Mutex::default(),
        well_since: Mutex::new(Some(Instant::now())),
        stop: CancellationToken::new(),
        fence: AtomicU64::new(0),
        abandoned: AtomicU64::new(0),
    });
    let (writes, queue) = mpsc::unbounded_channel();
    let mut committer = Committer {
        replica: replica.clone(),
        queue,
        backlog: VecDeque::new(),
        connection: None,
        group_number: 0,
        is_in_doubt: false,
    };
    committer.enrol(&mut connection).await.map_err(cannot_open)?;
    committer.connection = Some(connection);
    tokio::spawn(committer.run(exclusion));
    Ok((replica, writes))
}

impl Committer {
    async fn run(mut self, exclusion: Exclusion) {
        let mut closers = Vec::new();
        while let Some(mut group) = self.next_group().await {
            if !group.closers.is_empty() {
                closers.append(&mut group.closers);
                self.queue.close();
            }
            self.commit(group).await;
        }
        self.replica.stop.cancel();
        self.abandon_row();
        let (database, connection) = (&self.replica.database, self.connection.take());
        // If this fails, the row expires, or the next process deletes it.
        _ = within(CONNECT_TIMEOUT, async {
            database.close().await;
            let Some(mut connection) = connection else { return Ok(()) };
            let sql = "DELETE FROM a2a_replicas WHERE id = $1";
            database.link(&mut connection).run(sql, &cells![self.replica.abandoned()]).await?;
            connection.close().await
        })
        .await;
        drop((exclusion, closers));
    }

    /// All that is ready, without waiting for more. An empty group is a heartbeat.
    async fn next_group(&mut self) -> Option<Group> {
        if self.backlog.is_empty() {
            let rest = match (self.replica.is_well(), self.replica.database.is_shared()) {
                (false, _) => RETRY_PAUSE,
                (true, true) => self.replica.heartbeat(),
                (true, false) => Duration::MAX,
            };
            if let Ok(write) = timeout(rest, self.queue.recv()).await {
                self.backlog.push_back(write?);
            }
        }
        let mut group = Group::default();
        while !group.is_full()
            && let Some(write) = self.backlog.pop_front().or_else(|| self.queue.try_recv().ok())
        {
            group.add(write);
        }
        Some(group)
    }

    /// Tries until the group is stored, or has failed for as long as a lease lasts.
    async fn commit(&mut self, mut group: Group) {
        (self.group_number, self.is_in_doubt) = (self.group_number + 1, false);
        let mut failing_since = None;
        loop {
            let extra = Duration::from_secs(group.bytes as u64 / SLOWEST_BYTES_A_SECOND);
            let error = match within(self.replica.lease + extra, self.attempt(&mut group)).await {
                Ok(true) => {
                    self.note_health(None);
                    return group.answer();
                }
                Ok(false) => {
                    tracing::error!(
                        "this replica's lease has expired, so its running tasks have failed"
                    );
                    self.abandon_row();
                    match self.is_in_doubt {
                        true => return self.give_up(group, &lease_lost()),
                        false => continue,
                    }
                }
                Err(cause) => failure(cause),
            };
            // The first failure is often that of a connection from before a restart.
            let Some(since) = failing_since else {
                failing_since = Some(Instant::now());
                continue;
            };
            self.note_health(Some(&error));
            self.refuse_queued_work(&error);
            if !self.is_in_doubt {
                group.refuse_new_work(&error);
            }
            if group.is_empty() {
                return;
            }
            if since.elapsed() >= self.replica.lease {
                if self.replica.fence() != 0 {
                    tracing::error!(
                        "the store cannot be written, so the running tasks have failed"
                    );
                }
                self.abandon_row();
                return self.give_up(group, &error);
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Gives `false` if the replica's row has gone. A connection that fails is dropped.
    async fn attempt(&mut self, group: &mut Group) -> sqlx::Result<bool> {
        let replica = self.replica.clone();
        let database = &replica.database;
        if !self.is_in_doubt {
            group.refuse_unless_under(replica.fence(), &lease_lost());
        }
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let connected = database.connect().await;
                let is_unreachable = connected.is_err() && database.is_shared();
                database
                    .is_unreachable
                    .send_if_modified(|it| std::mem::replace(it, is_unreachable) != *it);
                connected?
            }
        };
        if replica.fence() == 0 {
            self.enrol(&mut connection).await?;
        }
        let (link, fence) = (&mut database.link(&mut connection), replica.fence());
        link.begin().await?;
        let sql = "UPDATE a2a_replicas SET last_group = $2, expires = {now} + $3, address = $4
                   WHERE id = $1 AND last_group < $2 RETURNING id";
        let address = replica.address.lock().clone();
        let cells = cells![fence, self.group_number, replica.lease.as_millis(), &*address];
        let has_row = if link.run(sql, &cells).await?.is_empty() {
            !link.run("SELECT id FROM a2a_replicas WHERE id = $1", &cells![fence]).await?.is_empty()
        } else {
            self.is_in_doubt = false;
            group.write(link, &replica).await?;
            self.is_in_doubt = true;
            true
        };
        // SQLite's refusal is final, where PostgreSQL's may be that of a server that stops.
        let is_final =
            |cause: &sqlx::Error| !database.is_shared() && cause.as_database_error().is_some();
        link.commit().await.inspect_err(|cause| self.is_in_doubt &= !is_final(cause))?;
        self.connection = Some(connection);
        Ok(has_row)
    }

    /// Takes a new fencing number. Deleting the old row makes orphans of its tasks.
    async fn enrol(&mut self, connection: &mut AnyConnection) -> sqlx::Result<()> {
        let Replica { database, agent, lease, .. } = &*self.replica;
        let mut link = database.link(connection);
        // On SQLite the file's lock proves that every other row is a dead process's.
        let sql = link.dialect.pick(
            "DELETE FROM a2a_replicas WHERE agent = $1 OR id = $2",
            "DELETE FROM a2a_replicas WHERE agent = $1 AND id = $2",
        );
        link.run(sql, &cells![&*agent.name, self.replica.abandoned()]).await?;
        let sql = "INSERT INTO a2a_replicas (agent, address, last_group, expires)
                   VALUES ($1, '', 0, {now} + $2) RETURNING id";
        let rows = link.run(sql, &cells![&*agent.name, lease.as_millis()]).await?;
        let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        self.replica.fence.store(row.number(0) as u64, SeqCst);
        Ok(())
    }

    fn abandon_row(&mut self) {
        self.replica.abandoned.fetch_max(self.replica.fence.swap(0, SeqCst), SeqCst);
        self.replica.wakes.tickets.notify_one();
    }

    fn give_up(&mut self, group: Group, error: &A2AError) {
        let kept = group.refuse_all(error);
        if !self.queue.is_closed() {
            self.backlog.extend(kept);
        }
    }

    /// Callers should not wait behind a group that keeps failing.
    fn refuse_queued_work(&mut self, error: &A2AError) {
        let queued = std::iter::from_fn(|| self.queue.try_recv().ok());
        let waiting = std::mem::take(&mut self.backlog).into_iter().chain(queued);
        self.backlog = waiting.filter_map(|write| write.unless_new_work(error)).collect();
    }

    /// An outage gets one line in the log, and its end another.
    fn note_health(&self, trouble: Option<&A2AError>) {
        let mut well_since = self.replica.well_since.lock();
        match (trouble, *well_since) {
            (Some(error), Some(_)) => tracing::error!("{error:?}"),
            (None, None) => tracing::info!("the store can be written again"),
            _ => return,
        }
        *well_since = trouble.is_none().then(Instant::now);
    }
}

fn lease_lost() -> A2AError {
    unavailable("has been out of reach, so this work was not stored")
}
