//! The replicas, their database and their balancer, and what a fault does to them.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use a2akit_tests::{Balancer, TestPostgres};
use futures::future::join_all;
use tempfile::TempDir;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::REPLICAS;
use crate::replica::{Program, Replica};
use crate::schedule::{Fault, Harm};

/// The locks make two faults of one process follow each other.
pub struct Cluster {
    replicas: Vec<Mutex<Replica>>,
    postgres: Mutex<TestPostgres>,
    /// How many seconds the database's clock is ahead.
    clock: AtomicI64,
    pub balancer: Balancer,
    logs: TempDir,
}

impl Cluster {
    /// `program` gets the balancer's URL.
    pub async fn start(program: impl Fn(&str) -> Program) -> Self {
        let (postgres, balancer) =
            (TestPostgres::start_with_own_clock().await, Balancer::start().await);
        let logs = TempDir::with_prefix("a2akit-faults-").unwrap();
        let start = async |number| {
            let mut replica = Replica::new(
                program(&balancer.url()),
                postgres.url(),
                logs.path().join(format!("{number}.log")),
            );
            replica.start().await;
            balancer.add(&replica.url());
            Mutex::new(replica)
        };
        let replicas = join_all((0..REPLICAS).map(start)).await;
        Self { replicas, postgres: Mutex::new(postgres), clock: AtomicI64::new(0), balancer, logs }
    }

    pub async fn urls(&self) -> Vec<String> {
        join_all(self.replicas.iter().map(async |replica| replica.lock().await.url())).await
    }

    /// Brings a fault about, and ends it.
    pub async fn suffer(&self, fault: &Fault) {
        sleep(fault.delay).await;
        match fault.harm {
            Harm::Kill => self.restart(fault, "KILL").await,
            Harm::Terminate => self.restart(fault, "TERM").await,
            Harm::Pause => {
                let mut replica = self.replicas[fault.replica].lock().await;
                replica.signal("STOP").await;
                sleep(fault.length).await;
                replica.signal("CONT").await;
            }
            Harm::StepClock(seconds) => {
                let postgres = self.postgres.lock().await;
                postgres.set_clock(self.clock.fetch_add(seconds, Relaxed) + seconds);
                drop(postgres);
                sleep(fault.length).await;
            }
            Harm::StopDatabase(how) => {
                let mut postgres = self.postgres.lock().await;
                postgres.stop(how).await;
                sleep(fault.length).await;
                postgres.start_again().await;
            }
        }
    }

    async fn restart(&self, fault: &Fault, signal: &str) {
        let mut replica = self.replicas[fault.replica].lock().await;
        replica.signal(signal).await;
        let status = replica.exit().await;
        assert!(signal == "KILL" || status.success(), "{fault:?} ended with {status}");
        self.balancer.remove(&replica.url());
        sleep(fault.length).await;
        replica.start().await;
        self.balancer.add(&replica.url());
    }

    pub async fn assert_no_replica_has_crashed(&self) {
        for (number, replica) in self.replicas.iter().enumerate() {
            let mut replica = replica.lock().await;
            assert!(!replica.has_exited(), "replica {number} has exited by itself");
            assert!(!replica.has_panicked(), "replica {number} has logged a panic");
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.logs.disable_cleanup(true);
            println!("the replicas' logs are in {}", self.logs.path().display());
        }
    }
}
