//! The tests that every store must pass. Run them on a store of your own:
//!
//! ```
//! # use std::sync::Arc;
//! use a2akit_server::storage::{InMemoryStorage, contract};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! contract::check(async |_agent| Arc::new(InMemoryStorage::default())).await;
//! # }
//! ```

mod keeping;
mod lasting;
mod sharing;

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{
    Artifact, Event, Id, Measure, Message, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent, Timestamp,
};

use super::{Acquired, Commit, Coordinator, Errand, Lease, Release, Storage, StorageKey, Ticket};

/// Checks a kind of store, and panics at the first rule that it breaks.
///
/// `open` gives a store for the agent with a name, and each test has a new name. If the store has a
/// [`Coordinator`], it is also closed and opened again under the same name. If that can have
/// replicas, two are open at once.
pub async fn check<S: Storage>(open: impl AsyncFn(&str) -> Arc<S>) {
    let open = async |name: &str| open(name).await as Arc<dyn Storage>;
    let (store, other_agent) = (open(&Id::random()).await, open(&Id::random()).await);
    keeping::events_make_the_task(&*store).await;
    keeping::messages_come_back_in_order(&*store).await;
    keeping::webhooks_are_replaced(&*store).await;
    keeping::tasks_are_listed_in_pages(&*store).await;
    keeping::callers_and_agents_are_apart(&*store, &*other_agent).await;
    let Some(coordinator) = store.coordinator() else { return };

    lasting::changes_begin_anywhere(&*store).await;
    lasting::a_retry_key_is_granted_once(&*store).await;
    lasting::everything_outlasts_a_restart(&open).await;
    if coordinator.leave().await.is_some() {
        let name = Id::random();
        let (one, two) = (open(&name).await, open(&name).await);
        sharing::turns_get_the_lease_in_order(&*one, &*two).await;
        sharing::the_holder_gets_errands(&*one, &*two).await;
        sharing::watchers_hear_of_commits(&*one, &*two).await;
        sharing::the_last_to_leave_knows_it(&*one, &*two).await;
        close(&*one).await;
        close(&*two).await;
    }
    close(&*store).await;
    close(&*other_agent).await;
}

fn coordinator(store: &dyn Storage) -> &dyn Coordinator {
    store.coordinator().expect("the store has a coordinator")
}

async fn close(store: &dyn Storage) {
    coordinator(store).close().await;
}

/// Asks until there is an answer. The limit only turns a hang into a failure.
async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match ask().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(60), asking).await.expect(what)
}

fn ticket(task: &StorageKey, since: i64, errand: Option<Errand>) -> Ticket {
    Ticket { id: Id::random(), task: task.clone(), since, errand, is_queued: false }
}

/// Writes one task as the server would, and keeps what the store should give back.
struct Scribe {
    key: StorageKey,
    context: StorageKey,
    expected: Task,
    events: Vec<Event>,
    lease: Option<Lease>,
}

impl Scribe {
    /// Creates a task that is working.
    async fn begin(store: &dyn Storage, owner: &str, context: &str) -> Self {
        let id = Id::from(format!("\0'; -- 天気 {}", Id::random()));
        let [key, context] = [&id, &context.into()].map(|id| StorageKey::new(&owner.into(), id));
        let lease = store.coordinator().map(|it| Lease { fence: it.fence(), is_recorded: false });
        let mut scribe =
            Self { key, context, expected: Task::default(), events: Vec::new(), lease };
        let (context_id, history) = (scribe.context.id().clone(), vec![Message::user("Go")]);
        let task = Task { id, context_id, history, ..Task::new(status(TaskState::Working, 0)) };
        scribe.write(store, vec![task.into()], |_| {}).await;
        scribe
    }

    fn commit(&mut self, events: Vec<Event>) -> Commit {
        let mut commit = Commit::new(self.key.clone(), self.context.clone());
        commit.version = self.events.len() as u64;
        commit.earlier_state = (commit.version > 0).then(|| self.expected.state());
        events.iter().for_each(|event| self.expected.apply(event.clone()));
        self.events.extend(events.iter().cloned());
        (commit.events, commit.size, commit.lease) = (events, self.expected.size(), self.lease);
        self.lease.iter_mut().for_each(|lease| lease.is_recorded = true);
        commit
    }

    async fn write(
        &mut self,
        store: &dyn Storage,
        events: Vec<Event>,
        finish: impl FnOnce(&mut Commit),
    ) {
        let mut commit = self.commit(events);
        finish(&mut commit);
        store.commit(commit).await.expect("a commit is stored");
    }

    /// Sets the state, at this many milliseconds after 1970, and lets the lease go.
    async fn settle(&mut self, store: &dyn Storage, state: TaskState, time: i64) {
        let update = TaskStatusUpdateEvent::new(status(state, time)).into();
        let release = self.lease.map(|_| Release::Finished);
        self.write(store, vec![update], |commit| commit.release = release).await;
    }

    async fn take_lease(&mut self, store: &dyn Storage, ticket: &Ticket) {
        match coordinator(store).acquire(ticket).await.expect("the ticket is answered") {
            Acquired::Granted(lease) => self.lease = Some(lease),
            other => panic!("a free lease was not granted: {other:?}"),
        }
    }

    async fn assert_is_in(&self, store: &dyn Storage) {
        let stored = store.get(&self.key).await.unwrap().expect("the task is found");
        assert_eq!((&*stored.task, stored.version), (&self.expected, self.events.len() as u64));
    }
}

fn status(state: TaskState, unix_millis: i64) -> TaskStatus {
    TaskStatus { timestamp: Timestamp::from_unix_millis(unix_millis), ..state.into() }
}

fn chunk(text: impl Into<String>) -> Event {
    TaskArtifactUpdateEvent::new(Artifact::new(text.into()).id("out")).append(true).into()
}
