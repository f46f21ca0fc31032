//! a2actl against its own broker.

mod admin_api;
mod answers;
mod bridge;
mod broker;
mod calls;
mod cards;
mod chat_panel;
mod gateway;
mod limits;
mod mcp;
mod new;
mod operators;
mod registry;
#[path = "../support/mod.rs"]
mod support;

use support::{BrokerProcess, Shell};

/// A shell whose commands go to a new `a2actl broker` over MQTT.
async fn shell_and_broker() -> (Shell, BrokerProcess) {
    let mut shell = Shell::new(&[]);
    let broker = BrokerProcess::start(&shell).await;
    shell.common = vec!["--broker".into(), broker.url.clone()];
    (shell, broker)
}
