//! The status that ends a call, with an error's details as a `google.rpc.Status`.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PREFIX_BYTES;
use super::prelude::*;
use super::wire::Budget;
use crate::A2AError;
use crate::error::{BAD_REQUEST, ERROR_INFO, ErrorObject, RETRY_INFO, read_duration};
use crate::json::Bounds;

/// The status codes, in the order of their numbers.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// The text goes out up to three times, and many clients drop more than 8 KiB of headers.
const MAX_TEXT_BYTES: usize = 800;

#[derive(Default)]
struct Status {
    code: i32,
    message: String,
    details: Vec<Any>,
}

#[derive(Default)]
struct Any {
    type_url: String,
    value: Bytes,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct ErrorInfo {
    reason: String,
    domain: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BadRequest {
    field_violations: Vec<FieldViolation>,
}

#[derive(Default, Serialize, Deserialize)]
struct FieldViolation {
    field: String,
    description: String,
}

#[derive(Default)]
struct RetryInfo {
    retry_delay: Delay,
}

#[derive(Default)]
struct Delay {
    seconds: i64,
    nanos: i32,
}

messages! {
    RetryInfo { 1 retry_delay };
    Delay { 1 seconds, 2 nanos };
    Status { 1 code, 2 message, 3 details };
    Any { 1 type_url, 2 value };
    ErrorInfo { 1 reason, 2 domain, 3 metadata };
    BadRequest { 1 field_violations };
    FieldViolation { 1 field, 2 description };
}

/// The trailers that end a call. The error's cause stays behind.
pub fn write_status(outcome: Result<(), &A2AError>) -> HeaderMap {
    let status = outcome.map_or_else(status_of, |()| tonic::Status::ok(""));
    let mut trailers = HeaderMap::new();
    // It fails only for bytes that a header cannot hold, and has just escaped those.
    _ = status.add_header(&mut trailers);
    trailers
}

fn status_of(error: &A2AError) -> tonic::Status {
    let code = CODES.iter().position(|name| *name == error.kind().status_name());
    let code = code.map_or(tonic::Code::Unknown, |number| (number as i32).into());
    let message = shortened(error.message());
    let details = error.details().into_iter().filter_map(|mut detail| {
        if let Some(description) = detail.pointer_mut("/fieldViolations/0/description") {
            *description = message.into();
        }
        pack::<ErrorInfo>(ERROR_INFO, &detail)
            .or_else(|| pack::<BadRequest>(BAD_REQUEST, &detail))
            .or_else(|| pack_retry_info(&detail))
    });
    let status = Status { code: code.into(), message: message.into(), details: details.collect() };
    tonic::Status::with_details(code, message, encode(&status).unwrap_or_default())
}

fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}

/// How the peer says that the call ended, if these headers or trailers say so.
pub fn read_status(headers: &HeaderMap) -> Option<Result<(), A2AError>> {
    // tonic's reader panics at details that are not base64, and loses the code with a text that is
    // not UTF-8.
    let code = tonic::Code::from_bytes(headers.get("grpc-status")?.as_bytes());
    if code == tonic::Code::Ok {
        return Some(Ok(()));
    }
    let name = CODES.get(code as usize).copied().unwrap_or_default();
    let details = headers.get("grpc-status-details-bin").and_then(|header| {
        let bytes = STANDARD_NO_PAD.decode(header.to_str().ok()?.trim_end_matches('=')).ok()?;
        let known = decode::<Status>(bytes.into())?.details.into_iter().filter_map(|any| {
            unpack::<ErrorInfo>(ERROR_INFO, &any)
                .or_else(|| unpack::<BadRequest>(BAD_REQUEST, &any))
                .or_else(|| unpack_retry_info(&any))
        });
        Some(known.collect())
    });
    let text = headers.get("grpc-message").filter(|text| !text.is_empty());
    let text = percent_decode(text.map_or(name.as_bytes(), HeaderValue::as_bytes));
    let (status, message) = (Some(name.to_owned()), Some(text.decode_utf8_lossy().into()));
    Some(Err(ErrorObject { code: 0, status, message, data: details }.into()))
}

/// A detail in the JSON form that the other bindings send, if it has this type, as protobuf.
fn pack<T: Protobuf + DeserializeOwned>(type_url: &str, detail: &Value) -> Option<Any> {
    let detail = T::deserialize(detail).ok().filter(|_| detail["@type"] == type_url)?;
    Some(Any { type_url: type_url.into(), value: encode(&detail)? })
}

fn unpack<T: Protobuf + Serialize>(type_url: &str, any: &Any) -> Option<Value> {
    let detail = decode::<T>(any.value.clone()).filter(|_| any.type_url == type_url)?;
    let mut detail = json!(detail);
    detail["@type"] = type_url.into();
    Some(detail)
}

fn pack_retry_info(detail: &Value) -> Option<Any> {
    let wait = read_duration(&detail["retryDelay"])?;
    let retry_delay =
        Delay { seconds: wait.as_secs().try_into().ok()?, nanos: wait.subsec_nanos() as i32 };
    Some(Any { type_url: RETRY_INFO.into(), value: encode(&RetryInfo { retry_delay })? })
}

fn unpack_retry_info(any: &Any) -> Option<Value> {
    let info = decode::<RetryInfo>(any.value.clone()).filter(|_| any.type_url == RETRY_INFO)?;
    let Delay { seconds, nanos } = info.retry_delay;
    Some(json!({ "@type": RETRY_INFO, "retryDelay": format!("{seconds}.{nanos:09}s") }))
}

fn encode(message: &impl Protobuf) -> Option<Bytes> {
    let mut frame = Vec::new();
    Writer::frame(&mut frame, |writer| message.write(writer)).ok()?;
    Some(Bytes::from(frame).slice(PREFIX_BYTES..))
}

fn decode<T: Protobuf>(bytes: Bytes) -> Option<T> {
    Budget::new(bytes, Bounds::default()).reader().value().ok()
}
