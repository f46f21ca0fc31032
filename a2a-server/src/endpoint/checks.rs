//! The checks that a request passes before it reaches a handler.

use a2akit_core::protocol::{OPERATOR_EXTENSION, Version};
use a2akit_core::{A2AError, ErrorKind, ListTasksRequest, Operation, Request, SendMessageRequest};

use super::access::Access;
use crate::card::Cards;
use crate::handler::CallInfo;

/// Refuses what the agent's card does not offer, what is malformed, and what the caller may not see.
pub(super) fn check(
    cards: &Cards,
    access: &Access,
    call: &CallInfo,
    request: &Request,
) -> Result<(), A2AError> {
    if call.version == Version::V0_3 && !cards.speaks_v0_3 {
        return Err(needs_version("this agent does not speak A2A 0.3"));
    }
    if request.operation().is_streaming() && !cards.streams() {
        return Err(A2AError::new(ErrorKind::UnsupportedOperation, "this agent does not stream"));
    }
    if concerns_webhooks(request) && !cards.sends_webhooks() {
        let problem = "this agent sends no push notifications";
        return Err(A2AError::new(ErrorKind::PushNotificationNotSupported, problem));
    }
    request.validate()?;
    match request {
        Request::SendMessage(send) | Request::SendStreamingMessage(send) => {
            check_send(cards, call, send)
        }
        Request::ListTasks(list) => check_list(access, call, list),
        _ => Ok(()),
    }
}

fn check_send(cards: &Cards, call: &CallInfo, send: &SendMessageRequest) -> Result<(), A2AError> {
    let mut extensions = cards.card.capabilities.extensions.iter();
    if let Some(missing) = extensions.find(|it| it.required && !call.uses_extension(&it.uri)) {
        let problem =
            format!("this agent requires the extension {}; name it in A2A-Extensions", missing.uri);
        return Err(A2AError::new(ErrorKind::ExtensionSupportRequired, problem));
    }
    cards.modes.check(send)
}

fn check_list(access: &Access, call: &CallInfo, list: &ListTasksRequest) -> Result<(), A2AError> {
    if !call.caller.is_operator() && call.uses_extension(OPERATOR_EXTENSION) {
        let problem = "only an operator of this agent may list every caller's tasks";
        return Err(A2AError::new(ErrorKind::PermissionDenied, problem));
    }
    // Anonymous callers share one name, and a proxy may have made this server public.
    if call.caller.name().is_none() && list.context_id.is_none() && !access.has_open_task_list {
        let problem = "is required, as an anonymous caller may not list everyone's tasks";
        return Err(A2AError::invalid_param("contextId", problem));
    }
    Ok(())
}

fn concerns_webhooks(request: &Request) -> bool {
    match request.as_send() {
        Some(send) => send.configuration.task_push_notification_config.is_some(),
        None => matches!(
            request.operation(),
            Operation::CreateTaskPushNotificationConfig
                | Operation::GetTaskPushNotificationConfig
                | Operation::ListTaskPushNotificationConfigs
                | Operation::DeleteTaskPushNotificationConfig
        ),
    }
}

/// The error for a call in a version that is not served.
pub(crate) fn needs_version(problem: &str) -> A2AError {
    let advice = format!("{problem}; send the header A2A-Version: 1.0");
    A2AError::new(ErrorKind::VersionNotSupported, advice)
}
