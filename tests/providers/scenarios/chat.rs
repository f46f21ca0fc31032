//! Chat Completions, with DeepSeek's field for reasoning.

use std::sync::Arc;

use a2akit_agent::OpenAI;
use serde_json::{Value, json};

use crate::server::{Api, KEY, Reply, SIGNATURE, city_in, list, text};

static API: Api = Api {
    model: |url, timeout, retries| {
        Arc::new(OpenAI::new(url).unwrap().api_key(KEY).timeout(timeout).retries(retries))
    },
    path: "/v1/chat/completions",
    key_header: "authorization",
    write,
    read,
    schema: "/response_format/json_schema/schema",
};

crate::test_every_scenario!();

fn write(reply: &Reply) -> Vec<Value> {
    let mut deltas =
        Vec::from_iter(reply.has_reasoning.then(|| json!({"reasoning_content": SIGNATURE})));
    deltas.extend(reply.tokens.iter().map(|token| json!({"content": token})));
    for (index, city) in reply.calls.iter().enumerate() {
        let start =
            json!({"index": index, "id": city, "function": {"name": "weather", "arguments": "{"}});
        let rest =
            json!({"index": index, "function": {"arguments": format!(r#""city":"{city}"}}"#)}});
        deltas.extend([start, rest].map(|piece| json!({"tool_calls": [piece]})));
    }
    let mut chunks =
        Vec::from_iter(deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]})));
    if let Some(reason) = reply.reason(["stop", "tool_calls", "length", "content_filter"]) {
        let details = json!({"cached_tokens": 60});
        let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": details, "completion_tokens": 20});
        chunks.push(json!({"choices": [{"delta": {}, "finish_reason": reason}]}));
        chunks.push(json!({"choices": [], "usage": usage}));
    }
    chunks
}

fn read(request: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for message in list(&request["messages"]) {
        let reasoning = message["reasoning_content"].as_str().filter(|it| !it.is_empty());
        lines.extend(reasoning.map(|reasoning| format!("reasoning {reasoning}")));
        match (text(&message["role"]), message["content"].as_str()) {
            ("tool", Some(result)) => {
                assert!(result.ends_with(text(&message["tool_call_id"])));
                lines.push(format!("result {result}"));
            }
            (role, content) => lines.extend(content.map(|content| format!("{role} {content}"))),
        }
        lines.extend(list(&message["content"]).iter().map(|block| match text(&block["type"]) {
            "text" => format!("user {}", text(&block["text"])),
            "image_url" => format!("file {}", text(&block["image_url"]["url"])),
            _ => format!("file {}", text(&block["file"]["file_data"])),
        }));
        let calls = list(&message["tool_calls"]).iter();
        lines.extend(calls.map(|call| format!("call {}", city_in(&call["function"]["arguments"]))));
    }
    lines
}
