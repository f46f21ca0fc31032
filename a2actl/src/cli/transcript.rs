//! Showing an agent's answer as it comes.

use std::collections::HashMap;
use std::path::PathBuf;

use a2akit_client::EventStream;
use a2akit_core::{Artifact, Event, Id, Part, PartContent, Task, TaskStatus};
use anyhow::{Result, bail};
use futures::TryStreamExt;

use super::files;
use super::output::{note, one_line, print, print_json, print_piece};

/// Answers and questions go to standard output, and progress to standard error.
pub(super) struct Transcript {
    as_json: bool,
    save_dir: Option<PathBuf>,
    /// The artifact whose text has left the line unfinished.
    open_artifact: Option<Id>,
    /// How many parts of each task's artifacts have been shown. A later turn repeats them.
    shown: HashMap<(Id, Id), usize>,
    /// The artifacts that this turn has changed, whose files are saved once they are whole.
    changed: Vec<Id>,
}

impl Transcript {
    pub fn new(as_json: bool, save_dir: Option<PathBuf>) -> Self {
        Self { as_json, save_dir, open_artifact: None, shown: HashMap::new(), changed: Vec::new() }
    }

    /// Shows a whole stream. A task that fails, or is rejected or cancelled, is an error.
    pub async fn follow(&mut self, mut events: EventStream) -> Result<Option<Task>> {
        while let Some(event) = events.try_next().await.or_else(|error| self.broken(error))? {
            self.show(&event)?;
        }
        self.finish(events.task())?;
        Ok(events.into_task())
    }

    /// Ends the line, so that the error gets its own.
    pub fn broken<T>(&mut self, error: impl Into<anyhow::Error>) -> Result<T> {
        self.end_line().and(Err(error.into()))
    }

    pub fn show(&mut self, event: &Event) -> Result<()> {
        if self.as_json {
            print_json(event)?;
        }
        match event {
            Event::Message(message) => {
                self.show_whole(&message.parts)?;
                self.save_files(&message.parts, "")
            }
            Event::Task(task) => {
                for artifact in &task.artifacts {
                    let shown = self.shown.get(&(task.id.clone(), artifact.artifact_id.clone()));
                    self.show_artifact(&task.id, artifact, shown.copied().unwrap_or(0), true)?;
                }
                self.show_status(&task.status)
            }
            Event::StatusUpdate(update) => self.show_status(&update.status),
            Event::ArtifactUpdate(update) => {
                self.show_artifact(&update.task_id, &update.artifact, 0, update.append)
            }
        }
    }

    /// Ends a turn, and saves its files. A task that did not succeed is an error.
    pub fn finish(&mut self, task: Option<&Task>) -> Result<()> {
        self.end_line()?;
        let changed = std::mem::take(&mut self.changed);
        let Some(task) = task else { return Ok(()) };
        if task.state().is_failure() {
            let reason = one_line(&task.status.text(), 2000);
            let words = format!("task {} ended as {}: {reason}", task.id, task.state());
            bail!("{}", words.trim_end_matches(": "));
        }
        for artifact in task.artifacts.iter().filter(|it| changed.contains(&it.artifact_id)) {
            self.save_files(&artifact.parts, artifact.name.as_deref().unwrap_or_default())?;
        }
        Ok(())
    }

    fn show_status(&mut self, status: &TaskStatus) -> Result<()> {
        self.end_line()?;
        let is_answer = status.state.is_settled() && !status.state.is_failure();
        if let Some(message) = status.message.as_ref().filter(|_| is_answer) {
            self.show_whole(&message.parts)?;
            self.save_files(&message.parts, "")?;
        }
        if !self.as_json {
            let progress = if status.state.is_settled() { "".into() } else { status.text() };
            note(format!("[{}] {}", status.state, one_line(&progress, 2000)).trim_end());
        }
        Ok(())
    }

    fn show_artifact(&mut self, task: &Id, it: &Artifact, skip: usize, append: bool) -> Result<()> {
        let parts = it.parts.get(skip..).unwrap_or_default();
        let shown = self.shown.entry((task.clone(), it.artifact_id.clone())).or_default();
        *shown = parts.len() + if append { *shown } else { 0 };
        if !parts.is_empty() && !self.changed.contains(&it.artifact_id) {
            self.changed.push(it.artifact_id.clone());
        }
        if !append || self.open_artifact.as_ref() != Some(&it.artifact_id) {
            self.end_line()?;
        }
        self.show_parts(parts, &it.artifact_id)
    }

    fn show_whole(&mut self, parts: &[Part]) -> Result<()> {
        self.end_line()?;
        self.show_parts(parts, &Id::default())?;
        self.end_line()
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

    /// Neighbouring parts are chunks of one file, unless one brings another name.
    fn save_files(&self, mut parts: &[Part], default_name: &str) -> Result<()> {
        while let Some(start) = parts.iter().position(|part| part.as_raw().is_some()) {
            let name = &parts[start].filename;
            let continues = |part: &&Part| part.filename.is_none() || part.filename == *name;
            let chunks = parts[start..].iter().take_while(continues);
            let chunks: Vec<&[u8]> = chunks.map_while(|part| Some(&part.as_raw()?[..])).collect();
            parts = &parts[start + chunks.len()..];
            let name = name.as_deref().unwrap_or(default_name);
            let size: usize = chunks.iter().map(|chunk| chunk.len()).sum();
            match &self.save_dir {
                Some(folder) => {
                    let path = files::save(folder, name, &chunks)?;
                    note(format_args!("[file] saved {} ({size} bytes)", path.display()));
                }
                None if self.as_json => {}
                None => note(format_args!("[file] {name:?} ({size} bytes): --save-dir saves it")),
            }
        }
        Ok(())
    }
}
