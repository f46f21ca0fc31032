use std::path::Path;

use serde_json::Value;
use tokio::process::{Child, Command};

use crate::{TestBroker, soon};

/// The Python package a2a-over-mqtt, on a broker. `.ci/suites mqtt_peer` installs it.
pub struct MqttPeer<'a>(pub &'a TestBroker);

impl MqttPeer<'_> {
    /// Runs its agent at `org/unit/python`, until the result is dropped.
    pub fn agent(&self) -> Child {
        self.command().arg("agent").spawn().unwrap()
    }

    /// Runs its client, and gives what that prints.
    pub async fn client(&self, words: &[&str]) -> Value {
        let output = soon(self.command().args(words).output()).await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    fn command(&self) -> Command {
        let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
        let python = tests.join("../target/mqtt_peer/bin/python");
        assert!(python.exists(), "a2a-over-mqtt is not installed: run .ci/suites mqtt_peer");
        let mut command = Command::new(python);
        command
            .arg(tests.join("mqtt_peer/peer.py"))
            .arg(self.0.address().port().to_string())
            .kill_on_drop(true);
        command
    }
}
