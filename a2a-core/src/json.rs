//! Reading JSON from a peer: a limit on its nesting, and errors that name the field.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{A2AError, ErrorKind};

/// The default limit on nested arrays and objects.
pub const MAX_DEPTH: usize = 128;

/// The bytes as text, without a byte order mark, if they are UTF-8 and nest no deeper than allowed.
pub fn checked_text(bytes: &[u8], max_depth: usize) -> Result<&str, A2AError> {
    let text = std::str::from_utf8(bytes).map_err(|cause| {
        A2AError::new(ErrorKind::Parse, format!("the JSON is not UTF-8: {cause}"))
    })?;
    check_depth(text, max_depth)?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Refuses JSON that nests deeper than allowed, before a parser could recurse into it.
pub fn check_depth(text: &str, max_depth: usize) -> Result<(), A2AError> {
    let bytes = text.as_bytes();
    if memchr::memchr2_iter(b'{', b'[', bytes).nth(max_depth).is_none() {
        return Ok(());
    }
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for &byte in bytes {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = in_string,
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => depth += 1,
            b'}' | b']' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > max_depth {
            let message = format!("the JSON nests deeper than the limit of {max_depth} levels");
            return Err(A2AError::new(ErrorKind::LimitExceeded, message));
        }
    }
    Ok(())
}

/// Reads a value from text that [`check_depth`] has passed.
pub fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ReadError> {
    let parser = || {
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.disable_recursion_limit();
        parser
    };
    let mut first = parser();
    let read = T::deserialize(&mut first).and_then(|value| first.end().map(|()| value));
    read.map_err(|cause| {
        // Tracking the path is slow, so only a failure pays for it.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut parser());
        let path = tracked.err().map(|error| error.path().to_string()).filter(|path| path != ".");
        ReadError { path, cause }
    })
}

/// Appends a value of the model as JSON.
pub fn write(buffer: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(buffer, value).expect("the model's maps have string keys");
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

    /// The error for a request's parameters.
    pub fn into_invalid_param(self) -> A2AError {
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
