//! Showing an agent's answer as it comes.

use std::path::PathBuf;

use a2akit_client::EventStream;
use a2akit_core::{AnswerUpdate, Artifact, Event, Id, LiveAnswer, Part, PartContent, Task};
use anyhow::{Result, bail};
use futures::TryStreamExt;

use super::files;
use super::output::{note, one_line, print, print_json, print_piece};
use crate::status_note::status_note;

const MAX_NOTE_WIDTH: usize = 2000;

/// Answers and questions go to standard output, and progress to standard error.
pub(super) struct Transcript {
    as_json: bool,
    save_dir: Option<PathBuf>,
    answer: LiveAnswer,
    /// The artifact whose text has left the line unfinished.
    open_artifact: Option<Id>,
}

impl Transcript {
    pub fn new(as_json: bool, save_dir: Option<PathBuf>) -> Self {
        Self { as_json, save_dir, answer: LiveAnswer::default(), open_artifact: None }
    }

    /// Shows a subscription, which opens with the task as it stands.
    pub async fn follow(&mut self, mut events: EventStream) -> Result<Option<Task>> {
        if let Some(first) = events.try_next().await? {
            self.show_streamed(&first, events.task())?;
            self.show_closing_message(events.task())?;
        }
        self.follow_answer(events).await
    }

    /// Shows the stream of a send. A task that fails, or is rejected or cancelled, is an error.
    pub async fn follow_answer(&mut self, mut events: EventStream) -> Result<Option<Task>> {
        while let Some(event) = events.try_next().await.or_else(|error| self.broken(error))? {
            self.show_streamed(&event, events.task())?;
        }
        self.finish(events.task())?;
        Ok(events.into_task())
    }

    /// Ends the line, so that the error gets its own.
    pub fn broken<T>(&mut self, error: impl Into<anyhow::Error>) -> Result<T> {
        self.end_line().and(Err(error.into()))
    }

    /// Shows a message or a task that has come whole.
    pub fn show(&mut self, event: &Event) -> Result<()> {
        let task = if let Event::Task(task) = event { Some(task) } else { None };
        self.show_content(event, task)?;
        self.show_closing_message(task)?;
        self.show_state(task)
    }

    /// Shows one event of a stream. `task` is the stream's task with that event applied.
    pub fn show_streamed(&mut self, event: &Event, task: Option<&Task>) -> Result<()> {
        self.show_content(event, task)?;
        self.show_state(task.filter(|_| event.status().is_some()))
    }

    /// Ends a turn, and saves its files. A task that did not succeed is an error.
    pub fn finish(&mut self, task: Option<&Task>) -> Result<()> {
        self.show_closing_message(task)?;
        self.end_line()?;
        let changed: Vec<Artifact> = self.answer.end_turn().cloned().collect();
        if let Some(task) = task.filter(|task| task.state().is_failure()) {
            let reason = one_line(&task.status.text(), MAX_NOTE_WIDTH);
            let words = format!("task {} ended as {}: {reason}", task.id, task.state());
            bail!("{}", words.trim_end_matches(": "));
        }
        for artifact in &changed {
            self.save_files(&artifact.parts, artifact.name.as_deref().unwrap_or_default())?;
        }
        Ok(())
    }

    fn show_content(&mut self, event: &Event, task: Option<&Task>) -> Result<()> {
        if self.as_json {
            print_json(event)?;
        }
        self.answer.update(event, task).into_iter().try_for_each(|update| self.show_update(update))
    }

    fn show_closing_message(&mut self, task: Option<&Task>) -> Result<()> {
        match task.and_then(|task| self.answer.closing_message(task)) {
            Some(update) => self.show_update(update),
            None => Ok(()),
        }
    }

    fn show_state(&mut self, task: Option<&Task>) -> Result<()> {
        let Some(task) = task.filter(|_| !self.as_json) else { return Ok(()) };
        // The reason for a failure is in the error.
        let words = if task.state().is_failure() { String::new() } else { status_note(task) };
        if task.state().is_settled() {
            self.end_line()?;
        } else if self.open_artifact.is_some() {
            // A line break in the middle of the text would be part of what a pipe gets.
            if words.is_empty() {
                return Ok(());
            }
            note("");
        }
        note(format!("[{}] {}", task.state(), one_line(&words, MAX_NOTE_WIDTH)).trim_end());
        Ok(())
    }

    fn show_update(&mut self, update: AnswerUpdate) -> Result<()> {
        match update {
            AnswerUpdate::Begin(artifact)
            | AnswerUpdate::Continue(artifact)
            | AnswerUpdate::Add(artifact) => {
                if self.open_artifact.as_ref() != Some(&artifact.artifact_id) {
                    self.end_line()?;
                }
                self.show_parts(&artifact.parts, &artifact.artifact_id)
            }
            AnswerUpdate::Replace(artifact) => {
                self.end_line()?;
                if !self.as_json {
                    note("[replaced] The agent has revised its output:");
                }
                self.show_parts(&artifact.parts, &artifact.artifact_id)
            }
            AnswerUpdate::Message(parts) => {
                self.end_line()?;
                // A message never comes in chunks, so each part is a line of its own.
                for part in parts.chunks(1) {
                    self.show_parts(part, &Id::default())?;
                    self.end_line()?;
                }
                self.save_files(&parts, "")
            }
            _ => Ok(()),
        }
    }

    fn show_parts(&mut self, parts: &[Part], artifact: &Id) -> Result<()> {
        if self.as_json {
            return Ok(());
        }
        for part in parts {
            match &part.content {
                PartContent::Text(text) => {
                    print_piece(text)?;
                    self.open_artifact = (!text.ends_with('\n')).then(|| artifact.clone());
                }
                PartContent::Url(url) => self.end_line().and_then(|()| print(url))?,
                PartContent::Data(data) => self.end_line().and_then(|()| print_json(data))?,
                PartContent::Raw(_) => {}
            }
        }
        Ok(())
    }

    fn end_line(&mut self) -> Result<()> {
        self.open_artifact.take().map_or(Ok(()), |_| print(""))
    }

    /// Each part is a file of its own, as chunks have been joined by now.
    fn save_files(&self, parts: &[Part], default_name: &str) -> Result<()> {
        for part in parts {
            let Some(bytes) = part.as_raw() else { continue };
            let (name, size) = (part.filename.as_deref().unwrap_or(default_name), bytes.len());
            match &self.save_dir {
                Some(folder) => {
                    let path = files::save(folder, name, bytes)?;
                    note(format_args!("[file] saved {} ({size} bytes)", path.display()));
                }
                None if self.as_json => {}
                None => note(format_args!("[file] {name:?} ({size} bytes): --save-dir saves it")),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use a2akit_core::TaskState;

    use super::*;

    #[test]
    fn a_revised_artifact_is_saved_and_a_repeated_one_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let mut transcript = Transcript::new(false, Some(folder.path().into()));
        for content in ["first", "first", "second"] {
            let artifacts = vec![Artifact::new(Part::raw(content)).id("draft")];
            let task =
                Task { artifacts, status: TaskState::InputRequired.into(), ..Task::default() };
            transcript.show(&Event::Task(task.clone())).unwrap();
            transcript.finish(Some(&task)).unwrap();
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
        assert_eq!(std::fs::read(folder.path().join("file-2")).unwrap(), b"second");
    }
}
