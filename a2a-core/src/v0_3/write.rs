use serde::ser::{SerializeMap, SerializeStruct};
use serde::{Serialize, Serializer};

use super::{Final, Old, ROLE_WORDS, WRAPPED_DATA, Wrapped};
use crate::lenient::is_default;
use crate::model::part_json::Base64;
use crate::model::*;
use crate::{Request, Response};

/// Writes an object. A field with `if value` after it is left out where that value is the default.
macro_rules! object {
    ($serializer:ident { $($key:literal: $value:expr $(; if $set:expr)?),* $(,)? }) => {{
        let is_set = [$(true $(&& !is_default(&$set))?),*];
        let mut fields = $serializer.serialize_struct("", is_set.iter().filter(|it| **it).count())?;
        let mut is_set = is_set.into_iter();
        $(if is_set.next() == Some(true) {
            fields.serialize_field($key, &$value)?;
        })*
        fields.end()
    }};
}

/// Implements `Serialize` for `Old<&T>` as an object.
macro_rules! write_old {
    ($($type:ty, |$it:ident| $fields:tt)*) => {$(
        impl Serialize for Old<&$type> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let $it = self.0;
                object!(serializer $fields)
            }
        }
    )*};
}

write_old! {
    Message, |it| {
        "kind": "message",
        "messageId": it.message_id,
        "contextId": it.context_id; if it.context_id,
        "taskId": it.task_id; if it.task_id,
        "role": ROLE_WORDS[it.role as usize],
        "parts": Each(&it.parts),
        "metadata": it.metadata; if it.metadata,
        "extensions": it.extensions; if it.extensions,
        "referenceTaskIds": it.reference_task_ids; if it.reference_task_ids,
    }
    TaskStatus, |it| {
        "state": STATE_WORDS[it.state as usize],
        "message": it.message.as_deref().map(Old); if it.message,
        "timestamp": it.timestamp; if it.timestamp,
    }
    Artifact, |it| {
        "artifactId": it.artifact_id,
        "name": it.name; if it.name,
        "description": it.description; if it.description,
        "parts": Each(&it.parts),
        "metadata": it.metadata; if it.metadata,
        "extensions": it.extensions; if it.extensions,
    }
    Task, |it| {
        "kind": "task",
        "id": it.id,
        "contextId": it.context_id,
        "status": Old(&it.status),
        "artifacts": Each(&it.artifacts); if it.artifacts,
        "history": Each(&it.history); if it.history,
        "metadata": it.metadata; if it.metadata,
    }
    TaskArtifactUpdateEvent, |it| {
        "kind": "artifact-update",
        "taskId": it.task_id,
        "contextId": it.context_id,
        "artifact": Old(&it.artifact),
        "append": it.append,
        "lastChunk": it.last_chunk,
        "metadata": it.metadata; if it.metadata,
    }
    SendMessageRequest, |it| {
        "message": Old(&it.message),
        "configuration": Old(&it.configuration),
        "metadata": it.metadata; if it.metadata,
    }
    SendMessageConfiguration, |it| {
        // Agents of 0.2 require the list, and agents differ on what no `blocking` means.
        "acceptedOutputModes": it.accepted_output_modes,
        "blocking": !it.return_immediately,
        "historyLength": it.history_length; if it.history_length,
        "pushNotificationConfig": it.task_push_notification_config.as_deref().map(Webhook);
            if it.task_push_notification_config,
    }
    TaskPushNotificationConfig, |it| { "taskId": it.task_id, "pushNotificationConfig": Webhook(it) }
    AuthenticationInfo, |it| { "schemes": [&it.scheme], "credentials": it.credentials; if it.credentials }
}

struct Each<'a, T>(&'a [T]);

impl<'a, T> Serialize for Each<'a, T>
where
    Old<&'a T>: Serialize,
{
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(Old))
    }
}

/// A config without its task.
struct Webhook<'a>(&'a TaskPushNotificationConfig);

impl Serialize for Webhook<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let it = self.0;
        object!(serializer {
            "id": it.id; if it.id,
            "url": it.url,
            "token": it.token; if it.token,
            "authentication": it.authentication.as_ref().map(Old); if it.authentication,
        })
    }
}

/// A file part's `file`, whose content has this key and value.
struct File<'a, T>(&'a Part, &'static str, T);

impl<T: Serialize> Serialize for File<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(part, key, content) = self;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(key, content)?;
        for (key, value) in [("name", &part.filename), ("mimeType", &part.media_type)] {
            value.iter().try_for_each(|value| map.serialize_entry(key, value))?;
        }
        map.end()
    }
}

impl Serialize for Old<&Part> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (part, metadata) = (self.0, &self.0.metadata);
        match &part.content {
            PartContent::Text(text) => {
                object!(to { "kind": "text", "text": text, "metadata": metadata; if *metadata })
            }
            PartContent::Raw(bytes) => {
                object!(to { "kind": "file", "file": File(part, "bytes", Base64(bytes)), "metadata": metadata; if *metadata })
            }
            PartContent::Url(url) => {
                object!(to { "kind": "file", "file": File(part, "uri", url), "metadata": metadata; if *metadata })
            }
            PartContent::Data(data) if data.is_object() => {
                object!(to { "kind": "data", "data": data, "metadata": metadata; if *metadata })
            }
            PartContent::Data(data) => {
                let mut metadata = metadata.clone();
                metadata.insert(WRAPPED_DATA.to_owned(), true.into());
                object!(to { "kind": "data", "data": Wrapped { value: data }, "metadata": metadata })
            }
        }
    }
}

impl Serialize for Final<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(it, is_final) = self;
        object!(serializer {
            "kind": "status-update",
            "taskId": it.task_id,
            "contextId": it.context_id,
            "status": Old(&it.status),
            "final": is_final,
            "metadata": it.metadata; if it.metadata,
        })
    }
}

impl Serialize for Old<EventRef<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            EventRef::Message(message) => Old(message).serialize(serializer),
            EventRef::Task(task) => Old(task).serialize(serializer),
            EventRef::StatusUpdate(update) => {
                Final(update, update.status.state.ends_stream()).serialize(serializer)
            }
            EventRef::ArtifactUpdate(update) => Old(update).serialize(serializer),
        }
    }
}

impl Serialize for Old<&Request> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Request::SendMessage(send) | Request::SendStreamingMessage(send) => {
                Old(send).serialize(serializer)
            }
            Request::CreateTaskPushNotificationConfig(config) => Old(config).serialize(serializer),
            Request::GetTaskPushNotificationConfig(it)
            | Request::DeleteTaskPushNotificationConfig(it) => {
                object!(serializer { "id": it.task_id, "pushNotificationConfigId": it.id })
            }
            Request::ListTaskPushNotificationConfigs(it) => {
                object!(serializer { "id": it.task_id })
            }
            unchanged => unchanged.serialize(serializer),
        }
    }
}

impl Serialize for Old<&Response> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Response::SentMessage(message) => Old(&**message).serialize(serializer),
            Response::SentTask(task) | Response::Task(task) => Old(&**task).serialize(serializer),
            Response::Config(config) => Old(&**config).serialize(serializer),
            Response::Configs(page) => Each(&page.configs).serialize(serializer),
            Response::Empty => serializer.serialize_unit(),
            unchanged @ (Response::Tasks(_) | Response::Card(_)) => unchanged.serialize(serializer),
        }
    }
}
