//! What is particular to the Responses API. The scenarios for every provider are in `tests/providers`.

use a2akit::json;
use axum::response::Response;
use serde_json::Value;

use crate::mock::*;
use crate::*;

/// A response with these output items.
fn output(items: &[Value]) -> Response {
    let mut events = Vec::new();
    for item in items {
        events.push(json!({"type": "response.output_item.added", "item": item}));
        if let Some(text) = item["content"][0]["text"].as_str() {
            events.push(json!({"type": "response.output_text.delta", "delta": text}));
        }
        events.push(json!({"type": "response.output_item.done", "item": item}));
    }
    events.push(json!({"type": "response.completed", "response": {}}));
    sse(String::from_iter(events.iter().map(|event| format!("data: {event}\n\n"))))
}

fn message(text: &str, phase: &str) -> Value {
    let content = json!([{"type": "output_text", "text": text}]);
    json!({"type": "message", "role": "assistant", "phase": phase, "content": content})
}

#[test]
fn openai_and_azure_are_called_through_responses() {
    for (url, api) in [
        ("https://api.openai.com/v1", "Responses"),
        ("https://eu.api.openai.com/v1", "Responses"),
        ("https://shop.openai.azure.com/openai/v1/", "Responses"),
        ("https://shop.openai.azure.com/openai?api-version=2025-04-01-preview", "Responses"),
        ("https://shop.openai.azure.com/openai/deployments/big?api-version=1", "ChatCompletions"),
        ("https://api.openai.com.example/v1", "ChatCompletions"),
    ] {
        assert!(format!("{:?}", OpenAI::new(url).unwrap()).contains(api), "{url}");
    }
}

#[tokio::test]
async fn output_items_go_back_in_their_order_and_commentary_is_not_shown() {
    let reasoning =
        |id| json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": "c2ln"});
    let call = |id| json!({"type": "function_call", "call_id": id, "name": "weather", "arguments": r#"{"city":"Nara"}"#});
    let first = [
        reasoning("r1"),
        message("Let me see", "commentary"),
        call("a"),
        reasoning("r2"),
        call("b"),
    ];
    let answer = || output(&[message("Nearly", "commentary"), message("Sunny", "final_answer")]);
    let mock = Mock::start([output(&first), answer(), answer()]).await;
    let agent = AIAgent::new(mock.model.clone().responses(), "gpt-6").tool(weather_tool());
    let agent = LocalAgent::new(agent.stream_to_everyone());
    for text in ["Weather?", "Sure?"] {
        assert_eq!(send(&agent, in_context(text, "c")).await.text(), "Sunny");
    }
    let body = mock.bodies().pop().unwrap();
    let input = body["input"].as_array().unwrap();
    assert_eq!(input[1..6], first);
    assert_eq!(
        input[6],
        json!({"type": "function_call_output", "call_id": "a", "output": "Sunny in Nara"})
    );
    assert_eq!(
        input[9],
        json!({"type": "message", "role": "assistant", "content": "Sunny", "phase": "final_answer"})
    );
    assert_eq!(
        (&body["store"], &body["include"]),
        (&json!(false), &json!(["reasoning.encrypted_content"]))
    );
    assert!(body["prompt_cache_key"].is_string());
}

#[tokio::test]
async fn the_options_of_chat_completions_get_their_names_here() {
    let mock = Mock::start([output(&[message("Hello", "final_answer")])]).await;
    let agent = AIAgent::new(mock.model.clone().responses(), "gpt-4.1").option("max_tokens", 9);
    let agent = agent.option("reasoning_effort", "low").option("store", Value::Null);
    agent.run("Hi").await.unwrap();
    let expected = json!({
        "model": "gpt-4.1",
        "stream": true,
        "input": [{"type": "message", "role": "user", "content": "Hi"}],
        "max_output_tokens": 9,
        "reasoning": {"effort": "low"},
    });
    assert_eq!(mock.bodies(), [expected]);
}

#[tokio::test]
async fn a_tool_is_strict_only_where_that_keeps_its_meaning() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Nullable {
        _day: Option<String>,
    }
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Defaulted {
        #[serde(default)]
        _count: u8,
    }
    let mock = Mock::start([output(&[message("Hello", "final_answer")])]).await;
    let agent = AIAgent::new(mock.model.clone().responses(), "mock")
        .tool(tool_fn("a", "", |_: Nullable| async { Ok(()) }))
        .tool(tool_fn("b", "", |_: Defaulted| async { Ok(()) }));
    agent.run("Hi").await.unwrap();
    let tools = &mock.bodies()[0]["tools"];
    assert_eq!([&tools[0]["strict"], &tools[1]["strict"]], [true, false]);
    assert_eq!(
        [0, 1].map(|at| &tools[at]["parameters"]["required"]),
        [&json!(["_day"]), &Value::Null]
    );
}

#[tokio::test]
async fn a_completed_response_that_has_used_every_token_is_cut() {
    let text = json!({"type": "response.output_text.delta", "delta": "I was a"});
    let usage = json!({"input_tokens": 9, "output_tokens": 3});
    let end = json!({"type": "response.completed", "response": {"usage": usage}});
    let mock = Mock::start([sse(format!("data: {text}\n\ndata: {end}\n\n"))]).await;
    let agent = AIAgent::new(mock.model.clone().responses(), "mock").option("max_tokens", 3);
    assert_eq!(agent.run("A story").await.unwrap_err().kind(), ErrorKind::LimitExceeded);
}
