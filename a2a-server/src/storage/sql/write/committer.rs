//! The one task that writes. It commits in groups, and waits out an outage however long it is.
//!
//! On PostgreSQL each transaction first updates this replica's row, so none commits once the replica
//! has been retired. The row has the number of the last group, which tells whether a transaction
//! whose answer was lost took place. A group is therefore stored exactly once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::group::{Group, Returned};
use super::{Pending, Stored, Write, Writer};
use crate::storage::sql::driver::{CONNECT_TIMEOUT, Connection, within};
use crate::storage::sql::errors::{Failure, cannot_open, closed, failure, unavailable};
use crate::storage::sql::keys::unix_micros;
use crate::storage::sql::liveness;
use crate::storage::sql::replica::Replica;

const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A transaction may take half the lease's time, and a second more for this much.
const SLOWEST_BYTES_A_SECOND: u64 = 1 << 20;

struct Committer {
    replica: Arc<Replica>,
    receiver: mpsc::UnboundedReceiver<Pending>,
    queue: VecDeque<Pending>,
    connection: Option<Connection>,
    group_number: u64,
    /// Whether the present group may have been stored already.
    is_in_doubt: bool,
}

/// How an attempt to store a group has ended.
enum Attempt {
    Stored(Returned),
    /// An earlier attempt has stored it, and what that returned is lost.
    StoredEarlier,
    /// This replica has been taken for dead.
    Retired,
    Failed(sqlx::Error, Failure),
}

/// Starts the committer. It runs until the replica is closing, and then cancels the token.
pub(in crate::storage::sql) async fn start(
    replica: Arc<Replica>,
    mut connection: Connection,
) -> Result<(Writer, CancellationToken), A2AError> {
    if !replica.database.is_shared() {
        // It has only to differ from those of earlier processes, so it is stored nowhere.
        replica.set_fence(unix_micros() as u64);
    } else {
        match liveness::enrol(&mut connection, &replica).await {
            Ok(fence) => _ = replica.set_fence(fence),
            // The committer goes on trying, and reads work meanwhile.
            Err(cause) if Failure::of(&cause) == Failure::FullDisk => {}
            Err(cause) => return Err(cannot_open(cause)),
        }
    }
    let ((sender, receiver), has_stopped) = (mpsc::unbounded_channel(), CancellationToken::new());
    let committer = Committer {
        replica,
        receiver,
        queue: VecDeque::new(),
        connection: Some(connection),
        group_number: 0,
        is_in_doubt: false,
    };
    let stopped = has_stopped.clone().drop_guard();
    tokio::spawn(async move {
        committer.run().await;
        drop(stopped);
    });
    Ok((Writer(sender), has_stopped))
}

