use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;

use crate::{A2AError, Data, Metadata, Text};

/// One piece of a message or an artifact: text, a file, or data.
///
/// ```
/// use a2akit_core::Part;
///
/// let chart = Part::raw(vec![0x89, b'P', b'N', b'G']).filename("chart.png").media_type("image/png");
/// assert_eq!(chart.as_raw().map(|bytes| bytes.len()), Some(4));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    /// What the part holds.
    pub content: PartContent,
    /// The file's name.
    pub filename: Option<String>,
    /// The content's media type.
    pub media_type: Option<String>,
    /// Free-form data about the part.
    pub metadata: Metadata,
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PartContent {
    /// Text.
    Text(Text),
    /// A file's bytes. Only the wire has base64.
    Raw(Bytes),
    /// Where a file can be fetched.
    Url(String),
    /// Any JSON value.
    Data(Data),
}

impl Part {
    /// A text part.
    pub fn text(text: impl Into<Text>) -> Self {
        PartContent::Text(text.into()).into()
    }

    /// A file, by its bytes.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        PartContent::Raw(bytes.into()).into()
    }

    /// A file, by its URL.
    pub fn url(url: impl Into<String>) -> Self {
        PartContent::Url(url.into()).into()
    }

    /// A data part. It fails only for a value that JSON cannot hold.
    pub fn data(value: &(impl Serialize + ?Sized)) -> Result<Self, A2AError> {
        Data::new(value).map(Self::from)
    }

    /// Sets the file's name.
    pub fn filename(mut self, filename: impl Into<String>) -> Self {
        self.filename = Some(filename.into());
        self
    }

    /// Sets the media type.
    pub fn media_type(mut self, media_type: impl Into<String>) -> Self {
        self.media_type = Some(media_type.into());
        self
    }

    /// Sets one key of the metadata.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        if let PartContent::Text(text) = &self.content { Some(text) } else { None }
    }

    /// The bytes, if this part holds a file.
    pub fn as_raw(&self) -> Option<&Bytes> {
        if let PartContent::Raw(bytes) = &self.content { Some(bytes) } else { None }
    }

    /// The URL, if this part points to a file.
    pub fn as_url(&self) -> Option<&str> {
        if let PartContent::Url(url) = &self.content { Some(url) } else { None }
    }

    /// The data, if this is a data part.
    pub fn as_json(&self) -> Option<&Data> {
        if let PartContent::Data(data) = &self.content { Some(data) } else { None }
    }

    /// The data as a tree, if this is a data part. See [`Data::value`] for what that costs.
    pub fn as_data(&self) -> Option<&Value> {
        self.as_json().map(Data::value)
    }
}

impl From<PartContent> for Part {
    fn from(content: PartContent) -> Self {
        Self { content, filename: None, media_type: None, metadata: Metadata::new() }
    }
}

impl From<Data> for Part {
    fn from(data: Data) -> Self {
        PartContent::Data(data).into()
    }
}

impl From<Value> for Part {
    fn from(value: Value) -> Self {
        Data::from(value).into()
    }
}

/// Anything that can be the content of a message or an artifact: text, data, a part, or several parts.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the content of a message or an artifact",
    label = "expected text, a `Part`, a list of parts or JSON",
    note = "for a value that implements `Serialize`, pass `Part::data(&value)?`",
    note = "for a file's bytes, pass `Part::raw(bytes)`"
)]
pub trait IntoParts {
    /// The parts, in order.
    fn into_parts(self) -> Vec<Part>;
}

impl IntoParts for Part {
    fn into_parts(self) -> Vec<Part> {
        vec![self]
    }
}

impl IntoParts for &str {
    fn into_parts(self) -> Vec<Part> {
        vec![Part::text(self)]
    }
}

impl IntoParts for String {
    fn into_parts(self) -> Vec<Part> {
        vec![Part::text(self)]
    }
}

impl IntoParts for &String {
    fn into_parts(self) -> Vec<Part> {
        vec![Part::text(self)]
    }
}

impl IntoParts for std::borrow::Cow<'_, str> {
    fn into_parts(self) -> Vec<Part> {
        vec![Part::text(self)]
    }
}

impl IntoParts for Value {
    fn into_parts(self) -> Vec<Part> {
        vec![self.into()]
    }
}

impl IntoParts for Data {
    fn into_parts(self) -> Vec<Part> {
        vec![self.into()]
    }
}

impl IntoParts for Vec<Part> {
    fn into_parts(self) -> Vec<Part> {
        self
    }
}

impl IntoParts for &[Part] {
    fn into_parts(self) -> Vec<Part> {
        self.to_vec()
    }
}

impl<const N: usize> IntoParts for [Part; N] {
    fn into_parts(self) -> Vec<Part> {
        self.into()
    }
}
