//! Anthropic's Messages API.

use std::sync::Arc;

use a2akit_agent::GenAI;
use serde_json::{Value, json};

use crate::server::{Api, KEY, Reply, SIGNATURE, list, text};

const THINKING: &str = "Let me see.";

static API: Api = Api {
    model: |url, timeout, retries| {
        let model = GenAI::new("anthropic").unwrap().base_url(url).unwrap();
        Arc::new(model.api_key(KEY).timeout(timeout).retries(retries))
    },
    path: "/v1/messages",
    key_header: "x-api-key",
    write,
    read,
    schema: "/output_config/format/schema",
};

crate::test_every_scenario!();

fn write(reply: &Reply) -> Vec<Value> {
    let mut blocks = Vec::new();
    if reply.has_reasoning {
        let thinking = json!({"type": "thinking_delta", "thinking": THINKING});
        let signature = json!({"type": "signature_delta", "signature": SIGNATURE});
        blocks.push((json!({"type": "thinking", "thinking": ""}), vec![thinking, signature]));
    }
    if !reply.tokens.is_empty() {
        let deltas = reply.tokens.iter().map(|token| json!({"type": "text_delta", "text": token}));
        blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
    }
    for city in &reply.calls {
        let pieces = ["{".to_owned(), format!(r#""city":"{city}"}}"#)];
        let deltas = pieces.map(|piece| json!({"type": "input_json_delta", "partial_json": piece}));
        blocks.push((
            json!({"type": "tool_use", "id": city, "name": "weather", "input": {}}),
            deltas.into(),
        ));
    }

    let usage = json!({"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas
                .iter()
                .map(|it| json!({"type": "content_block_delta", "index": index, "delta": it})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    if let Some(reason) = reply.reason(["end_turn", "tool_use", "max_tokens", "refusal"]) {
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}));
        events.push(json!({"type": "message_stop"}));
    }
    events
}

fn read(request: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for block in list(&request["system"]) {
        assert_eq!(block["cache_control"]["type"], "ephemeral");
        lines.push(format!("system {}", text(&block["text"])));
    }
    let messages = list(&request["messages"]);
    let last_block = list(&messages.last().unwrap()["content"]).last().unwrap();
    assert_eq!(last_block["cache_control"]["type"], "ephemeral");
    assert!(messages.windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]));
    for message in messages {
        let role = text(&message["role"]);
        lines.extend(message["content"].as_str().map(|content| format!("{role} {content}")));
        lines.extend(list(&message["content"]).iter().map(|block| match text(&block["type"]) {
            "text" => format!("{role} {}", text(&block["text"])),
            "thinking" => {
                assert_eq!(block["thinking"], THINKING);
                format!("reasoning {}", text(&block["signature"]))
            }
            "tool_use" => format!("call {}", text(&block["input"]["city"])),
            "tool_result" => {
                assert!(text(&block["content"]).ends_with(text(&block["tool_use_id"])));
                format!("result {}", text(&block["content"]))
            }
            _ => format!(
                "file data:{};base64,{}",
                text(&block["source"]["media_type"]),
                text(&block["source"]["data"])
            ),
        }));
    }
    lines
}
