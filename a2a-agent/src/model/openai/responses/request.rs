//! The body of a request.

use a2akit_core::{A2AError, Metadata, Part};
use async_openai::types::responses::{
    EasyInputContent, EasyInputMessage, InputContent, InputFileContent, InputImageContent,
    InputTextContent, MessagePhase, Role,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{API, CALL_MARK, TEXT_MARK};
use crate::model::content::{self, Content, FileKind};
use crate::model::openai::{AnswerFormat, SentSchema};
use crate::tool::plain_name;
use crate::{ChatMessage, ModelRequest, ToolCall, ToolSpec};

#[derive(Serialize)]
pub(in crate::model::openai) struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    input: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<TextSettings>,
    #[serde(flatten)]
    options: Metadata,
}

/// `strict` is always given, since the server would otherwise make optional arguments required.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, strict: bool, parameters: SentSchema },
}

#[derive(Serialize)]
struct TextSettings {
    format: Format,
    #[serde(skip_serializing_if = "Option::is_none")]
    verbosity: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format {
    JsonSchema(AnswerFormat),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    FunctionCall {
        call_id: &'a str,
        name: String,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: &'a str,
    },
    #[serde(untagged)]
    Message(EasyInputMessage),
    /// An output item, as the server sent it.
    #[serde(untagged)]
    Verbatim(&'a Value),
}

impl<'a> Body<'a> {
    pub(in crate::model::openai) fn new(
        request: &'a ModelRequest,
        fetches_urls: bool,
    ) -> Result<Self, A2AError> {
        let mut input = Vec::with_capacity(request.messages.len());
        for chat_message in &request.messages {
            match chat_message {
                ChatMessage::System(text) => input.push(text_item(Role::System, text, None)),
                ChatMessage::User(parts) => input.push(user_item(parts, fetches_urls)?),
                ChatMessage::Assistant { text, tool_calls, reasoning } => {
                    let items = reasoning.as_ref().and_then(|it| it.data_for(API, &request.model));
                    let items = items.and_then(Value::as_array).map(Vec::as_slice);
                    push_reply(&mut input, text, tool_calls, items.unwrap_or_default());
                }
                ChatMessage::Tool { call_id, text } => {
                    input.push(Item::FunctionCallOutput { call_id, output: text });
                }
            }
        }
        let mut options = options(request);
        let text = request.output_schema.as_ref().map(|schema| TextSettings {
            format: Format::JsonSchema(AnswerFormat::new(schema)),
            verbosity: options.remove("text").and_then(|text| text.get("verbosity").cloned()),
        });
        let tools = request.tools.iter().map(tool).collect();
        Ok(Self { model: &request.model, stream: true, tools, input, text, options })
    }

    pub(in crate::model::openai) fn token_limit(&self) -> Option<u64> {
        self.options.get("max_output_tokens")?.as_u64()
    }
}

/// The options, with the common ones of Chat Completions under the names that they have here.
fn options(request: &ModelRequest) -> Metadata {
    let mut defaults = Metadata::new();
    defaults.insert("store".into(), false.into());
    defaults.insert("prompt_cache_key".into(), request.cache_key.clone().into());
    // Models that cannot reason refuse this.
    if !["gpt-3", "gpt-4", "chatgpt"].iter().any(|family| request.model.starts_with(family)) {
        defaults.insert("include".into(), json!(["reasoning.encrypted_content"]));
    }
    let mut options = request.options_over(defaults);
    options.remove("stream_options");
    for name in ["max_tokens", "max_completion_tokens"] {
        if let Some(limit) = options.remove(name) {
            options.entry("max_output_tokens").or_insert(limit);
        }
    }
    let nested = [("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")];
    for (name, group, field) in nested {
        if let Some(value) = options.remove(name)
            && let Value::Object(group) = options.entry(group).or_insert(json!({}))
        {
            group.insert(field.into(), value);
        }
    }
    options
}

fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Tool<'_> {
    let parameters = SentSchema::new(parameters);
    Tool::Function { name, description, strict: parameters.is_strict, parameters }
}

/// Adds an earlier reply, with its text and calls at the places that `items` marks, or else last.
fn push_reply<'a>(
    input: &mut Vec<Item<'a>>,
    text: &str,
    calls: &'a [ToolCall],
    items: &'a [Value],
) {
    let mut text = Some(text).filter(|text| !text.is_empty());
    let mut calls = calls.iter().map(|call| Item::FunctionCall {
        call_id: &call.id,
        name: plain_name(&call.name),
        arguments: call.valid_arguments(),
    });
    for item in items {
        match item["mark"].as_str() {
            Some(TEXT_MARK) => {
                let phase = MessagePhase::deserialize(&item["phase"]).ok();
                input.extend(text.take().map(|text| text_item(Role::Assistant, text, phase)));
            }
            Some(CALL_MARK) => input.extend(calls.next()),
            _ => input.push(Item::Verbatim(item)),
        }
    }
    input.extend(text.map(|text| text_item(Role::Assistant, text, None)));
    input.extend(calls);
}

fn text_item(role: Role, text: &str, phase: Option<MessagePhase>) -> Item<'static> {
    let content = EasyInputContent::Text(text.to_owned());
    Item::Message(EasyInputMessage { role, content, phase, ..EasyInputMessage::default() })
}

fn user_item(parts: &[Part], fetches_urls: bool) -> Result<Item<'static>, A2AError> {
    let contents = content::of_parts(parts, fetches_urls)?;
    let content = match content::as_one_text(&contents) {
        Some(text) => EasyInputContent::Text(text),
        None => {
            let list = contents.into_iter().map(input_content).collect::<Result<_, _>>()?;
            EasyInputContent::ContentList(list)
        }
    };
    Ok(Item::Message(EasyInputMessage { role: Role::User, content, ..EasyInputMessage::default() }))
}

fn input_content(content: Content<'_>) -> Result<InputContent, A2AError> {
    let image = |url| {
        InputContent::InputImage(InputImageContent { image_url: Some(url), ..Default::default() })
    };
    Ok(match content {
        Content::Text(text) => InputContent::InputText(InputTextContent {
            text: text.into_owned(),
            prompt_cache_breakpoint: None,
        }),
        Content::ImageUrl(url) => image(url.to_owned()),
        Content::File(file) => match file.kind {
            FileKind::Image => image(file.data_url()),
            FileKind::Pdf => InputContent::InputFile(InputFileContent {
                file_data: Some(file.data_url()),
                filename: Some(file.name.unwrap_or("document.pdf").to_owned()),
                ..InputFileContent::default()
            }),
            FileKind::Audio | FileKind::Video => return Err(file.unsupported()),
        },
    })
}
