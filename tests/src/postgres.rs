use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::soon;

/// The superuser, and also the database that is there from the start.
const NAME: &str = "postgres";
/// The user and the group `nobody`, as which root runs the server, since that refuses to be root.
const NOBODY: u32 = 65534;

/// How [`TestPostgres::stop`] ends the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shutdown {
    /// Rolls transactions back and writes a checkpoint.
    Fast,
    /// As in a crash: the next start recovers from the log.
    Immediate,
}

/// A scratch PostgreSQL that syncs each commit to disk, on a loopback port that it keeps through
/// restarts. Dropping it stops the server and deletes its data.
pub struct TestPostgres {
    folder: TempDir,
    running: Option<Child>,
    /// Bound but not listening, which keeps the port from other tests and lets the server have it.
    reservation: TcpSocket,
}

impl TestPostgres {
    /// Creates one and starts it.
    pub async fn start() -> Self {
        Self::create(false).await
    }

    /// Like [`start`](Self::start), for one whose clock can be [set](Self::set_clock).
    pub async fn start_with_own_clock() -> Self {
        Self::create(true).await
    }

    /// Steps its clock, to this many seconds ahead of the machine's. That takes effect within a second.
    pub fn set_clock(&self, seconds_ahead: i64) {
        // Renamed into place, so that the server never reads half a file.
        let next = self.clock_file().with_extension("next");
        fs::write(&next, format!("{seconds_ahead:+}")).unwrap();
        fs::rename(next, self.clock_file()).unwrap();
    }

    fn clock_file(&self) -> PathBuf {
        self.folder.path().join("clock")
    }

    async fn create(has_own_clock: bool) -> Self {
        let reservation = TcpSocket::new_v4().unwrap();
        reservation.set_reuseaddr(true).unwrap();
        reservation.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let folder = TempDir::with_prefix("a2akit-postgres-").unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            chown(&folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut postgres = Self { folder, running: None, reservation };
        let options = ["--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync", "-U", NAME];
        succeed(postgres.command("initdb", &options)).await;
        if has_own_clock {
            postgres.set_clock(0);
        }
        postgres.start_again().await;
        postgres
    }

    /// The URL of its first database.
    pub fn url(&self) -> String {
        self.url_of(NAME)
    }

    /// Makes an empty database, in place of any that has this name, and gives its URL.
    pub async fn create_database(&self, name: &str) -> String {
        succeed(self.command("dropdb", &["--if-exists", "--force", name])).await;
        succeed(self.command("createdb", &[name])).await;
        self.url_of(name)
    }

    /// Stops it, and keeps its data.
    pub async fn stop(&mut self, how: Shutdown) {
        succeed(self.stop_command(how)).await;
        self.running.take().expect("it is running").wait().unwrap();
    }

    /// Starts it after [`stop`](Self::stop), and waits until it takes connections.
    pub async fn start_again(&mut self) {
        assert!(self.running.is_none(), "PostgreSQL is running already");
        let log = self.folder.path().join("log");
        let settings = [
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--fsync=on",
            "--synchronous_commit=on",
        ];
        let mut server = self.command("postgres", &settings);
        if self.clock_file().exists() {
            server.env("LD_PRELOAD", faketime()).env("FAKETIME_TIMESTAMP_FILE", self.clock_file());
            server.env("FAKETIME_CACHE_DURATION", "1").env("DONT_FAKE_MONOTONIC", "1");
        }
        self.running = Some(server.stderr(File::create(&log).unwrap()).spawn().unwrap());
        soon(async {
            while !output(self.command("pg_isready", &[])).await.status.success() {
                let ended = self.running.as_mut().and_then(|server| server.try_wait().unwrap());
                assert!(ended.is_none(), "PostgreSQL ended: {}", fs::read_to_string(&log).unwrap());
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await;
    }

    fn port(&self) -> u16 {
        self.reservation.local_addr().unwrap().port()
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://{NAME}@127.0.0.1:{}/{database}", self.port())
    }

    fn stop_command(&self, how: Shutdown) -> Command {
        let mode = match how {
            Shutdown::Fast => "fast",
            Shutdown::Immediate => "immediate",
        };
        self.command("pg_ctl", &["stop", "--mode", mode])
    }

    /// One of PostgreSQL's programs, aimed at this server whatever the shell's `PG…` variables say.
    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(programs().join(program));
        command.args(arguments).current_dir(&self.folder).env_clear();
        command.env("PGDATA", self.folder.path().join("data")).env("PGUSER", NAME);
        command.env("PGHOST", "127.0.0.1").env("PGPORT", self.port().to_string());
        if self.folder.path().metadata().is_ok_and(|folder| folder.uid() == NOBODY) {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for TestPostgres {
    fn drop(&mut self) {
        let Some(mut server) = self.running.take() else { return };
        // Killing it outright would leave its shared memory behind, so that is the last resort.
        let _ = self.stop_command(Shutdown::Immediate).output();
        let _ = server.kill();
        let _ = server.wait();
    }
}

/// The folder of the newest version that Debian's packages have installed.
fn programs() -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let folders = versions.map(|version| version.path().join("bin"));
    let newest = folders.filter(|folder| folder.join("initdb").exists()).max();
    newest.expect("this needs Debian's package postgresql")
}

fn faketime() -> PathBuf {
    let folders = fs::read_dir("/usr/lib").into_iter().flatten().flatten();
    let mut libraries = folders.map(|folder| folder.path().join("faketime/libfaketime.so.1"));
    libraries.find(|library| library.exists()).expect("this needs Debian's package faketime")
}

async fn output(command: Command) -> std::process::Output {
    soon(tokio::process::Command::from(command).output()).await.unwrap()
}

async fn succeed(command: Command) {
    let output = output(command).await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
