//! The content of a data part, kept as JSON text.

use std::cell::RefCell;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use serde::de::{self, IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::free_form::FreeForm;
use crate::json::{self, Tokens};
use crate::lenient::Chars;
use crate::{A2AError, ErrorKind, Measure, Size};

/// Parsing takes stack for each level, so this holds whatever limit a server or a client has set.
const MAX_DEPTH: usize = 512;
/// `serde_json::to_value` parses a `RawValue` with its usual limit of 128 levels.
const MAX_RAW_DEPTH: usize = 100;
/// The name under which serde_json hands over a value's text. Should that ever change, data is
/// still read, by way of a `Value`. A `RawValue` cannot hold an object with this key.
const RAW_VALUE_KEY: &str = "$serde_json::private::RawValue";

/// Any JSON value, kept as compact text. It takes about its own size in memory, and keeps the order
/// of its keys and the digits of its numbers. Clones share the text.
///
/// Two values that differ only in the order of their keys are equal.
///
/// ```
/// use a2akit_core::Data;
///
/// let data = Data::from_json(r#"{"price": 1.10, "id": 12345678901234567890123}"#)?;
/// assert_eq!(data.json(), r#"{"price":1.10,"id":12345678901234567890123}"#);
/// assert_eq!(data.value()["price"], 1.1);
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
pub struct Data {
    text: Arc<Compact>,
    /// Not shared with clones, so that a reader does not make a store's copy larger.
    parsed: OnceLock<Box<Value>>,
}

struct Compact {
    json: Json,
    depth: usize,
}

enum Json {
    /// Serialized with one copy.
    Raw(Box<RawValue>),
    /// What a `RawValue` refuses, or cannot turn into a `Value`. It is serialized token by token.
    Awkward(Box<str>),
}

impl Data {
    /// Writes a value as JSON. It fails only for a value that JSON cannot hold.
    pub fn new(value: &(impl Serialize + ?Sized)) -> Result<Self, A2AError> {
        serde_json::to_string(value).and_then(|json| Self::from_valid(&json)).map_err(|cause| {
            A2AError::new(ErrorKind::Internal, "the value cannot be written as JSON")
                .with_source(cause)
        })
    }

    /// Takes JSON text.
    pub fn from_json(json: impl AsRef<str>) -> Result<Self, A2AError> {
        let json = json.as_ref();
        serde_json::from_str(json).and_then(|IgnoredAny| Self::from_valid(json)).map_err(|cause| {
            A2AError::new(ErrorKind::Parse, format!("the data is not JSON: {cause}"))
        })
    }

    /// The JSON text, on one line.
    pub fn json(&self) -> &str {
        match &self.text.json {
            Json::Raw(json) => json.get(),
            Json::Awkward(json) => json,
        }
    }

    /// Reads the data as a `T`. The `InvalidParams` error names the field that does not fit.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, A2AError> {
        json::read(self.json()).map_err(|problem| A2AError::invalid_param("data", problem))
    }

    /// The data as a tree, which is built on first use and can take 40 times the size of the text.
    /// For large data, prefer [`parse`](Self::parse).
    pub fn value(&self) -> &Value {
        self.parsed.get_or_init(|| Box::new(self.to_value()))
    }

    fn to_value(&self) -> Value {
        // Whatever could make this fail was refused by `from_valid`.
        json::read_once(self.json(), PhantomData).map_or(Value::Null, |FreeForm(value)| value)
    }

    pub(crate) fn is_object(&self) -> bool {
        self.json().starts_with('{')
    }

    /// Takes text whose syntax has been checked. It removes white space and needless escapes, and
    /// refuses what a `Value` could not hold.
    fn from_valid(json: &str) -> serde_json::Result<Self> {
        let mut compact = String::with_capacity(json.len());
        let (mut level, mut depth) = (0, 0);
        for token in Tokens(json) {
            match token.as_bytes() {
                [b'{' | b'['] => level += 1,
                [b'}' | b']'] => level -= 1,
                [b'"', ..] if token.contains('\\') => {
                    compact += &serde_json::to_string(&serde_json::from_str::<String>(token)?)?;
                    continue;
                }
                [b'-' | b'0'..=b'9', ..] if token.len() > 300 || token.contains(['e', 'E']) => {
                    serde_json::from_str::<f64>(token)?;
                }
                _ => {}
            }
            depth = depth.max(level);
            compact += token;
        }
        if depth > MAX_DEPTH {
            return Err(de::Error::custom(format_args!("nests deeper than {MAX_DEPTH} levels")));
        }
        Self::from_compact(compact, depth)
    }

    fn from_compact(json: String, depth: usize) -> serde_json::Result<Self> {
        let json = if depth > MAX_RAW_DEPTH || json.contains(RAW_VALUE_KEY) {
            Json::Awkward(json.into())
        } else {
            Json::Raw(RawValue::from_string(json)?)
        };
        Ok(Self { text: Arc::new(Compact { json, depth }), parsed: OnceLock::new() })
    }

    /// A hash that does not depend on the order of keys.
    fn digest(&self) -> u64 {
        let mut tokens = Tokens(self.json());
        let first = tokens.next().unwrap_or_default();
        digest(first, &mut tokens)
    }
}

