//! Events in the form in which the readers of a stream share them.

use std::sync::{Arc, OnceLock};

use a2akit_core::protocol::Version;
use a2akit_core::v0_3::Old;
use a2akit_core::{
    Event, EventRef, Id, Measure, Message, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatusUpdateEvent, json,
};

/// An [`Event`] whose large forms are shared with the store.
#[derive(Clone)]
pub(crate) enum SharedEvent {
    Message(Arc<Message>),
    Task(Arc<Task>),
    StatusUpdate(TaskStatusUpdateEvent),
    ArtifactUpdate(TaskArtifactUpdateEvent),
}

impl SharedEvent {
    pub(crate) fn borrowed(&self) -> EventRef<'_> {
        match self {
            Self::Message(message) => EventRef::Message(message),
            Self::Task(task) => EventRef::Task(task),
            Self::StatusUpdate(update) => EventRef::StatusUpdate(update),
            Self::ArtifactUpdate(update) => EventRef::ArtifactUpdate(update),
        }
    }

    pub(crate) fn task_id(&self) -> Option<&Id> {
        match self {
            Self::Message(message) => message.task_id.as_ref(),
            Self::Task(task) => Some(&task.id),
            Self::StatusUpdate(update) => Some(&update.task_id),
            Self::ArtifactUpdate(update) => Some(&update.task_id),
        }
    }

    pub(crate) fn state(&self) -> Option<TaskState> {
        match self {
            Self::Task(task) => Some(task.state()),
            Self::StatusUpdate(update) => Some(update.status.state),
            Self::Message(_) | Self::ArtifactUpdate(_) => None,
        }
    }
}

impl From<Event> for SharedEvent {
    fn from(event: Event) -> Self {
        match event {
            Event::Message(message) => Self::Message(Arc::new(message)),
            Event::Task(task) => Self::Task(Arc::new(task)),
            Event::StatusUpdate(update) => Self::StatusUpdate(update),
            Event::ArtifactUpdate(update) => Self::ArtifactUpdate(update),
        }
    }
}

impl From<SharedEvent> for Event {
    fn from(event: SharedEvent) -> Self {
        match event {
            SharedEvent::Message(message) => Self::Message(Arc::unwrap_or_clone(message)),
            SharedEvent::Task(task) => Self::Task(Arc::unwrap_or_clone(task)),
            SharedEvent::StatusUpdate(update) => Self::StatusUpdate(update),
            SharedEvent::ArtifactUpdate(update) => Self::ArtifactUpdate(update),
        }
    }
}

/// An event on its way to readers.
pub(crate) struct Entry {
    pub(crate) event: SharedEvent,
    /// About the length of the event's JSON, as [`Measure`] gives it.
    pub(crate) bytes: usize,
    /// The encoded event for each protocol version, shared by its readers.
    json: [OnceLock<Box<[u8]>>; 2],
}

impl Entry {
    pub(crate) fn new(event: SharedEvent) -> Arc<Self> {
        let size = match &event {
            SharedEvent::Message(message) => message.size(),
            SharedEvent::Task(task) => task.size(),
            SharedEvent::StatusUpdate(update) => update.status.size() + update.metadata.size(),
            SharedEvent::ArtifactUpdate(update) => update.artifact.size() + update.metadata.size(),
        };
        Self::with_size(event, size.bytes)
    }

    /// Like [`new`](Self::new), for an event that has been measured already.
    pub(crate) fn with_size(event: SharedEvent, bytes: usize) -> Arc<Self> {
        Arc::new(Self { event, bytes, json: Default::default() })
    }

    /// Appends the event as JSON. The first of several readers encodes it for the others.
    pub(crate) fn write_json(self: &Arc<Self>, buffer: &mut Vec<u8>, version: Version) {
        let cached = &self.json[version as usize];
        if let Some(json) = cached.get() {
            return buffer.extend_from_slice(json);
        }
        let start = buffer.len();
        match version {
            Version::V1_0 => json::write(buffer, &self.event.borrowed()),
            Version::V0_3 => json::write(buffer, &Old(self.event.borrowed())),
        }
        if Arc::strong_count(self) > 1 {
            _ = cached.set(buffer[start..].into());
        }
    }
}
