//! JSON to and from a peer: bounds on the cost of reading it, and errors that name the field.

mod bounds;
mod tokens;

use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeSeed;
use serde::{Deserialize, Serialize};
use serde_json::de::StrRead;

pub(crate) use self::bounds::checked_document;
pub use self::bounds::{Bounds, check_bounds, checked_text};
pub(crate) use self::tokens::Tokens;
use crate::free_form::FreeForm;
use crate::{A2AError, ErrorKind};

/// Whether reading `text` as `value` has dropped a key, because an object had it twice.
#[cfg(feature = "signing")]
pub(crate) fn repeats_a_key(text: &str, value: &serde_json::Value) -> bool {
    let count_keys = |text| Tokens(text).filter(|token| *token == ":").count();
    count_keys(text) != count_keys(&value.to_string())
}

/// Reads a value from text that [`check_bounds`] has passed.
pub fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ReadError> {
    read_with(text, PhantomData)
}

/// [`read`], for a value whose shape is known only at run time.
pub(crate) fn read_with<'a, S: DeserializeSeed<'a> + Copy>(
    text: &'a str,
    shape: S,
) -> Result<S::Value, ReadError> {
    read_once(text, shape).map_err(|cause| {
        // Tracking the path is slow, so only a failure pays for it.
        let (mut parser, mut track) = (parser(text), serde_path_to_error::Track::new());
        _ = shape.deserialize(serde_path_to_error::Deserializer::new(&mut parser, &mut track));
        ReadError { path: Some(track.path().to_string()).filter(|path| path != "."), cause }
    })
}

/// [`read_with`], with no search for the place of an error.
pub(crate) fn read_once<'a, S: DeserializeSeed<'a>>(
    text: &'a str,
    shape: S,
) -> serde_json::Result<S::Value> {
    let mut parser = parser(text);
    let read = shape.deserialize(&mut parser);
    if read.is_ok() {
        parser.end()?;
    }
    read
}

fn parser(text: &str) -> serde_json::Deserializer<StrRead<'_>> {
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    parser
}

/// Reads any JSON from outside. `Value`'s own reader has a key by which nesting can escape its limit.
pub fn value(json: impl AsRef<[u8]>) -> serde_json::Result<serde_json::Value> {
    serde_json::from_slice(json.as_ref()).map(|FreeForm(value)| value)
}

/// Appends a value of the model as JSON.
pub fn write(buffer: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(Roomy(buffer), value).expect("the model's maps have string keys");
}

/// Leaves room after a long string, or its closing quote would have the buffer copied to twice its size.
struct Roomy<'a>(&'a mut Vec<u8>);

impl std::io::Write for Roomy<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        if bytes.len() > self.0.capacity() - self.0.len() {
            self.0.reserve(bytes.len() + bytes.len() / 8);
        }
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// JSON that is broken, or has the wrong shape at some path.
#[derive(Debug)]
pub struct ReadError {
    path: Option<String>,
    cause: serde_json::Error,
}

impl ReadError {
    /// Whether the text is not JSON at all.
    pub fn is_syntax(&self) -> bool {
        !self.cause.is_data()
    }

    /// Of two attempts to read one text, the error of the one that got further.
    pub(crate) fn or_later(self, other: Self) -> Self {
        let position = |error: &Self| (error.cause.line(), error.cause.column());
        let depth = |error: &Self| error.path.as_deref().map_or(0, |it| it.split('.').count());
        if (depth(&other), position(&other)) > (depth(&self), position(&self)) {
            other
        } else {
            self
        }
    }

    /// The error for a request's parameters.
    pub fn into_invalid_param(self) -> A2AError {
        if self.is_syntax() {
            return A2AError::new(ErrorKind::Parse, format!("the body is not JSON: {self}"));
        }
        let field = shortened(self.path.as_deref().unwrap_or("params"));
        A2AError::invalid_param(field, self.problem())
    }

    /// What is wrong. A position is left out for a wrong shape, as the text may be an excerpt.
    fn problem(&self) -> String {
        let text = self.cause.to_string();
        let without_position = text.rsplit_once(" at line ").filter(|_| !self.is_syntax());
        shortened(without_position.map_or(&text, |(problem, _)| problem))
    }
}

/// Errors quote the input, which may be megabytes long.
fn shortened(text: &str) -> String {
    format!("{text:.300}")
}

impl fmt::Display for ReadError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path.as_deref().filter(|_| !self.is_syntax()) {
            write!(formatter, "{}: ", shortened(path))?;
        }
        formatter.write_str(&self.problem())
    }
}

impl std::error::Error for ReadError {}
