//! The loop and its tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use a2akit::{ScriptedModel, ScriptedReply as Reply, json, prelude::*};
use tokio::sync::Barrier;

use crate::*;

#[tokio::test]
async fn a_stream_shows_tokens_and_tools_and_ends_with_the_answer() {
    let call = Reply::text("Checking").and_call("weather", json!({"city": "Nara"}));
    let (agent, model) = scripted([call, Reply::text("Sunny today")]);
    let events: Vec<_> = agent.tool(weather_tool()).stream("Nara?").try_collect().await.unwrap();
    let expected = [
        AgentEvent::Text("Checking".into()),
        AgentEvent::Remark,
        AgentEvent::ToolUse("weather".into()),
        AgentEvent::Text("Sunny ".into()),
        AgentEvent::Text("today".into()),
        AgentEvent::Answer("Sunny today".into()),
    ];
    assert_eq!(events, expected);
    assert_eq!(texts(&model.requests()[1]), ["Nara?", "Checking", "Sunny in Nara"]);
    assert_eq!(tool_names(&model.requests()[1]), ["weather"]);
}

#[tokio::test]
async fn parallel_calls_run_at_once_and_keep_their_order() {
    let both = Arc::new(Barrier::new(2));
    let meet = tool_fn("meet", "Waits for the other call", move |it: City| {
        let both = both.clone();
        async move {
            both.wait().await;
            Ok([it.city])
        }
    });
    let calls = Reply::call("meet", json!({"city": "A"})).and_call("meet", json!({"city": "B"}));
    let (agent, model) = scripted([calls, Reply::text("Met")]);
    soon(agent.tool(meet).run("Go")).await.unwrap();
    assert_eq!(results(&model.requests()[1]), [r#"["A"]"#, r#"["B"]"#]);
}

#[tokio::test]
async fn whatever_goes_wrong_with_a_tool_goes_back_to_the_model() {
    let calls = Reply::call("weather", json!({"city": 7}))
        .and_call("weather", json!({"city": "Atlantis"}))
        .and_call("teleport", json!({}))
        .and_call("hang", json!({}))
        .and_call("flood", json!({}));
    let (agent, model) = scripted([calls, Reply::text("Sorry")]);
    let agent = agent
        .tool(weather_tool())
        .tool(tool_fn("hang", "", |_: Nothing| std::future::pending::<Result<()>>()))
        .tool(tool_fn("flood", "", |_: Nothing| async { Ok("雨".repeat(100)) }))
        .tool_timeout(Duration::from_millis(10))
        .tool_result_bytes(100);
    assert_eq!(agent.run("Go").await.unwrap(), "Sorry");
    let expected = [
        "Error: the JSON does not fit the schema: city: invalid type: integer `7`, expected a string",
        "Error: no such city",
        "Error: there is no tool \"teleport\"",
        "Error: there was no result within 10ms, so the outcome is unknown",
        &("雨".repeat(33) + "\n[Cut after 100 of 300 bytes]"),
    ];
    assert_eq!(results(&model.requests()[1]), expected);
}

#[tokio::test]
async fn the_limit_on_steps_is_a_failure_that_names_it() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let count =
        tool_fn("count", "", |_: Nothing| async { Ok(CALLS.fetch_add(1, Ordering::SeqCst)) });
    let model = ScriptedModel::from_fn(|_| Reply::call("count", json!({})));
    let agent = AIAgent::new(model.clone(), "scripted").tool(count).max_steps(3);
    let reply = LocalAgent::new(agent).send_message("Go").await.unwrap();
    assert_eq!(reply.task().unwrap().state(), TaskState::Failed);
    assert_eq!(reply.text(), "the model has not answered after 3 steps (max_steps)");
    assert_eq!((model.requests().len(), CALLS.load(Ordering::SeqCst)), (3, 2));
}

#[tokio::test]
async fn an_empty_answer_is_an_error() {
    let error = scripted([Reply::text(" ")]).0.run("Hi").await.unwrap_err();
    assert_eq!(error.message(), "the model's answer is empty");
}

#[tokio::test]
async fn a_tool_of_an_enum_has_a_schema_that_every_server_takes() {
    #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
    enum Order {
        /// Switch off
        Off,
        Set(serde_json::Value),
    }
    let lamp = tool_fn("lamp", "", |order: Order| async move {
        Ok(if let Order::Set(level) = order { level } else { "off".into() })
    });
    let call = Reply::call("lamp", json!({"value": {"Set": 3}}));
    let (agent, model) = scripted([call, Reply::text("Done")]);
    agent.tool(lamp).run("Go").await.unwrap();
    let request = &model.requests()[1];
    assert_eq!(results(request), ["3"]);
    let choices = &request.tools[0].parameters["properties"]["value"]["anyOf"];
    assert_eq!(choices[0], json!({"type": "string", "enum": ["Off"], "description": "Switch off"}));
    assert_eq!(choices[1]["properties"]["Set"], json!({}));
}

#[tokio::test]
async fn tools_of_one_name_from_two_sets_are_both_offered() {
    let named = |result| [tool_fn("search", "", move |_: Nothing| async move { Ok(result) })];
    let calls = Reply::call("search", json!({})).and_call("search_2", json!({}));
    let (agent, model) = scripted([calls, Reply::text("Done")]);
    agent.tools(named("files")).tools(named("web")).run("Go").await.unwrap();
    assert_eq!(results(&model.requests()[1]), ["files", "web"]);
}

#[tokio::test]
async fn a_tools_error_goes_to_the_log_and_the_model_gets_its_reference() {
    let (log, _logging) = capture_log();
    let failing = tool_fn("query", "", |_: Nothing| async {
        Err::<(), _>(a2akit::anyhow!("postgres://shop:s3cret@db is down"))
    });
    let answer = calling(Reply::call("query", json!({}))).0.tool(failing).run("Go").await.unwrap();
    let reference = answer.strip_prefix("Error: the tool failed (reference ").unwrap();
    let line = log.all().into_iter().find(|line| line.contains(reference.trim_end_matches(')')));
    assert!(line.unwrap().contains("postgres://shop:s3cret@db is down"));
}

#[tokio::test]
async fn a_tool_knows_its_caller_its_task_and_the_agents_state() {
    let whoami = tool_with("whoami", "", |_: Nothing, context: ToolContext| async move {
        context.state::<Effects>()?.add(context.key());
        assert!(context.state::<u8>().unwrap_err().to_string().ends_with("no state u8"));
        Ok(format!("{:?} {:?}", context.caller().name(), context.task_id().map(Id::as_str)))
    });
    let keys = Effects::default();
    let agent = calling(Reply::call("whoami", json!({}))).0.tool(whoami).state(keys.clone());
    assert_eq!(agent.run("Who?").await.unwrap(), "None None");
    let inner = agent.clone();
    let wrapper = executor_fn(move |context, events| {
        let agent = inner.within(&context);
        async move {
            events.artifact("answer", agent.run("Who?").await?).await?;
            events.complete().await
        }
    });
    for served in [LocalAgent::new(agent), LocalAgent::new(wrapper)] {
        let task = send(&served.as_caller(a2akit::Caller::new("alice")), "Who?").await;
        assert_eq!(task.text(), format!(r#"Some("alice") Some("{}")"#, task.id));
    }
    assert_eq!(std::collections::HashSet::<String>::from_iter(keys.all()).len(), 3);
}

#[tokio::test]
async fn a_tools_progress_and_artifacts_reach_each_audience() {
    let report = tool_with("report", "", |_: Nothing, context: ToolContext| async move {
        context.progress("Drawing").await?;
        context.artifact("chart", Part::raw(vec![0xff])).await?;
        Ok("Drawn")
    });
    let agent = calling(Reply::call("report", json!({}))).0.tool(report);
    let events: Vec<_> = agent.stream("Go").try_collect().await.unwrap();
    assert_eq!(
        events[1],
        AgentEvent::ToolProgress { tool: "report".into(), text: "Drawing".into() }
    );
    assert!(matches!(&events[2], AgentEvent::Artifact(it) if it.parts == [Part::raw(vec![0xff])]));

    for (agent, names, history) in [
        (agent.clone(), ["answer", "chart"], &["Go"][..]),
        (agent.stream_to_everyone(), ["chart", "answer"], &["Go", "Using report", "Drawing"]),
    ] {
        let task = send(&LocalAgent::new(agent), "Go").await;
        assert_eq!(Vec::from_iter(task.artifacts.iter().flat_map(|it| it.name.as_deref())), names);
        assert_eq!(Vec::from_iter(task.history.iter().map(Message::text)), history);
    }
}

#[tokio::test]
async fn work_that_a_tool_has_spawned_learns_of_a_time_out() {
    let (sender, mut stopped) = tokio::sync::mpsc::unbounded_channel();
    let spawning = tool_with("spawn", "", move |_: Nothing, context: ToolContext| {
        let sender = sender.clone();
        tokio::spawn(async move {
            context.cancellation_token().cancelled().await;
            sender.send(())
        });
        std::future::pending::<Result<()>>()
    });
    let agent = calling(Reply::call("spawn", json!({}))).0.tool(spawning);
    agent.tool_timeout(Duration::from_millis(10)).run("Go").await.unwrap();
    soon(stopped.recv()).await.unwrap();
}
