use bytes::Bytes;
use serde::de::{self, DeserializeSeed};
use serde::{Deserialize, Deserializer};

use super::{Old, ROLE_WORDS, WRAPPED_DATA, Wrapped};
use crate::jsonrpc::Received;
use crate::lenient::{Chars, Int, NonEmpty, ShortList};
use crate::model::part_json::Base64;
use crate::model::*;
use crate::response::Source;
use crate::{Id, Operation, Request, Response, Text};

impl<T> From<T> for Old<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

impl<T> Old<T> {
    fn into_field<F: From<T>>(self) -> F {
        self.0.into()
    }
}

/// Implements `Deserialize` for `Old<T>` by reading another shape and converting it.
macro_rules! read_via {
    ($($type:ty, |$shape:ident: $shape_type:ty| $convert:expr;)*) => {$(
        impl<'de> Deserialize<'de> for Old<$type> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let $shape = <$shape_type>::deserialize(deserializer)?;
                let converted: Result<$type, &str> = $convert;
                converted.map(Self).map_err(de::Error::custom)
            }
        }
    )*};
}

/// Defines a struct that is only read.
macro_rules! shape {
    ($name:ident { $($field:ident: $type:ty $(as $reader:ty)?),* $(,)? }) => {
        #[derive(Default)]
        struct $name { $($field: $type),* }
        read_struct!($name { $($field $(as $reader)?),* });
    };
}

impl<'de> Deserialize<'de> for Old<Role> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Chars::deserialize(deserializer)?;
        named(&name, Role::ALL, ROLE_WORDS, Role::wire_name).map(Self)
    }
}

impl<'de> Deserialize<'de> for Old<TaskState> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = Chars::deserialize(deserializer)?;
        named(&name, TaskState::ALL, STATE_WORDS, TaskState::wire_name).map(Self)
    }
}

/// The value of an enum that has this name in either version.
fn named<T: Copy, E: de::Error>(
    name: &str,
    all: &[T],
    words: &[&str],
    wire_name: fn(T) -> &'static str,
) -> Result<T, E> {
    let found = all.iter().zip(words).find(|(it, word)| **word == name || wire_name(**it) == name);
    found.map(|(value, _)| *value).ok_or_else(|| {
        let expected = format!("one of {}", words[1..].join(", "));
        E::invalid_value(de::Unexpected::Str(name), &expected.as_str())
    })
}

/// A list whose items are in the old shape.
struct Many<T>(Vec<T>);

impl<T> Many<T> {
    fn into_field(self) -> Vec<T> {
        self.0
    }
}

impl<'de, T> Deserialize<'de> for Many<T>
where
    Old<T>: Deserialize<'de>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = ShortList::<Old<T>>::deserialize(deserializer)?.into_field();
        Ok(Self(items.into_iter().map(|item| item.0).collect()))
    }
}

read_struct!(Message as Old<Message> {
    message_id,
    role as Old<Role>,
    parts as Many<Part>,
    context_id as NonEmpty,
    task_id as NonEmpty,
    metadata,
    extensions,
    reference_task_ids,
});
read_struct!(TaskStatus as Old<TaskStatus> { state as Old<TaskState>, message as Old<Box<Message>>, timestamp });
read_struct!(Artifact as Old<Artifact> {
    artifact_id,
    parts as Many<Part>,
    name as NonEmpty<String>,
    description as NonEmpty<String>,
    metadata,
    extensions,
});
read_struct!(SendMessageRequest as Old<SendMessageRequest> {
    message as Old<Message>,
    configuration as Old<SendMessageConfiguration>,
    metadata,
    tenant as NonEmpty,
});

