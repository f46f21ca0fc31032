//! The scenarios on the embedded broker, and the tests that need no broker.

mod bad_options;
#[path = "../scenarios/mod.rs"]
mod scenarios;

struct TestBroker {
    _running: a2akit_broker::Broker,
}

impl TestBroker {
    async fn on(port: &scenarios::fixtures::Port) -> Self {
        Self { _running: a2akit_broker::Broker::start(port.address).await.unwrap() }
    }
}
