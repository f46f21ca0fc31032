//! The model as it is read, written and changed.

mod answer;
mod cards;
mod data;
mod errors;
mod framing;
#[cfg(feature = "grpc")]
mod protobuf;
mod reducer;
#[cfg(feature = "grpc")]
mod samples;
#[cfg(feature = "signing")]
mod signing;
mod wire;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
