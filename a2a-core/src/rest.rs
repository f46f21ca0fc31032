//! The REST binding's URLs and error form, for both ends of a call.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::ErrorObject;
use crate::jsonrpc::Received;
use crate::lenient::is_spelling_of;
use crate::response::Source;
use crate::{A2AError, ErrorKind, Event, Metadata, Operation, Request, Response, json};

/// An operation's first route is the one that a client takes.
const ROUTES: &[(Operation, &str, &str)] = &[
    (Operation::SendMessage, "POST", "message:send"),
    (Operation::SendStreamingMessage, "POST", "message:stream"),
    (Operation::CancelTask, "POST", "tasks/{id}:cancel"),
    // The specification's prose subscribes with POST, and its proto with GET.
    (Operation::SubscribeToTask, "POST", "tasks/{id}:subscribe"),
    (Operation::SubscribeToTask, "GET", "tasks/{id}:subscribe"),
    (Operation::GetTask, "GET", "tasks/{id}"),
    (Operation::ListTasks, "GET", "tasks"),
    (Operation::CreateTaskPushNotificationConfig, "POST", "tasks/{taskId}/pushNotificationConfigs"),
    (Operation::ListTaskPushNotificationConfigs, "GET", "tasks/{taskId}/pushNotificationConfigs"),
    (
        Operation::GetTaskPushNotificationConfig,
        "GET",
        "tasks/{taskId}/pushNotificationConfigs/{id}",
    ),
    (
        Operation::DeleteTaskPushNotificationConfig,
        "DELETE",
        "tasks/{taskId}/pushNotificationConfigs/{id}",
    ),
    (Operation::GetExtendedAgentCard, "GET", "extendedAgentCard"),
];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A segment such as `{id}:cancel` as its field and what follows that.
fn placeholder(segment: &str) -> Option<(&str, &str)> {
    segment.strip_prefix('{')?.split_once('}')
}

fn decoded(segment: &str) -> Value {
    percent_decode_str(segment).decode_utf8_lossy().into()
}

/// The fields that a path gives, if it fits the template.
fn fields_of(template: &str, path: &str) -> Option<Metadata> {
    let (mut segments, mut fields) = (path.split('/'), Metadata::new());
    for expected in template.split('/') {
        let segment = segments.next()?;
        match placeholder(expected) {
            Some((field, verb)) => {
                _ = fields.insert(field.to_owned(), decoded(segment.strip_suffix(verb)?))
            }
            None if segment == expected => {}
            None => return None,
        }
    }
    segments.next().is_none().then_some(fields)
}

/// An operation that a method and a path ask for.
#[derive(Debug)]
pub struct Route {
    operation: Operation,
    fields: Metadata,
    has_body: bool,
}

/// Why no operation fits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoRoute {
    /// No operation has the path.
    Path,
    /// The path takes only these HTTP methods, as an `Allow` header lists them.
    Method(String),
}

impl Route {
    /// Finds the operation for a path below the interface's URL. It may begin with a tenant.
    pub fn find(method: &str, path: &str) -> Result<Self, NoRoute> {
        let path = path.trim_matches('/');
        let after_tenant = path.split_once('/').map(|(tenant, rest)| (Some(tenant), rest));
        let with_method = |method: &str| {
            [(None, path)].into_iter().chain(after_tenant).find_map(|(tenant, path)| {
                let mut routes = ROUTES.iter().filter(|(_, wanted, _)| *wanted == method);
                let (operation, mut fields) = routes.find_map(|&(operation, _, template)| {
                    Some((operation, fields_of(template, path)?))
                })?;
                fields.extend(tenant.map(|tenant| ("tenant".to_owned(), decoded(tenant))));
                Some(Self { operation, fields, has_body: method == "POST" })
            })
        };
        with_method(method).ok_or_else(|| {
            let allowed =
                ["GET", "POST", "DELETE"].into_iter().filter(|it| with_method(it).is_some());
            let allowed = allowed.collect::<Vec<_>>().join(", ");
            if allowed.is_empty() { NoRoute::Path } else { NoRoute::Method(allowed) }
        })
    }

