//! An error's details in the `google.rpc` model, which every binding uses.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{A2AError, ErrorKind};
use crate::jsonrpc::MqttError;

pub(crate) const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
pub(crate) const BAD_REQUEST: &str = "type.googleapis.com/google.rpc.BadRequest";
pub(crate) const RETRY_INFO: &str = "type.googleapis.com/google.rpc.RetryInfo";

/// Reads a duration as ProtoJSON writes it, such as `"1.5s"`.
pub(crate) fn read_duration(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_str()?.strip_suffix('s')?.parse().ok()?).ok()
}

impl A2AError {
    pub(crate) fn details(&self) -> Vec<Value> {
        let mut info = json!({ "@type": ERROR_INFO, "reason": self.kind().reason(), "domain": "a2a-protocol.org" });
        if let Some(task_id) = self.task_id() {
            info["metadata"] = json!({ "taskId": task_id });
        }
        let violation = self.field().map(|field| {
            let violation = json!({ "field": field, "description": self.message() });
            json!({ "@type": BAD_REQUEST, "fieldViolations": [violation] })
        });
        let retry = self.retry_after().map(|wait| {
            let delay = format!("{}.{:03}s", wait.as_secs(), wait.subsec_millis());
            json!({ "@type": RETRY_INFO, "retryDelay": delay })
        });
        [info].into_iter().chain(violation).chain(retry).collect()
    }
}

/// A peer's error, in JSON-RPC or REST. Only REST has a `status`.
#[derive(Deserialize)]
pub(crate) struct ErrorObject {
    pub(crate) code: i64,
    pub(crate) status: Option<String>,
    pub(crate) message: Option<String>,
    #[serde(alias = "details", default, deserialize_with = "crate::free_form::optional")]
    pub(crate) data: Option<Value>,
}

impl From<ErrorObject> for A2AError {
    fn from(ErrorObject { code, status, message, data }: ErrorObject) -> Self {
        // The errors that only MQTT has keep their details beside their name.
        let details = data.as_ref().and_then(|data| data.get("details").unwrap_or(data).as_array());
        let detail = |type_url: &str| {
            let found = details.and_then(|all| all.iter().find(|it| it["@type"] == type_url));
            found.unwrap_or(&Value::Null)
        };
        let (info, wait) = (detail(ERROR_INFO), read_duration(&detail(RETRY_INFO)["retryDelay"]));
        let of_mqtt = data.as_ref().and_then(|data| MqttError::named(data["a2a_error"].as_str()?));
        let kind = match (&status, of_mqtt) {
            (_, Some(error)) => error.on_wire().2,
            (Some(status), _) => ErrorKind::from_status(status, info["reason"].as_str()),
            (None, _) => ErrorKind::from_code(code, info["reason"].as_str()),
        };
        let mut error = Self::new(kind, message.unwrap_or_else(|| format!("error {code}")));
        if let Some(task_id) = info["metadata"]["taskId"].as_str() {
            error = error.with_task_id(task_id);
        }
        error
            .with_retry_after(wait)
            .with_remote(if status.is_some() { kind.code() } else { code }, data)
    }
}
