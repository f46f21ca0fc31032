use std::process::{ExitStatus, Stdio};

use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};

use crate::soon;

/// An agent in a process of its own, on a free port. Dropping it kills the process.
pub struct AgentProcess {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
    read: Vec<String>,
}

impl AgentProcess {
    /// Runs a program that takes the examples' options.
    pub fn spawn(program: &str, options: &[&str]) -> Self {
        let mut command = Command::new(program);
        command.args(["--port", "0"]).args(options);
        Self::run(command)
    }

    /// Runs any agent that logs the URL at which it "is serving".
    pub fn run(mut command: Command) -> Self {
        command.env_remove("RUST_LOG").env("RUST_BACKTRACE", "0");
        let spawned = command.stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child =
            spawned.unwrap_or_else(|error| panic!("{:?}: {error}", command.as_std().get_program()));
        let log = BufReader::new(child.stderr.take().unwrap()).lines();
        Self { child, log, read: Vec::new() }
    }

    /// The next line of the log that holds this text.
    pub async fn logged(&mut self, text: &str) -> String {
        while let Some(line) = soon(self.log.next_line()).await.unwrap() {
            self.read.push(line.clone());
            if line.contains(text) {
                return line;
            }
        }
        panic!("the log ended without {text:?}: {:#?}", self.read)
    }

    /// Shuts the agent down, and gives its whole log.
    pub async fn stop(mut self) -> String {
        self.signal("TERM").await;
        while let Some(line) = soon(self.log.next_line()).await.unwrap() {
            self.read.push(line);
        }
        assert!(self.exit().await.success(), "{:#?}", self.read);
        self.read.join("\n")
    }

    /// Waits until the agent serves, and gives its URL.
    pub async fn url(&mut self) -> String {
        self.logged("is serving at").await.rsplit(' ').next().unwrap().to_owned()
    }

    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    /// Sends a signal, such as `TERM` or `KILL`.
    pub async fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &script]).status().await.unwrap().success());
    }

    /// Waits for the process to end.
    pub async fn exit(&mut self) -> ExitStatus {
        soon(self.child.wait()).await.unwrap()
    }
}
