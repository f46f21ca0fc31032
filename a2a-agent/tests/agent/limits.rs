//! What a model's server, a model and a peer may send: each at its limit, and one past it.

use a2akit::{ScriptedReply as Reply, json, prelude::*};
use axum::body::{Body, Bytes};
use futures::stream;
use serde_json::Value;

use crate::mock::*;
use crate::network::*;
use crate::{results, scripted, soon};

const MIB: usize = 1 << 20;

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Anything {
    value: Value,
}

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!(1), |inner, _| json!([inner]))
}

/// An object that serde_json would read as 120 levels of arrays.
fn disguised() -> Value {
    json!({"$serde_json::private::RawValue": nested(120).to_string()})
}

/// Runs an agent on a reply that then stalls, so that an error cannot be waiting for its end.
async fn answer_to(reply: String) -> Result<String, A2AError> {
    soon(Mock::start([stalls(reply).0, says("Done")]).await.agent().run("Hi")).await
}

#[track_caller]
fn assert_limit(outcome: Result<String, A2AError>, limit: usize) {
    let error = outcome.map(|text| text.len()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error:?}");
    assert!(error.message().contains(&limit.to_string()), "{error}");
}

#[tokio::test]
async fn arguments_may_nest_100_levels_and_hide_none_in_a_string() {
    let with = |value| json!({"value": value});
    let calls = Reply::call("any", with(nested(99)))
        .and_call("any", with(nested(100)))
        .and_call("any", with(disguised()));
    let (agent, model) = scripted([calls, Reply::text("Done")]);
    let any = tool_fn("any", "", |it: Anything| async move { Ok(it.value == nested(99)) });
    agent.tool(any).run("Go").await.unwrap();
    let results = results(&model.requests()[1]);
    assert_eq!(results[0], "true");
    assert!(results[1].contains("limit of 100 levels"), "{}", results[1]);
    assert!(results[2].ends_with("RawValue is not allowed"), "{}", results[2]);
}

#[tokio::test]
async fn a_typed_answer_has_the_same_limit() {
    let answers = [nested(100), disguised(), nested(99)];
    let (agent, _) = scripted(answers.map(|it| Reply::text(json!({"value": it}).to_string())));
    assert_eq!(agent.run_typed::<Anything>("Go").await.unwrap().value, nested(99));
}

#[tokio::test]
async fn a_chunk_may_nest_128_levels_and_hide_none_in_a_string() {
    let with =
        |usage| format!("data: {}\n\n{}{}", json!({"usage": usage}), token("Ok"), finish("stop"));
    assert_eq!(answer_to(with(nested(127))).await.unwrap(), "Ok");
    assert_limit(answer_to(with(nested(128))).await, 128);

    let call = json!({"function": {"arguments": disguised()}});
    for reply in [with(disguised()), delta(json!({"tool_calls": [call]}))] {
        assert_eq!(answer_to(reply).await.unwrap_err().kind(), ErrorKind::InvalidAgentResponse);
    }
    // A key that comes second is first once its object has been sorted and stored.
    let call = delta(json!({"tool_calls": [{"extra": disguised()}]}));
    let error = answer_to(call.replace(r#""$"#, r#""z":0,"$"#)).await.unwrap_err();
    assert!(format!("{error:?}").contains("RawValue is not allowed"), "{error:?}");
}

#[tokio::test]
async fn an_answer_may_have_16_mib_of_text() {
    let answer = async |bytes| {
        let words = ("x".repeat(MIB - 1) + " ").repeat(17);
        scripted([Reply::text(&words[..bytes])]).0.run("Hi").await
    };
    assert_eq!(answer(16 * MIB).await.unwrap().len(), 16 * MIB);
    assert_limit(answer(16 * MIB + 1).await, 16 * MIB);
}

#[tokio::test]
async fn a_reply_may_have_128_calls() {
    let calls = |count| {
        let calls = (0..count).map(|index| json!({"index": index, "function": {"name": "now"}}));
        delta(json!({"tool_calls": calls.collect::<Value>()}))
    };
    assert_eq!(answer_to(calls(128) + &finish("tool_calls")).await.unwrap(), "Done");
    assert_limit(answer_to(calls(129)).await, 128);
}

#[tokio::test]
async fn calls_may_have_16_mib_with_their_unknown_fields() {
    let piece = |bytes: usize| {
        let call = json!({"extra": "x".repeat(bytes - r#"{"extra":""}"#.len())});
        delta(json!({"tool_calls": [call]}))
    };
    let most = piece(MIB).repeat(15);
    let whole = most.clone() + &piece(MIB) + &finish("tool_calls");
    assert_eq!(answer_to(whole).await.unwrap(), "Done");
    assert_limit(answer_to(most + &piece(MIB + 1)).await, 16 * MIB);
}

#[tokio::test]
async fn an_event_may_have_16_mib() {
    let line = |bytes: usize| format!("data: {{}}{}", " ".repeat(bytes - "data: {}".len()));
    let whole = line(16 * MIB) + "\n\n" + &token("Ok") + &finish("stop");
    assert_eq!(answer_to(whole).await.unwrap(), "Ok");
    assert_limit(answer_to(line(16 * MIB + 1)).await, 16 * MIB);
}

#[tokio::test]
async fn a_reply_may_have_256_mib_in_all() {
    let comment = |bytes: usize| format!(":{}\n", " ".repeat(bytes - 2));
    let answer = async |last: String| {
        let chunks = vec![Bytes::from(comment(MIB)); 255].into_iter().chain([last.into()]);
        let chunks = stream::iter(chunks).chain(stream::pending()).map(Ok::<_, std::io::Error>);
        soon(Mock::start([sse(Body::from_stream(chunks))]).await.agent().run("Hi")).await
    };
    let end = token("Ok") + &finish("stop");
    assert_eq!(answer(comment(MIB - end.len()) + &end).await.unwrap(), "Ok");
    assert_limit(answer(comment(MIB + 1)).await, 256 * MIB);
}

#[tokio::test]
async fn a_peer_may_send_peer_bytes_in_a_message_or_a_task() {
    let network = Network::start().await;
    let peer = executor_fn(|context, events| async move {
        let text = "x".repeat(10_000);
        if context.text() == "task" {
            events.artifact("answer", text).await?;
            return events.complete().await;
        }
        events.send_message(text).await
    });
    let _peer = network.join("a", A2AServer::new(peer, card("send"))).await;
    for text in ["message", "task"] {
        let agent = network.agent(&forwarding_model(), Query::all());
        assert_eq!(agent.clone().peer_bytes(20_000).run(text).await.unwrap().len(), 10_000);
        let refusal = agent.peer_bytes(10_000).run(text).await.unwrap();
        assert!(refusal.starts_with("Error: ") && refusal.contains("10000 bytes"), "{refusal}");
    }
}