    /// Reads the parameters from the body, whose bounds have been checked, or else from the query.
    pub fn request(self, query: &str, body: &str) -> Result<Request, A2AError> {
        let Self { operation, fields, has_body } = self;
        if !has_body || body.trim().is_empty() {
            // The path's fields replace the query's, and `taskId` has a second spelling.
            let given = form_urlencoded::parse(query.as_bytes())
                .filter(|(key, value)| !value.is_empty() && key != "task_id");
            let params: Metadata = given
                .map(|(key, value)| (key.to_string(), typed(&key, &value)))
                .chain(fields)
                .collect();
            return operation.read_params(&Value::from(params).to_string());
        }
        let mut request = operation.read_params(body)?;
        let field = |name| fields.get(name).and_then(Value::as_str).map(Into::into);
        if let Some(tenant) = field("tenant") {
            *request.tenant_mut() = Some(tenant);
        }
        match &mut request {
            Request::CancelTask(cancel) => cancel.id = field("id").unwrap_or_default(),
            Request::SubscribeToTask(subscribe) => subscribe.id = field("id").unwrap_or_default(),
            Request::CreateTaskPushNotificationConfig(config) => {
                config.task_id = field("taskId").unwrap_or_default()
            }
            _ => {}
        }
        Ok(request)
    }
}

/// A query's value as JSON. Integers are read from strings anyway.
fn typed(key: &str, value: &str) -> Value {
    let flag = || value.to_ascii_lowercase().parse::<bool>().ok().map(Value::from);
    let number = || value.parse::<u64>().ok().map(Value::from);
    let read = if is_spelling_of(key, "include_artifacts") {
        flag()
    } else {
        number().filter(|_| key == "status")
    };
    read.unwrap_or_else(|| value.into())
}

/// How a request goes over HTTP.
#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    /// The HTTP method. Only POST has a body, which is the request.
    pub method: &'static str,
    /// The path below the interface's URL, beginning with a slash.
    pub path: String,
    /// The query's pairs, not yet encoded.
    pub query: Vec<(String, String)>,
}

impl Target {
    /// The target of a request.
    pub fn of(request: &Request) -> Result<Self, A2AError> {
        let operation = request.operation();
        let (_, method, template) =
            ROUTES.iter().find(|route| route.0 == operation).expect("each operation has a route");
        // A send may be large, and has nothing but its tenant outside the body.
        let params = request
            .as_send()
            .map_or_else(|| json!(request), |send| json!({ "tenant": send.tenant }));
        let mut params = if let Value::Object(params) = params { params } else { Metadata::new() };
        params.retain(|_, value| !value.is_null());

        let tenant = params.contains_key("tenant").then_some("{tenant}");
        let mut path = String::new();
        for segment in tenant.into_iter().chain(template.split('/')) {
            path.push('/');
            let Some((field, verb)) = placeholder(segment) else {
                path += segment;
                continue;
            };
            let value = params.remove(field).map(plain).unwrap_or_default();
            if matches!(&*value, "" | "." | "..") {
                return Err(A2AError::invalid_param(
                    field,
                    "cannot be empty or only dots in a URL",
                ));
            }
            path.extend(utf8_percent_encode(&value, RESERVED).chain([verb]));
        }
        let query = params
            .into_iter()
            .filter(|_| *method != "POST")
            .map(|(key, value)| (key, plain(value)));
        Ok(Self { method, path, query: query.collect() })
    }
}

fn plain(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

/// Appends an error, for a response with this HTTP status.
pub fn write_error(buffer: &mut Vec<u8>, http_status: u16, error: &A2AError) {
    let (status, message) = (error.kind().status_name(), error.message());
    let object = json!({ "code": http_status, "status": status, "message": message, "details": error.details() });
    json::write(buffer, &json!({ "error": object }));
}

/// The error that this text holds, if it is one. Its bounds must have been checked.
pub fn read_error(text: &str) -> Option<A2AError> {
    #[derive(Deserialize)]
    struct Failure {
        error: ErrorObject,
    }
    json::read::<Failure>(text).ok().map(|failure| failure.error.into())
}

#[derive(Clone, Copy)]
struct Bare<'a>(&'a str);

impl Source for Bare<'_> {
    fn read<T: DeserializeOwned>(self) -> Received<T> {
        json::read(self.0).map(Ok)
    }
}

/// Reads the body of a success.
pub fn read_response(text: &str, operation: Operation) -> Received<Response> {
    Response::read(operation, Bare(if text.trim().is_empty() { "null" } else { text }))
}

/// Reads one event of a stream.
pub fn read_event(text: &str) -> Received<Event> {
    Bare(text).read_event().or_else(|problem| read_error(text).map(Err).ok_or(problem))
}

impl From<NoRoute> for A2AError {
    fn from(refusal: NoRoute) -> Self {
        A2AError::new(
            ErrorKind::MethodNotFound,
            match refusal {
                NoRoute::Path => "no operation has this path".to_owned(),
                NoRoute::Method(allowed) => format!("this path takes only {allowed}"),
            },
        )
    }
}