shape!(AnyPart {
    text: Option<Text>,
    file: Option<File>,
    data: Option<Data>,
    metadata: Metadata,
    raw: Option<Base64<Bytes>>,
    url: Option<String>,
    filename: Option<String> as NonEmpty<String>,
    media_type: Option<String> as NonEmpty<String>,
});
shape!(File {
    bytes: Option<Base64<Bytes>>,
    uri: Option<String>,
    name: Option<String> as NonEmpty<String>,
    mime_type: Option<String> as NonEmpty<String>,
});
shape!(Configuration {
    accepted_output_modes: Vec<String>,
    blocking: Option<bool>,
    history_length: Option<i32> as Int,
    push_notification_config: Option<Webhook>,
});
shape!(Webhook { id: Id, url: String, token: Secret, authentication: Option<Authentication> });
shape!(Authentication { schemes: Vec<String>, credentials: Secret });
shape!(TaskWebhook { task_id: Id, push_notification_config: Webhook });
shape!(WebhookName { id: Id, push_notification_config_id: Option<Id> as NonEmpty });
// `kind` may come last, so every kind's fields are read.
shape!(AnyEvent {
    kind: String,
    task_id: Id,
    context_id: Id,
    artifact: Option<Artifact> as Old<Artifact>,
    append: bool,
    last_chunk: bool,
    status: Option<TaskStatus> as Old<TaskStatus>,
    metadata: Metadata,
    id: Id,
    artifacts: Vec<Artifact> as Many<Artifact>,
    history: Vec<Message> as Many<Message>,
    message_id: Id,
    role: Role as Old<Role>,
    parts: Vec<Part> as Many<Part>,
    extensions: Vec<String>,
    reference_task_ids: Vec<Id>,
    task: Option<Box<AnyEvent>>,
    message: Option<Box<AnyEvent>>,
    status_update: Option<Box<AnyEvent>>,
    artifact_update: Option<Box<AnyEvent>>,
});

read_via! {
    Box<Message>, |message: Old<Message>| Ok(Box::new(message.0));
    Part, |part: AnyPart| part.convert();
    Event, |event: AnyEvent| event.convert();
    TaskPushNotificationConfig, |it: TaskWebhook| Ok(it.push_notification_config.of_task(it.task_id));
    SendMessageConfiguration, |it: Configuration| Ok(SendMessageConfiguration {
        accepted_output_modes: it.accepted_output_modes,
        task_push_notification_config: it.push_notification_config.map(|webhook| webhook.of_task(Id::default()).into()),
        history_length: it.history_length,
        return_immediately: it.blocking == Some(false),
    });
    SendMessageResponse, |event: Old<Event>| match event.0 {
        Event::Task(task) => Ok(SendMessageResponse::Task(task)),
        Event::Message(message) => Ok(SendMessageResponse::Message(message)),
        _ => Err("is neither a task nor a message"),
    };
    Task, |event: Old<Event>| if let Event::Task(task) = event.0 { Ok(task) } else { Err("is not a task") };
}

impl AnyPart {
    fn convert(self) -> Result<Part, &'static str> {
        let Self { text, file, data, mut metadata, raw, url, filename, media_type } = self;
        let has_file = raw.is_some() || url.is_some();
        let in_new_form = || File { bytes: raw, uri: url, name: filename, mime_type: media_type };
        let part = match (text, file.or(has_file.then(in_new_form)), data) {
            (Some(text), None, None) => Part::text(text),
            (None, Some(File { bytes, uri, name, mime_type }), None) => {
                let content = bytes.map(|bytes| Part::raw(bytes.0)).or(uri.map(Part::url));
                Part {
                    filename: name,
                    media_type: mime_type,
                    ..content.ok_or("the file has neither bytes nor uri")?
                }
            }
            (None, None, Some(data)) => {
                let is_wrapped = metadata.remove(WRAPPED_DATA).is_some_and(|flag| flag == true);
                let inner = (is_wrapped && data.is_object()).then(|| data.parse().ok()).flatten();
                inner.map_or(data, |Wrapped { value }| value).into()
            }
            _ => return Err("needs exactly one of text, file and data"),
        };
        Ok(Part { metadata, ..part })
    }
}

