//! A task's state and size, which is all that is needed to check its next event.

use std::collections::BTreeMap;

use a2akit_core::{Artifact, Event, Id, Measure, Metadata, Size, Task, TaskState};

/// What the keys of an update's JSON take.
const KEY_BYTES: usize = 100;

pub(super) struct TaskSummary {
    pub(super) state: TaskState,
    pub(super) version: u64,
    size: Size,
    status_size: Size,
    metadata: Merged,
    artifacts: foldhash::HashMap<Id, ArtifactSizes>,
}

/// The size of each entry of metadata that is merged by key.
#[derive(Default)]
struct Merged(BTreeMap<String, Size>);

impl Merged {
    fn of(metadata: &Metadata) -> Self {
        let mut merged = Self::default();
        merged.add(metadata);
        merged
    }

    fn add(&mut self, metadata: &Metadata) {
        for (key, value) in metadata {
            self.0.insert(key.clone(), key.size() + value.size());
        }
    }

    /// What `metadata` takes the place of: the entries with its keys, and the room for a map.
    fn replaced_by(&self, metadata: &Metadata) -> Size {
        if self.0.is_empty() {
            return Size::default();
        }
        let entries = metadata.iter().map(|(key, value)| key.size() + value.size()).sum();
        metadata.size() - entries + metadata.keys().filter_map(|key| self.0.get(key)).copied().sum()
    }
}

/// An artifact's size, and that of each part of it which a chunk can replace.
struct ArtifactSizes {
    size: Size,
    name: Size,
    description: Size,
    metadata: Merged,
}

impl ArtifactSizes {
    fn of(artifact: &Artifact) -> Self {
        let (name, description) = (artifact.name.size(), artifact.description.size());
        Self { size: artifact.size(), name, description, metadata: Merged::of(&artifact.metadata) }
    }

    fn replaced_by(&self, chunk: &Artifact) -> Size {
        let labels = [(&chunk.name, self.name), (&chunk.description, self.description)];
        let labels = labels.into_iter().filter_map(|(new, old)| new.as_ref().map(|_| old));
        self.metadata.replaced_by(&chunk.metadata) + labels.sum()
    }

    fn extend(&mut self, chunk: &Artifact, removed: Size, added: Size) {
        self.size = self.size - removed + added;
        for (new, old) in
            [(&chunk.name, &mut self.name), (&chunk.description, &mut self.description)]
        {
            *old = if new.is_some() { new.size() } else { *old };
        }
        self.metadata.add(&chunk.metadata);
    }
}

/// What an appended chunk brings to its artifact.
fn appended(chunk: &Artifact) -> Size {
    let labels = chunk.name.size() + chunk.description.size() + chunk.extensions.size();
    chunk.parts.size() + chunk.metadata.size() + labels
}

impl TaskSummary {
    pub(super) fn new(task: &Task, version: u64, size: Size) -> Self {
        let entry = |it: &Artifact| (it.artifact_id.clone(), ArtifactSizes::of(it));
        Self {
            state: task.state(),
            version,
            size,
            status_size: task.status.size(),
            metadata: Merged::of(&task.metadata),
            artifacts: task.artifacts.iter().map(entry).collect(),
        }
    }

    pub(super) fn size(&self) -> Size {
        self.size
    }

    /// Counts an event, and gives about the length of its JSON. One that would grow the task past
    /// `max_bytes` gives `None`, and changes nothing.
    pub(super) fn apply(&mut self, event: &mut Event, max_bytes: usize) -> Option<usize> {
        let mut resize = |removed: Size, added: Size| {
            let size = self.size - removed + added;
            if size.memory() > max_bytes.max(self.size.memory()) {
                return None;
            }
            self.size = size;
            self.version += 1;
            Some(())
        };
        let (task_id, context_id, content_bytes) = match event {
            Event::Task(_) | Event::Message(_) => {
                let size = event.size();
                return resize(Size::default(), size).map(|()| size.bytes);
            }
            Event::StatusUpdate(update) if update.status.state == TaskState::Unspecified => {
                let metadata = update.metadata.size();
                resize(self.metadata.replaced_by(&update.metadata), metadata)?;
                self.metadata.add(&update.metadata);
                (&update.task_id, &update.context_id, metadata.bytes)
            }
            Event::StatusUpdate(update) => {
                let (status, metadata) = (update.status.size(), update.metadata.size());
                let in_history = update.status.message.as_deref().map(Measure::size);
                let removed = self.status_size + self.metadata.replaced_by(&update.metadata);
                resize(removed, status + metadata + in_history.unwrap_or_default())?;
                self.state = update.status.state;
                self.status_size = status;
                self.metadata.add(&update.metadata);
                (&update.task_id, &update.context_id, (status + metadata).bytes)
            }
            Event::ArtifactUpdate(update) => {
                let (chunk, id) = (&update.artifact, &update.artifact.artifact_id);
                let added = match self.artifacts.get_mut(id) {
                    Some(known) if update.append => {
                        let (removed, added) = (known.replaced_by(chunk), appended(chunk));
                        resize(removed, added)?;
                        known.extend(chunk, removed, added);
                        added
                    }
                    known => {
                        let sizes = ArtifactSizes::of(chunk);
                        let added = sizes.size;
                        resize(known.map(|known| known.size).unwrap_or_default(), added)?;
                        self.artifacts.insert(id.clone(), sizes);
                        // Some clients drop a chunk that extends an artifact they have not seen.
                        update.append = false;
                        added
                    }
                };
                (
                    &update.task_id,
                    &update.context_id,
                    (added + update.metadata.size()).bytes + id.len(),
                )
            }
        };
        Some(content_bytes + task_id.len() + context_id.len() + KEY_BYTES)
    }
}
