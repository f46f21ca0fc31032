//! The broker's limits, and how users share them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::A2AError;
use parking_lot::Mutex;
use tokio::time::Instant;

/// The most that a packet's header can state.
const MQTT_MAX_PACKET_BYTES: u32 = (256 << 20) - 1;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// The name of a user who has logged in. It is empty on a broker that has no users.
pub(crate) type UserName = Arc<str>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub max_packet_size: u32,
    pub connect_timeout: Duration,
    pub stall_timeout: Duration,
    pub max_clients: usize,
    pub max_retained_bytes: usize,
    pub max_client_memory: Option<usize>,
    pub max_queued_bytes: Option<usize>,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        // Twice the largest A2A request.
        max_packet_size: 64 << 20,
        connect_timeout: Duration::from_secs(30),
        stall_timeout: Duration::from_secs(60),
        max_clients: 10_000,
        max_retained_bytes: 256 << 20,
        max_client_memory: None,
        max_queued_bytes: None,
    };

    /// What all clients may hold together. By default it has room for eight of the largest packets.
    pub fn client_memory(&self) -> usize {
        let largest = self.max_packet_size.max(Self::DEFAULT.max_packet_size) as usize;
        self.max_client_memory.unwrap_or(largest.saturating_mul(8))
    }

    /// What may wait for one client.
    pub fn queued_bytes(&self) -> usize {
        self.max_queued_bytes.unwrap_or(self.client_memory() / 2)
    }

    pub fn check(&self) -> Result<(), A2AError> {
        if self.max_packet_size > MQTT_MAX_PACKET_BYTES {
            return Err(A2AError::invalid_config(format!(
                "max_packet_size must be at most {MQTT_MAX_PACKET_BYTES}, which is MQTT's limit"
            )));
        }
        if self.connect_timeout.is_zero() || self.stall_timeout.is_zero() {
            return Err(A2AError::invalid_config(
                "connect_timeout and stall_timeout must be longer than zero",
            ));
        }
        // A number this small was most likely meant as megabytes, and would admit no client.
        if self.client_memory() < 1 << 20 {
            return Err(A2AError::invalid_config(
                "max_client_memory is in bytes, and must be at least 1048576",
            ));
        }
        Ok(())
    }
}

/// A limit that users share. Each may hold up to four times what it leaves free, so one user can
/// take four fifths, and never the last of it.
pub(crate) struct SharedQuota {
    limit: usize,
    used: usize,
    by_user: HashMap<UserName, usize>,
}

impl SharedQuota {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: 0, by_user: HashMap::new() }
    }

    /// The empty name stands for no user in particular, and is held only to the whole limit.
    pub fn has_room(&self, user: &str, amount: usize) -> bool {
        let Some(left) = self.limit.checked_sub(self.used + amount) else { return false };
        let held = self.by_user.get(user).copied().unwrap_or(0);
        user.is_empty() || held == 0 || held + amount <= left.saturating_mul(4)
    }

    pub fn add(&mut self, user: &UserName, amount: usize) {
        self.used += amount;
        *self.by_user.entry(user.clone()).or_default() += amount;
    }

    pub fn remove(&mut self, user: &str, amount: usize) {
        self.used -= amount;
        if let Some(held) = self.by_user.get_mut(user) {
            *held -= amount;
        }
    }
}

/// When a warning was last logged, and how often it has been left out since.
pub(crate) struct WarningThrottle(Mutex<(Option<Instant>, u64)>);

impl WarningThrottle {
    pub const fn new() -> Self {
        Self(Mutex::new((None, 0)))
    }

    /// If the warning is due, how many were left out before it.
    pub fn due(&self) -> Option<u64> {
        let (logged_at, left_out) = &mut *self.0.lock();
        if logged_at.is_some_and(|at| at.elapsed() < WARNING_INTERVAL) {
            *left_out += 1;
            return None;
        }
        *logged_at = Some(Instant::now());
        Some(std::mem::take(left_out))
    }
}

/// Logs a warning that clients can cause at will, at most once in 10 s.
macro_rules! warn_throttled {
    ($($fields:tt)*) => {{
        static THROTTLE: $crate::limits::WarningThrottle = $crate::limits::WarningThrottle::new();
        if let Some(not_logged) = THROTTLE.due() {
            tracing::warn!(not_logged, $($fields)*);
        }
    }};
}
pub(crate) use warn_throttled;
