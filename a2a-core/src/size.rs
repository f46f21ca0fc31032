//! How large a value is, found without encoding it.

use std::iter::Sum;
use std::ops::{Add, Sub};

use serde_json::Value;

use crate::{Artifact, Event, Id, Message, Metadata, Part, PartContent, Task, TaskStatus};

/// The unit in which memory beside text is counted.
pub(crate) const BYTES_PER_ITEM: usize = 64;
/// An object's first entry allocates room for eleven.
pub(crate) const ITEMS_PER_OBJECT: usize = 9;

/// What a value takes in a list, with the overhead of one allocation of its own.
const fn items_for<T>() -> usize {
    (size_of::<T>() + 32).div_ceil(BYTES_PER_ITEM)
}

/// The size of a value, as limits and stores count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// About the length of its JSON, with files counted before base64.
    pub bytes: usize,
    /// The memory that it takes beside its text and files, in units of 64 bytes.
    pub items: usize,
    /// How deep its data and metadata nest.
    pub depth: usize,
}

impl Size {
    /// About how much memory the value takes.
    pub fn memory(self) -> usize {
        self.bytes + self.items * BYTES_PER_ITEM
    }

    fn new(bytes: usize, items: usize) -> Self {
        Self { bytes, items, depth: 0 }
    }

    pub(crate) fn of_string(text: &str, escape_bytes: usize) -> Self {
        Self::new(text.len() + escape_bytes + 3, 0)
    }

    fn nested(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let depth = self.depth.max(other.depth);
        Self { bytes: self.bytes + other.bytes, items: self.items + other.items, depth }
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let bytes = self.bytes.saturating_sub(other.bytes);
        Self { bytes, items: self.items.saturating_sub(other.items), depth: self.depth }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

/// A value whose [`Size`] can be found.
pub trait Measure {
    /// The value's size. It costs at most one pass over the value.
    fn size(&self) -> Size;
}

impl Measure for String {
    fn size(&self) -> Size {
        self.as_str().size() + Size::new(0, items_for::<Self>())
    }
}

impl Measure for str {
    fn size(&self) -> Size {
        Size::of_string(self, escape_bytes(self))
    }
}

/// How much longer JSON's escapes make a string.
pub(crate) fn escape_bytes(text: &str) -> usize {
    let is_escaped = |byte| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    let takes_six = |byte| (byte < b' ') & (byte != b'\n') & (byte != b'\r') & (byte != b'\t');
    let of_chunk = |chunk| match count_in(chunk, is_escaped) {
        0 => 0,
        escaped => escaped + 4 * count_in(chunk, takes_six),
    };
    text.as_bytes().chunks(COUNTED_AT_ONCE).map(of_chunk).sum()
}

/// A count of so few bytes fits a byte, which lets the compiler vectorise it.
pub(crate) const COUNTED_AT_ONCE: usize = 224;

/// Counts in at most [`COUNTED_AT_ONCE`] bytes.
pub(crate) fn count_in(chunk: &[u8], is_wanted: impl Fn(u8) -> bool) -> usize {
    chunk.iter().map(|&byte| u8::from(is_wanted(byte))).fold(0, u8::wrapping_add).into()
}

impl Measure for Id {
    fn size(&self) -> Size {
        Size::of_string(self, 0)
    }
}

impl<T: Measure> Measure for Option<T> {
    fn size(&self) -> Size {
        self.as_ref().map(|value| value.size() + Size::new(12, 0)).unwrap_or_default()
    }
}

impl<T: Measure> Measure for Vec<T> {
    fn size(&self) -> Size {
        self.iter().map(T::size).sum()
    }
}

impl Measure for Value {
    fn size(&self) -> Size {
        let content = match self {
            Value::String(text) => text.as_str().size(),
            Value::Array(items) => items.size().nested() + Size::new(3, 0),
            Value::Object(entries) => entries.size() + Size::new(3, 0),
            Value::Number(number) => {
                let digits = |whole: u64| whole.checked_ilog10().unwrap_or(0) as usize + 2;
                Size::new(number.as_u64().map_or(20, digits), 0)
            }
            Value::Null | Value::Bool(_) => Size::new(6, 0),
        };
        // A list or a map that has just grown has room for twice its values.
        content + Size::new(0, (2 * size_of::<Self>()).div_ceil(BYTES_PER_ITEM))
    }
}

impl Measure for Metadata {
    #[inline]
    fn size(&self) -> Size {
        if self.is_empty() {
            return Size::default().nested();
        }
        let room = Size::new(0, ITEMS_PER_OBJECT);
        room + self.iter().map(|(key, value)| key.size() + value.size()).sum::<Size>().nested()
    }
}

impl Measure for PartContent {
    fn size(&self) -> Size {
        match self {
            Self::Text(text) => text.size(),
            Self::Url(url) => url.as_str().size(),
            Self::Raw(bytes) => Size::new(bytes.len(), 0),
            Self::Data(data) => data.size(),
        }
    }
}

impl Measure for Part {
    fn size(&self) -> Size {
        self.content.size()
            + self.filename.size()
            + self.media_type.size()
            + self.metadata.size()
            + Size::new(10, items_for::<Self>())
    }
}

impl Measure for Message {
    fn size(&self) -> Size {
        let ids = self.message_id.size() + self.context_id.size() + self.task_id.size();
        let lists = self.parts.size() + self.extensions.size() + self.reference_task_ids.size();
        let items = items_for::<Self>() + self.reference_task_ids.len();
        ids + lists + self.metadata.size() + Size::new(48, items)
    }
}

impl Measure for Artifact {
    fn size(&self) -> Size {
        let names = self.artifact_id.size() + self.name.size() + self.description.size();
        names
            + self.parts.size()
            + self.extensions.size()
            + self.metadata.size()
            + Size::new(26, items_for::<Self>())
    }
}

impl Measure for TaskStatus {
    fn size(&self) -> Size {
        self.message.as_deref().map(Message::size).unwrap_or_default() + Size::new(88, 0)
    }
}

impl Measure for Task {
    fn size(&self) -> Size {
        let lists = self.artifacts.size() + self.history.size() + self.metadata.size();
        self.id.size()
            + self.context_id.size()
            + self.status.size()
            + lists
            + Size::new(48, items_for::<Self>())
    }
}

impl Measure for Event {
    fn size(&self) -> Size {
        let (task_id, context_id, content, metadata) = match self {
            Self::Message(message) => return message.size(),
            Self::Task(task) => return task.size(),
            Self::StatusUpdate(it) => (&it.task_id, &it.context_id, it.status.size(), &it.metadata),
            Self::ArtifactUpdate(it) => {
                (&it.task_id, &it.context_id, it.artifact.size(), &it.metadata)
            }
        };
        task_id.size() + context_id.size() + content + metadata.size() + Size::new(64, 2)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_text_is_as_large_as_its_json_and_a_comma(text in "[a天\"\\\\\n\r\t\x01]{0,500}|\x01{224,500}") {
            let bytes = Value::from(&*text).to_string().len() + 1;
            prop_assert_eq!([text.size().bytes, crate::Text::from(&text).size().bytes], [bytes; 2]);
        }
    }
}
