//! How often something may happen in a minute. A limit can change at any time, and is exact.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use a2akit_mqtt_registry::AgentAddress;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60);
/// Bounds the memory for an address that goes back and forth between two cards.
const MAX_REPLACEMENTS_REMEMBERED: u32 = 100;

/// The events of the last minute, by key.
pub(super) struct RateWindow<K> {
    oldest_first: VecDeque<(Instant, K)>,
    counts: HashMap<K, u32>,
}

impl<K> Default for RateWindow<K> {
    fn default() -> Self {
        Self { oldest_first: VecDeque::new(), counts: HashMap::new() }
    }
}

impl<K: Clone + Eq + Hash> RateWindow<K> {
    pub fn count(&mut self, key: &K) -> u32 {
        while let Some((_, old)) = self.oldest_first.pop_front_if(|(at, _)| at.elapsed() >= WINDOW)
        {
            if let Some(count @ 2..) = self.counts.remove(&old) {
                self.counts.insert(old, count - 1);
            }
        }
        self.counts.get(key).copied().unwrap_or(0)
    }

    /// Counts an event, unless its key has had `limit` of them.
    pub fn admit(&mut self, key: &K, limit: u32) -> bool {
        let is_admitted = self.count(key) < limit;
        if is_admitted {
            *self.counts.entry(key.clone()).or_default() += 1;
            self.oldest_first.push_back((Instant::now(), key.clone()));
        }
        is_admitted
    }
}

/// Counts only new cards. The card that an address holds is not new, and neither is one that it held
/// within the minute, so a process that keeps crashing cannot lock out the healthy one beside it.
#[derive(Default)]
pub(super) struct RegistrationRate {
    new_cards: RateWindow<AgentAddress>,
    /// Digests of an address and a card.
    replaced: RateWindow<u64>,
    hasher: RandomState,
}

impl RegistrationRate {
    /// A `limit` of 0 admits all.
    pub fn admit(
        &mut self,
        address: &AgentAddress,
        held: Option<&[u8]>,
        card: &[u8],
        limit: u32,
    ) -> bool {
        if limit == 0 || held == Some(card) {
            return true;
        }
        let was_held = self.replaced.count(&self.hasher.hash_one((address, card))) > 0;
        if !was_held && !self.new_cards.admit(address, limit) {
            return false;
        }
        if let Some(held) = held {
            self.remember(address, held);
        }
        true
    }

    /// Notes a card that is being replaced or deleted.
    pub fn remember(&mut self, address: &AgentAddress, held: &[u8]) {
        let digest = self.hasher.hash_one((address, held));
        self.replaced.admit(&digest, MAX_REPLACEMENTS_REMEMBERED);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_registration_stops_counting_after_a_minute() {
        let (mut window, address) = (RateWindow::default(), "a/b/c");
        for (seconds, admitted) in [(0, true), (30, true), (29, false), (1, true), (1, false)] {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            assert_eq!(window.admit(&address, 2), admitted);
        }
        tokio::time::advance(WINDOW).await;
        assert!(window.count(&address) == 0 && window.counts.is_empty());
    }
}
