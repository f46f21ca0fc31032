//! Serves the IoT operations agent, whose code is in `src/iot_ops.rs`. It opens no port.
//!
//! ```sh
//! cargo run --example iot_ops -- --broker mqtt://localhost:1883 --token oncall=s3cret --operator oncall
//! mosquitto_pub -t '$a2a/v1/event/com.example/factory-a/press-1' -m '{"temperature": 61.5}'
//! export A2ACTL_TOKEN=s3cret AGENT=com.example/factory-a/iot-ops-agent-001
//! a2actl send -a $AGENT --trust-broker "Is anything wrong?"
//! a2actl task list --all -a $AGENT --trust-broker       # an anomaly's task is auth-required
//! a2actl task approve TASK -a $AGENT --trust-broker     # the agent publishes a stop command
//! ```

use a2akit::prelude::*;
use a2akit_examples::iot_ops::server;
use clap::Parser;

/// Serves an agent that watches factory telemetry, reports anomalies, and offers to stop a device.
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
    if args.server.broker_options().is_none() {
        bail!("this agent is called only through a broker: give --broker mqtt://HOST");
    }
    let address = "com.example/factory-a/iot-ops-agent-001";
    let server = args.server.apply(server(&args.telemetry), address).await?;
    server.serve_without_http().await
}
