//! The memory that a server's requests and replies may take while they are in flight.
//!
//! A binding takes a [`Reservation`] before it reads, parses or encodes anything large. The
//! reservation then travels with that memory, and is returned when the memory is freed. This file
//! has the accounts and the rule for fair shares. `requests` and `replies` say what is reserved.

mod replies;
mod requests;

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

pub(crate) use replies::BudgetedStream;

use super::caller_key::CallerKey;

/// Anything this small is not counted, so a short call takes no lock and is never refused.
const UNCOUNTED_BYTES: usize = 16 << 10;
/// A reservation of up to this fraction of the budget counts as small.
const SMALL_FRACTION: usize = 256;
/// How long a call waits for room before it is refused.
const PATIENCE: Duration = Duration::from_secs(10);
/// The least time between two warnings in the log.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct MemoryBudget {
    limit: usize,
    usage: Mutex<Usage>,
    freed: Notify,
}

#[derive(Default)]
struct Usage {
    total: usize,
    by_caller: HashMap<CallerKey, usize>,
    /// The size of the replies that wait for room. They are in memory already, unencoded.
    waiting: usize,
    last_warning: Option<Instant>,
}

/// How much one caller may hold, of what the other callers leave.
#[derive(Clone, Copy)]
enum Share {
    /// For new work. Whatever one caller takes, as much again stays free for the next.
    Half,
    /// For small reservations and for the replies to calls that have run, so that a caller's large
    /// transfers do not hold these up.
    ThreeQuarters,
}

impl MemoryBudget {
    pub(crate) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, usage: Mutex::default(), freed: Notify::new() })
    }

    /// Whether this much memory is enough to be counted.
    pub(crate) fn counts(bytes: usize) -> bool {
        bytes > UNCOUNTED_BYTES
    }

    /// An empty reservation on this caller's account.
    pub(crate) fn reservation(self: &Arc<Self>, caller: CallerKey) -> Reservation {
        Reservation { budget: self.clone(), caller, bytes: 0 }
    }

    fn refusal(&self) -> A2AError {
        let (limit, now) = (self.limit, Instant::now());
        let mut usage = self.usage.lock();
        if usage.last_warning.is_none_or(|last| now - last >= WARNING_INTERVAL) {
            usage.last_warning = Some(now);
            let (used, callers) = (usage.total, usage.by_caller.len());
            drop(usage);
            tracing::warn!(used, callers, limit, "refusing large calls (in_flight_bytes)");
        }
        let problem = format!(
            "the server has no room for this call within the caller's share of {limit} bytes \
             (in_flight_bytes); try again later"
        );
        A2AError::new(ErrorKind::Unavailable, problem)
            .with_retry_after(Some(Duration::from_secs(1)))
    }
}

/// A part of the budget, which is returned when this is dropped.
pub(crate) struct Reservation {
    budget: Arc<MemoryBudget>,
    caller: CallerKey,
    bytes: usize,
}

impl Reservation {
    /// Moves an empty reservation to a caller's account, once the caller is known.
    pub(crate) fn charge_to(&mut self, caller: CallerKey) {
        self.set(0);
        self.caller = caller;
    }

    /// Another, empty, reservation on the same account.
    pub(crate) fn sibling(&self) -> Self {
        self.budget.reservation(self.caller.clone())
    }

    /// Sets the size to that of memory which exists already, whether or not there is room.
    pub(crate) fn set(&mut self, bytes: usize) {
        self.resize_if(bytes, |_| true);
    }

    /// Sets the size, if it shrinks or there is room now.
    fn try_resize(&mut self, bytes: usize, share: Share) -> bool {
        let limit = self.budget.limit;
        let share = if bytes <= limit / SMALL_FRACTION { Share::ThreeQuarters } else { share };
        self.resize_if(bytes, |Held { by_others, by_caller }| {
            let available = limit.saturating_sub(by_others);
            // A caller's only reservation may be over its share, or a large call could never run.
            if by_caller == 0 {
                return bytes <= available / 8 * 7 || by_others == 0;
            }
            let allowed = match share {
                Share::Half => available / 2,
                Share::ThreeQuarters => available / 4 * 3,
            };
            by_caller.saturating_add(bytes) <= allowed
        })
    }

