//! A user's parts as the text and the files that providers send.

use std::borrow::Cow;

use a2akit_core::{A2AError, ErrorKind, Part, PartContent};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::clip;

const NAME_BYTES: usize = 200;

/// One piece of a user's message.
pub(super) enum Content<'a> {
    Text(Cow<'a, str>),
    /// An image that the model's server fetches.
    ImageUrl(&'a str),
    File(File<'a>),
}

pub(super) struct File<'a> {
    pub(super) kind: FileKind,
    pub(super) media_type: String,
    pub(super) name: Option<&'a str>,
    pub(super) base64: Cow<'a, str>,
}

impl File<'_> {
    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }

    /// The error of a provider that cannot send this kind of file.
    pub(super) fn unsupported(&self) -> A2AError {
        unsupported(&self.media_type)
    }
}

/// The files that some model takes in a form other than text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Image,
    Pdf,
    Audio,
    Video,
}

impl FileKind {
    fn of(media_type: &str) -> Option<Self> {
        match media_type.split_once('/')? {
            // No server takes SVG as an image, and a model can read it as text.
            ("image", subtype) if !subtype.starts_with("svg") => Some(Self::Image),
            ("application", "pdf") => Some(Self::Pdf),
            ("audio", _) => Some(Self::Audio),
            ("video", _) => Some(Self::Video),
            _ => None,
        }
    }
}

/// The content of a message. A part that has a name is preceded by it, so that the model can name it.
pub(super) fn of_parts(parts: &[Part], fetches_urls: bool) -> Result<Vec<Content<'_>>, A2AError> {
    let mut contents = Vec::with_capacity(parts.len());
    for part in parts {
        if let Some(name) = &part.filename {
            contents.push(Content::Text(format!("[file {:?}]", clip(name, NAME_BYTES)).into()));
        }
        contents.push(of_part(part, fetches_urls)?);
    }
    Ok(contents)
}

/// The content as one text, if it has nothing else. Servers for text models may take no list.
pub(super) fn as_one_text(contents: &[Content<'_>]) -> Option<String> {
    let texts = contents.iter().map(|content| match content {
        Content::Text(text) => Some(&**text),
        _ => None,
    });
    Some(texts.collect::<Option<Vec<_>>>()?.join("\n"))
}

fn of_part(part: &Part, fetches_urls: bool) -> Result<Content<'_>, A2AError> {
    let media_type = media_type_of(part);
    let name = part.filename.as_deref();
    Ok(match (&part.content, FileKind::of(&media_type)) {
        (PartContent::Text(text), _) => Content::Text(Cow::Borrowed(text)),
        (PartContent::Data(data), _) => Content::Text(data.json().into()),
        (PartContent::Url(url), kind) => match (kind, split_data_url(url)) {
            (Some(kind), Some((_, base64))) => {
                Content::File(File { kind, media_type, name, base64: base64.into() })
            }
            (Some(FileKind::Image), None) if fetches_urls && url.starts_with("http") => {
                Content::ImageUrl(url)
            }
            _ => Content::Text(format!("[file at {url}]").into()),
        },
        (PartContent::Raw(bytes), Some(kind)) => {
            let base64 = BASE64_STANDARD.encode(bytes).into();
            Content::File(File { kind, media_type, name, base64 })
        }
        (PartContent::Raw(bytes), None) => {
            let text = str::from_utf8(bytes).map_err(|_| unsupported(&media_type))?;
            Content::Text(text.trim_start_matches('\u{feff}').into())
        }
    })
}

/// The media type and the content of a `data:` URL in base64.
fn split_data_url(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}

/// In lower case, and without parameters.
fn media_type_of(part: &Part) -> String {
    let in_url = part.as_url().and_then(split_data_url).map(|(media_type, _)| media_type);
    let declared = in_url.or(part.media_type.as_deref()).unwrap_or("application/octet-stream");
    declared.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn unsupported(media_type: &str) -> A2AError {
    let problem = format!("the model cannot read a file of type {media_type:.100}");
    A2AError::new(ErrorKind::ContentTypeNotSupported, problem)
}

/// Whether some models can read this part and others cannot, as with an image.
pub(crate) fn is_media(part: &Part) -> bool {
    let is_inline = part.as_raw().is_some() || part.as_url().and_then(split_data_url).is_some();
    is_inline && FileKind::of(&media_type_of(part)).is_some()
}

/// Whether no model can read this part.
pub(crate) fn is_unreadable(part: &Part) -> bool {
    !is_media(part) && part.as_raw().is_some_and(|bytes| str::from_utf8(bytes).is_err())
}

/// A text that stands for a file, with a `remark` on why its content is not there.
pub(crate) fn placeholder(part: &Part, remark: &str) -> Part {
    let name = clip(part.filename.as_deref().unwrap_or_default(), NAME_BYTES);
    Part::text(format!("[file {name:?} of type {:.100}, {remark}]", media_type_of(part)))
}
