//! A part's JSON form, in which the content's key stands beside the other fields.

use std::fmt;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurposeConfig};
use bytes::Bytes;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use crate::free_form::FreeForm;
use crate::lenient::{Chars, NonEmpty};
use crate::{Part, PartContent};

/// A file's bytes as JSON has them. Either alphabet is read, with or without padding.
pub(crate) struct Base64<B>(pub(crate) B);

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn base64_engine(url_safe: bool) -> impl Engine {
    use base64::engine::Simd;
    if url_safe { Simd::url_safe(ANY_PADDING) } else { Simd::standard(ANY_PADDING) }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn base64_engine(url_safe: bool) -> impl Engine {
    use base64::alphabet::{STANDARD, URL_SAFE};
    base64::engine::GeneralPurpose::new(if url_safe { &URL_SAFE } else { &STANDARD }, ANY_PADDING)
}

const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);

impl Serialize for Base64<&Bytes> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Encoded whole, as only then does the writer know how much room to make.
        serializer.serialize_str(&base64_engine(false).encode(self.0))
    }
}

impl<'de> Deserialize<'de> for Base64<Bytes> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Chars::deserialize(deserializer)?;
        let url_safe = memchr::memchr2(b'-', b'_', text.as_bytes()).is_some();
        match base64_engine(url_safe).decode(&*text) {
            Ok(bytes) => Ok(Self(bytes.into())),
            Err(cause) => Err(de::Error::custom(format_args!("not base64: {cause}"))),
        }
    }
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let extras =
            [self.filename.is_some(), self.media_type.is_some(), !self.metadata.is_empty()];
        let count = 1 + extras.into_iter().filter(|is_set| *is_set).count();
        let mut fields = serializer.serialize_struct("Part", count)?;
        match &self.content {
            PartContent::Text(text) => fields.serialize_field("text", text)?,
            PartContent::Raw(bytes) => fields.serialize_field("raw", &Base64(bytes))?,
            PartContent::Url(url) => fields.serialize_field("url", url)?,
            PartContent::Data(value) => fields.serialize_field("data", value)?,
        }
        if let Some(filename) = &self.filename {
            fields.serialize_field("filename", filename)?;
        }
        if let Some(media_type) = &self.media_type {
            fields.serialize_field("mediaType", media_type)?;
        }
        if !self.metadata.is_empty() {
            fields.serialize_field("metadata", &self.metadata)?;
        }
        fields.end()
    }
}

impl<'de> Deserialize<'de> for Part {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(PartFields)
    }
}

struct PartFields;

impl<'de> Visitor<'de> for PartFields {
    type Value = Part;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object (Part)")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Part, A::Error> {
        let wrong = || de::Error::custom("needs exactly one of text, raw, url and data");
        let optional = |text: Option<NonEmpty<String>>| text.and_then(NonEmpty::into_field);
        let mut part = Part::url(String::new());
        let mut contents = 0;
        // A null is the content only where the part has no other.
        let mut null_data = false;
        while let Some(key) = map.next_key::<Chars<'de>>()? {
            let mut content = None;
            match &*key {
                "text" => content = map.next_value::<Option<_>>()?.map(PartContent::Text),
                "url" => content = map.next_value::<Option<_>>()?.map(PartContent::Url),
                "raw" => {
                    let raw: Option<Base64<Bytes>> = map.next_value()?;
                    content = raw.map(|raw| PartContent::Raw(raw.0));
                }
                "data" => {
                    content = map.next_value::<Option<_>>()?.map(PartContent::Data);
                    null_data = content.is_none();
                }
                "filename" => part.filename = optional(map.next_value()?),
                "mediaType" | "media_type" => part.media_type = optional(map.next_value()?),
                "metadata" => {
                    part.metadata =
                        map.next_value::<Option<_>>()?.map(|FreeForm(it)| it).unwrap_or_default()
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
            if let Some(content) = content {
                part.content = content;
                contents += 1;
            }
        }
        match contents {
            1 => Ok(part),
            0 if null_data => Ok(Part { content: PartContent::Data(Value::Null.into()), ..part }),
            _ => Err(wrong()),
        }
    }
}
