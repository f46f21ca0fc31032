//! How often each agent may register. The limit can change at any time, and is exact.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use a2akit_mqtt_registry::AgentAddress;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60);

/// The registrations of the last minute.
#[derive(Default)]
pub(super) struct RateWindow {
    oldest_first: VecDeque<(Instant, AgentAddress)>,
    counts: HashMap<AgentAddress, u32>,
}

impl RateWindow {
    /// Counts a registration, unless the agent has had `limit` of them.
    pub fn admit(&mut self, address: &AgentAddress, limit: u32) -> bool {
        while let Some((_, old)) = self.oldest_first.pop_front_if(|(at, _)| at.elapsed() >= WINDOW)
        {
            if let Some(count @ 2..) = self.counts.remove(&old) {
                self.counts.insert(old, count - 1);
            }
        }
        if limit == 0 {
            return true;
        }
        let count = self.counts.entry(address.clone()).or_default();
        let admitted = *count < limit;
        if admitted {
            *count += 1;
            self.oldest_first.push_back((Instant::now(), address.clone()));
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_registration_stops_counting_after_a_minute() {
        let (mut window, address) = (RateWindow::default(), "a/b/c".parse().unwrap());
        for (seconds, admitted) in [(0, true), (30, true), (29, false), (1, true), (1, false)] {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            assert_eq!(window.admit(&address, 2), admitted);
        }
        tokio::time::advance(WINDOW).await;
        assert!(window.admit(&address, 0) && window.counts.is_empty());
    }
}
