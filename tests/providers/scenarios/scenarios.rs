//! What must hold for every provider.

use std::time::Duration;

use a2akit_agent::{AIAgent, AgentEvent, Tool, tool_fn};
use a2akit_core::{ErrorKind, Message, Part, TaskState};
use a2akit_server::LocalAgent;
use futures::TryStreamExt;

use crate::server::{Api, End, Reply, SIGNATURE, Server};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct City {
    city: String,
}

fn weather() -> impl Tool {
    tool_fn("weather", "Gives the weather", |it: City| async move {
        Ok(format!("Sunny in {}", it.city))
    })
}

fn status(code: u16) -> Reply {
    Reply::default().ending(End::Status(code))
}

pub async fn text_streams_and_its_tokens_are_counted(api: &'static Api) {
    let server = Server::start(api, [Reply::text("晴れ です").with_reasoning()]).await;
    let events = server.agent().system_prompt("Be brief.").stream("天気は?");
    let events: Vec<_> = events.try_collect().await.unwrap();
    let [first, second, AgentEvent::Usage(usage), answer] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(
        [first, second],
        [&AgentEvent::Text("晴れ ".into()), &AgentEvent::Text("です".into())]
    );
    assert_eq!(answer, &AgentEvent::Answer("晴れ です".into()));
    assert_eq!((usage.input, usage.cached, usage.output), (100, 60, 20));
    assert_eq!(server.last_messages(), ["system Be brief.", "user 天気は?"]);
}

pub async fn parallel_calls_and_their_reasoning_go_back(api: &'static Api) {
    let replies = [Reply::calls(["Osaka", "Kyoto"]).with_reasoning(), Reply::text("Sunny")];
    let server = Server::start(api, replies).await;
    assert_eq!(server.agent().tool(weather()).run("Weather?").await.unwrap(), "Sunny");
    let expected = [
        "user Weather?",
        &format!("reasoning {SIGNATURE}"),
        "call Osaka",
        "call Kyoto",
        "result Sunny in Osaka",
        "result Sunny in Kyoto",
    ];
    assert_eq!(server.last_messages(), expected);
    assert!(server.last_request()["tools"].to_string().contains("Gives the weather"));
}

pub async fn a_later_task_has_the_earlier_one(api: &'static Api) {
    let replies =
        [Reply::calls(["Nara"]), Reply::text("Sunny").with_reasoning(), Reply::text("Yes")];
    let server = Server::start(api, replies).await;
    let agent = LocalAgent::new(server.agent().tool(weather()));
    for (text, answer) in [("Weather?", "Sunny"), ("Sure?", "Yes")] {
        let reply = agent.send_message(Message::user(text).context_id("c")).await.unwrap();
        assert_eq!(reply.text(), answer);
    }
    let reasoning = format!("reasoning {SIGNATURE}");
    let expected = [
        "user Weather?",
        "call Nara",
        "result Sunny in Nara",
        &reasoning,
        "assistant Sunny",
        "user Sure?",
    ];
    assert_eq!(server.last_messages(), expected);
}

