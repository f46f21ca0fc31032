//! What the proxy and the hooks both know about a client's network connection.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rmqtt::types::Id;
use tokio_util::sync::CancellationToken;

use crate::limits::warn_throttled;
use crate::memory::{Account, Charge, MemoryBudget};

/// Past this many, the oldest is closed, so silent connections cannot keep a new client out.
pub(super) const MAX_PENDING_LOGINS: usize = 4096;
/// The size at which each of rmqtt's two buffers begins.
pub(super) const INITIAL_BUFFER_BYTES: usize = 8 << 10;
/// What an idle connection takes, those buffers included.
const IDLE_CONNECTION_BYTES: usize = 32 << 10;

/// The size of a buffer once it has held this packet. It at least doubles when it grows.
pub(super) fn capacity_after(capacity: usize, packet_bytes: usize) -> usize {
    if packet_bytes > capacity { packet_bytes.max(2 * capacity) } else { capacity }
}

pub(super) struct Connection {
    pub peer: SocketAddr,
    pub account: Arc<Account>,
    /// Cancelling it makes the proxy hang up. So does evicting the account.
    pub closed: CancellationToken,
    /// rmqtt's buffers grow to hold the largest packet, and are freed only with the session.
    read_buffer: Mutex<Option<Charge>>,
    write_buffer: Mutex<Option<Charge>>,
    is_over_quota: AtomicBool,
    _idle_cost: Charge,
}

impl Connection {
    pub fn new(peer: SocketAddr, budget: &Arc<MemoryBudget>) -> Self {
        let account = budget.open_account(None, peer.to_string());
        Self {
            peer,
            closed: account.evicted.child_token(),
            read_buffer: Mutex::default(),
            write_buffer: Mutex::default(),
            is_over_quota: AtomicBool::new(false),
            _idle_cost: account.charge(IDLE_CONNECTION_BYTES),
            account,
        }
    }

    /// Charges for rmqtt's reading a packet of this size.
    pub fn will_read(&self, packet_bytes: usize) {
        self.grow(&self.read_buffer, packet_bytes);
    }

    /// Charges for rmqtt's writing a packet of this size.
    pub fn will_write(&self, packet_bytes: usize) {
        self.grow(&self.write_buffer, packet_bytes);
    }

    fn grow(&self, buffer: &Mutex<Option<Charge>>, packet_bytes: usize) {
        if packet_bytes <= INITIAL_BUFFER_BYTES {
            return;
        }
        self.account.mark_busy();
        let mut buffer = buffer.lock();
        let capacity = buffer.as_ref().map_or(INITIAL_BUFFER_BYTES, Charge::bytes);
        let needed = capacity_after(capacity, packet_bytes);
        if needed > capacity {
            *buffer = None;
            *buffer = Some(self.account.charge(needed));
        }
    }

    /// Has the proxy answer the CONNECT with "quota exceeded".
    pub fn refuse_as_over_quota(&self) {
        self.is_over_quota.store(true, Ordering::Relaxed);
        self.closed.cancel();
    }

    pub fn is_over_quota(&self) -> bool {
        self.is_over_quota.load(Ordering::Relaxed)
    }
}

/// The connections that the proxy has open.
pub(super) struct Connections {
    budget: Arc<MemoryBudget>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_number: u64,
    /// Those that have not logged in, oldest first.
    pending: BTreeMap<u64, Arc<Connection>>,
    /// Each with its number, by the address from which the proxy relays it to rmqtt.
    relayed: HashMap<SocketAddr, (u64, Arc<Connection>)>,
}

impl Connections {
    pub fn new(budget: Arc<MemoryBudget>) -> Self {
        Self { budget, state: Mutex::default() }
    }

    pub fn register(&self, peer: SocketAddr) -> ConnectionRegistration<'_> {
        let connection = Arc::new(Connection::new(peer, &self.budget));
        let mut state = self.state.lock();
        if state.pending.len() >= MAX_PENDING_LOGINS
            && let Some((_, oldest)) = state.pending.pop_first()
        {
            warn_throttled!(
                peer = %oldest.peer,
                "{MAX_PENDING_LOGINS} connections have not logged in: the oldest is closed"
            );
            oldest.closed.cancel();
        }
        state.last_number += 1;
        let number = state.last_number;
        state.pending.insert(number, connection.clone());
        ConnectionRegistration { connections: self, connection, number, relayed: None }
    }

    /// `None` for a client that has gone, or did not come through the proxy.
    pub fn of(&self, client: &Id) -> Option<Arc<Connection>> {
        let state = self.state.lock();
        state.relayed.get(&client.remote_addr?).map(|(_, connection)| connection.clone())
    }

    /// Stands in for a connection that has closed during its login.
    pub fn gone(&self) -> Arc<Connection> {
        self.register(([0, 0, 0, 0], 0).into()).connection.clone()
    }

    pub fn mark_logged_in(&self, client: &Id) {
        let state = &mut *self.state.lock();
        if let Some((number, _)) = client.remote_addr.and_then(|it| state.relayed.get(&it)) {
            state.pending.remove(number);
        }
    }
}

/// Keeps a connection in [`Connections`]. Dropping it marks the connection closed.
pub(super) struct ConnectionRegistration<'a> {
    connections: &'a Connections,
    pub connection: Arc<Connection>,
    number: u64,
    relayed: Option<SocketAddr>,
}

impl ConnectionRegistration<'_> {
    pub fn set_relayed_address(&mut self, address: SocketAddr) {
        self.relayed = Some(address);
        let entry = (self.number, self.connection.clone());
        self.connections.state.lock().relayed.insert(address, entry);
    }
}

impl Drop for ConnectionRegistration<'_> {
    fn drop(&mut self) {
        self.connection.closed.cancel();
        let mut state = self.connections.state.lock();
        state.pending.remove(&self.number);
        if let Some(address) = self.relayed {
            state.relayed.remove(&address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_connection_that_has_not_logged_in_makes_room() {
        let connections = Connections::new(MemoryBudget::new(usize::MAX));
        let peer = ([127, 0, 0, 1], 1).into();
        let mut logged_in = connections.register(peer);
        logged_in.set_relayed_address(peer);
        connections.mark_logged_in(&Id::new(0, 0, None, Some(peer), "a".into(), None));
        let silent: Vec<_> = (0..=MAX_PENDING_LOGINS).map(|_| connections.register(peer)).collect();
        let closed = [&logged_in, &silent[0], &silent[1]].map(|it| &it.connection.closed);
        assert_eq!(closed.map(CancellationToken::is_cancelled), [false, true, false]);
    }
}
