//! A JSON-RPC request as a server reads it.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{NO_ID, method_name};
use crate::lenient::Chars;
use crate::protocol::Version;
use crate::{A2AError, ErrorKind, Operation, Request, json, v0_3};

/// Every event of a stream repeats the id, so its length is bounded.
const MAX_ID_BYTES: usize = 1024;

/// A request whose id is known, and whose method and parameters may yet be refused.
#[derive(Debug, Default)]
pub struct Call<'a> {
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method_text: Option<&'a RawValue>,
    method: Option<Method>,
    params: Option<Params<'a>>,
}

// Large only where serde_json keeps the order of keys. A box would cost each call an allocation.
#[allow(clippy::large_enum_variant)]
#[derive(Debug)]
enum Params<'a> {
    Read(Request),
    /// They came before the method, or do not fit it.
    Unread(Option<&'a RawValue>),
}

fn invalid_request(problem: impl Into<String>) -> A2AError {
    A2AError::new(ErrorKind::InvalidRequest, problem)
}

impl<'a> Call<'a> {
    /// Reads the envelope from text that [`json::checked_text`] has passed.
    pub fn read(text: &'a str) -> Result<Self, A2AError> {
        let refusal = |error: json::ReadError| match error.is_syntax() {
            true => A2AError::new(ErrorKind::Parse, format!("the body is not JSON: {error}")),
            false => invalid_request(error.to_string()),
        };
        if !text.trim_start().starts_with('{') {
            json::read::<&RawValue>(text).map_err(refusal)?;
            return Err(invalid_request(
                "the body must be one JSON-RPC object; batches are not served",
            ));
        }
        // The reply to wrong parameters needs the id, which may come after them.
        let call = json::read_once(text, Envelope { reads_params: true })
            .or_else(|_| json::read_with(text, Envelope { reads_params: false }))
            .map_err(refusal)?;
        if call.id().starts_with(['{', '[', 't', 'f']) || call.id().len() > MAX_ID_BYTES {
            return Err(invalid_request(format!(
                "id must be a number or a string, within the limit of {MAX_ID_BYTES} bytes"
            )));
        }
        Ok(call)
    }

    /// The id as the caller wrote it, so that the reply keeps its value and type.
    pub fn id(&self) -> &'a str {
        self.id.map_or(NO_ID, RawValue::get)
    }

    /// The operation that the method names in either version, whatever the parameters are.
    pub fn operation(&self) -> Option<Operation> {
        self.method.map(|method| method.operation)
    }

    /// The operation with its parameters, if this version has the method.
    pub fn request(self, version: Version) -> Result<Request, A2AError> {
        if self.jsonrpc.is_none_or(|version| version.get() != "\"2.0\"") {
            return Err(invalid_request("jsonrpc must be \"2.0\""));
        }
        let Some(method) = self.method.filter(|method| method.version == version) else {
            return Err(self.wrong_method(version));
        };
        match self.params.unwrap_or(Params::Unread(None)) {
            Params::Read(request) => Ok(request),
            Params::Unread(params) => json::read_with(params.map_or("{}", RawValue::get), method)
                .map_err(json::ReadError::into_invalid_param),
        }
    }

    fn method_name(&self) -> Option<Chars<'a>> {
        json::read(self.method_text?.get()).ok()
    }

    fn wrong_method(&self, version: Version) -> A2AError {
        match self.method_name().as_deref() {
            None => invalid_request("method must be a string"),
            Some(name) if self.method.is_some() && version == Version::V0_3 => A2AError::new(
                ErrorKind::VersionNotSupported,
                format!("{name} is a method of A2A 1.0; send the header A2A-Version: 1.0"),
            ),
            Some(name) => A2AError::new(
                ErrorKind::MethodNotFound,
                format!("A2A {} has no method \"{name:.100}\"", version.as_str()),
            ),
        }
    }
}

/// No name is in both versions, so a name alone tells the shape of its parameters.
#[derive(Clone, Copy, Debug)]
struct Method {
    operation: Operation,
    version: Version,
}

impl Method {
    fn named(name: &str) -> Option<Self> {
        [Version::V1_0, Version::V0_3].into_iter().find_map(|version| {
            let found = Operation::ALL.iter().find(|it| method_name(**it, version) == Some(name));
            found.map(|&operation| Self { operation, version })
        })
    }
}

impl<'de> DeserializeSeed<'de> for Method {
    type Value = Request;

    fn deserialize<D: Deserializer<'de>>(self, params: D) -> Result<Request, D::Error> {
        match self.version {
            Version::V1_0 => self.operation.deserialize(params),
            Version::V0_3 => v0_3::read_params(self.operation, params),
        }
    }
}

#[derive(Clone, Copy)]
struct Envelope {
    /// Whether to read the parameters where they stand, which spares a pass over them.
    reads_params: bool,
}

impl<'de> DeserializeSeed<'de> for Envelope {
    type Value = Call<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Call<'de>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Envelope {
    type Value = Call<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON-RPC request")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Call<'de>, A::Error> {
        let mut call = Call::default();
        while let Some(key) = map.next_key::<Chars<'de>>()? {
            match &*key {
                "jsonrpc" if call.jsonrpc.is_none() => call.jsonrpc = Some(map.next_value()?),
                "id" if call.id.is_none() => call.id = Some(map.next_value()?),
                "method" if call.method_text.is_none() => {
                    call.method_text = Some(map.next_value()?);
                    call.method = call.method_name().and_then(|name| Method::named(&name));
                }
                "params" if call.params.is_none() => {
                    call.params = Some(match call.method.filter(|_| self.reads_params) {
                        Some(method) => Params::Read(map.next_value_seed(method)?),
                        None => Params::Unread(map.next_value()?),
                    });
                }
                key @ ("jsonrpc" | "id" | "method" | "params") => {
                    return Err(de::Error::custom(format_args!("duplicate field `{key}`")));
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(call)
    }
}
