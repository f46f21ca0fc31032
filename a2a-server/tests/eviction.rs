//! What the operator learns when a full memory store drops a waiting task.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use a2akit_core::{Id, Measure, Task, TaskState};
use a2akit_server::storage::{Commit, InMemoryStorage, Retention, Storage, StorageKey};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;

#[derive(Default)]
struct Evictions(Arc<AtomicU64>);

impl Recorder for Evictions {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        assert_eq!(key.name(), "a2a_waiting_tasks_evicted_total");
        Counter::from_arc(self.0.clone())
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn the_eviction_of_a_waiting_task_is_logged_and_counted() {
    let (log, evictions) = (Log::default(), Evictions::default());
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone()).finish();
    let _logging = tracing::subscriber::set_default(subscriber);
    let _counting = metrics::set_default_local_recorder(&evictions);

    let storage = InMemoryStorage::new(Retention { max_bytes: 25_000, ..Retention::default() });
    let owner = Id::from("billing");
    for id in ["oldest", "middle", "newest"].map(Id::from) {
        let key = StorageKey::new(&owner, &id);
        let task =
            Task { id, ..Task::new(TaskState::InputRequired) }.metadata("k", "x".repeat(8000));
        let mut commit = Commit::new(key.clone(), key);
        commit.size = task.size();
        commit.events = vec![task.into()];
        storage.commit(commit).await.unwrap();
    }
    storage.make_room(&owner).await.unwrap();

    let log = String::from_utf8(log.0.lock().clone()).unwrap();
    assert!(
        ["WARN", "oldest", "billing", "max_bytes"].iter().all(|word| log.contains(word)),
        "{log}"
    );
    assert_eq!((log.lines().count(), evictions.0.load(Relaxed)), (1, 1));
}