pub async fn a_typed_answer_has_its_fields_in_order(api: &'static Api) {
    #[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
    struct Verdict {
        why: String,
        note: Option<String>,
        answer: bool,
    }
    let server =
        Server::start(api, [Reply::text(r#"{"why": "Sun", "note": null, "answer": true}"#)]).await;
    let verdict: Verdict = server.agent().run_typed("Go?").await.unwrap();
    assert_eq!(verdict, Verdict { why: "Sun".into(), note: None, answer: true });
    let request = server.last_request();
    let schema = request.pointer(api.schema).unwrap_or_else(|| panic!("{request}"));
    assert_eq!(schema["required"], serde_json::json!(["why", "note", "answer"]));
    let body = server.bodies().remove(0);
    assert!(
        ["why", "note", "answer"]
            .map(|name| body.find(&format!(r#""{name}":{{"#)).unwrap())
            .is_sorted()
    );
}

pub async fn an_image_and_a_pdf_reach_the_model(api: &'static Api) {
    let server = Server::start(api, [Reply::text("A cat")]).await;
    let file = |media_type| Part::raw(vec![1, 2, 3]).media_type(media_type);
    server
        .agent()
        .run([Part::text("What?"), file("image/png"), file("application/pdf")])
        .await
        .unwrap();
    let expected =
        ["user What?", "file data:image/png;base64,AQID", "file data:application/pdf;base64,AQID"];
    assert_eq!(server.last_messages(), expected);
    let error =
        server.agent().run(Part::raw(vec![0xff]).media_type("application/zip")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ContentTypeNotSupported);
}

pub async fn a_busy_server_is_tried_again_but_not_for_ever(api: &'static Api) {
    let cut_early = Reply::default().with_reasoning().ending(End::Cut);
    let replies = [status(429), cut_early, Reply::text("Hello"), status(529), status(503)];
    let server = Server::start(api, replies).await;
    assert_eq!(server.agent().run("Hi").await.unwrap(), "Hello");
    let agent = AIAgent::new(server.model(Duration::from_secs(60), 1), "model");
    let error = agent.run("Hi").await.unwrap_err();
    assert_eq!(error.message(), "the model's server answered 503 Service Unavailable");
    assert_eq!(server.bodies().len(), 5);
}

pub async fn a_refused_key_is_not_tried_again_nor_shown(api: &'static Api) {
    let server = Server::start(api, [status(401)]).await;
    let error = server.agent().run("Hi").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unauthenticated);
    assert!(format!("{error:?}").contains("not with <secret>"), "{error:?}");
}

pub async fn only_a_reply_that_the_model_has_ended_counts(api: &'static Api) {
    for (end, reason) in [
        (End::Cut, "the model's answer was cut off"),
        (End::Length, "the model's answer was cut off at its limit on tokens"),
        (End::Refused, "the model's answer was refused"),
    ] {
        let server = Server::start(api, [Reply::text("Once upon").ending(end)]).await;
        let reply = LocalAgent::new(server.agent()).send_message("Hi").await.unwrap();
        let task = reply.task().unwrap();
        assert_eq!(
            (task.state(), &*task.text(), task.artifacts.len()),
            (TaskState::Failed, reason, 0)
        );
    }
}

pub async fn a_silent_server_times_out(api: &'static Api) {
    let server = Server::start(api, [Reply::text("Once").ending(End::Silent)]).await;
    let agent = AIAgent::new(server.model(Duration::from_millis(300), 2), "model");
    assert_eq!(agent.run("Hi").await.unwrap_err().kind(), ErrorKind::Timeout);
}

pub async fn a_fallback_gets_the_conversation_without_the_others_reasoning(api: &'static Api) {
    let replies = [Reply::calls(["Nara"]).with_reasoning(), Reply::text("It is").ending(End::Cut)];
    let (first, second) =
        (Server::start(api, replies).await, Server::start(api, [Reply::text("Sunny")]).await);
    let agent =
        first.agent().tool(weather()).fallback(second.model(Duration::from_secs(60), 0), "model-2");
    let mut events: Vec<_> = agent.stream("Weather?").try_collect().await.unwrap();
    events.retain(|event| !matches!(event, AgentEvent::Usage(_)));
    let end =
        [AgentEvent::Remark, AgentEvent::Text("Sunny".into()), AgentEvent::Answer("Sunny".into())];
    assert!(events.ends_with(&end), "{events:?}");
    assert_eq!(second.last_messages(), ["user Weather?", "call Nara", "result Sunny in Nara"]);
}

pub async fn a_reply_has_limits(api: &'static Api) {
    let endless =
        Reply { tokens: vec!["x".repeat(1 << 16); 257], end: End::Silent, ..Reply::default() };
    for (reply, limit) in [(Reply::calls(0..129), "128 calls"), (endless, "16777216 bytes")] {
        let error = Server::start(api, [reply]).await.agent().run("Hi").await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::LimitExceeded && error.message().contains(limit),
            "{error:?}"
        );
    }
}