/// Hashes the value that begins with `first`, and takes the rest of it from `tokens`.
fn digest(first: &str, tokens: &mut Tokens<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    first.hash(&mut hasher);
    if first == "[" {
        while let Some(item) = tokens.next_member() {
            hasher.write_u64(digest(item, tokens));
        }
    } else if first == "{" {
        let mut sum = 0_u64;
        while let Some(key) = tokens.next_member() {
            let mut entry = DefaultHasher::new();
            (key, digest(tokens.value_after_key(), tokens)).hash(&mut entry);
            sum = sum.wrapping_add(entry.finish());
        }
        hasher.write_u64(sum);
    }
    hasher.finish()
}

impl Clone for Data {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), parsed: OnceLock::new() }
    }
}

impl From<Value> for Data {
    fn from(value: Value) -> Self {
        Self::from_compact(value.to_string(), value.size().depth).expect("a Value is JSON")
    }
}

impl FromStr for Data {
    type Err = A2AError;

    fn from_str(json: &str) -> Result<Self, A2AError> {
        Self::from_json(json)
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        self.json() == other.json()
            || (self.json().len() == other.json().len()
                && self.digest() == other.digest()
                && self.to_value() == other.to_value())
    }
}

impl Eq for Data {}

impl Hash for Data {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.digest());
    }
}

impl Measure for Data {
    fn size(&self) -> Size {
        Size { bytes: self.json().len() + 1, items: 1, depth: self.text.depth }
    }
}

impl fmt::Display for Data {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.json())
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.json())
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.text.json {
            Json::Raw(json) => json.serialize(serializer),
            Json::Awkward(json) => {
                let mut tokens = Tokens(json);
                let first = tokens.next().unwrap_or_default();
                ByToken { first, tokens: &RefCell::new(tokens) }.serialize(serializer)
            }
        }
    }
}

/// Serializes the value that begins with `first`, and takes the rest of it from `tokens`.
struct ByToken<'a> {
    first: &'a str,
    tokens: &'a RefCell<Tokens<'a>>,
}

impl Serialize for ByToken<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tokens = self.tokens;
        let members = std::iter::from_fn(|| tokens.borrow_mut().next_member());
        let at = |first| ByToken { first, tokens };
        match self.first {
            "[" => serializer.collect_seq(members.map(at)),
            "{" => serializer.collect_map(
                members.map(|key| (at(key), at(tokens.borrow_mut().value_after_key()))),
            ),
            text if text.starts_with('"') => {
                json::read::<String>(text).map_err(ser::Error::custom)?.serialize(serializer)
            }
            other => {
                json::read::<&RawValue>(other).map_err(ser::Error::custom)?.serialize(serializer)
            }
        }
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(RAW_VALUE_KEY, TextOrValue)
    }
}

/// Takes the text from serde_json, and a value from any other deserializer. Reading a `RawValue`
/// would refuse the latter, and with it a message inside a user's tagged enum.
struct TextOrValue;

impl<'de> Visitor<'de> for TextOrValue {
    type Value = Data;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Data, A::Error> {
        let entry = map.next_entry::<IgnoredAny, Chars<'de>>()?;
        let (_, text) = entry.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        Data::from_valid(&text).map_err(de::Error::custom)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, content: D) -> Result<Data, D::Error> {
        FreeForm::<Value>::deserialize(content).map(|FreeForm(value)| value.into())
    }
}