impl Committer {
    async fn run(mut self) {
        while let Some(group) = self.next_group().await {
            self.commit(group).await;
        }
        let (database, fence) = (&self.replica.database, self.replica.set_fence(0));
        // If this fails, another replica retires this one.
        _ = within(CONNECT_TIMEOUT, async {
            database.close().await;
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => database.connector.connect().await?,
            };
            if database.is_shared() {
                liveness::retire(&mut connection, fence, u64::MAX).await?;
            }
            connection.close().await
        })
        .await;
        database.connector.unlock();
    }

    /// All that is ready, without waiting for more. An empty group is a heartbeat.
    async fn next_group(&mut self) -> Option<Group> {
        self.receive_all();
        if self.queue.is_empty() {
            let rest = match (self.replica.is_writable(), self.replica.database.is_shared()) {
                (false, _) => Some(RETRY_PAUSE),
                (true, true) => Some(self.replica.heartbeat()),
                (true, false) => None,
            };
            tokio::select! {
                biased;
                pending = self.receiver.recv() => self.queue.push_back(pending?),
                () = self.replica.closing.cancelled() => return None,
                () = async { sleep(rest.unwrap_or_default()).await }, if rest.is_some() => {}
            }
            self.receive_all();
        }
        Some(Group::take_from(&mut self.queue))
    }

    fn receive_all(&mut self) {
        if self.replica.closing.is_cancelled() {
            self.receiver.close();
        }
        self.queue.extend(std::iter::from_fn(|| self.receiver.try_recv().ok()));
    }

    /// Tries until the group is stored, is refused for good, or the store is closed.
    async fn commit(&mut self, mut group: Group) {
        (self.group_number, self.is_in_doubt) = (self.group_number + 1, false);
        let mut is_first_failure = true;
        loop {
            let (cause, kind) = match self.attempt(&mut group).await {
                Attempt::Stored(returned) => {
                    self.note_health(None);
                    return group.answer(returned, self.replica.fence());
                }
                Attempt::StoredEarlier => return self.answer_commits_and_repeat_the_rest(group),
                Attempt::Retired => {
                    tracing::error!(
                        "this replica was taken for dead, and has lost its running tasks"
                    );
                    self.replica.set_fence(0);
                    if std::mem::take(&mut self.is_in_doubt) {
                        group.refuse(&outcome_unknown(), |write| matches!(write, Write::Commit(_)));
                    }
                    continue;
                }
                Attempt::Failed(cause, kind) => (cause, kind),
            };
            if !kind.is_outage() && !group.writes.is_empty() {
                return self.find_the_rejected_write(group, cause);
            }
            // The first failure is often that of a connection from before a restart.
            if std::mem::take(&mut is_first_failure) {
                continue;
            }
            self.note_health(Some(&cause));
            let error = if kind.is_outage() { failure(cause) } else { unavailable("has failed") };
            if self.replica.closing.is_cancelled() {
                return self.give_up(group);
            }
            self.refuse_new_work(&mut group, &error);
            if group.writes.is_empty() {
                return;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// A connection that fails is dropped.
    async fn attempt(&mut self, group: &mut Group) -> Attempt {
        let replica = self.replica.clone();
        let mut connection = match self.enrolled_connection().await {
            Ok(connection) => connection,
            Err(cause) => return Attempt::Failed(cause, Failure::Unreachable),
        };
        let (fence, number) = (replica.fence(), self.group_number);
        let is_stale = |write: &Write| matches!(write, Write::Commit(it) if it.lease.is_some_and(|it| it.fence != fence));
        if group.writes.iter().any(|pending| is_stale(&pending.write)) {
            group.refuse(
                &unavailable("has been out of reach, so this work was not stored"),
                is_stale,
            );
        }

        let writing = async {
            if group.writes.is_empty() && !replica.database.is_shared() {
                connection.script("UPDATE a2a_store SET probes = probes + 1").await?;
            }
            Ok(match group.write(&mut connection, &replica, number).await? {
                Some(returned) => Attempt::Stored(returned),
                None if liveness::is_enrolled(&mut connection, fence).await? => {
                    Attempt::StoredEarlier
                }
                None => Attempt::Retired,
            })
        };
        let attempt = if replica.database.is_shared() {
            let extra = Duration::from_secs(group.bytes as u64 / SLOWEST_BYTES_A_SECOND);
            within(replica.lease / 2 + extra, writing).await
        } else {
            writing.await
        };
        match attempt {
            Ok(attempt) => {
                self.connection = Some(connection);
                attempt
            }
            Err(cause) => {
                let kind = Failure::of(&cause);
                self.is_in_doubt |= kind == Failure::Unreachable;
                if !replica.database.is_shared() {
                    // Its transaction must be rolled back before the next begins.
                    _ = connection.close().await;
                }
                Attempt::Failed(cause, kind)
            }
        }
    }

    async fn enrolled_connection(&mut self) -> sqlx::Result<Connection> {
        let (replica, database) = (&self.replica, &self.replica.database);
        // What is sent on a dead connection stays in doubt, and so cannot be refused at once.
        let is_suspect = replica.notifications.has_lost_connection.swap(false, SeqCst);
        let mut connection = match self.connection.take().filter(|_| !is_suspect) {
            Some(connection) => connection,
            None if !database.is_shared() => database.connector.connect().await?,
            None => {
                let connected = database.connector.connect().await;
                database.is_unreachable.send_replace(connected.is_err());
                database.drop_idle_connections();
                replica.cache.clear();
                connected?
            }
        };
        if replica.fence() == 0 {
            replica.set_fence(
                within(CONNECT_TIMEOUT, liveness::enrol(&mut connection, replica)).await?,
            );
        }
        Ok(connection)
    }

    /// Every write but a commit can be made twice, which gives its result again.
    fn answer_commits_and_repeat_the_rest(&mut self, group: Group) {
        self.note_health(None);
        for pending in group.writes.into_iter().rev() {
            if matches!(pending.write, Write::Commit(_)) {
                // It may have left a webhook behind.
                pending.answer(Ok(Stored {
                    returned: Some(String::new()),
                    fence: self.replica.fence(),
                }));
            } else {
                self.queue.push_front(pending);
            }
        }
    }

    /// One write that the database rejects must not fail the others of its group.
    fn find_the_rejected_write(&mut self, mut group: Group, cause: sqlx::Error) {
        if group.writes.len() == 1 {
            return group.refuse(&failure(cause), |_| true);
        }
        for pending in group.writes.into_iter().rev() {
            self.queue.push_front(Pending { must_go_alone: true, ..pending });
        }
    }

    /// Callers should not wait behind a group that keeps failing.
    fn refuse_new_work(&mut self, group: &mut Group, error: &A2AError) {
        if !self.is_in_doubt {
            group.refuse(error, Write::is_new_work);
        }
        self.receive_all();
        for pending in std::mem::take(&mut self.queue) {
            match pending.write.is_new_work() {
                true => pending.answer(Err(error.clone())),
                false => self.queue.push_back(pending),
            }
        }
    }

    fn give_up(&mut self, mut group: Group) {
        group.refuse(&if self.is_in_doubt { outcome_unknown() } else { closed() }, |_| true);
        self.receive_all();
        self.queue.clear();
    }

    /// An outage gets one line in the log, and its end another.
    fn note_health(&self, trouble: Option<&sqlx::Error>) {
        if self.replica.set_failing(trouble.is_some()) {
            match trouble {
                Some(cause) => {
                    tracing::error!("the store cannot be written, so running tasks wait: {cause}")
                }
                None => tracing::info!("the store can be written again"),
            }
        }
    }
}

fn outcome_unknown() -> A2AError {
    let problem = "the agent lost its store while this work was being stored";
    A2AError::new(ErrorKind::OutcomeUnknown, problem)
}
