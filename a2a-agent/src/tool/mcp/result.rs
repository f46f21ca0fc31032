//! An MCP tool's result as the text that a model gets.

use a2akit_core::json;
use anyhow::Result;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;

use crate::ToolError;

/// By MCP's rules, a result that is marked as an error is meant for the model.
pub(super) fn to_text(result: CallToolResult) -> Result<String> {
    let mut texts = Vec::from_iter(result.content.iter().map(text_of));
    let data = result.structured_content.filter(|data| !is_repeated(data, &texts));
    let data = data.map(|data| data.to_string());
    texts.extend(data.as_deref());
    let text = texts.join("\n");
    if result.is_error == Some(true) { Err(ToolError::new(text).into()) } else { Ok(text) }
}

/// Whether the texts repeat the data, and do not only sum it up. Python's servers put a value that is
/// no object under `result`, and give a list one text for each item.
fn is_repeated(data: &Value, texts: &[&str]) -> bool {
    let says = |value: &Value, text: &&str| {
        value == text || json::value(text).is_ok_and(|it| it == *value)
    };
    let is_alone = data.as_object().is_some_and(|fields| fields.len() == 1);
    let bare = data.get("result").filter(|_| is_alone).unwrap_or(data);
    let items = bare.as_array().filter(|items| !items.is_empty() && items.len() == texts.len());
    texts.iter().any(|text| says(data, text) || says(bare, text))
        || items.is_some_and(|items| items.iter().zip(texts).all(|(item, text)| says(item, text)))
}

/// A tool's result can hold only text.
fn text_of(block: &ContentBlock) -> &str {
    match block {
        ContentBlock::Text(content) => &content.text,
        ContentBlock::ResourceLink(link) => &link.uri,
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "[a file that is not text]",
        },
        _ => "[content that is not text]",
    }
}
