//! The Responses API of OpenAI and Azure.

use std::sync::Arc;

use a2akit_agent::OpenAI;
use serde_json::{Value, json};

use crate::server::{Api, End, KEY, Reply, SIGNATURE, city_in, list, text};

static API: Api = Api {
    model: |url, timeout, retries| {
        Arc::new(
            OpenAI::new(url).unwrap().responses().api_key(KEY).timeout(timeout).retries(retries),
        )
    },
    path: "/v1/responses",
    key_header: "authorization",
    write,
    read,
    schema: "/text/format/schema",
};

crate::test_every_scenario!();

fn write(reply: &Reply) -> Vec<Value> {
    let added = |item: &Value| json!({"type": "response.output_item.added", "item": item});
    let done = |item: &Value| json!({"type": "response.output_item.done", "item": item});
    let mut events =
        vec![json!({"type": "response.created", "response": {"usage": null, "error": null}})];
    if reply.has_reasoning {
        let item = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE, "status": "completed"});
        events.extend([added(&item), done(&item)]);
    }
    if !reply.tokens.is_empty() {
        let item = json!({"type": "message", "id": "msg_1", "role": "assistant", "content": []});
        events.push(added(&item));
        events.extend(
            reply
                .tokens
                .iter()
                .map(|it| json!({"type": "response.output_text.delta", "delta": it})),
        );
        events.push(done(&item));
    }
    for city in &reply.calls {
        let arguments = json!({"city": city}).to_string();
        let item = json!({"type": "function_call", "id": "fc_1", "call_id": city, "name": "weather", "arguments": arguments});
        let delta = json!({"type": "response.function_call_arguments.delta", "delta": arguments});
        events.extend([added(&item), delta, done(&item)]);
    }
    let usage = json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 20});
    events.extend(reply.reason(["", "", "max_output_tokens", "content_filter"]).map(|reason| match reply.end {
        End::Done => json!({"type": "response.completed", "response": {"usage": usage}}),
        _ => json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}}),
    }));
    events
}

fn read(request: &Value) -> Vec<String> {
    assert_eq!(request["store"], false);
    let mut lines = Vec::new();
    for item in list(&request["input"]) {
        match (text(&item["type"]), item["content"].as_str()) {
            ("reasoning", _) => {
                assert!(item["summary"].is_array() && item.get("status").is_none());
                lines.push(format!("reasoning {}", text(&item["encrypted_content"])));
            }
            ("function_call", _) => lines.push(format!("call {}", city_in(&item["arguments"]))),
            ("function_call_output", _) => {
                assert!(text(&item["output"]).ends_with(text(&item["call_id"])));
                lines.push(format!("result {}", text(&item["output"])));
            }
            (_, Some(content)) => lines.push(format!("{} {content}", text(&item["role"]))),
            (_, None) => {
                lines.extend(list(&item["content"]).iter().map(|part| match text(&part["type"]) {
                    "input_text" => format!("user {}", text(&part["text"])),
                    "input_image" => format!("file {}", text(&part["image_url"])),
                    _ => format!("file {}", text(&part["file_data"])),
                }))
            }
        }
    }
    lines
}
