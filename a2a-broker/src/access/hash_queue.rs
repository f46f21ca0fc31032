//! Decides whose password is hashed next, and limits how many hashes run at once.
//!
//! IP addresses take turns. Users whose last attempt failed wait until no other user does.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone)]
pub(super) struct HashQueue(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    free_permits: usize,
    not_failed: RoundRobin,
    failed: RoundRobin,
}

impl HashQueue {
    pub fn new(permits: usize) -> Self {
        Self(Arc::new(Mutex::new(State { free_permits: permits, ..State::default() })))
    }

    /// Takes a place in the queue at once. The permit arrives when its turn has come.
    pub fn join(&self, peer: IpAddr, has_failed: bool) -> oneshot::Receiver<Permit> {
        let (waiter, permit) = oneshot::channel();
        let mut state = self.0.lock();
        let waiting = if has_failed { &mut state.failed } else { &mut state.not_failed };
        waiting.push(peer, waiter);
        drop(state);
        self.hand_out_permits();
        permit
    }

    fn hand_out_permits(&self) {
        while let Some(waiter) = self.next_waiter() {
            // Dropping a refused permit as it is would recurse, once for each waiter that has gone.
            if let Err(mut refused) = waiter.send(Permit(Some(self.clone()))) {
                refused.0 = None;
                self.0.lock().free_permits += 1;
            }
        }
    }

    /// Sets a permit aside for the waiter that it returns.
    fn next_waiter(&self) -> Option<oneshot::Sender<Permit>> {
        let mut state = self.0.lock();
        let left = state.free_permits.checked_sub(1)?;
        let waiter = state.not_failed.pop().or_else(|| state.failed.pop())?;
        state.free_permits = left;
        Some(waiter)
    }
}

/// The right to run one hash, until this is dropped.
pub(super) struct Permit(Option<HashQueue>);

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(queue) = self.0.take() {
            queue.0.lock().free_permits += 1;
            queue.hand_out_permits();
        }
    }
}

#[derive(Default)]
struct RoundRobin {
    turns: VecDeque<IpAddr>,
    /// No list is empty, and each has its address once in `turns`.
    waiters: HashMap<IpAddr, VecDeque<oneshot::Sender<Permit>>>,
}

impl RoundRobin {
    fn push(&mut self, peer: IpAddr, waiter: oneshot::Sender<Permit>) {
        let waiters = self.waiters.entry(peer).or_default();
        if waiters.is_empty() {
            self.turns.push_back(peer);
        }
        waiters.push_back(waiter);
    }

    fn pop(&mut self) -> Option<oneshot::Sender<Permit>> {
        let peer = self.turns.pop_front()?;
        let mut waiters = self.waiters.remove(&peer)?;
        let first = waiters.pop_front();
        if !waiters.is_empty() {
            self.waiters.insert(peer, waiters);
            self.turns.push_back(peer);
        }
        first
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_take_turns_and_users_who_have_failed_come_last() {
        let queue = HashQueue::new(1);
        let join = |host, has_failed| queue.join([10, 0, 0, host].into(), has_failed);
        let mut running = join(1, false).try_recv().unwrap();
        drop(join(4, false));
        let mut waiting = [(3, true), (1, false), (1, false), (2, false)]
            .map(|(host, has_failed)| join(host, has_failed));
        for next in [1, 3, 2, 0] {
            assert!(waiting.iter_mut().all(|waiter| waiter.try_recv().is_err()));
            drop(running);
            running = waiting[next].try_recv().unwrap();
        }
    }
}