    #[inline]
    fn resize_if(&mut self, bytes: usize, has_room: impl FnOnce(Held) -> bool) -> bool {
        let bytes = if bytes <= UNCOUNTED_BYTES { 0 } else { bytes };
        if bytes == self.bytes {
            return true;
        }
        let mut usage = self.budget.usage.lock();
        let in_account = usage.by_caller.get(&self.caller).copied().unwrap_or(0);
        let held = Held { by_others: usage.total - in_account, by_caller: in_account - self.bytes };
        let grows = bytes > self.bytes;
        if grows && !has_room(held) {
            return false;
        }
        usage.total = held.by_others + held.by_caller + bytes;
        match held.by_caller + bytes {
            0 => usage.by_caller.remove(&self.caller),
            in_account => usage.by_caller.insert(self.caller.clone(), in_account),
        };
        drop(usage);
        self.bytes = bytes;
        if !grows {
            self.budget.freed.notify_waiters();
        }
        true
    }

    /// Sets the size, and waits a while for room. The reservation must be empty, as calls that
    /// waited while they held a part could all be waiting for each other.
    async fn wait_for(&mut self, bytes: usize, share: Share) -> Result<(), A2AError> {
        let (budget, deadline) = (self.budget.clone(), Instant::now() + PATIENCE);
        loop {
            let freed = pin!(budget.freed.notified());
            if self.try_resize(bytes, share) {
                return Ok(());
            }
            if timeout_at(deadline, freed).await.is_err() {
                return Err(budget.refusal());
            }
        }
    }
}

/// What is held apart from the reservation that is being resized.
#[derive(Clone, Copy)]
struct Held {
    by_others: usize,
    by_caller: usize,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const MIB: usize = 1 << 20;

    fn caller(number: u8) -> CallerKey {
        CallerKey::Name(number.to_string().into())
    }

    fn take(budget: &Arc<MemoryBudget>, number: u8, bytes: usize) -> Option<Reservation> {
        let mut reservation = budget.reservation(caller(number));
        reservation.try_resize(bytes, Share::Half).then_some(reservation)
    }

    #[test]
    fn each_caller_leaves_room_for_the_next_and_for_its_own_small_calls() {
        let budget = MemoryBudget::new(256 * MIB);
        let fill = |number| Vec::from_iter(std::iter::from_fn(|| take(&budget, number, 8 * MIB)));
        let held = [fill(1), fill(2), fill(3)];
        assert_eq!(held.each_ref().map(Vec::len), [16, 8, 4]);
        drop(held);
        let _held = fill(1);
        assert!(take(&budget, 1, MIB).is_some());
    }

    #[test]
    fn a_call_that_is_larger_than_the_budget_runs_alone() {
        let budget = MemoryBudget::new(MIB);
        let alone = take(&budget, 1, 8 * MIB);
        assert!(alone.is_some() && take(&budget, 2, MIB / 2).is_none());
        assert!(take(&budget, 2, UNCOUNTED_BYTES).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_waits_until_there_is_room_and_then_is_refused() {
        let budget = MemoryBudget::new(4 * MIB);
        let (held, mut waiting) = (take(&budget, 1, 3 * MIB), budget.reservation(caller(2)));
        let refusal = waiting.wait_for(2 * MIB, Share::Half).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Unavailable);
        let free_later = async {
            tokio::time::sleep(PATIENCE / 2).await;
            drop(held);
        };
        tokio::join!(waiting.wait_for(2 * MIB, Share::Half), free_later).0.unwrap();
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_limit_holds_and_all_comes_back(steps in prop::collection::vec((0..12_usize, 0..24 * MIB), 0..200)) {
            let budget = MemoryBudget::new(32 * MIB);
            let mut held = Vec::from_iter((0..12).map(|slot| budget.reservation(caller(slot % 3))));
            for (slot, bytes) in steps {
                held[slot].try_resize(bytes >> (bytes % 12), Share::Half);
                let total: usize = held.iter().map(|it| it.bytes).sum();
                prop_assert!(total <= 32 * MIB);
                prop_assert_eq!(total, budget.usage.lock().total);
            }
            drop(held);
            let usage = budget.usage.lock();
            prop_assert_eq!((usage.total, usage.by_caller.len()), (0, 0));
        }
    }
}
