//! How an event changes a task. The server, its stores and the client all use this.

use std::collections::HashMap;

use crate::{Artifact, Event, Id, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent, chunks};

/// Up to this many items, a search is quicker than an index.
const SEARCHED_ITEMS: usize = 16;

/// Applies events to one task, each at a cost that does not depend on how many came before.
///
/// It remembers where the task's artifacts are, so give each task a reducer of its own.
#[derive(Clone, Debug, Default)]
pub struct Reducer {
    // Boxed, as most tasks never need it and stores keep one reducer for each.
    index: Option<Box<ArtifactIndex>>,
}

#[derive(Clone, Debug, Default)]
struct ArtifactIndex {
    positions: HashMap<Id, usize>,
    indexed: usize,
}

impl Reducer {
    /// Applies one event.
    ///
    /// - A `Task` replaces the task.
    /// - A `Message` joins the history.
    /// - A status update sets the status, adds its message to the history, and merges its metadata.
    ///   One with neither a state nor a message only merges its metadata.
    /// - An artifact update adds its artifact, or replaces the one with its id in place. With
    ///   `append` it extends that one instead, and merges its metadata. The chunk's first part
    ///   joins the artifact's last if it [continues it](crate::Part::is_continued_by), so streamed
    ///   text, or a streamed file, is one part. The parts of one event stay apart.
    pub fn apply(&mut self, task: &mut Task, event: Event) {
        match event {
            Event::Task(snapshot) => (*task, self.index) = (snapshot, None),
            Event::Message(message) => push(&mut task.history, message),
            Event::StatusUpdate(update) => apply_status(task, update),
            Event::ArtifactUpdate(update) => self.apply_artifact(task, update),
        }
    }

    pub(crate) fn position(&mut self, task: &Task, artifact_id: &Id) -> Option<usize> {
        if task.artifacts.len() <= SEARCHED_ITEMS {
            return task
                .artifacts
                .iter()
                .rposition(|artifact| artifact.artifact_id == *artifact_id);
        }
        let index = self.index.get_or_insert_default();
        let unindexed = task.artifacts.iter().enumerate().skip(index.indexed);
        index.positions.extend(unindexed.map(|(at, artifact)| (artifact.artifact_id.clone(), at)));
        index.indexed = task.artifacts.len();
        index.positions.get(artifact_id).copied()
    }

    fn apply_artifact(&mut self, task: &mut Task, update: TaskArtifactUpdateEvent) {
        let position = self.position(task, &update.artifact.artifact_id);
        match position.and_then(|position| task.artifacts.get_mut(position)) {
            Some(known) if update.append => extend(known, update.artifact),
            Some(known) => *known = update.artifact,
            None => push(&mut task.artifacts, update.artifact),
        }
    }
}

impl Task {
    /// Applies one event, as [`Reducer::apply`] does. For a long stream, keep a [`Reducer`].
    pub fn apply(&mut self, event: Event) {
        Reducer::default().apply(self, event);
    }
}

fn apply_status(task: &mut Task, update: TaskStatusUpdateEvent) {
    if !update.has_status() {
        task.metadata.extend(update.metadata);
        return;
    }
    if let Some(message) = &update.status.message
        && task.history.last() != Some(message)
    {
        push(&mut task.history, (**message).clone());
    }
    task.status = update.status;
    task.metadata.extend(update.metadata);
}

fn extend(artifact: &mut Artifact, chunk: Artifact) {
    chunks::append(&mut artifact.parts, chunk.parts);
    artifact.metadata.extend(chunk.metadata);
    artifact.name = chunk.name.or(artifact.name.take());
    artifact.description = chunk.description.or(artifact.description.take());
    for extension in chunk.extensions {
        // Chunks repeat their extensions. A long list is not searched, to keep the cost flat.
        if !artifact.extensions.iter().take(SEARCHED_ITEMS).any(|known| *known == extension) {
            artifact.extensions.push(extension);
        }
    }
}

/// Most of these lists stay at one item, where `Vec` would make room for four.
fn push<T>(list: &mut Vec<T>, item: T) {
    if list.is_empty() {
        list.reserve_exact(1);
    }
    list.push(item);
}
