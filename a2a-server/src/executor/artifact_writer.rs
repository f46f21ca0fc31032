//! Streaming one artifact.

use a2akit_core::{Artifact, Id, IntoParts, Part, TaskArtifactUpdateEvent};
use anyhow::Result;

use super::events::SessionEventProcessor;

/// Streams one artifact in chunks, and sets `append` and `lastChunk` itself.
///
/// ```
/// # async fn run(events: a2akit_server::SessionEventProcessor) -> anyhow::Result<()> {
/// let mut poem = events.artifact_writer("poem");
/// poem.write("An old pond, ").await?;
/// poem.finish("a frog jumps in").await?;
/// events.complete().await
/// # }
/// ```
#[derive(Debug)]
pub struct ArtifactWriter {
    events: SessionEventProcessor,
    artifact_id: Id,
    /// Only the first chunk carries the name.
    name: Option<String>,
    /// Whether the first chunk takes the place of an artifact that has this id already.
    replaces: bool,
}

impl ArtifactWriter {
    pub(crate) fn new(events: SessionEventProcessor, name: String) -> Self {
        Self { events, artifact_id: Id::random(), name: Some(name), replaces: false }
    }

    pub(crate) fn replacing(events: SessionEventProcessor, artifact_id: Id, name: String) -> Self {
        Self { events, artifact_id, name: Some(name), replaces: true }
    }

    /// The artifact's id.
    pub fn id(&self) -> &Id {
        &self.artifact_id
    }

    /// Sends a chunk.
    pub async fn write(&mut self, chunk: impl IntoParts) -> Result<()> {
        self.send(chunk.into_parts(), false).await
    }

    /// Sends the last chunk. Give `""` where the end was not known in advance.
    pub async fn finish(mut self, last_chunk: impl IntoParts) -> Result<()> {
        self.send(last_chunk.into_parts(), true).await
    }

    async fn send(&mut self, parts: Vec<Part>, is_last: bool) -> Result<()> {
        let chunk =
            Artifact { name: self.name.clone(), ..Artifact::new(parts).id(&self.artifact_id) };
        // The engine clears `append` on the chunk that creates the artifact.
        let update = TaskArtifactUpdateEvent::new(chunk).append(!self.replaces).last_chunk(is_last);
        self.events.submit(Box::new(update.into())).await?;
        self.name = None;
        self.replaces = false;
        Ok(())
    }
}
