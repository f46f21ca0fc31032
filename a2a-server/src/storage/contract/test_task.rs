//! A task for the contract's tests.

use a2akit_core::{
    Artifact, Event, Id, Measure, Message, Task, TaskArtifactUpdateEvent, TaskState, TaskStatus,
    TaskStatusUpdateEvent, Timestamp,
};

use crate::storage::{
    Commit, Committed, Lease, LeasePurpose, QueuedMessage, Release, Storage, StorageKey,
};

/// Writes one task as the server would, and keeps what the store should give back.
pub(super) struct TestTask {
    pub(super) key: StorageKey,
    pub(super) context: StorageKey,
    pub(super) expected: Task,
    pub(super) events: Vec<Event>,
    pub(super) lease: Option<Lease>,
}

impl TestTask {
    /// Creates a task that is working.
    pub(super) async fn begin(store: &dyn Storage, owner: &str, context: &str) -> Self {
        let id = Id::from(format!("\0'; -- 天気 {}", Id::random()));
        let [key, context] = [&id, &context.into()].map(|id| StorageKey::new(&owner.into(), id));
        let lease = store.coordinator().map(|it| Lease { fence: it.fence(), is_recorded: false });
        let mut this = Self { key, context, expected: Task::default(), events: Vec::new(), lease };
        let (context_id, history) = (this.context.id().clone(), vec![Message::user("Go")]);
        let task = Task { id, context_id, history, ..Task::new(status(TaskState::Working, 0)) };
        this.write(store, vec![task.into()], |_| {}).await;
        this
    }

    fn commit(&mut self, events: Vec<Event>) -> Commit {
        let mut commit = Commit::new(self.key.clone(), self.context.clone());
        commit.version = self.events.len() as u64;
        commit.earlier_state = (commit.version > 0).then(|| self.expected.state());
        for event in &events {
            self.expected.apply(event.clone());
        }
        self.events.extend(events.iter().cloned());
        (commit.events, commit.size, commit.lease) = (events, self.expected.size(), self.lease);
        if let Some(lease) = &mut self.lease {
            lease.is_recorded = true;
        }
        commit
    }

    pub(super) async fn write(
        &mut self,
        store: &dyn Storage,
        events: Vec<Event>,
        finish: impl FnOnce(&mut Commit),
    ) -> Committed {
        let mut commit = self.commit(events);
        finish(&mut commit);
        store.commit(commit).await.expect("a commit is stored")
    }

    /// Sets the state, at this many milliseconds after 1970, and lets the lease go.
    pub(super) async fn settle(&mut self, store: &dyn Storage, state: TaskState, time: i64) {
        let update = TaskStatusUpdateEvent::new(status(state, time)).into();
        let release = self.lease.map(|_| Release::Finished);
        self.write(store, vec![update], |commit| commit.release = release).await;
    }

    /// Commits a change that has no events.
    pub(super) async fn change(&mut self, store: &dyn Storage, change: impl FnOnce(&mut Commit)) {
        self.write(store, Vec::new(), change).await;
    }

    /// Puts a message in the queue, as a replica that does not hold the lease would.
    pub(super) async fn enqueue(&self, store: &dyn Storage, request: &str) -> Id {
        let message = QueuedMessage { id: Id::random(), request: request.into() };
        let (id, mut commit) =
            (message.id.clone(), Commit::new(self.key.clone(), self.context.clone()));
        commit.enqueued = Some(message);
        store.commit(commit).await.expect("a message is queued");
        id
    }

    /// Tells whether the lease was granted, as it always is by a store with no coordinator.
    pub(super) async fn try_lease(&mut self, store: &dyn Storage, purpose: LeasePurpose) -> bool {
        let Some(coordinator) = store.coordinator() else { return true };
        let lease =
            coordinator.acquire(&self.key, &purpose).await.expect("the request is answered");
        self.lease = lease.or(self.lease);
        lease.is_some()
    }

    pub(super) async fn take_lease(&mut self, store: &dyn Storage) {
        assert!(self.try_lease(store, LeasePurpose::Turn).await, "a free lease is granted");
    }

    pub(super) fn version(&self) -> u64 {
        self.events.len() as u64
    }

    pub(super) async fn assert_is_in(&self, store: &dyn Storage) {
        let size = store.head(&self.key).await.unwrap().expect("the task is found").size;
        assert!(size.is_none_or(|size| size.memory() == self.expected.size().memory()));
        let stored = store.get(&self.key).await.unwrap().expect("the task is found");
        assert_eq!((&*stored.task, stored.version), (&self.expected, self.events.len() as u64));
    }
}

pub(super) fn status(state: TaskState, unix_millis: i64) -> TaskStatus {
    TaskStatus { timestamp: Timestamp::from_unix_millis(unix_millis), ..state.into() }
}

pub(super) fn chunk(text: impl Into<String>) -> Event {
    TaskArtifactUpdateEvent::new(Artifact::new(text.into()).id("out")).append(true).into()
}
