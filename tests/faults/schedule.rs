//! Which faults happen, to whom and for how long.

use std::time::Duration;

use a2akit_tests::Shutdown;
use fastrand::Rng;

use crate::{LEASE, REPLICAS};

/// How the faults that follow the first three of a cycle are divided into rounds.
const ROUND_SIZES: [usize; 3] = [1, 2, 4];

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    Kill,
    Terminate,
    Pause,
    StopDatabase(Shutdown),
    /// Moves the database's clock by this many seconds.
    StepClock(i64),
}

impl Harm {
    /// Whether a replica may lose its tasks. An orderly stop, or what hits all alike, fails none.
    pub fn may_fail_tasks(self) -> bool {
        matches!(self, Self::Kill | Self::Pause)
    }
}

/// Beside the lease.
#[derive(Clone, Copy)]
pub enum Length {
    Shorter,
    Longer,
}

pub const KINDS: [(Harm, Length); 10] = [
    (Harm::Kill, Length::Shorter),
    (Harm::Terminate, Length::Shorter),
    (Harm::Pause, Length::Shorter),
    (Harm::Pause, Length::Longer),
    (Harm::StopDatabase(Shutdown::Fast), Length::Shorter),
    (Harm::StopDatabase(Shutdown::Fast), Length::Longer),
    (Harm::StopDatabase(Shutdown::Immediate), Length::Shorter),
    (Harm::StopDatabase(Shutdown::Immediate), Length::Longer),
    (Harm::StepClock(15), Length::Longer),
    (Harm::StepClock(-15), Length::Longer),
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

/// The faults of one round overlap. Each cycle has every kind once, and begins with a round that may
/// fail no task: an outage longer than the lease, a step of the clock, and an orderly stop.
pub fn rounds(faults: usize, rng: &mut Rng) -> Vec<Vec<Fault>> {
    let (mut rounds, mut left) = (Vec::new(), faults);
    while left > 0 {
        let mut deck = KINDS.to_vec();
        rng.shuffle(&mut deck);
        let mut draw = |is_wanted: fn(&(Harm, Length)) -> bool| {
            deck.remove(deck.iter().position(is_wanted).unwrap())
        };
        let mut cycle = vec![vec![
            draw(|kind| matches!(kind, (Harm::StopDatabase(_), Length::Longer))),
            draw(|kind| matches!(kind, (Harm::StepClock(_), _))),
            draw(|kind| matches!(kind, (Harm::Terminate, _))),
        ]];
        cycle.extend(ROUND_SIZES.map(|size| deck.drain(..size).collect()));
        for kinds in cycle {
            let replicas = (rng.usize(..REPLICAS)..).map(|replica| replica % REPLICAS);
            let round: Vec<_> = kinds
                .into_iter()
                .take(left)
                .zip(replicas)
                .map(|(kind, replica)| fault(kind, replica, rng))
                .collect();
            left -= round.len();
            rounds.extend(Some(round).filter(|round| !round.is_empty()));
        }
    }
    rounds
}

fn fault((harm, length): (Harm, Length), replica: usize, rng: &mut Rng) -> Fault {
    let mut percent_of_lease = |range| LEASE * rng.u32(range) / 100;
    let length = percent_of_lease(match length {
        Length::Shorter => 0..60,
        Length::Longer => 110..180,
    });
    Fault { harm, replica, delay: percent_of_lease(0..40), length }
}
