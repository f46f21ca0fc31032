//! JSON-RPC 2.0 framing, for both ends of a call.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::lenient::Chars;
use crate::{A2AError, ErrorKind, json};

const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
const BAD_REQUEST: &str = "type.googleapis.com/google.rpc.BadRequest";

/// Every event of a stream repeats the id, so its length is bounded.
const MAX_ID_BYTES: usize = 1024;

/// The id of a reply to a request whose own id cannot be read.
pub const NO_ID: &str = "null";

/// A request whose parameters have not been read yet.
#[derive(Deserialize)]
pub struct Call<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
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
        let call: Self = json::read(text).map_err(refusal)?;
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

    /// Finds what the method's name stands for.
    pub fn method<T>(&self, find: impl FnOnce(&str) -> Option<T>) -> Result<T, A2AError> {
        if self.jsonrpc.is_none_or(|version| version.get() != "\"2.0\"") {
            return Err(invalid_request("jsonrpc must be \"2.0\""));
        }
        let name = self.method.and_then(|method| json::read::<Chars<'_>>(method.get()).ok());
        let name = name.ok_or_else(|| invalid_request("method must be a string"))?;
        find(&name).ok_or_else(|| {
            A2AError::new(
                ErrorKind::MethodNotFound,
                format!("there is no method \"{:.100}\"", &*name),
            )
        })
    }

    /// The parameters as JSON.
    pub fn params(&self) -> &'a str {
        self.params.map_or("{}", RawValue::get)
    }
}

/// Appends a request.
pub fn write_call(buffer: &mut Vec<u8>, id: u64, method: &str, params: &impl Serialize) {
    #[derive(Serialize)]
    struct Outgoing<'a, P> {
        jsonrpc: &'a str,
        id: u64,
        method: &'a str,
        params: P,
    }
    json::write(buffer, &Outgoing { jsonrpc: "2.0", id, method, params });
}

fn write_reply(buffer: &mut Vec<u8>, id: &str, key: &str, write_value: impl FnOnce(&mut Vec<u8>)) {
    for piece in [r#"{"jsonrpc":"2.0","id":"#, id, key] {
        buffer.extend_from_slice(piece.as_bytes());
    }
    write_value(buffer);
    buffer.push(b'}');
}

/// Appends a reply, whose result `write_result` appends.
pub fn write_result(buffer: &mut Vec<u8>, id: &str, write_result: impl FnOnce(&mut Vec<u8>)) {
    write_reply(buffer, id, r#","result":"#, write_result);
}

/// Appends an error reply. The error's cause stays behind.
pub fn write_error(buffer: &mut Vec<u8>, id: &str, error: &A2AError) {
    let object =
        json!({ "code": error.code(), "message": error.message(), "data": details(error) });
    write_reply(buffer, id, r#","error":"#, |buffer| json::write(buffer, &object));
}

/// The error's details in the `google.rpc` model, which every binding uses.
fn details(error: &A2AError) -> Vec<Value> {
    let mut info = json!({ "@type": ERROR_INFO, "reason": error.kind().reason(), "domain": "a2a-protocol.org" });
    if let Some(task_id) = error.task_id() {
        info["metadata"] = json!({ "taskId": task_id });
    }
    let violation = error.field().map(|field| {
        let violation = json!({ "field": field, "description": error.message() });
        json!({ "@type": BAD_REQUEST, "fieldViolations": [violation] })
    });
    [info].into_iter().chain(violation).collect()
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<ErrorObject>,
}

#[derive(Deserialize)]
struct ErrorObject {
    code: i64,
    message: Option<String>,
    data: Option<Value>,
}

impl From<ErrorObject> for A2AError {
    fn from(ErrorObject { code, message, data }: ErrorObject) -> Self {
        let details = data.as_ref().and_then(Value::as_array);
        let info = details.and_then(|all| all.iter().find(|detail| detail["@type"] == ERROR_INFO));
        let info = info.unwrap_or(&Value::Null);
        let kind = ErrorKind::from_wire(code, info["reason"].as_str());
        let mut error = Self::new(kind, message.unwrap_or_else(|| format!("error {code}")));
        if let Some(task_id) = info["metadata"]["taskId"].as_str() {
            error = error.with_task_id(task_id);
        }
        error.with_remote(code, data)
    }
}

/// Reads a reply from text whose depth has been checked. The outer error is for text that is no
/// reply, and the inner one is the peer's. A null result is `None`.
pub fn read_reply<'a, T: Deserialize<'a>>(
    text: &'a str,
) -> Result<Result<Option<T>, A2AError>, json::ReadError> {
    let Reply { result, error } = json::read(text)?;
    Ok(error.map_or(Ok(result), |error| Err(error.into())))
}
