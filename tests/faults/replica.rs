//! One replica's process, which keeps its port and its log through restarts.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use a2akit_tests::soon;
use tokio::net::TcpSocket;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::LEASE;

/// What a replica runs.
pub struct Program {
    pub path: PathBuf,
    pub options: Vec<String>,
}

pub struct Replica {
    program: Program,
    store: String,
    /// A file, since a pipe that nobody reads would block the process.
    log: PathBuf,
    process: Option<Child>,
    /// Bound but not listening, so that no call meant for a dead replica reaches another test.
    reservation: TcpSocket,
}

impl Replica {
    pub fn new(program: Program, store: String, log: PathBuf) -> Self {
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self { program, store, log, process: None, reservation }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.reservation.local_addr().unwrap())
    }

    /// Waits until it answers. It exits if the database is down, also after it has begun to listen,
    /// and is then started again.
    pub async fn start(&mut self) {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let probe = format!("{}/healthz", self.url());
        self.spawn();
        soon(async {
            while http.get(&probe).send().await.is_err() {
                sleep(Duration::from_millis(50)).await;
                if self.has_exited() {
                    self.spawn();
                }
            }
        })
        .await;
    }

    fn spawn(&mut self) {
        let port = self.reservation.local_addr().unwrap().port().to_string();
        let log = File::options().create(true).append(true).open(&self.log).unwrap();
        let mut command = Command::new(&self.program.path);
        command.env_clear().stderr(log).kill_on_drop(true);
        command.args(["--port", &port, "--store", &self.store]);
        command.args(["--lease", &format!("{}ms", LEASE.as_millis())]);
        command.args(&self.program.options);
        self.process = Some(command.spawn().unwrap());
    }

    fn process(&mut self) -> &mut Child {
        self.process.as_mut().expect("it has been started")
    }

    pub async fn signal(&mut self, name: &str) {
        let script = format!("kill -{name} {}", self.process().id().expect("it is running"));
        assert!(Command::new("sh").args(["-c", &script]).status().await.unwrap().success());
    }

    pub async fn exit(&mut self) -> ExitStatus {
        soon(self.process().wait()).await.unwrap()
    }

    pub fn has_exited(&mut self) -> bool {
        self.process().try_wait().unwrap().is_some()
    }

    pub fn has_panicked(&self) -> bool {
        std::fs::read_to_string(&self.log).unwrap().contains("panicked")
    }
}
