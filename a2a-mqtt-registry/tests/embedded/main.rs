//! The scenarios on the embedded broker, and the tests that need no broker.

mod bad_options;
mod registry_rules;
#[path = "../scenarios/mod.rs"]
mod scenarios;

use a2akit_broker::{Broker, RegistrySettings};

struct TestBroker {
    _running: Broker,
}

impl TestBroker {
    const SHOWS_END_OF_SNAPSHOT: bool = true;

    async fn on(port: &scenarios::fixtures::Port) -> Self {
        // The scenarios write cards under any client id, which a plain broker allows.
        let plain = RegistrySettings { enable: false, ..RegistrySettings::default() };
        Self { _running: Broker::builder(port.address).settings(plain).start().await.unwrap() }
    }
}
