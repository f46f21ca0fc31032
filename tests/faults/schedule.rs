//! Which faults happen, to whom and for how long.

use std::time::Duration;

use a2akit_tests::Shutdown;
use fastrand::Rng;

use crate::{LEASE, REPLICAS};

const MOST_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    Kill,
    Terminate,
    Pause,
    StopDatabase(Shutdown),
}

/// Beside the lease.
#[derive(Clone, Copy)]
pub enum Length {
    Shorter,
    Longer,
}

pub const KINDS: [(Harm, Length); 8] = [
    (Harm::Kill, Length::Shorter),
    (Harm::Terminate, Length::Shorter),
    (Harm::Pause, Length::Shorter),
    (Harm::Pause, Length::Longer),
    (Harm::StopDatabase(Shutdown::Fast), Length::Shorter),
    (Harm::StopDatabase(Shutdown::Fast), Length::Longer),
    (Harm::StopDatabase(Shutdown::Immediate), Length::Shorter),
    (Harm::StopDatabase(Shutdown::Immediate), Length::Longer),
];

#[derive(Debug)]
pub struct Fault {
    pub harm: Harm,
    /// Not used by a fault of the database.
    pub replica: usize,
    /// From the start of its round.
    pub delay: Duration,
    pub length: Duration,
}

/// The faults of one round overlap. Every kind comes once before any comes again.
pub fn rounds(faults: usize, rng: &mut Rng) -> Vec<Vec<Fault>> {
    let mut kinds = Vec::new();
    while kinds.len() < faults {
        let mut deck = KINDS;
        rng.shuffle(&mut deck);
        kinds.extend(deck);
    }
    let mut kinds = kinds.into_iter().take(faults);
    let round = |size| {
        let replicas = (rng.usize(..REPLICAS)..).map(|replica| replica % REPLICAS);
        let faults = kinds.by_ref().take(size).zip(replicas);
        faults.map(|(kind, replica)| fault(kind, replica, rng)).collect::<Vec<_>>()
    };
    (1..=MOST_AT_ONCE).cycle().map(round).take_while(|round| !round.is_empty()).collect()
}

fn fault((harm, length): (Harm, Length), replica: usize, rng: &mut Rng) -> Fault {
    let mut percent_of_lease = |range| LEASE * rng.u32(range) / 100;
    let length = percent_of_lease(match length {
        Length::Shorter => 0..60,
        Length::Longer => 110..180,
    });
    Fault { harm, replica, delay: percent_of_lease(0..40), length }
}
