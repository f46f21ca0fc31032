//! The scenarios on Mosquitto, and the tests of logins, TLS and Mosquitto's own limits.
//!
//! Run them with `cargo test -p a2akit-mqtt-registry --features mosquitto-tests`.

mod interop;
#[path = "../scenarios/mod.rs"]
mod scenarios;
mod security;
mod server;
mod timing;

use scenarios::fixtures::Port;
use scenarios::raw_client::in_time;
use server::TestBroker;

impl TestBroker {
    const SHOWS_END_OF_SNAPSHOT: bool = true;
}
