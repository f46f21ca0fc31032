//! Other agent frameworks, each in a process of its own. `.ci/suites frameworks` installs them.
//!
//! A process first writes one line of JSON: the URL of its agent, or null if it serves none. Then it
//! reads one conversation from each line of its input (`url`, `turns` and `stream`), holds it with
//! the framework's client, and writes the list of what the framework's user saw after each turn.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

/// Keeps each framework from reporting usage, looking for updates and fetching price lists.
const OFFLINE: [(&str, &str); 11] = [
    ("CREWAI_DISABLE_TELEMETRY", "true"),
    ("CREWAI_DISABLE_VERSION_CHECK", "true"),
    ("CREWAI_TRACING_ENABLED", "false"),
    ("DO_NOT_TRACK", "1"),
    ("LANGGRAPH_CLI_NO_ANALYTICS", "1"),
    ("LANGGRAPH_NO_VERSION_CHECK", "true"),
    ("LANGSMITH_TRACING", "false"),
    ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ("LOG_LEVEL", "WARNING"),
    ("MASTRA_TELEMETRY_DISABLED", "1"),
    ("OTEL_SDK_DISABLED", "true"),
];

/// A running framework, with an agent on a fake model and a client. Dropping it kills the process.
pub struct Framework {
    process: Child,
    reports: Lines<BufReader<ChildStdout>>,
    agent_url: Option<String>,
    /// Named as the proxy for every host but loopback. It forwards nothing.
    proxy: std::net::TcpListener,
    /// Its working directory and its home, which has its log.
    home: TempDir,
}

impl Framework {
    /// Starts `mastra`, or a framework that has a file in `tests/frameworks/python/requirements`.
    pub async fn start(name: &str) -> Self {
        let home = TempDir::new().unwrap();
        let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        proxy.set_nonblocking(true).unwrap();
        let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
        let mut process = program(name)
            .env_clear()
            .envs(OFFLINE)
            .envs([("HTTP_PROXY", &proxy_url), ("HTTPS_PROXY", &proxy_url)])
            .envs([("NO_PROXY", "127.0.0.1,localhost"), ("NODE_USE_ENV_PROXY", "1")])
            .env("HOME", home.path())
            .env("PYTHONPYCACHEPREFIX", installed().join("bytecode"))
            .current_dir(&home)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(std::fs::File::create(home.path().join("log")).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap_or_else(|error| panic!("{name}: {error}: run `.ci/suites frameworks`"));
        let reports = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut framework = Self { process, reports, agent_url: None, proxy, home };
        framework.agent_url = framework.report().await.as_str().map(str::to_owned);
        framework
    }

    /// The URL of its agent.
    pub fn agent_url(&self) -> &str {
        self.agent_url.as_deref().expect("the framework serves an agent")
    }

    /// Has its client talk to the agent at `url`, and gives what its user saw after each turn.
    pub async fn converse(&mut self, url: &str, turns: &[&str], stream: bool) -> Vec<String> {
        let call = json!({"url": url, "turns": turns, "stream": stream});
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all(format!("{call}\n").as_bytes()).await.unwrap();
        serde_json::from_value(self.report().await).unwrap()
    }

    /// Asserts that it has asked for no host but loopback so far.
    pub fn assert_offline(&self) {
        if let Ok((connection, _)) = self.proxy.accept() {
            let request = std::io::BufRead::lines(std::io::BufReader::new(connection)).next();
            panic!("the framework tried to reach another host: {request:?}");
        }
    }

    async fn report(&mut self) -> Value {
        // Importing a framework for the first time compiles thousands of files.
        let limit = std::time::Duration::from_secs(600);
        let line = tokio::time::timeout(limit, self.reports.next_line()).await;
        let line = line.expect("the framework never answered").unwrap();
        serde_json::from_str(&line.expect("the framework's process has ended")).unwrap()
    }
}

impl Drop for Framework {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read(self.home.path().join("log")).unwrap_or_default();
            eprintln!("The framework's log:\n{}", String::from_utf8_lossy(&log));
        }
    }
}

fn installed() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/frameworks")
}

fn program(name: &str) -> Command {
    let installed = installed();
    let (interpreter, script) = if name == "mastra" {
        (installed.join("node/bin/node"), installed.join("mastra/peer.ts"))
    } else {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("frameworks/python");
        (installed.join(name).join("bin/python"), sources.join(format!("{name}_peer.py")))
    };
    let mut command = Command::new(interpreter);
    command.arg(script);
    command
}
