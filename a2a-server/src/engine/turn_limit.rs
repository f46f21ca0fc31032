//! How many turns run or wait to run, in all and for each caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use a2akit_core::{A2AError, ErrorKind, Id};
use parking_lot::Mutex;

/// A caller may have this many turns for each that is still free. So the first can take three
/// quarters of the limit, the next three quarters of the rest, and so on.
const SHARE_OF_FREE: usize = 3;

pub(super) struct TurnLimit {
    limit: usize,
    total: AtomicUsize,
    /// Anonymous callers share one name, so they have only the limit in all.
    by_caller: Mutex<foldhash::HashMap<Id, usize>>,
}

/// Counts as one turn until it is dropped.
pub(super) struct TurnPermit {
    turns: Arc<TurnLimit>,
    caller: Id,
}

impl TurnLimit {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, total: AtomicUsize::new(0), by_caller: Mutex::default() })
    }

    pub(super) fn total(&self) -> usize {
        self.total.load(SeqCst)
    }

    pub(super) fn free(&self) -> usize {
        self.limit.saturating_sub(self.total())
    }

    /// Counts a new turn, unless the agent or the caller has too many.
    pub(super) fn admit(self: &Arc<Self>, caller: &Id) -> Result<TurnPermit, A2AError> {
        let (permit, all, own) = self.count(caller);
        let limit = self.limit;
        if all >= limit {
            let problem = format!("the agent is at its limit of {limit} turns (running_turns)");
            return Err(A2AError::new(ErrorKind::Unavailable, problem));
        }
        if own >= (limit - all).saturating_mul(SHARE_OF_FREE) {
            let problem = format!(
                "the caller has {own} turns, which is its share of the limit of {limit} (running_turns)"
            );
            return Err(A2AError::new(ErrorKind::RateLimited, problem));
        }
        Ok(permit)
    }

    /// Counts a turn that was admitted earlier, such as one that is resumed.
    pub(super) fn readmit(self: &Arc<Self>, caller: &Id) -> TurnPermit {
        self.count(caller).0
    }

    /// Also gives how many turns there were before it, in all and of this caller.
    fn count(self: &Arc<Self>, caller: &Id) -> (TurnPermit, usize, usize) {
        let all = self.total.fetch_add(1, SeqCst);
        let mut own = 0;
        if !caller.is_empty() {
            let mut by_caller = self.by_caller.lock();
            let count = by_caller.entry(caller.clone()).or_default();
            own = std::mem::replace(count, *count + 1);
        }
        (TurnPermit { turns: self.clone(), caller: caller.clone() }, all, own)
    }
}

impl Drop for TurnPermit {
    fn drop(&mut self) {
        self.turns.total.fetch_sub(1, SeqCst);
        if !self.caller.is_empty() {
            let mut by_caller = self.turns.by_caller.lock();
            match by_caller.get_mut(&self.caller) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = by_caller.remove(&self.caller),
            }
        }
    }
}
