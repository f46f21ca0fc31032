//! Serves the IoT operations agent, whose code is in `src/iot_ops.rs`. It opens no port.
//!
//! ```sh
//! cargo run --example iot_ops -- --broker mqtt://localhost:1883
//! mosquitto_pub -t '$a2a/v1/event/com.example/factory-a/press-1' -m '{"temperature": 61.5}'
//! cargo run --example client -- --skill device-diagnostics "Is anything wrong?"
//! ```

use a2akit::Subscription;
use a2akit::prelude::*;
use a2akit_examples::iot_ops::{Diagnostics, card};
use clap::Parser;

/// Serves an agent that watches factory telemetry, and reports anomalies when asked.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: ServerArgs,
    /// The topic filter of the telemetry. A topic's last level names the device
    #[arg(long, value_name = "FILTER", default_value = "$a2a/v1/event/com.example/factory-a/+")]
    telemetry: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let Some(broker) = args.server.broker_options() else {
        bail!("this agent is called only through a broker: give --broker mqtt://HOST");
    };
    let agent = Diagnostics::watching(Subscription::start(broker, &args.telemetry).await?);
    let server = args
        .server
        .apply(A2AServer::new(agent, card()), "com.example/factory-a/iot-ops-agent-001")
        .await?;
    server.serve_without_http().await
}
