//! An error's details in the `google.rpc` model, which every binding uses.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{A2AError, ErrorKind};
use crate::jsonrpc::MqttError;

pub(crate) const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
pub(crate) const BAD_REQUEST: &str = "type.googleapis.com/google.rpc.BadRequest";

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
        [info].into_iter().chain(violation).collect()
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
        let details = data.as_ref().and_then(Value::as_array);
        let info = details.and_then(|all| all.iter().find(|detail| detail["@type"] == ERROR_INFO));
        let info = info.unwrap_or(&Value::Null);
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
        error.with_remote(if status.is_some() { kind.code() } else { code }, data)
    }
}
