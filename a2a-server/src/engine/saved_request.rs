//! A request in the form in which it is stored, so that another process can act on it.
//!
//! Credentials are left out. As any header may hold some, only a few known headers are kept.

use std::borrow::Cow;

use a2akit_core::protocol::{EXTENSIONS_HEADER, OLD_EXTENSIONS_HEADER};
use a2akit_core::{
    Id, Message, Metadata, Operation, Role, SendMessageConfiguration, Task, TaskState,
};
use serde::{Deserialize, Serialize};

use super::turn::Cancel;
use crate::Caller;
use crate::executor::{Acceptance, Turn, TurnRequest};
use crate::handler::CallInfo;
use crate::storage::StorageKey;

const KEPT_HEADERS: [&str; 4] =
    [EXTENSIONS_HEADER, OLD_EXTENSIONS_HEADER, "traceparent", "tracestate"];

/// The private entries of a resumable executor's turn.
pub(super) const TURN_ENTRIES: &str = "turn/";
const REQUEST_ENTRY: &str = "turn/request";
const PROGRESS_ENTRY: &str = "turn/progress";
const SUSPENDED: &str = "\"suspended\"";
const RESUMED: &str = "\"resumed\"";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SavedRequest<'a> {
    caller: Id,
    scopes: Cow<'a, [String]>,
    claims: Option<Cow<'a, Metadata>>,
    is_operator: bool,
    headers: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    acceptance: Option<Acceptance>,
    /// Left out once the task's history has it.
    message: Option<Cow<'a, Message>>,
    configuration: SendMessageConfiguration,
    metadata: Cow<'a, Metadata>,
}

impl<'a> SavedRequest<'a> {
    fn new(call: &'a CallInfo, metadata: &'a Metadata) -> Self {
        let mut headers = Vec::new();
        for name in KEPT_HEADERS {
            let values = call.headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
            headers.extend(values.map(|value| (name.to_owned(), value.to_owned())));
        }
        Self {
            caller: call.caller.owner().clone(),
            scopes: call.caller.scopes().into(),
            claims: call.caller.claims().map(Cow::Borrowed),
            is_operator: call.caller.is_operator(),
            headers,
            acceptance: call.attached().cloned(),
            metadata: Cow::Borrowed(metadata),
            ..Self::default()
        }
    }

    fn of_turn(request: &'a TurnRequest) -> Self {
        let mut configuration = request.configuration.clone();
        // It holds the receiver's credentials, and is stored with the task's webhooks.
        configuration.task_push_notification_config = None;
        Self { configuration, ..Self::new(&request.call, &request.metadata) }
    }

    fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    fn from_json(json: &str, task: &Id) -> Option<Self> {
        // Its depth was checked against `json_depth` when it arrived.
        let mut reader = serde_json::Deserializer::from_str(json);
        reader.disable_recursion_limit();
        let read = Self::deserialize(&mut reader);
        read.inspect_err(|cause| tracing::error!(%task, "a stored request cannot be read: {cause}"))
            .ok()
    }

    fn call(&self, operation: Operation) -> CallInfo {
        let mut caller = Caller::new(&self.caller).with_scopes(self.scopes.iter());
        if let Some(claims) = &self.claims {
            caller = caller.with_claims(claims.as_ref().clone());
        }
        caller.set_operator(self.is_operator);
        let mut call = CallInfo::new(caller, operation);
        if let Some(acceptance) = &self.acceptance {
            call.attach(acceptance.clone());
        }
        for (name, value) in &self.headers {
            if let (Ok(name), Ok(value)) = (name.parse::<http::HeaderName>(), value.parse()) {
                call.headers.append(name, value);
            }
        }
        call
    }
}

/// For the task's queue.
pub(super) fn with_message(request: &TurnRequest) -> String {
    let message = Some(Cow::Borrowed(&*request.message));
    SavedRequest { message, ..SavedRequest::of_turn(request) }.to_json()
}

/// Reads the request of a queued or a running turn.
pub(super) fn read(json: &str, key: &StorageKey, task: &Task) -> Option<TurnRequest> {
    let saved = SavedRequest::from_json(json, key.id())?;
    let call = saved.call(Operation::SendMessage);
    let message = match saved.message {
        Some(message) => message.into_owned(),
        None => task.history.iter().rfind(|message| message.role == Role::User)?.clone(),
    };
    let (configuration, metadata) = (saved.configuration, saved.metadata.into_owned());
    Some(TurnRequest { configuration, metadata, ..TurnRequest::new(call, key, task, message) })
}

/// For the replica that runs the task.
pub(super) fn of_cancel(cancel: &Cancel) -> String {
    SavedRequest::new(&cancel.call, &cancel.metadata).to_json()
}

pub(super) fn read_cancel(json: &str, task: &Id) -> Option<(CallInfo, Metadata)> {
    let saved = SavedRequest::from_json(json, task)?;
    Some((saved.call(Operation::CancelTask), saved.metadata.into_owned()))
}

/// What a task's entries say of its latest turn. They are empty unless the executor is resumable.
#[derive(Default)]
pub(super) struct SavedTurn(pub(super) Vec<(String, String)>);

impl SavedTurn {
    pub(super) fn started(turn: &Turn) -> impl Iterator<Item = (String, Option<String>)> + use<> {
        let request =
            (REQUEST_ENTRY.to_owned(), Some(SavedRequest::of_turn(&turn.request).to_json()));
        [request].into_iter().chain(turn.task().map(|_| Self::returned()))
    }

    pub(super) fn suspended() -> (String, Option<String>) {
        (PROGRESS_ENTRY.to_owned(), Some(SUSPENDED.to_owned()))
    }

    pub(super) fn resumed() -> (String, Option<String>) {
        (PROGRESS_ENTRY.to_owned(), Some(RESUMED.to_owned()))
    }

    pub(super) fn returned() -> (String, Option<String>) {
        (PROGRESS_ENTRY.to_owned(), None)
    }

    fn entry(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(found, _)| found == key).map(|(_, value)| value.as_str())
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.entry(PROGRESS_ENTRY) == Some(SUSPENDED)
    }

    /// Whether a task that nobody holds was left in the middle of a turn. A woken turn may run while
    /// its task still waits, so the state alone does not tell.
    pub(super) fn is_interrupted(&self, state: TaskState) -> bool {
        match self.entry(PROGRESS_ENTRY) {
            Some(SUSPENDED) => false,
            Some(RESUMED) => !state.is_terminal(),
            _ => !state.is_settled(),
        }
    }

    pub(super) fn request(&self, key: &StorageKey, task: &Task) -> Option<TurnRequest> {
        read(self.entry(REQUEST_ENTRY)?, key, task)
    }
}
