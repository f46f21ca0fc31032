//! Stands in for a model, so that the desk can be tried and tested without one.

use a2akit::{ChatMessage, ModelRequest, ScriptedModel, ScriptedReply, json};
use regex::regex;

/// A model that asks for an order's number, looks the order up, and refunds it.
pub fn scripted_model() -> ScriptedModel {
    ScriptedModel::from_fn(reply)
}

fn reply(request: &ModelRequest) -> ScriptedReply {
    let mut texts = request.messages.iter().rev().map(ChatMessage::text);
    let latest = texts.next().unwrap_or_default();
    if request.output_schema.is_some() {
        let answer = texts.next().unwrap_or_default();
        let resolution = json!({"summary": answer, "refunded": answer.starts_with("Refunded")});
        return ScriptedReply::text(resolution.to_string());
    }
    let number =
        regex!(r"\d+").find(&latest).and_then(|number| number.as_str().parse::<i64>().ok());
    match (called_tool(request), number) {
        (None | Some("ask_user"), None) => {
            ScriptedReply::call("ask_user", json!({"question": "What is the order's number?"}))
        }
        (None | Some("ask_user"), Some(order)) => {
            ScriptedReply::call("lookup", json!({"order": order}))
        }
        (Some("lookup"), Some(order)) if latest.contains(r#""is_refunded":false"#) => {
            ScriptedReply::call("refund", json!({"order": order}))
        }
        (Some("lookup"), _) if latest.contains(r#""is_refunded":true"#) => {
            ScriptedReply::text("That order has been refunded already.")
        }
        _ => ScriptedReply::text(latest.replace("Error:", "I am sorry:")),
    }
}

/// The tool whose result the request ends with.
fn called_tool(request: &ModelRequest) -> Option<&str> {
    match &request.messages[..] {
        [.., ChatMessage::Assistant { tool_calls, .. }, ChatMessage::Tool { .. }] => {
            tool_calls.first().map(|call| call.name.as_str())
        }
        _ => None,
    }
}
