//! An answer piece by piece, for showing it while it comes.

use std::collections::HashSet;

use serde::Serialize;

use super::{Answer, for_reader};
use crate::{Artifact, Event, Id, Part, Reducer, Task, TaskArtifactUpdateEvent, chunks};

/// A change to the [`Answer`] that a reader sees.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum AnswerUpdate {
    /// A new artifact.
    Begin(Artifact),
    /// More of an artifact. Its first part goes on from the artifact's last, with nothing between.
    Continue(Artifact),
    /// More parts of an artifact, apart from those before them.
    Add(Artifact),
    /// Other content for an artifact. What was shown of it no longer holds.
    Replace(Artifact),
    /// A message: a whole answer, a question, or a result that is in no artifact.
    Message(Vec<Part>),
}

/// Turns the events of a stream into updates that show its [`Answer`], each piece once.
///
/// It remembers what it has shown of the current task, so keep it for the task's later turns.
///
/// ```
/// use a2akit_core::{AnswerUpdate, Artifact, LiveAnswer, TaskArtifactUpdateEvent};
///
/// let text = |text| Artifact::new(text).id("a");
/// let mut live = LiveAnswer::default();
/// live.update(&TaskArtifactUpdateEvent::new(text("It is ")).into(), None);
/// let whole = live.update(&TaskArtifactUpdateEvent::new(text("It is Paris.")).into(), None);
/// assert_eq!(whole, [AnswerUpdate::Continue(text("Paris."))]);
/// ```
#[derive(Debug, Default)]
pub struct LiveAnswer {
    shown: Task,
    reducer: Reducer,
    /// The artifacts that this turn has changed.
    changed: HashSet<Id>,
    /// The last message that this turn has shown.
    said: Vec<Part>,
}

impl LiveAnswer {
    /// The updates for an event. `task` is the task with that event applied, if there is one.
    pub fn update(&mut self, event: &Event, task: Option<&Task>) -> Vec<AnswerUpdate> {
        if let Some(task) = task.filter(|task| task.id != self.shown.id) {
            *self = Self::default();
            self.shown.id = task.id.clone();
        }
        let mut updates = Vec::new();
        match event {
            Event::Message(message) if task.is_none() => updates.extend(self.say(message.answer())),
            Event::ArtifactUpdate(update) => {
                updates.extend(self.show(&update.artifact, update.append));
            }
            Event::Task(snapshot) => {
                updates.extend(snapshot.artifacts.iter().filter_map(|it| self.show(it, false)));
            }
            // A message within a task is progress, unless the task ends with nothing else.
            Event::Message(_) | Event::StatusUpdate(_) => {}
        }
        // Some agents open a later turn with the task as it was, so that question may be an old one.
        let is_stale = matches!(event, Event::Task(snapshot) if snapshot.state().is_waiting());
        if let Some(task) = task.filter(|_| event.status().is_some() && !is_stale) {
            updates.extend(self.closing_message(task));
        }
        updates
    }

    /// The question or the closing message of a task that waits or has completed, unless it has been
    /// shown. Call it when a stream has ended, as the question in a snapshot is held back till then.
    pub fn closing_message(&mut self, task: &Task) -> Option<AnswerUpdate> {
        let has_answer = task.state().is_settled() && !task.state().is_failure();
        if has_answer { self.say(task.answer()) } else { None }
    }

    /// Ends a turn, and gives the artifacts that it has changed, each with its chunks joined.
    pub fn end_turn(&mut self) -> impl Iterator<Item = &Artifact> {
        self.said.clear();
        let changed = std::mem::take(&mut self.changed);
        self.shown.artifacts.iter().filter(move |it| changed.contains(&it.artifact_id))
    }

    fn say(&mut self, answer: Answer<'_>) -> Option<AnswerUpdate> {
        let mut parts = Vec::new();
        for part in answer.said {
            if answer.is_said_in_chunks {
                chunks::append(&mut parts, vec![part.into_owned()]);
            } else {
                parts.push(part.into_owned());
            }
        }
        if parts.is_empty() || parts == self.said {
            return None;
        }
        self.said = parts.clone();
        Some(AnswerUpdate::Message(parts))
    }

    fn show(&mut self, artifact: &Artifact, append: bool) -> Option<AnswerUpdate> {
        if artifact.is_question() {
            return None;
        }
        let parts = for_reader(&artifact.parts).filter(|part| part.as_text() != Some(""));
        let parts: Vec<Part> = parts.cloned().collect();
        let with = |parts| Artifact {
            artifact_id: artifact.artifact_id.clone(),
            name: artifact.name.clone(),
            parts,
            ..Artifact::default()
        };
        let position = self.reducer.position(&self.shown, &artifact.artifact_id);
        let shown = position.map(|position| &self.shown.artifacts[position].parts);
        let update = match shown {
            None => AnswerUpdate::Begin(with(parts)),
            Some(shown) if append => match (shown.last(), parts.first()) {
                (Some(last), Some(first)) if last.is_continued_by(first) => {
                    AnswerUpdate::Continue(with(parts))
                }
                _ => AnswerUpdate::Add(with(parts)),
            },
            Some(shown) => match chunks::remainder(&parts, shown) {
                Some(rest) if rest.begins_within_part => AnswerUpdate::Continue(with(rest.parts)),
                Some(rest) => AnswerUpdate::Add(with(rest.parts)),
                None => AnswerUpdate::Replace(with(parts)),
            },
        };
        match (&update, position) {
            (AnswerUpdate::Replace(it), _) => self.apply(it, false),
            (AnswerUpdate::Begin(it) | AnswerUpdate::Add(it), _) if it.parts.is_empty() => {
                return None;
            }
            (AnswerUpdate::Add(it), Some(position)) => {
                self.shown.artifacts[position].parts.extend_from_slice(&it.parts);
            }
            (AnswerUpdate::Begin(it) | AnswerUpdate::Continue(it), _) => self.apply(it, true),
            _ => {}
        }
        self.changed.insert(artifact.artifact_id.clone());
        Some(update)
    }

    fn apply(&mut self, artifact: &Artifact, append: bool) {
        let update = TaskArtifactUpdateEvent::new(artifact.clone()).append(append);
        self.reducer.apply(&mut self.shown, update.into());
    }
}
