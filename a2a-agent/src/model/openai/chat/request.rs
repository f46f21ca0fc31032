//! The body of a request.

use a2akit_core::{A2AError, Metadata, Part};
use serde::Serialize;
use serde_json::{Value, json};

use super::reasoning::{API, REASONING_CONTENT, THINKING};
use crate::model::content::{self, Content, FileKind};
use crate::model::openai::AnswerFormat;
use crate::schema::InDeclaredOrder;
use crate::tool::plain_name;
use crate::{ChatMessage, ModelRequest, ToolCall, ToolSpec};

#[derive(Serialize)]
pub(in crate::model::openai) struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Message<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<ResponseFormat>,
    #[serde(flatten)]
    options: Metadata,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: InDeclaredOrder<'a> },
}

#[derive(Serialize)]
#[serde(tag = "type", content = "json_schema", rename_all = "snake_case")]
enum ResponseFormat {
    JsonSchema(AnswerFormat),
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Value,
    },
    Assistant {
        content: Value,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Value>,
        #[serde(flatten)]
        reasoning: Metadata,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

impl<'a> Body<'a> {
    pub(in crate::model::openai) fn new(
        request: &'a ModelRequest,
        fetches_urls: bool,
    ) -> Result<Self, A2AError> {
        let messages = request.messages.iter().map(|it| message(it, &request.model, fetches_urls));
        let mut messages = messages.collect::<Result<Vec<_>, _>>()?;
        complete_reasoning_content(&mut messages);
        let defaults = [("stream_options".to_owned(), json!({"include_usage": true}))];
        let format = request.output_schema.as_ref().map(AnswerFormat::new);
        Ok(Self {
            model: &request.model,
            stream: true,
            tools: request.tools.iter().map(tool).collect(),
            messages,
            response_format: format.map(ResponseFormat::JsonSchema),
            options: request.options_over(Metadata::from_iter(defaults)),
        })
    }
}

fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Tool<'_> {
    Tool::Function { name, description, parameters: InDeclaredOrder(parameters) }
}

fn message<'a>(
    message: &'a ChatMessage,
    model: &str,
    fetches_urls: bool,
) -> Result<Message<'a>, A2AError> {
    Ok(match message {
        ChatMessage::System(text) => Message::System { content: text },
        ChatMessage::User(parts) => Message::User { content: user_content(parts, fetches_urls)? },
        ChatMessage::Assistant { text, tool_calls, reasoning } => {
            let fields = reasoning.as_ref().and_then(|it| it.data_for(API, model)?.as_object());
            let mut reasoning = fields.cloned().unwrap_or_default();
            let content = match reasoning.remove(THINKING) {
                Some(thoughts) => json!([
                    {"type": THINKING, THINKING: [{"type": "text", "text": thoughts}]},
                    {"type": "text", "text": text},
                ]),
                None if text.is_empty() => Value::Null,
                None => text.as_str().into(),
            };
            let tool_calls = tool_calls.iter().map(tool_call).collect();
            Message::Assistant { content, tool_calls, reasoning }
        }
        ChatMessage::Tool { call_id, text } => {
            Message::Tool { tool_call_id: call_id, content: text }
        }
    })
}

/// DeepSeek wants its field on every reply, those that another model or the agent wrote included.
fn complete_reasoning_content(messages: &mut [Message<'_>]) {
    let fields = messages.iter_mut().filter_map(|message| match message {
        Message::Assistant { reasoning, .. } => Some(reasoning),
        _ => None,
    });
    let fields = Vec::from_iter(fields);
    if fields.iter().any(|reasoning| reasoning.contains_key(REASONING_CONTENT)) {
        for reasoning in fields {
            reasoning.entry(REASONING_CONTENT).or_insert("".into());
        }
    }
}

fn tool_call(call: &ToolCall) -> Value {
    let mut written = Value::Object(call.extra.clone());
    written["id"] = call.id.as_str().into();
    written["type"] = "function".into();
    written["function"] =
        json!({"name": plain_name(&call.name), "arguments": call.valid_arguments()});
    written
}

fn user_content(parts: &[Part], fetches_urls: bool) -> Result<Value, A2AError> {
    let contents = content::of_parts(parts, fetches_urls)?;
    match content::as_one_text(&contents) {
        Some(text) => Ok(text.into()),
        None => contents.into_iter().map(block).collect(),
    }
}

fn block(content: Content<'_>) -> Result<Value, A2AError> {
    let image = |url: &str| json!({"type": "image_url", "image_url": {"url": url}});
    let file = match content {
        Content::Text(text) => return Ok(json!({"type": "text", "text": text})),
        Content::ImageUrl(url) => return Ok(image(url)),
        Content::File(file) => file,
    };
    let audio = |format| json!({"type": "input_audio", "input_audio": {"data": file.base64, "format": format}});
    Ok(match (file.kind, file.media_type.as_str()) {
        (FileKind::Image, _) => image(&file.data_url()),
        (FileKind::Pdf, _) => {
            let name = file.name.unwrap_or("document.pdf");
            json!({"type": "file", "file": {"filename": name, "file_data": file.data_url()}})
        }
        (_, "audio/wav" | "audio/x-wav" | "audio/wave") => audio("wav"),
        (_, "audio/mpeg" | "audio/mp3") => audio("mp3"),
        _ => return Err(file.unsupported()),
    })
}
