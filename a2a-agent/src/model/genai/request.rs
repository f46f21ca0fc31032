//! A request in genai's types.

use std::collections::HashMap;

use a2akit_core::{A2AError, Metadata, Part};
use genai::adapter::AdapterKind;
use genai::chat::{
    self, CacheControl, ChatOptions, ChatRequest, ChatRole, ContentPart, JsonSpec, MessageContent,
    ReasoningEffort, ToolChoice, ToolResponse,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::reply::KeptReasoning;
use crate::model::content::{self, Content, FileKind};
use crate::schema::{InDeclaredOrder, parse};
use crate::tool::plain_name;
use crate::{ChatMessage, ModelRequest, ToolCall, ToolSpec};

/// The options that genai translates for each provider. Any other goes into the body as it is.
pub(super) fn options(request: &ModelRequest) -> Result<ChatOptions, A2AError> {
    let mut given = request.options_over(Metadata::new());
    // These are OpenAI's alone, and an agent's options also go to its fallback model.
    given.retain(|name, _| name != "stream_options" && name != "parallel_tool_calls");
    let effort = take::<String>(&mut given, "reasoning_effort")?.map(|keyword| {
        let unknown = || A2AError::invalid_config(format!("no reasoning_effort is {keyword:?}"));
        ReasoningEffort::from_keyword(&keyword).ok_or_else(unknown)
    });
    let tool_choice = match given.get("tool_choice").and_then(Value::as_str) {
        Some("auto") => Some(ToolChoice::Auto),
        Some("none") => Some(ToolChoice::None),
        Some("required") => Some(ToolChoice::Required),
        _ => None,
    };
    if tool_choice.is_some() {
        given.remove("tool_choice");
    }
    let schema = request.output_schema.as_ref();
    Ok(ChatOptions {
        temperature: take(&mut given, "temperature")?,
        top_p: take(&mut given, "top_p")?,
        max_tokens: take(&mut given, "max_tokens")?,
        seed: take(&mut given, "seed")?,
        stop_sequences: take(&mut given, "stop")?.unwrap_or_default(),
        reasoning_effort: effort.transpose()?,
        tool_choice,
        response_format: schema
            .map(|it| JsonSpec::new("answer", json!(InDeclaredOrder(it))).into()),
        extra_body: (!given.is_empty()).then(|| given.into()),
        capture_usage: Some(true),
        capture_tool_calls: Some(true),
        capture_reasoning_content: Some(true),
        ..ChatOptions::default()
    })
}

fn take<T: DeserializeOwned>(options: &mut Metadata, name: &str) -> Result<Option<T>, A2AError> {
    let value = options.remove(name).map(T::deserialize).transpose();
    value.map_err(|cause| A2AError::invalid_config(format!("the option {name} is wrong: {cause}")))
}

pub(super) fn chat(request: &ModelRequest, adapter: AdapterKind) -> Result<ChatRequest, A2AError> {
    let mut messages = Vec::<chat::ChatMessage>::new();
    let mut tool_names = HashMap::new();
    for message in &request.messages {
        let next = match message {
            ChatMessage::System(text) => chat::ChatMessage::system(text.as_str()),
            ChatMessage::User(parts) => chat::ChatMessage::user(user_content(parts, adapter)?),
            ChatMessage::Assistant { text, tool_calls, reasoning } => {
                tool_names.extend(tool_calls.iter().map(|it| (&it.id, plain_name(&it.name))));
                let kept = reasoning.as_ref().and_then(|reasoning| {
                    let data = reasoning.data_for(adapter.as_lower_str(), &request.model)?;
                    KeptReasoning::deserialize(data).ok()
                });
                chat::ChatMessage::assistant(reply(text, tool_calls, kept.unwrap_or_default()))
            }
            ChatMessage::Tool { call_id, text } => {
                let fn_name = tool_names.get(call_id).cloned();
                let result = ToolResponse { fn_name, ..ToolResponse::new(call_id, text) };
                // The results of one reply's calls must be one message.
                if let Some(results) = messages.last_mut().filter(|it| it.role == ChatRole::Tool) {
                    results.content.push(result);
                    continue;
                }
                result.into()
            }
        };
        messages.push(next);
    }
    if adapter == AdapterKind::Anthropic {
        mark_for_caching(&mut messages);
    }
    let tools = Vec::from_iter(request.tools.iter().map(tool));
    Ok(ChatRequest { tools: (!tools.is_empty()).then_some(tools), ..ChatRequest::new(messages) })
}

/// Anthropic caches only up to a mark. One after the tools and the system prompt serves every
/// conversation, and one at the end serves the next request of this one.
fn mark_for_caching(messages: &mut [chat::ChatMessage]) {
    let count = messages.len();
    for (index, message) in messages.iter_mut().enumerate() {
        if index + 1 == count || index == 0 && message.role == ChatRole::System {
            message.options = Some(CacheControl::Ephemeral.into());
        }
    }
}

fn tool(spec: &ToolSpec) -> chat::Tool {
    chat::Tool::new(spec.name.as_str())
        .with_description(&spec.description)
        .with_schema(json!(InDeclaredOrder(&spec.parameters)))
}

fn reply(text: &str, calls: &[ToolCall], mut kept: KeptReasoning) -> MessageContent {
    let mut parts = kept.parts;
    if !text.is_empty() {
        parts.push(ContentPart::from_text(text));
    }
    parts.extend(calls.iter().map(|call| {
        ContentPart::ToolCall(chat::ToolCall {
            call_id: call.id.clone(),
            fn_name: plain_name(&call.name),
            fn_arguments: parse(call.valid_arguments()).unwrap_or_default(),
            thought_signatures: kept.signatures.remove(&call.id),
        })
    }));
    MessageContent::from_parts(parts)
}

fn user_content(parts: &[Part], adapter: AdapterKind) -> Result<MessageContent, A2AError> {
    let contents = content::of_parts(parts, false)?.into_iter().map(|content| match content {
        Content::Text(text) => Ok(ContentPart::from_text(text)),
        Content::ImageUrl(url) => Ok(ContentPart::from_text(url)),
        Content::File(file) if takes(adapter, file.kind) => {
            let name = file.name.map(str::to_owned);
            Ok(ContentPart::from_binary_base64(file.media_type, &*file.base64, name))
        }
        Content::File(file) => Err(file.unsupported()),
    });
    Ok(MessageContent::from_parts(contents.collect::<Result<Vec<_>, _>>()?))
}

/// genai silently drops a file that an adapter has no place for, so such a file is refused here.
fn takes(adapter: AdapterKind, kind: FileKind) -> bool {
    match adapter {
        AdapterKind::Gemini | AdapterKind::Vertex => true,
        AdapterKind::Ollama | AdapterKind::OllamaCloud => kind == FileKind::Image,
        AdapterKind::Cohere => false,
        _ => matches!(kind, FileKind::Image | FileKind::Pdf),
    }
}
