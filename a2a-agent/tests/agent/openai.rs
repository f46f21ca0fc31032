//! The habits and failures of servers with Chat Completions.

use std::time::Duration;

use a2akit::{json, prelude::*};
use axum::body::Body;
use serde_json::Value;

use crate::mock::*;
use crate::{City, refusing_url, soon};

/// Runs two calls that come in these pieces, and gives the calls as they were sent back.
async fn two_calls(pieces: &[Value], reason: &str) -> Value {
    let pieces = pieces.iter().map(|piece| delta(json!({"content": null, "tool_calls": [piece]})));
    let mock = Mock::start([sse(pieces.collect::<String>() + &finish(reason)), says("Done")]).await;
    assert_eq!(mock.agent().run("Weather?").await.unwrap(), "Done");
    let messages = &mock.bodies()[1]["messages"];
    let calls = &messages[1]["tool_calls"];
    assert_eq!(messages.as_array().unwrap().len(), 4);
    for (index, city) in ["Osaka", "Kyoto"].into_iter().enumerate() {
        let id = &calls[index]["id"];
        let result =
            json!({"role": "tool", "tool_call_id": id, "content": format!("Sunny in {city}")});
        assert_eq!(messages[2 + index], result);
        assert_eq!(calls[index]["function"], function(city));
    }
    assert_ne!(calls[0]["id"], calls[1]["id"]);
    calls.clone()
}

fn function(city: &str) -> Value {
    json!({"name": "weather", "arguments": json!({"city": city}).to_string()})
}

