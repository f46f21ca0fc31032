//! The checks that a request must pass, whatever binding it came by.

use crate::{A2AError, Id, Request, Role, SendMessageRequest, TaskPushNotificationConfig};

/// Ids are map keys and are quoted in errors, so their length is bounded.
const MAX_ID_BYTES: usize = 1024;
const MAX_HEADER_BYTES: usize = 8192;

impl Request {
    /// Checks the required fields and the ranges. The error names the first field that is wrong.
    pub fn validate(&self) -> Result<(), A2AError> {
        match self {
            Self::SendMessage(send) | Self::SendStreamingMessage(send) => validate_send(send),
            Self::GetTask(get) => {
                required_id("id", &get.id)?;
                not_negative("historyLength", get.history_length)
            }
            Self::ListTasks(list) => {
                optional_id("contextId", &list.context_id)?;
                let page_size_fits = list.page_size.is_none_or(|size| (1..=100).contains(&size));
                require(page_size_fits, "pageSize", "must be from 1 to 100")?;
                not_negative("historyLength", list.history_length)
            }
            Self::CancelTask(cancel) => required_id("id", &cancel.id),
            Self::SubscribeToTask(subscribe) => required_id("id", &subscribe.id),
            Self::CreateTaskPushNotificationConfig(config) => {
                required_id("taskId", &config.task_id)?;
                validate_webhook(config)
            }
            Self::GetTaskPushNotificationConfig(config)
            | Self::DeleteTaskPushNotificationConfig(config) => {
                required_id("taskId", &config.task_id)?;
                required_id("id", &config.id)
            }
            Self::ListTaskPushNotificationConfigs(list) => {
                required_id("taskId", &list.task_id)?;
                not_negative("pageSize", Some(list.page_size))
            }
            Self::GetExtendedAgentCard(_) => Ok(()),
        }
    }
}

fn validate_send(send: &SendMessageRequest) -> Result<(), A2AError> {
    let message = &send.message;
    required_id("message.messageId", &message.message_id)?;
    optional_id("message.contextId", &message.context_id)?;
    optional_id("message.taskId", &message.task_id)?;
    require(message.role != Role::Unspecified, "message.role", "is required")?;
    require(!message.parts.is_empty(), "message.parts", "needs at least one part")?;
    not_negative("configuration.historyLength", send.configuration.history_length)?;
    send.configuration.task_push_notification_config.as_deref().map_or(Ok(()), validate_webhook)
}

fn validate_webhook(config: &TaskPushNotificationConfig) -> Result<(), A2AError> {
    bounded_id("id", &config.id)?;
    require(!config.url.is_empty(), "url", "is required")?;
    let (scheme, credentials) =
        config.authentication.as_ref().map_or(("", ""), |it| (&it.scheme, it.credentials.expose()));
    let is_scheme = !scheme.is_empty() && !scheme.contains(' ');
    require(
        config.authentication.is_none() || is_scheme,
        "authentication.scheme",
        "must be one word, such as Bearer",
    )?;
    let fields = [
        ("url", &*config.url),
        ("token", config.token.expose()),
        ("authentication.scheme", scheme),
        ("authentication.credentials", credentials),
    ];
    fields.into_iter().try_for_each(|(field, text)| {
        require(
            text.len() <= MAX_HEADER_BYTES,
            field,
            format_args!("is over the limit of {MAX_HEADER_BYTES} bytes"),
        )?;
        require(
            !text.contains(char::is_control),
            field,
            "must hold no line break or other control code",
        )
    })
}

fn require(holds: bool, field: &str, problem: impl std::fmt::Display) -> Result<(), A2AError> {
    if holds { Ok(()) } else { Err(A2AError::invalid_param(field, problem)) }
}

fn bounded_id(field: &str, id: &Id) -> Result<(), A2AError> {
    require(
        id.len() <= MAX_ID_BYTES,
        field,
        format_args!("is over the limit of {MAX_ID_BYTES} bytes"),
    )
}

fn required_id(field: &str, id: &Id) -> Result<(), A2AError> {
    require(!id.is_empty(), field, "is required")?;
    bounded_id(field, id)
}

fn optional_id(field: &str, id: &Option<Id>) -> Result<(), A2AError> {
    id.as_ref().map_or(Ok(()), |id| bounded_id(field, id))
}

fn not_negative(field: &str, number: Option<i32>) -> Result<(), A2AError> {
    require(number.is_none_or(|number| number >= 0), field, "must not be negative")
}
