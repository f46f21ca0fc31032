//! An agent's answer as the result of a tool.

use a2akit_core::{Id, Part, PartContent, SendMessageResponse, TaskState};
use a2akit_mqtt_registry::AgentAddress;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{CallToolResult, ContentBlock, Resource, ResourceContents};
use serde_json::json;

use super::tools::ASK_AGENT;

/// The answer's parts, and last a line that tells the model how to go on.
pub(super) fn result(agent: &AgentAddress, reply: &SendMessageResponse) -> CallToolResult {
    let mut content: Vec<ContentBlock> = reply.answer().parts().map(block).collect();
    let call_with = |name: &str, id: &Id| {
        format!("call {ASK_AGENT} with {}", json!({"address": agent.as_str(), name: id}))
    };
    let next_step = match reply.task().filter(|task| task.state() != TaskState::Completed) {
        Some(task) if task.state().is_failure() => {
            let reason = format!("The task ended as {}. {}", task.state(), task.status.text());
            return CallToolResult::error(vec![ContentBlock::text(reason.trim_end())]);
        }
        Some(task) if task.state().is_waiting() => Some(format!(
            "The agent waits for an answer. To give it, add a message and {}",
            call_with("task_id", &task.id)
        )),
        Some(task) => Some(format!(
            "The agent is still working. To wait for it, {}",
            call_with("task_id", &task.id)
        )),
        None => reply.context_id().map(|id| {
            format!(
                "To go on with this conversation, add a message and {}",
                call_with("context_id", id)
            )
        }),
    };
    content.extend(next_step.map(ContentBlock::text));
    CallToolResult::success(content)
}

fn block(part: &Part) -> ContentBlock {
    let media_type = part.media_type.as_deref().unwrap_or("application/octet-stream");
    let name = part.filename.as_deref().unwrap_or("file");
    match &part.content {
        PartContent::Text(text) => ContentBlock::text(text.to_string()),
        PartContent::Data(data) => ContentBlock::text(data.json()),
        PartContent::Url(url) => ContentBlock::resource_link(Resource::new(url.to_string(), name)),
        PartContent::Raw(bytes) => {
            let encoded = STANDARD.encode(bytes);
            match media_type.split('/').next() {
                Some("image") => ContentBlock::image(encoded, media_type),
                Some("audio") => ContentBlock::audio(encoded, media_type),
                _ => {
                    let name: String =
                        url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
                    let file = ResourceContents::blob(encoded, format!("attachment:{name}"));
                    ContentBlock::resource(file.with_mime_type(media_type))
                }
            }
        }
    }
}
