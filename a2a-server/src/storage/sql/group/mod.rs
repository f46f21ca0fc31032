//! The writes that share one transaction.
//!
//! All replicas take their locks in the same order, table by table and key by key, so that they do
//! not deadlock.

mod claims;
mod commits;
mod leases;

use a2akit_core::{A2AError, Id};
use tokio::sync::oneshot;

pub(super) use self::claims::{Claim, IS_EXPIRED};
pub(super) use self::commits::{Counts, tick_before};
use super::committer::Replica;
use super::encoding::{Key, Rows};
use super::link::Link;
use super::wakes;
use crate::storage::{Acquired, KeyClaim, Ticket};

/// These keep a transaction short, so that a burst on one task does not hold up the others.
const GROUP_BYTES: usize = 8 << 20;
const GROUP_WRITES: usize = 2048;

/// A write whose sender waits. Its answer is given once the group is known to be stored.
pub(super) struct Asked<Q, A> {
    pub(super) question: Q,
    pub(super) answer: Option<A>,
    pub(super) reply: oneshot::Sender<Result<A, A2AError>>,
}

impl<Q, A> Asked<Q, A> {
    fn answer(self) {
        self.answer.map(|answer| self.reply.send(Ok(answer)));
    }

    fn refuse(self, error: &A2AError) {
        _ = self.reply.send(Err(error.clone()));
    }
}

type AskedCommit = Asked<Box<Rows>, ()>;

pub(super) enum Write {
    Commit(AskedCommit),
    Acquire(Asked<Box<Ticket>, Acquired>),
    Claim(Asked<Claim, KeyClaim>),
    /// Only updates the replica's row.
    Pulse(Asked<(), ()>),
    Withdraw(Id),
    Free(Key),
    /// Dropped once the store has closed.
    Close(oneshot::Sender<()>),
}

impl Write {
    /// Refuses a write for which no work has been done yet, and gives back any other.
    pub(super) fn unless_new_work(self, error: &A2AError) -> Option<Self> {
        match self {
            Self::Commit(commit) if commit.question.is_new_work => commit.refuse(error),
            Self::Acquire(ticket) => ticket.refuse(error),
            Self::Claim(claim) => claim.refuse(error),
            Self::Pulse(pulse) => pulse.refuse(error),
            kept => return Some(kept),
        }
        None
    }
}

#[derive(Default)]
pub(super) struct Group {
    commits: Vec<AskedCommit>,
    tickets: Vec<Asked<Box<Ticket>, Acquired>>,
    claims: Vec<Asked<Claim, KeyClaim>>,
    pulses: Vec<Asked<(), ()>>,
    withdrawn: Vec<Id>,
    freed: Vec<Key>,
    pub(super) closers: Vec<oneshot::Sender<()>>,
    pub(super) bytes: usize,
}

impl Group {
    pub(super) fn add(&mut self, write: Write) {
        match write {
            Write::Commit(commit) => {
                self.bytes += commit.question.bytes();
                self.commits.push(Asked { answer: Some(()), ..commit });
            }
            Write::Acquire(ticket) => self.tickets.push(ticket),
            Write::Claim(claim) => self.claims.push(claim),
            Write::Pulse(pulse) => self.pulses.push(Asked { answer: Some(()), ..pulse }),
            Write::Withdraw(ticket_id) => self.withdrawn.push(ticket_id),
            Write::Free(key) => self.freed.push(key),
            Write::Close(closer) => self.closers.push(closer),
        }
    }

    fn len(&self) -> usize {
        let asked = self.commits.len() + self.tickets.len() + self.claims.len() + self.pulses.len();
        asked + self.withdrawn.len() + self.freed.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= GROUP_BYTES || self.len() >= GROUP_WRITES
    }

    /// Runs the statements, in a transaction that has begun.
    pub(super) async fn write(
        &mut self,
        link: &mut Link<'_>,
        replica: &Replica,
    ) -> sqlx::Result<()> {
        let rows: Vec<&Rows> = self.commits.iter().map(|commit| &*commit.question).collect();
        let has_queued = leases::acquire_all(link, replica, &mut self.tickets).await?;
        leases::record_and_release(link, replica, &rows).await?;
        leases::withdraw(link, &self.withdrawn).await?;
        claims::write(link, replica, &self.freed, &mut self.claims, &rows).await?;
        commits::write(link, replica, &rows).await?;
        // Nobody can be watching a task that did not exist.
        let is_news =
            |it: &&&Rows| !it.is_new_task && (!it.runs.is_empty() || it.release.is_some());
        let changed: Vec<Key> = rows.iter().filter(is_news).map(|rows| rows.task).collect();
        wakes::notify(link, replica, &changed, has_queued).await
    }

    pub(super) fn answer(self) {
        self.commits.into_iter().for_each(Asked::answer);
        self.tickets.into_iter().for_each(Asked::answer);
        self.claims.into_iter().for_each(Asked::answer);
        self.pulses.into_iter().for_each(Asked::answer);
    }

    pub(super) fn refuse_new_work(&mut self, error: &A2AError) {
        self.refuse_commits(error, |rows| rows.is_new_work);
        self.tickets.drain(..).for_each(|ticket| ticket.refuse(error));
        self.claims.drain(..).for_each(|claim| claim.refuse(error));
        self.pulses.drain(..).for_each(|pulse| pulse.refuse(error));
    }

    /// Refuses the commits whose leases are from before this fencing number.
    pub(super) fn refuse_unless_under(&mut self, fence: u64, error: &A2AError) {
        let is_lost = |rows: &Rows| rows.lease.is_some_and(|it| it.fence != fence || fence == 0);
        self.refuse_commits(error, is_lost);
    }

    /// Gives back the freeing of keys, without which their callers could not try again.
    pub(super) fn refuse_all(mut self, error: &A2AError) -> impl Iterator<Item = Write> + use<> {
        self.refuse_new_work(error);
        self.refuse_commits(error, |_| true);
        self.freed.into_iter().map(Write::Free)
    }

    fn refuse_commits(&mut self, error: &A2AError, is_due: impl Fn(&Rows) -> bool) {
        self.commits.extract_if(.., |it| is_due(&it.question)).for_each(|it| it.refuse(error));
    }
}
