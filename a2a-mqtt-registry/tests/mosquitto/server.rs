//! A Mosquitto of the test's own. The tests of a2actl use it too.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::{Port, in_time};

/// Files for Mosquitto, which reads them as another user if it was started by root.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        share(folder.0.path());
        folder
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::write(&path, text).unwrap();
        share(&path);
        path
    }
}

pub fn share(_path: &Path) {
    #[cfg(unix)]
    std::fs::set_permissions(_path, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

/// A Mosquitto process, which is killed when this is dropped.
pub struct TestBroker {
    process: Child,
    _folder: Folder,
}

impl TestBroker {
    pub async fn on(port: &Port) -> Self {
        Self::configured(port, "allow_anonymous true\nmax_queued_messages 100000").await
    }

    pub async fn configured(port: &Port, settings: &str) -> Self {
        let folder = Folder::new();
        let listener = format!("listener {} {}", port.address.port(), port.address.ip());
        let config = format!("{listener}\nlog_dest none\nset_tcp_nodelay true\n{settings}\n");
        let config = folder.write("mosquitto.conf", &config);
        let process = ["mosquitto", "/usr/sbin/mosquitto"]
            .into_iter()
            .map(|program| Command::new(program).arg("-c").arg(&config).spawn())
            .find(|spawned| !spawned.as_ref().is_err_and(|e| e.kind() == ErrorKind::NotFound))
            .expect("these tests need Mosquitto: apt-get install mosquitto mosquitto-clients");
        let mut broker = Self { process: process.unwrap(), _folder: folder };
        in_time(async {
            while TcpStream::connect(port.address).await.is_err() {
                assert_eq!(broker.process.try_wait().unwrap(), None, "Mosquitto has exited");
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
        .await;
        broker
    }
}

impl Drop for TestBroker {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}
