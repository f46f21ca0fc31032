//! The official SDKs, and how to run the agent and the client of each.

use std::any::Any;
use std::path::Path;

use a2akit::protocol::Version;
use a2akit_tests::AgentProcess;
use tokio::process::Command;

use crate::caller::{Caller, TOKEN};
use crate::driver::Driver;
use crate::keys::KeyPair;
use crate::official;

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Python,
    PythonV0_3,
    Js,
    JsV0_3,
    Rust,
}

impl Peer {
    pub fn version(self) -> Version {
        match self {
            Self::PythonV0_3 | Self::JsV0_3 => Version::V0_3,
            _ => Version::V1_0,
        }
    }

    /// Whether the SDK can sign and verify a card.
    pub fn has_signatures(self) -> bool {
        matches!(self, Self::Python | Self::PythonV0_3 | Self::Js)
    }

    /// Starts the agent. It gives its URL, and what keeps it running.
    pub async fn agent(self, keys: &KeyPair) -> (String, Box<dyn Any>) {
        if self == Self::Rust {
            let (url, servers) = official::agent().await;
            return (url, Box::new(servers));
        }
        let mut command = self.program("agent");
        command.env("PEER_TOKEN", TOKEN).env("PEER_SIGNING_KEY", &keys.private);
        let mut process = AgentProcess::run(command);
        (process.url().await, Box::new(process))
    }

    pub fn client(self) -> Box<dyn Caller> {
        match self {
            Self::Rust => Box::new(official::Client),
            _ => Box::new(Driver::spawn(self.program("client"))),
        }
    }

    fn program(self, role: &str) -> Command {
        let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/interop");
        let version = if self.version() == Version::V0_3 { "v03" } else { "v1" };
        let (interpreter, script) = match self {
            Self::Js | Self::JsV0_3 => ("node".into(), format!("js/{role}_{version}.js")),
            _ => (
                installed.join(format!("python/{version}/bin/python")),
                format!("python/{role}_{version}.py"),
            ),
        };
        let script = installed.join(script);
        assert!(script.exists(), "{} is missing: run `.ci/suites interop`", script.display());
        let mut command = Command::new(interpreter);
        command.arg(script);
        command
    }
}
