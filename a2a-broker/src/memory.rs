//! The budget for the memory that clients make the broker hold.
//!
//! Each connection and each session has an [`Account`], and whatever it holds has a [`Charge`] on
//! that. A charge is never refused. When the total passes the limit, the largest account of the
//! user who holds most is evicted, and its owner frees what it holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::limits::{UserName, warn_throttled};

/// How long an account counts as busy after [`Account::mark_busy`].
const BUSY_TIME: Duration = Duration::from_secs(5);

pub(crate) struct MemoryBudget {
    limit: usize,
    state: Mutex<State>,
    /// Signals that an account has been evicted.
    pub evictions: Notify,
}

#[derive(Default)]
struct State {
    used: usize,
    last_id: u64,
    /// The accounts that have not been evicted.
    balances: HashMap<u64, Balance>,
}

struct Balance {
    bytes: usize,
    /// `None` before the login.
    user: Option<UserName>,
    client: String,
    busy_at: Option<Instant>,
    evicted: CancellationToken,
}

impl Balance {
    /// A connection that is in use goes only if it holds far more than an idle one.
    fn eviction_rank(&self) -> usize {
        let is_busy = self.busy_at.is_some_and(|at| at.elapsed() < BUSY_TIME);
        if is_busy { self.bytes / 4 } else { self.bytes }
    }
}

impl MemoryBudget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, state: Mutex::default(), evictions: Notify::new() })
    }

    /// `client` names the account in the log.
    pub fn open_account(self: &Arc<Self>, user: Option<UserName>, client: String) -> Arc<Account> {
        let evicted = CancellationToken::new();
        let balance = Balance { bytes: 0, user, client, busy_at: None, evicted: evicted.clone() };
        let mut state = self.state.lock();
        state.last_id += 1;
        let id = state.last_id;
        state.balances.insert(id, balance);
        Arc::new(Account { budget: self.clone(), id, evicted })
    }
}

impl State {
    fn next_to_evict(&self) -> Option<u64> {
        let mut by_user = HashMap::<_, usize>::new();
        for balance in self.balances.values() {
            *by_user.entry(&balance.user).or_default() += balance.bytes;
        }
        let (user, _) = by_user.into_iter().max_by_key(|(_, bytes)| *bytes)?;
        let accounts = self.balances.iter().filter(|(_, balance)| balance.user == *user);
        accounts.max_by_key(|(_, balance)| balance.eviction_rank()).map(|(id, _)| *id)
    }

    fn remove(&mut self, id: u64) -> Option<Balance> {
        let balance = self.balances.remove(&id)?;
        self.used -= balance.bytes;
        Some(balance)
    }
}

pub(crate) struct Account {
    budget: Arc<MemoryBudget>,
    id: u64,
    pub evicted: CancellationToken,
}

impl Account {
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut state = self.budget.state.lock();
        if let Some(balance) = state.balances.get_mut(&self.id) {
            balance.bytes += bytes;
            state.used += bytes;
        }
        while state.used > self.budget.limit
            && let Some(id) = state.next_to_evict()
            && let Some(Balance { user, client, bytes, evicted, .. }) = state.remove(id)
        {
            warn_throttled!(
                ?client,
                user = user.as_deref(),
                bytes,
                limit = self.budget.limit,
                "max_client_memory is reached: the client that holds most loses its connection \
                 and its session"
            );
            evicted.cancel();
            self.budget.evictions.notify_one();
        }
        Charge { account: self.clone(), bytes }
    }

    pub fn set_owner(&self, user: UserName, client: String) {
        if let Some(balance) = self.budget.state.lock().balances.get_mut(&self.id) {
            (balance.user, balance.client) = (Some(user), client);
        }
    }

    /// Makes idle accounts go before this one for a while.
    pub fn mark_busy(&self) {
        if let Some(balance) = self.budget.state.lock().balances.get_mut(&self.id) {
            balance.busy_at = Some(Instant::now());
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.budget.state.lock().remove(self.id);
    }
}

/// Bytes that count against an account until this is dropped.
pub(crate) struct Charge {
    account: Arc<Account>,
    bytes: usize,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let mut state = self.account.budget.state.lock();
        if let Some(balance) = state.balances.get_mut(&self.account.id) {
            balance.bytes -= self.bytes;
            state.used -= self.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_user_who_holds_most_loses_its_largest_idle_account() {
        let budget = MemoryBudget::new(100);
        let accounts = ["one", "many", "many", "many"]
            .map(|user| budget.open_account(Some(user.into()), String::new()));
        let evicted = || accounts.each_ref().map(|account| account.evicted.is_cancelled());
        accounts[1].mark_busy();
        let charges = [(0, 40), (1, 30), (2, 20), (3, 10)].map(|(n, it)| accounts[n].charge(it));
        assert_eq!(evicted(), [false; 4]);

        let last = accounts[0].charge(1);
        assert_eq!(evicted(), [false, false, true, false]);
        drop((charges, last));
        assert_eq!(budget.state.lock().used, 0);
    }
}
