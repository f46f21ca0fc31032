//! Every length of time that a registration goes by.

use std::time::Duration;

/// How long the broker and other processes get to react: to return a card that was published, or to
/// complete a takeover, in the middle of which the address looks free. Shorter waits are fractions
/// of this.
pub(super) const SETTLE_TIME: Duration = Duration::from_secs(2);
/// How long a shutdown may spend on the card.
pub(super) const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a standby reads the card again if the broker sets its status.
pub(super) const REREAD_INTERVAL: Duration = Duration::from_secs(5);
/// How far a rival's clock may lag ours without its card being taken for an old one.
pub(super) const CLOCK_SKEW: Duration = Duration::from_secs(30);