impl AnyEvent {
    fn convert(mut self) -> Result<Event, &'static str> {
        // 1.0 puts an event under a key that names its kind.
        let wrappers = [
            ("task", self.task.take()),
            ("message", self.message.take()),
            ("status-update", self.status_update.take()),
            ("artifact-update", self.artifact_update.take()),
        ];
        let mut wrapped = wrappers.into_iter().filter_map(|(kind, event)| Some((kind, event?)));
        match (wrapped.next(), wrapped.next()) {
            (Some((kind, event)), None) => event.convert_as(kind),
            (Some(_), Some(_)) => Err("holds more than one event"),
            (None, _) if self.kind.is_empty() => {
                let kind = self.implied_kind();
                self.convert_as(kind)
            }
            (None, _) => {
                let kind = std::mem::take(&mut self.kind);
                self.convert_as(&kind)
            }
        }
    }

    /// Some agents leave `kind` out.
    fn implied_kind(&self) -> &'static str {
        if !self.id.is_empty() {
            "task"
        } else if !self.parts.is_empty() {
            "message"
        } else {
            match (&self.status, &self.artifact) {
                (Some(_), None) => "status-update",
                (None, Some(_)) => "artifact-update",
                _ => "",
            }
        }
    }

    fn convert_as(self, kind: &str) -> Result<Event, &'static str> {
        let Self { task_id, context_id, metadata, .. } = self;
        let if_set = |id: Id| Some(id).filter(|id| !id.is_empty());
        Ok(match kind {
            "task" => Event::Task(Task {
                id: self.id,
                context_id,
                status: self.status.ok_or("the task has no status")?,
                artifacts: self.artifacts,
                history: self.history,
                metadata,
            }),
            "status-update" => {
                let status = self.status.ok_or("the status update has no status")?;
                TaskStatusUpdateEvent { task_id, context_id, status, metadata }.into()
            }
            "artifact-update" => Event::ArtifactUpdate(TaskArtifactUpdateEvent {
                task_id,
                context_id,
                artifact: self.artifact.ok_or("the artifact update has no artifact")?,
                append: self.append,
                last_chunk: self.last_chunk,
                metadata,
            }),
            "message" => Event::Message(Message {
                message_id: self.message_id,
                context_id: if_set(context_id),
                task_id: if_set(task_id),
                role: self.role,
                parts: self.parts,
                metadata,
                extensions: self.extensions,
                reference_task_ids: self.reference_task_ids,
            }),
            _ => return Err("needs the kind task, message, status-update or artifact-update"),
        })
    }
}

impl Webhook {
    fn of_task(self, task_id: Id) -> TaskPushNotificationConfig {
        let Self { id, url, token, authentication } = self;
        let authentication = authentication.and_then(|Authentication { schemes, credentials }| {
            Some(AuthenticationInfo { scheme: schemes.into_iter().next()?, credentials })
        });
        TaskPushNotificationConfig { tenant: None, id, task_id, url, token, authentication }
    }
}

impl From<WebhookName> for TaskPushNotificationConfigRequest {
    /// A config that was set with no id has its task's.
    fn from(WebhookName { id, push_notification_config_id }: WebhookName) -> Self {
        Self::new(&id, push_notification_config_id.as_ref().unwrap_or(&id))
    }
}

pub(crate) fn read_params<'de, D: Deserializer<'de>>(
    operation: Operation,
    params: D,
) -> Result<Request, D::Error> {
    use Request::*;
    match operation {
        Operation::SendMessage => Old::deserialize(params).map(|Old(send)| SendMessage(send)),
        Operation::SendStreamingMessage => {
            Old::deserialize(params).map(|Old(send)| SendStreamingMessage(send))
        }
        Operation::CreateTaskPushNotificationConfig => {
            Old::deserialize(params).map(|Old(it)| CreateTaskPushNotificationConfig(it))
        }
        Operation::GetTaskPushNotificationConfig => {
            WebhookName::deserialize(params).map(|name| GetTaskPushNotificationConfig(name.into()))
        }
        Operation::DeleteTaskPushNotificationConfig => WebhookName::deserialize(params)
            .map(|name| DeleteTaskPushNotificationConfig(name.into())),
        Operation::ListTaskPushNotificationConfigs => WebhookName::deserialize(params)
            .map(|name| ListTaskPushNotificationConfigs(name.id.into())),
        unchanged => unchanged.deserialize(params),
    }
}

pub(crate) fn read_response(operation: Operation, source: impl Source) -> Received<Response> {
    use Operation::*;
    match operation {
        SendMessage => source.read_as(|Old::<SendMessageResponse>(sent)| sent.into()),
        GetTask | CancelTask => source.read_as(|Old::<Task>(task)| Response::Task(task.into())),
        CreateTaskPushNotificationConfig | GetTaskPushNotificationConfig => source
            .read_as(|Old::<TaskPushNotificationConfig>(config)| Response::Config(config.into())),
        ListTaskPushNotificationConfigs => {
            source.read_as(|Many::<TaskPushNotificationConfig>(configs)| {
                Response::Configs(ListTaskPushNotificationConfigsResponse {
                    configs,
                    next_page_token: String::new(),
                })
            })
        }
        unchanged => Response::read(unchanged, source),
    }
}
