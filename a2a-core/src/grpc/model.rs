//! The field numbers of messages, tasks, events and parameters.

use super::prelude::*;
use crate::lenient::is_default;
use crate::model::*;

messages! {
    Message {
        1 message_id, 2 context_id, 3 task_id, 4 role, 5 parts, 6 metadata, 7 extensions,
        8 reference_task_ids,
    };
    Task { 1 id, 2 context_id, 3 status, 4 artifacts, 5 history, 6 metadata };
    TaskStatus { 1 state, 2 message, 3 timestamp };
    Artifact { 1 artifact_id, 2 name, 3 description, 4 parts, 5 metadata, 6 extensions };
    TaskStatusUpdateEvent { 1 task_id, 2 context_id, 3 status, 4 metadata };
    TaskArtifactUpdateEvent {
        1 task_id, 2 context_id, 3 artifact, 4 append, 5 last_chunk, 6 metadata,
    };

    SendMessageRequest { 1 tenant, 2 message, 3 configuration, 4 metadata };
    SendMessageConfiguration {
        1 accepted_output_modes, 2 task_push_notification_config, 3 history_length,
        4 return_immediately,
    } unless is_default;
    GetTaskRequest { 1 tenant, 2 id, 3 history_length };
    ListTasksRequest {
        1 tenant, 2 context_id, 3 status, 4 page_size, 5 page_token, 6 history_length,
        7 status_timestamp_after, 8 include_artifacts,
    };
    ListTasksResponse { 1 tasks, 2 next_page_token, 3 page_size, 4 total_size };
    CancelTaskRequest { 1 tenant, 2 id, 3 metadata };
    SubscribeToTaskRequest { 1 tenant, 2 id };
    GetExtendedAgentCardRequest { 1 tenant };

    TaskPushNotificationConfig { 1 tenant, 2 id, 3 task_id, 4 url, 5 token, 6 authentication };
    AuthenticationInfo { 1 scheme, 2 credentials };
    TaskPushNotificationConfigRequest { 1 tenant, 2 task_id, 3 id };
    ListTaskPushNotificationConfigsRequest { 1 task_id, 2 page_size, 3 page_token, 4 tenant };
    ListTaskPushNotificationConfigsResponse { 1 configs, 2 next_page_token };
}

one_of!(SendMessageResponse { 1 task => Task, 2 message => Message } "task and message");

one_of!(Event {
    1 task => Task,
    2 message => Message,
    3 status_update => StatusUpdate,
    4 artifact_update => ArtifactUpdate,
} "task, message, statusUpdate and artifactUpdate");

impl EventRef<'_> {
    pub(super) fn write(self, writer: &mut Writer<'_>) -> Outcome {
        let (written, key) = match self {
            Self::Task(task) => (writer.field(1, task), "task"),
            Self::Message(message) => (writer.field(2, message), "message"),
            Self::StatusUpdate(update) => (writer.field(3, update), "status_update"),
            Self::ArtifactUpdate(update) => (writer.field(4, update), "artifact_update"),
        };
        written.map_err(|fault| fault.within(key))
    }
}

one_of!(PartContent {
    1 text => Text,
    2 raw => Raw,
    3 url => Url,
    4 data => Data,
} "text, raw, url and data");

/// The content's field stands beside the others, so each of the two reads skips the other's.
impl Protobuf for Part {
    fn write(&self, writer: &mut Writer<'_>) -> Outcome {
        let Self { content, metadata, filename, media_type } = self;
        content.write(writer)?;
        write_fields!(writer, { 5 metadata, 6 filename, 7 media_type })
    }

    fn read(reader: Reader<'_>) -> Outcome<Self> {
        let mut part = Self::from(PartContent::read(reader)?);
        let Self { content: _, metadata, filename, media_type } = &mut part;
        read_fields!(reader.enter(0)?, { 5 metadata, 6 filename, 7 media_type })?;
        Ok(part)
    }
}
