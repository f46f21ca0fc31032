//! Two agents in processes of their own, of which the first calls the second.

use a2akit::ClientBuilder;
use a2akit::prelude::*;
use a2akit::protocol::JSON_RPC;
use a2akit_tests::{AgentProcess, BrokerKind, TestBroker};
use tokio::process::Command;

/// Every message and every credential has this in it.
pub const PRIVATE: &str = "hush";
pub const TOKEN: &str = "hush-caller-token";

pub struct Chain {
    pub relay: AgentProcess,
    pub leaf: AgentProcess,
    pub urls: [String; 2],
    pub broker: TestBroker,
}

impl Chain {
    /// Each of `environment` is `NAME=VALUE`.
    pub async fn start(via: &str, environment: &[&str]) -> Self {
        let broker = TestBroker::start(BrokerKind::Embedded).await;
        let run = |program, options: &[&str]| {
            let mut command = Command::new("env");
            command.args(["-i", "RUST_BACKTRACE=0"]).args(environment);
            command.args([program, "--port=0", "--metrics-token=hush-metrics", "--broker"]);
            command.arg(broker.url().replace("://", "://agent:hush-broker@")).args(options);
            AgentProcess::run(command)
        };
        let options =
            ["--id=org/unit/leaf", "--token=relay=hush-leaf", "--allow-webhook-host=127.0.0.1"];
        let mut leaf = run(env!("CARGO_BIN_EXE_scripted-agent"), &options);
        let leaf_url = leaf.url().await;
        let options = ["--via", via, "--leaf-token=hush-leaf", &format!("--token=alice={TOKEN}")];
        let mut relay = run(env!("CARGO_BIN_EXE_relay-agent"), &options);
        Self { urls: [relay.url().await, leaf_url], relay, leaf, broker }
    }

    pub async fn client(&self, builder: ClientBuilder) -> A2AClient {
        let builder = builder.binding(JSON_RPC).bearer_token(&self.urls[0], TOKEN);
        builder.connect(&self.urls[0]).await.unwrap()
    }

    /// Gives the relay's log and the leaf's.
    pub async fn stop(self) -> [String; 2] {
        [self.relay.stop().await, self.leaf.stop().await]
    }
}
