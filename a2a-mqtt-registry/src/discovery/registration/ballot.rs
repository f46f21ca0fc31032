//! Choosing one of the processes that stand by at an address.
//!
//! They all connect under one client id. The broker keeps only the last, which has won.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::AgentAddress;
use crate::connection::{Connection, Endpoint};

/// How long a candidate must keep the client id. One that comes later still sees the winner's card.
const TERM: Duration = Duration::from_millis(150);
/// From the start of one ballot to the next, which is needed if the winner stops instead.
pub(super) const ROUND: Duration = Duration::from_millis(400);

pub(super) struct Ballot<'a> {
    pub endpoint: &'a Endpoint,
    pub client_id: AgentAddress,
}

impl Ballot<'_> {
    /// Whether this process may go first.
    pub async fn is_won(&self) -> bool {
        let Ok(mut seat) = Connection::open(self.endpoint, &self.client_id, None).await else {
            // A broker may refuse the id. Then chance decides, once any winner has had its turn.
            sleep(ROUND.mul_f32(1.0 + fastrand::f32())).await;
            return true;
        };
        let is_kept = seat.receive_before(Instant::now() + TERM).await.is_ok();
        seat.close().await;
        is_kept
    }
}
