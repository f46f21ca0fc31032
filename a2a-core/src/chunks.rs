//! Joining the chunks of an artifact, and finding which of them a reader lacks.

use bytes::Bytes;

use crate::{Artifact, Part, PartContent, TaskArtifactUpdateEvent};

impl Part {
    /// Whether `chunk`, if it is appended to this part's artifact, joins this part. Both must be
    /// text or both be bytes, with the same metadata, and the chunk must bring no other file name or
    /// media type.
    pub fn is_continued_by(&self, chunk: &Self) -> bool {
        use PartContent::{Raw, Text};
        matches!((&self.content, &chunk.content), (Text(_), Text(_)) | (Raw(_), Raw(_)))
            && (chunk.filename.is_none() || chunk.filename == self.filename)
            && (chunk.media_type.is_none() || chunk.media_type == self.media_type)
            && chunk.metadata == self.metadata
    }

    /// The content of the kinds of part that can come in chunks.
    fn chunk_bytes(&self) -> Option<&[u8]> {
        self.as_text().map(str::as_bytes).or(self.as_raw().map(|bytes| &bytes[..]))
    }

    /// Whether this is empty text and nothing else, as the chunk that only closes an artifact is.
    fn is_placeholder(&self) -> bool {
        self.as_text() == Some("") && self.filename.is_none() && self.metadata.is_empty()
    }

    /// Whether the two can be pieces of one text or file, however each side has cut it.
    fn is_same_kind(&self, other: &Self) -> bool {
        self.as_text().is_some() == other.as_text().is_some()
            && self.is_reasoning() == other.is_reasoning()
            && self.filename.as_ref().zip(other.filename.as_ref()).is_none_or(|(a, b)| a == b)
    }
}

/// Appends the parts of one chunk. Only its first can join the part before it.
pub(crate) fn append(parts: &mut Vec<Part>, chunk: Vec<Part>) {
    let mut chunk = chunk.into_iter().peekable();
    if let Some(last) = parts.last_mut()
        && let Some(first) = chunk.next_if(|it| last.is_continued_by(it) || it.is_placeholder())
    {
        match (&mut last.content, first.content) {
            (PartContent::Text(text), PartContent::Text(more)) => text.append(&more),
            (PartContent::Raw(bytes), PartContent::Raw(more)) => append_bytes(bytes, &more),
            _ => {}
        }
    }
    parts.extend(chunk);
}

/// Bytes that nobody shares grow in place.
fn append_bytes(bytes: &mut Bytes, more: &[u8]) {
    let mut whole = Vec::from(std::mem::take(bytes));
    whole.reserve_exact(room_to_add(whole.len(), whole.capacity(), more.len()));
    whole.extend_from_slice(more);
    *bytes = whole.into();
}

/// How much to reserve before `more` bytes are appended. Growing by an eighth keeps appending
/// linear, where doubling would hold up to twice the memory that limits count.
pub(crate) fn room_to_add(length: usize, capacity: usize, more: usize) -> usize {
    if more <= capacity - length { 0 } else { more + length / 8 }
}

/// What a later copy of an artifact has beyond an earlier one.
pub(crate) struct Remainder {
    pub(crate) parts: Vec<Part>,
    /// Whether the first of them is the rest of a part that was seen.
    pub(crate) begins_within_part: bool,
    /// Whether the later copy has a part for each chunk, as most other servers store them.
    keeps_chunks_apart: bool,
}

/// What `now` has after `seen`, or `None` if it does not begin with that. Text and bytes are
/// matched across parts, as either side may have joined its chunks.
pub(crate) fn remainder(now: &[Part], seen: &[Part]) -> Option<Remainder> {
    let mut now = now.iter().filter(|part| !part.is_placeholder()).peekable();
    let mut offset = 0;
    let mut keeps_chunks_apart = false;
    for part in seen.iter().filter(|part| !part.is_placeholder()) {
        let Some(mut unmatched) = part.chunk_bytes() else {
            now.next_if(|next| next.content == part.content)?;
            continue;
        };
        loop {
            let next = now.peek().filter(|next| next.is_same_kind(part))?;
            let rest = &next.chunk_bytes()?[offset..];
            let length = rest.len().min(unmatched.len());
            unmatched = unmatched.strip_prefix(&rest[..length])?;
            offset += length;
            if length == rest.len() {
                now.next();
                offset = 0;
            }
            if unmatched.is_empty() {
                break;
            }
            keeps_chunks_apart = true;
        }
    }
    let mut parts: Vec<Part> = now.cloned().collect();
    match parts.first_mut().map(|part| &mut part.content) {
        Some(PartContent::Text(text)) if offset > 0 => *text = text.get(offset..)?.into(),
        Some(PartContent::Raw(bytes)) => *bytes = bytes.slice(offset..),
        _ => {}
    }
    if let (Some(last), Some(next), 0) = (seen.last(), parts.first(), offset) {
        keeps_chunks_apart |= last.is_continued_by(next);
    }
    Some(Remainder { parts, begins_within_part: offset > 0, keeps_chunks_apart })
}

impl Artifact {
    /// The updates that take a reader who has `seen` to this artifact, with each character and byte
    /// once. An artifact that is new or was replaced comes whole. The updates name no task.
    pub fn updates_since(self, seen: Option<&Self>) -> Vec<TaskArtifactUpdateEvent> {
        let Some(missed) = seen.and_then(|seen| remainder(&self.parts, &seen.parts)) else {
            return vec![TaskArtifactUpdateEvent::new(self)];
        };
        let parts_in_update = if missed.keeps_chunks_apart { 1 } else { usize::MAX };
        let id = self.artifact_id.clone();
        // Only the first update repeats the name and the metadata.
        let mut labels = Some(self);
        let update = |parts: &[Part]| {
            let labels = labels.take().unwrap_or_default().id(&id);
            TaskArtifactUpdateEvent::new(Self { parts: parts.to_vec(), ..labels }).append(true)
        };
        missed.parts.chunks(parts_in_update).map(update).collect()
    }
}
