//! How much silence ends a snapshot, on a broker that sends retained messages at its own pace.
//!
//! The figures follow EMQX. It releases 32 messages at a time, under a rate limit that all clients
//! share. A subscription that meets the limit pauses for 0.3 s to 10 s, and can do so before its
//! first message.

use std::time::Duration;

use tokio::time::Instant;

/// After this much silence the cards are most likely all there, and a directory can be used.
pub(super) const SETTLE_TIME: Duration = Duration::from_secs(2);
/// Longer than EMQX's longest pause.
const LONG_SILENCE: Duration = Duration::from_secs(11);
const MAX_SILENCE: Duration = Duration::from_secs(120);
/// Fewer cards than this, in one burst, filled no window and met no rate limit.
const SMALLEST_WINDOW: usize = 32;
/// A gap this long between two cards is a pause.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Pacing {
    silent_since: Instant,
    /// When the latest snapshot was asked for.
    subscribed_at: Instant,
    /// Of the latest snapshot.
    cards: usize,
    /// On this connection.
    longest_pause: Duration,
}

impl Pacing {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { silent_since: now, subscribed_at: now, cards: 0, longest_pause: Duration::ZERO }
    }

    pub fn begin(&mut self) {
        self.cards = 0;
        self.subscribed_at = Instant::now();
        self.restart_silence();
    }

    pub fn restart_silence(&mut self) {
        self.silent_since = Instant::now();
    }

    pub fn note_card(&mut self) {
        if self.cards > 0 {
            self.longest_pause = self.longest_pause.max(self.silent_since.elapsed());
        }
        self.cards += 1;
        self.restart_silence();
    }

    /// Call this ahead of [`note_card`](Self::note_card) for a card that comes after its snapshot
    /// was taken to have ended. If it is the first, the broker paused before it sent any.
    pub fn note_late_card(&mut self) {
        if self.cards == 0 {
            self.longest_pause = self.longest_pause.max(self.subscribed_at.elapsed());
        }
    }

    pub fn cards(&self) -> usize {
        self.cards
    }

    pub fn silent_since(&self) -> Instant {
        self.silent_since
    }

    /// The silence after which the snapshot counts as whole.
    pub fn final_silence(&self) -> Duration {
        let is_one_burst =
            (1..SMALLEST_WINDOW).contains(&self.cards) && self.longest_pause < SHORTEST_PAUSE;
        if is_one_burst { SETTLE_TIME } else { self.longest_silence() }
    }

    /// The silence that no pause of this broker is expected to reach.
    pub fn longest_silence(&self) -> Duration {
        (2 * self.longest_pause).clamp(LONG_SILENCE, MAX_SILENCE)
    }

    /// Whether a retained card that comes now may belong to the last snapshot.
    pub fn could_be_unfinished(&self) -> bool {
        self.silent_since.elapsed() < MAX_SILENCE
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_late_first_card_makes_the_next_snapshot_wait_twice_as_long() {
        let mut pacing = Pacing::new();
        advance(Duration::from_secs(300)).await;
        pacing.begin();
        advance(LONG_SILENCE).await;
        // Missing cards are asked for by name.
        pacing.restart_silence();
        advance(Duration::from_secs(30) - LONG_SILENCE).await;
        pacing.note_late_card();
        pacing.note_card();
        pacing.begin();
        assert_eq!(pacing.final_silence(), Duration::from_secs(60));
    }
}
