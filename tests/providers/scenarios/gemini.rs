//! Gemini's own API.

use std::sync::Arc;

use a2akit_agent::GenAI;
use serde_json::{Value, json};

use crate::server::{Api, KEY, Reply, SIGNATURE, list, text};

static API: Api = Api {
    model: |url, timeout, retries| {
        let model = GenAI::new("gemini").unwrap().base_url(url).unwrap();
        Arc::new(model.api_key(KEY).timeout(timeout).retries(retries))
    },
    path: ":streamGenerateContent?alt=sse",
    key_header: "x-goog-api-key",
    write,
    read,
    schema: "/generationConfig/responseJsonSchema",
};

crate::test_every_scenario!();

fn write(reply: &Reply) -> Vec<Value> {
    let mut parts = Vec::from_iter(reply.tokens.iter().map(|token| json!({"text": token})));
    let calls = reply.calls.iter();
    parts.extend(
        calls.map(|city| json!({"functionCall": {"name": "weather", "args": {"city": city}}})),
    );
    if reply.has_reasoning {
        if let Some(first) = parts.first_mut() {
            first["thoughtSignature"] = SIGNATURE.into();
        }
        parts.insert(0, json!({"text": "Let me see.", "thought": true}));
    }
    let chunk = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    let mut chunks = Vec::from_iter(parts.iter().map(chunk));
    if let (Some(reason), Some(last)) =
        (reply.reason(["STOP", "STOP", "MAX_TOKENS", "SAFETY"]), chunks.last_mut())
    {
        last["candidates"][0]["finishReason"] = reason.into();
        last["usageMetadata"] = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 15, "thoughtsTokenCount": 5});
    }
    chunks
}

fn read(request: &Value) -> Vec<String> {
    let system = list(&request["systemInstruction"]["parts"]).iter();
    let mut lines = Vec::from_iter(system.map(|part| format!("system {}", text(&part["text"]))));
    let contents = list(&request["contents"]);
    assert!(contents.windows(2).all(|pair| pair[0]["role"] != pair[1]["role"]));
    for content in contents {
        let role = if content["role"] == "model" { "assistant" } else { "user" };
        for part in list(&content["parts"]) {
            lines.extend(part["thoughtSignature"].as_str().map(|it| format!("reasoning {it}")));
            lines.extend(part["text"].as_str().map(|words| format!("{role} {words}")));
            lines.extend(
                part["functionCall"]["args"]["city"].as_str().map(|it| format!("call {it}")),
            );
            if let Some(result) = part.get("functionResponse") {
                assert_eq!(result["name"], "weather");
                lines.push(format!("result {}", text(&result["response"]["content"])));
            }
            if let Some(file) = part.get("inline_data") {
                lines.push(format!(
                    "file data:{};base64,{}",
                    text(&file["mime_type"]),
                    text(&file["data"])
                ));
            }
        }
    }
    lines
}