#[tokio::test]
async fn openai_sends_calls_in_numbered_pieces() {
    let start = |index, id| json!({"index": index, "id": id, "function": {"name": "weather"}});
    let more = |index, text| json!({"index": index, "function": {"arguments": text}});
    let pieces = [
        start(0, "a"),
        more(0, r#"{"city":"#),
        start(1, "b"),
        more(1, r#"{"city":"Kyoto"}"#),
        more(0, r#""Osaka"}"#),
    ];
    assert_eq!(two_calls(&pieces, "tool_calls").await[1]["id"], "b");
}

#[tokio::test]
async fn gemini_gives_no_index_and_gets_its_own_fields_back() {
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let pieces = [
        json!({"id": "", "function": function("Osaka"), "extra_content": signature}),
        json!({"id": "", "function": function("Kyoto")}),
    ];
    assert_eq!(two_calls(&pieces, "tool_calls").await[0]["extra_content"], signature);
}

#[tokio::test]
async fn ollama_gives_every_call_the_index_0() {
    let call = |id, city| json!({"index": 0, "id": id, "function": function(city)});
    two_calls(&[call("a", "Osaka"), call("b", "Kyoto")], "tool_calls").await;
}

#[tokio::test]
async fn llama_cpp_may_send_arguments_as_an_object() {
    let call = |index, city| json!({"index": index, "function": {"name": "weather", "arguments": {"city": city}}});
    two_calls(&[call(0, "Osaka"), call(1, "Kyoto")], "tool_calls").await;
}

#[tokio::test]
async fn vllm_may_finish_with_stop_despite_calls() {
    let call = |index, city| json!({"index": index, "id": city, "function": function(city)});
    two_calls(&[call(0, "Osaka"), call(1, "Kyoto")], "stop").await;
}

#[tokio::test]
async fn a_call_with_no_arguments_does_not_swallow_the_next() {
    let calls =
        json!([{"function": {"name": "now", "arguments": ""}}, {"function": function("Nara")}]);
    let reply = sse(delta(json!({"tool_calls": calls})) + &finish("tool_calls"));
    let mock = Mock::start([reply, says("Done")]).await;
    mock.agent().run("Weather?").await.unwrap();
    assert_eq!(mock.bodies()[1]["messages"][3]["content"], "Sunny in Nara");
}

#[tokio::test]
async fn broken_arguments_are_reported_and_not_sent_back() {
    let call =
        json!({"index": 0, "id": "a", "function": {"name": "weather", "arguments": "{\"ci"}});
    let reply = sse(delta(json!({"tool_calls": [call]})) + &finish("tool_calls"));
    let mock = Mock::start([reply, says("Sorry")]).await;
    mock.agent().run("Weather?").await.unwrap();
    let messages = &mock.bodies()[1]["messages"];
    assert_eq!(messages[1]["tool_calls"][0]["function"]["arguments"], "{}");
    assert!(messages[2]["content"].as_str().unwrap().contains("it is not JSON"));
}

#[tokio::test]
async fn a_made_up_name_goes_back_in_a_form_that_the_server_takes() {
    let calls = json!([
        {"index": 0, "function": {"name": "multi_tool_use.parallel"}},
        {"index": 1, "function": {"arguments": "{}"}},
    ]);
    let reply = sse(delta(json!({"tool_calls": calls})) + &finish("tool_calls"));
    let mock = Mock::start([reply, says("Sorry")]).await;
    mock.agent().run("Weather?").await.unwrap();
    let calls = &mock.bodies()[1]["messages"][1]["tool_calls"];
    assert_eq!([0, 1].map(|at| &calls[at]["function"]["name"]), ["multi_tool_use_parallel", "_"]);
}

#[tokio::test]
async fn a_null_in_a_later_piece_erases_nothing() {
    let pieces = [
        json!({"index": 0, "id": "a", "function": function("Osaka"), "extra_content": "c2ln"}),
        json!({"index": 0, "id": null, "function": null, "extra_content": null}),
        json!({"index": 1, "id": "b", "function": function("Kyoto")}),
    ];
    assert_eq!(two_calls(&pieces, "tool_calls").await[0]["extra_content"], "c2ln");
}

#[tokio::test]
async fn a_reply_that_is_no_stream_points_at_the_base_url() {
    let mock = Mock::start([sse("<html>Welcome</html>\n")]).await;
    let error = mock.agent().run("Hi").await.unwrap_err();
    assert!(error.message().contains("check its base URL"), "{error}");
}

#[tokio::test]
async fn a_byte_order_mark_comments_and_chunks_without_choices_are_skipped() {
    let noise = ": busy\r\n\r\ndata: {\"choices\":[],\"usage\":{}}\r\n\r\n";
    let body = format!("\u{feff}{}{noise}{}{}", token("晴"), token("れ"), finish("stop"));
    let bytes = body.into_bytes().into_iter().map(|byte| Ok::<_, std::io::Error>(vec![byte]));
    let mock = Mock::start([sse(Body::from_stream(futures::stream::iter(bytes)))]).await;
    assert_eq!(mock.agent().run("天気は?").await.unwrap(), "晴れ");
}

#[tokio::test]
async fn a_typed_run_offers_its_tools_first_and_its_schema_then() {
    let mock = Mock::start([says("In Nara"), says(r#"{"city": "Nara"}"#)]).await;
    let agent = mock.agent().system_prompt("Be brief.").option("temperature", 0);
    let agent = agent.option("tool_choice", "auto").max_steps(1);
    assert_eq!(agent.run_typed::<City>("Where?").await.unwrap().city, "Nara");
    let schema = json!({
        "type": "object",
        "properties": {"city": {"type": "string", "description": "The city's name"}},
        "required": ["city"],
    });
    let tool = json!({"name": "weather", "description": "Gives the weather", "parameters": schema});
    let expected = json!({
        "model": "mock",
        "stream": true,
        "stream_options": {"include_usage": true},
        "temperature": 0,
        "tool_choice": "auto",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where?"}],
        "tools": [{"type": "function", "function": tool}],
    });
    let [first, second] = mock.bodies().try_into().unwrap();
    assert_eq!(first, expected);
    let mut strict = schema;
    strict["additionalProperties"] = false.into();
    let answer = json!({"name": "answer", "strict": true, "schema": strict});
    let format = json!({"type": "json_schema", "json_schema": answer});
    assert_eq!(second["response_format"], format);
    assert_eq!([second.get("tools"), second.get("tool_choice")], [None; 2]);
    assert_eq!(second["messages"][2]["content"], "In Nara");
}

#[tokio::test]
async fn reasoning_goes_back_with_the_calls_under_its_own_key() {
    for key in ["reasoning", "reasoning_content"] {
        let calls = json!({"tool_calls": [{"id": "a", "function": function("Nara")}], key: null});
        let reply = [json!({key: "I need "}), json!({key: "the weather"}), calls].map(delta);
        let mock = Mock::start([sse(reply.concat() + &finish("tool_calls")), says("Sunny")]).await;
        mock.agent().run("Weather?").await.unwrap();
        let call = json!({"id": "a", "type": "function", "function": function("Nara")});
        let expected = json!({"role": "assistant", "content": null, key: "I need the weather", "tool_calls": [call]});
        assert_eq!(mock.bodies()[1]["messages"][1], expected);
    }
}

#[tokio::test]
async fn images_and_data_reach_the_model() {
    let mock = Mock::start([says("A cat"), says("A dog")]).await;
    let linked = Part::url("https://pictures.example/dog.png").media_type("image/png");
    let drawing = Part::raw("<svg/>").media_type("image/svg+xml");
    let photo = Part::raw(vec![1, 2, 3]).media_type("image/png");
    let parts = [photo, drawing, json!({"n": 1}).into(), linked.clone()];
    mock.agent().run(parts).await.unwrap();
    AIAgent::new(mock.model.clone().fetch_image_urls(), "mock").run(linked).await.unwrap();
    let expected = json!([
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AQID"}},
        {"type": "text", "text": "<svg/>"},
        {"type": "text", "text": "{\"n\":1}"},
        {"type": "text", "text": "[file at https://pictures.example/dog.png]"},
    ]);
    let bodies = mock.bodies();
    assert_eq!(bodies[0]["messages"][0]["content"], expected);
    assert_eq!(bodies[1]["messages"][0]["content"][0]["type"], "image_url");

    let agent = AIAgent::new(mock.model.clone(), "mock");
    let error = agent.run(Part::raw(vec![0xff]).media_type("video/mp4")).await.unwrap_err();
    assert_eq!(error.message(), "the model cannot read a file of type video/mp4");
}

#[tokio::test]
async fn audio_reaches_the_model_however_its_type_is_spelled() {
    let mock = Mock::start([says("A bell")]).await;
    let sound = |media_type| Part::raw(vec![1, 2, 3]).media_type(media_type);
    let parts = [sound("Audio/WAV; rate=8000"), Part::url("data:audio/mpeg;base64,AQID")];
    mock.agent().run(parts).await.unwrap();
    let audio =
        |format| json!({"type": "input_audio", "input_audio": {"data": "AQID", "format": format}});
    assert_eq!(mock.bodies()[0]["messages"][0]["content"], json!([audio("wav"), audio("mp3")]));
}

#[tokio::test]
async fn deepseek_gets_its_reasoning_back_on_every_turn() {
    let thought = |text| delta(json!({"reasoning_content": text}));
    let replies =
        [sse(thought("Greet.") + &token("Hello") + &finish("stop")), says("Yes"), says("No")];
    let mock = Mock::start(replies).await;
    let agent = LocalAgent::new(mock.agent());
    for text in ["Hi", "Well?", "And?"] {
        crate::send(&agent, crate::in_context(text, "c")).await;
    }
    let messages = &mock.bodies()[2]["messages"];
    assert_eq!([1, 3].map(|at| &messages[at]["reasoning_content"]), ["Greet.", ""]);
}

#[tokio::test]
async fn openrouters_pieces_of_reasoning_go_back_as_whole_blocks() {
    let pieces = [
        json!({"type": "reasoning.text", "index": 0, "text": "I need ", "signature": ""}),
        json!({"type": "reasoning.text", "index": 0, "text": "the weather"}),
        json!({"type": "reasoning.text", "index": 0, "text": null, "signature": "c2ln"}),
        json!({"type": "reasoning.encrypted", "index": 0, "data": "YQ=="}),
        json!({"type": "reasoning.encrypted", "index": 0, "data": "Yg=="}),
    ];
    let thoughts = pieces.iter().map(|piece| delta(json!({"reasoning_details": [piece]})));
    let call = delta(json!({"tool_calls": [{"id": "a", "function": function("Nara")}]}));
    let reply = sse(String::from_iter(thoughts) + &call + &finish("tool_calls"));
    let mock = Mock::start([reply, says("Sunny")]).await;
    mock.agent().run("Weather?").await.unwrap();
    let signed = json!({"type": "reasoning.text", "index": 0, "text": "I need the weather", "signature": "c2ln"});
    assert_eq!(
        mock.bodies()[1]["messages"][1]["reasoning_details"],
        json!([signed, pieces[3], pieces[4]])
    );
}

#[tokio::test]
async fn mistrals_blocks_are_read_and_its_thinking_is_not_shown() {
    let thinking = json!({"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]});
    let text = json!({"type": "text", "text": "Checking"});
    let call = json!({"tool_calls": [{"id": "a", "function": function("Nara")}]});
    let reply = [json!({"content": [thinking]}), json!({"content": [text]}), call].map(delta);
    let mock = Mock::start([sse(reply.concat() + &finish("tool_call")), says("Sunny")]).await;
    let events: Vec<_> = mock.agent().stream("Weather?").try_collect().await.unwrap();
    assert_eq!(events[..2], [AgentEvent::Text("Checking".into()), AgentEvent::Remark]);
    assert_eq!(mock.bodies()[1]["messages"][1]["content"], json!([thinking, text]));
}

#[tokio::test]
async fn a_think_tag_is_hidden_wherever_tokens_split_it() {
    for (written, shown) in [
        ("\n<think>雨か? </thin</think>\n\n晴れ <think>", "晴れ <think>"),
        ("<thinking> is a tag", "<thinking> is a tag"),
        ("<thi", "<thi"),
    ] {
        let chars = Vec::from_iter(written.chars());
        for size in [1, 2, 3, 5, 100] {
            let tokens = chars.chunks(size).map(|piece| token(&String::from_iter(piece)));
            let mock = Mock::start([sse(String::from_iter(tokens) + &finish("stop"))]).await;
            let mut events: Vec<_> = mock.agent().stream("Hi").try_collect().await.unwrap();
            assert_eq!(events.pop(), Some(AgentEvent::Answer(shown.into())));
            let texts = events.into_iter().map(|event| match event {
                AgentEvent::Text(text) => text,
                other => panic!("{other:?}"),
            });
            assert_eq!(String::from_iter(texts), shown);
        }
    }
}

#[tokio::test]
async fn headers_and_a_query_go_with_each_request_and_into_no_error() {
    let mock = Mock::start([refuses(401, "0", "t0ps3cret and k3y-s3cret are wrong")]).await;
    let model = OpenAI::new(format!("{}?api-version=2025-04-01", mock.url)).unwrap();
    let model = model.header("Api-Key", "t0ps3cret").query("key", "k3y-s3cret");
    let error = AIAgent::new(model.clone(), "mock").run("Hi").await.unwrap_err();
    assert_eq!(mock.uris(), ["/v1/chat/completions?api-version=2025-04-01&key=k3y-s3cret"]);
    assert_eq!(mock.headers()[0]["api-key"], "t0ps3cret");
    let (dead, _held) = refusing_url();
    let unreachable = OpenAI::new(dead).unwrap().query("key", "k3y-s3cret").retries(0);
    let unreachable = AIAgent::new(unreachable, "mock").run("Hi").await.unwrap_err();
    let shown = format!("{error:?} {model:?} {unreachable:?}");
    assert!(
        shown.contains("<secret> and <secret> are wrong") && !shown.contains("s3cret"),
        "{shown}"
    );

    let error = AIAgent::new(model.header("x", "a\nb"), "mock").run("Hi").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig);
}

#[tokio::test]
async fn a_refusal_of_too_many_tools_names_the_limit() {
    let mock = Mock::start([says("Fine"), refuses(400, "0", "array too long")]).await;
    let agent = mock.agent().tools((0..128).map(|_| crate::weather_tool()));
    assert_eq!(agent.run("Hi").await.unwrap(), "Fine");
    let error = agent.run("Hi").await.unwrap_err();
    assert!(error.message().contains("129 tools, and OpenAI takes 128"), "{error}");
}

#[tokio::test]
async fn a_429_is_retried_but_not_for_ever() {
    let busy = || refuses(429, "0", "slow down");
    let mock = Mock::start([busy(), refuses(503, "soon", ""), says("Hello"), busy(), busy()]).await;
    assert_eq!(mock.agent().run("Hi").await.unwrap(), "Hello");
    let error = AIAgent::new(mock.model.clone().retries(1), "mock").run("Hi").await.unwrap_err();
    assert_eq!(error.message(), "the model's server answered 429 Too Many Requests");
    assert_eq!((error.kind(), mock.bodies().len()), (ErrorKind::Unavailable, 5));
}

#[tokio::test]
async fn neither_a_long_retry_after_nor_a_400_is_retried() {
    let mock =
        Mock::start([refuses(429, "86400", "tomorrow"), refuses(400, "0", "no such model")]).await;
    for said in ["tomorrow", "no such model"] {
        let error = soon(mock.agent().run("Hi")).await.unwrap_err();
        assert!(format!("{error:?}").contains(said), "{error:?}");
    }
    assert_eq!(mock.bodies().len(), 2);
}

#[tokio::test]
async fn a_stall_before_or_within_the_reply_times_out() {
    let (stalling, closed) = stalls(token("Once upon"));
    for mock in [Mock::start([stalling]).await, Mock::start([]).await] {
        let agent = AIAgent::new(mock.model.timeout(Duration::from_millis(500)), "mock");
        assert_eq!(soon(agent.run("Hi")).await.unwrap_err().kind(), ErrorKind::Timeout);
    }
    soon(closed).await.unwrap_err();
}

#[tokio::test]
async fn a_cut_or_refused_answer_is_a_failed_task() {
    for (ending, reason) in [
        (String::new(), "the model's answer was cut off"),
        ("data: [DONE]\n\n".into(), "the model's answer was cut off"),
        ("data: {\"choices\":[{\"fin".into(), "the model's answer was cut off"),
        ("data: <html>\n\n".into(), "the model's reply cannot be read"),
        ("data: {\"error\":{\"code\":500}}\n\n".into(), "the model's server broke off its answer"),
        (finish("abort"), "the model's server broke off its answer"),
        (finish("length"), "the model's answer was cut off at its limit on tokens"),
        (finish("content_filter"), "the model's answer was refused"),
        (delta(json!({"refusal": "No."})) + &finish("stop"), "the model's answer was refused: No."),
    ] {
        let mock = Mock::start([sse(token("Once upon") + &ending)]).await;
        let reply = LocalAgent::new(mock.agent()).send_message("Hi").await.unwrap();
        assert_eq!((reply.task().unwrap().state(), &*reply.text()), (TaskState::Failed, reason));
    }
}

#[tokio::test]
async fn a_connection_that_breaks_within_the_reply_is_not_retried() {
    let (sender, chunks) = futures::channel::mpsc::unbounded();
    sender.unbounded_send(Ok(token("Once"))).unwrap();
    let mock = Mock::start([sse(Body::from_stream(chunks))]).await;
    let mut events = mock.agent().stream("Hi");
    assert_eq!(soon(events.try_next()).await.unwrap(), Some(AgentEvent::Text("Once".into())));
    sender.unbounded_send(Err(std::io::Error::other("gone"))).unwrap();
    assert_eq!(soon(events.try_next()).await.unwrap_err().kind(), ErrorKind::ConnectionLost);
    assert_eq!(mock.bodies().len(), 1);
}

#[tokio::test]
async fn cancel_closes_the_request_to_the_model() {
    let (stalling, closed) = stalls(token("Once"));
    let agent = LocalAgent::new(Mock::start([stalling]).await.agent().stream_to_everyone());
    let first_token = crate::until(&mut agent.stream("Hi").await.unwrap(), "Once").await;
    let task = agent.cancel_task(first_token.task_id().unwrap()).await.unwrap();
    assert_eq!(task.state(), TaskState::Canceled);
    soon(closed).await.unwrap_err();
}

#[tokio::test]
async fn the_key_goes_to_the_server_and_into_no_error() {
    let wrong = || refuses(401, "0", "the key sk-s3cret is wrong");
    let mock = Mock::start([wrong(), wrong()]).await;
    let model = mock.model.clone().api_key("sk-s3cret\n");
    let agent = AIAgent::new(model.clone(), "mock");
    let shown = format!("{:?} {model:?} {agent:?}", agent.run("Hi").await.unwrap_err());
    assert!(shown.contains("the key <secret> is wrong") && !shown.contains("s3cret"), "{shown}");
    assert_eq!(mock.headers()[0]["authorization"], "Bearer sk-s3cret");
    let reply = LocalAgent::new(agent).send_message("Hi").await.unwrap();
    assert_eq!(reply.text(), "the model's server answered 401 Unauthorized");
}

/// A test cannot set its own environment, so it runs again as a child with one.
#[tokio::test]
async fn only_from_env_sends_the_environments_key() {
    if let Ok(url) = std::env::var("A2AKIT_TEST_MOCK") {
        for model in [OpenAI::new(url), OpenAI::from_env()] {
            AIAgent::new(model.unwrap(), "mock").run("Hi").await.unwrap();
        }
        return;
    }
    let mock = Mock::start([says("1"), says("2")]).await;
    let mut child = crate::this_test("openai::only_from_env_sends_the_environments_key");
    child.env("A2AKIT_TEST_MOCK", &mock.url).env("OPENAI_BASE_URL", &mock.url);
    child.env("OPENAI_API_KEY", "from-env").env("OPENAI_ORG_ID", "from-env");
    assert!(soon(child.output()).await.unwrap().status.success());
    let headers = mock.headers();
    assert!(
        !headers[0].contains_key("authorization")
            && !headers[0].contains_key("openai-organization")
    );
    assert_eq!(headers[1]["authorization"], "Bearer from-env");
}

#[tokio::test]
async fn a_bad_or_dead_url_is_an_error_that_says_so() {
    for url in ["localhost:11434", "http://me:s3cret@localhost/v1"] {
        let error = OpenAI::new(url).unwrap_err().to_string();
        assert!(error.contains("base URL") && !error.contains("s3cret"), "{error}");
    }
    let (url, _held) = refusing_url();
    let agent = AIAgent::new(OpenAI::new(url).unwrap().retries(0), "mock");
    assert_eq!(agent.run("Hi").await.unwrap_err().kind(), ErrorKind::Unreachable);
}
