//! Limits on what JSON may cost to read, checked before a parser spends anything on it.

use super::tokens::after_string;
use crate::size::{BYTES_PER_ITEM, COUNTED_AT_ONCE, ITEMS_PER_OBJECT, count_in};
use crate::{A2AError, ErrorKind};

/// What JSON may cost to read. A few bytes of brackets can take a lot of stack or memory.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Nested arrays and objects.
    pub depth: usize,
    /// The memory that its values would take, apart from their text. The content of a data part is
    /// kept as text, so it is not counted.
    pub memory: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { depth: 128, memory: 256 << 20 }
    }
}

impl Bounds {
    pub(crate) fn too_deep(self) -> A2AError {
        let problem = format!("the content nests deeper than the limit of {} levels", self.depth);
        A2AError::new(ErrorKind::LimitExceeded, problem)
    }

    pub(crate) fn too_many_values(self) -> A2AError {
        let limit = self.memory;
        let problem =
            format!("the content has too many values for the limit of {limit} bytes of memory");
        A2AError::new(ErrorKind::LimitExceeded, problem)
    }
}

/// The bytes as text, without a byte order mark, if they are UTF-8 and within the bounds.
pub fn checked_text(bytes: &[u8], bounds: Bounds) -> Result<&str, A2AError> {
    let text = utf8_text(bytes)?;
    check_bounds(text, bounds)?;
    Ok(text)
}

/// [`checked_text`] for a document that is read whole as a `Value`, whatever its keys are.
pub(crate) fn checked_document(bytes: &[u8]) -> Result<&str, A2AError> {
    let text = utf8_text(bytes)?;
    count_items(text.as_bytes(), Bounds::default(), Region::Values)?;
    Ok(text)
}

fn utf8_text(bytes: &[u8]) -> Result<&str, A2AError> {
    let text = simdutf8::compat::from_utf8(bytes).map_err(|cause| {
        A2AError::new(ErrorKind::Parse, format!("the JSON is not UTF-8: {cause}"))
    })?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Refuses JSON that is out of bounds.
pub fn check_bounds(text: &str, bounds: Bounds) -> Result<(), A2AError> {
    if has_more_marks(text.as_bytes(), bounds.depth) {
        count_items(text.as_bytes(), bounds, Region::Model)?;
    }
    Ok(())
}

/// Whether there are more than `limit` of the bytes that can begin a level or a value.
fn has_more_marks(bytes: &[u8], limit: usize) -> bool {
    let is_mark = |byte| (byte == b'{') | (byte == b'[') | (byte == b',');
    let mut marks = 0;
    bytes.chunks(COUNTED_AT_ONCE).any(|chunk| {
        marks += count_in(chunk, is_mark);
        marks > limit
    })
}

/// How the content of an array or an object is held once it is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Region {
    /// As the model's structs, on the way from the root to a list of parts.
    Model,
    /// A list of parts, or one of its parts.
    Parts,
    /// As text: a data part's content.
    Data,
    /// As JSON values, for all that is known.
    Values,
}

impl Region {
    /// The region of an array or object in this one. An array's items have the empty key.
    fn inner(self, key: &[u8]) -> Self {
        match (self, key) {
            (Self::Data, _) | (Self::Parts, b"\"data\"") => Self::Data,
            (region, b"") => region,
            (Self::Model, b"\"parts\"") => Self::Parts,
            (
                Self::Model,
                b"\"params\""
                | b"\"result\""
                | b"\"message\""
                | b"\"task\""
                | b"\"tasks\""
                | b"\"history\""
                | b"\"status\""
                | b"\"artifact\""
                | b"\"artifacts\""
                | b"\"statusUpdate\""
                | b"\"status_update\""
                | b"\"artifactUpdate\""
                | b"\"artifact_update\"",
            ) => Self::Model,
            _ => Self::Values,
        }
    }
}

/// Counts the items that reading would allocate, and stops at the first bound that is passed.
fn count_items(mut rest: &[u8], bounds: Bounds, mut region: Region) -> Result<(), A2AError> {
    let (mut depth, mut items) = (0_usize, 0_usize);
    // The depths at which the region has changed, each with the region before it. At most three.
    let mut outer_regions = Vec::new();
    // Before a bracket, the last string since a comma or another bracket is the key.
    let mut key: &[u8] = &[];
    while let Some((byte, after)) = rest.split_first() {
        let start = std::mem::replace(&mut rest, after);
        let cost = match byte {
            b'"' => {
                rest = after_string(rest);
                key = &start[..start.len() - rest.len()];
                continue;
            }
            b'{' | b'[' => {
                let inner = region.inner(std::mem::take(&mut key));
                if inner != region {
                    outer_regions.push((depth, region));
                    region = inner;
                }
                depth += 1;
                if *byte == b'{' { ITEMS_PER_OBJECT } else { 2 }
            }
            b'}' | b']' => {
                depth = depth.saturating_sub(1);
                if let Some((_, outer)) = outer_regions.pop_if(|(since, _)| *since == depth) {
                    region = outer;
                }
                continue;
            }
            b',' => {
                key = &[];
                1
            }
            b':' if region == Region::Values => 1,
            _ => continue,
        };
        if region != Region::Data {
            items += cost;
        }
        if depth > bounds.depth {
            return Err(bounds.too_deep());
        }
        if items > bounds.memory / BYTES_PER_ITEM {
            return Err(bounds.too_many_values());
        }
    }
    Ok(())
}
