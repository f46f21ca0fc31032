//! An agent as an executor: its events and its questions.

use a2akit::{ChatMessage, ScriptedModel, ScriptedReply as Reply, json, prelude::*};

use crate::*;

#[tokio::test]
async fn tokens_are_chunks_of_one_artifact_and_tools_are_statuses() {
    let call = Reply::text("Checking").and_call("weather", json!({"city": "Nara"}));
    let agent = scripted([call, Reply::text("Sunny today")]).0.tool(weather_tool());
    let agent = LocalAgent::new(agent.stream_to_everyone());
    let events: Vec<_> = agent.stream("Nara?").await.unwrap().try_collect().await.unwrap();
    let shown = events.iter().map(|event| match event {
        Event::ArtifactUpdate(it) => format!("{:?} {} {}", event.text(), it.append, it.last_chunk),
        _ => format!("{} {}", event.state().unwrap(), event.text()),
    });
    let expected = [
        "submitted ",
        "working ",
        r#""Checking" false false"#,
        r#""" false false"#,
        "working Using weather",
        r#""Sunny " false false"#,
        r#""today" true false"#,
        r#""" true true"#,
        "completed ",
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
    let task = agent.get_task(events[0].task_id().unwrap()).await.unwrap();
    assert_eq!((task.artifacts.len(), &*task.text()), (1, "Sunny today"));
}

#[tokio::test]
async fn only_a_caller_that_asks_gets_tokens_and_progress() {
    let model = ScriptedModel::from_fn(|request| match request.messages.last().unwrap() {
        ChatMessage::Tool { .. } => Reply::text("Sunny today"),
        _ => Reply::text("Checking").and_call("weather", json!({"city": "Nara"})),
    });
    let agent = AIAgent::new(model, "scripted").tool(weather_tool());
    let plain = LocalAgent::new(agent.clone());
    let events: Vec<_> = plain.stream("Nara?").await.unwrap().try_collect().await.unwrap();
    let texts = Vec::from_iter(events.iter().map(Event::text).filter(|text| !text.is_empty()));
    assert_eq!(texts, ["Sunny today"]);
    let task = plain.get_task(events[0].task_id().unwrap()).await.unwrap();
    assert_eq!(task.artifacts[0].parts, [Part::text("Sunny today")]);
    assert_eq!((task.artifacts.len(), task.history.len(), &task.status.message), (1, 1, &None));

    let server = A2AServer::new(agent, network::card("weather")).start(FREE_PORT).await.unwrap();
    let client = A2AClient::connect(server.url()).await.unwrap();
    let mut events = client.stream("Nara?").await.unwrap();
    for text in ["Checking", "Using weather", "Sunny ", "today"] {
        until(&mut events, text).await;
    }
}

#[tokio::test]
async fn the_models_questions_make_the_task_wait_one_at_a_time() {
    let calls = question("Which city?")
        .and_call("weather", json!({"city": "Nara"}))
        .and_call("ask_user", json!({"question": "Which day?"}));
    let (agent, model) = scripted([calls, Reply::text("Go")]);
    let agent = LocalAgent::new(agent.tool(weather_tool()));
    let asked = agent.send_message("Plan a trip").await.unwrap();
    let task = asked.task().unwrap();
    assert_eq!((task.state(), &*task.text()), (TaskState::InputRequired, "Which city?"));
    let answer = Message::user("Kyoto").part(json!({"zip": 600}).into()).task_id(&task.id);
    assert_eq!(agent.send_message(answer).await.unwrap().text(), "Which day?");
    let done = agent.send_message(Message::user("Monday").task_id(&task.id)).await.unwrap();
    assert_eq!((done.task().unwrap().state(), &*done.text()), (TaskState::Completed, "Go"));

    let messages = &model.requests()[1].messages;
    assert_eq!(latest(&model)[..5], ["Plan a trip", "", "Kyoto", "Sunny in Nara", "Monday"]);
    assert_eq!(messages[5..], [ChatMessage::User(vec![json!({"zip": 600}).into()])]);
}

#[tokio::test]
async fn a_task_resumes_after_many_others_in_its_context() {
    let model = ScriptedModel::from_fn(|request| match &*request.messages.last().unwrap().text() {
        "Plan a trip" => question("Which city?"),
        _ => Reply::text("Ok"),
    });
    let agent = LocalAgent::new(AIAgent::new(model.clone(), "scripted").memory_bytes(0));
    let asked = agent.send_message(in_context("Plan a trip", "c")).await.unwrap();
    for _ in 0..100 {
        agent.send_message(in_context("By the way", "c")).await.unwrap();
    }
    agent.send_message(Message::user("Kyoto").task_id(&asked.task().unwrap().id)).await.unwrap();
    assert_eq!(latest(&model), ["Plan a trip", "", "Kyoto"]);
}

#[tokio::test]
async fn an_agent_without_questions_offers_no_tool() {
    let (agent, model) = scripted([Reply::text("Hello")]);
    LocalAgent::new(agent.without_questions()).send_message("Hi").await.unwrap();
    assert!(model.requests()[0].tools.is_empty());
}

#[tokio::test]
async fn a_failed_task_has_no_answer() {
    let remark = || Reply::text("I have refunded you").and_call("weather", json!({"city": "Nara"}));
    let cut = Reply::text("Your refund is").finish(a2akit::FinishReason::Length);
    for script in [vec![remark()], vec![remark(), cut]] {
        for streams in [false, true] {
            let agent = scripted(script.clone()).0.tool(weather_tool());
            let agent = if streams { agent.stream_to_everyone() } else { agent };
            let task = send(&LocalAgent::new(agent), "Refund me").await;
            assert_eq!(task.state(), TaskState::Failed);
            assert!(task.artifacts.iter().all(|artifact| artifact.text().is_empty()), "{task:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn behind_an_executor_that_is_not_resumable_it_waits_for_a_slow_peer_and_asks() {
    let slow = executor_fn(|_, events| async move {
        events.status(TaskState::Working).await?;
        tokio::time::sleep(std::time::Duration::from_secs(200)).await;
        events.send_message("Done").await
    });
    let slow = A2AServer::new(slow, network::card("wait")).local().client();
    let script =
        [Reply::call("ask_Agent", json!({"message": "Go"})), question("More?"), Reply::text("Bye")];
    let (agent, model) = scripted(script);
    let agent = agent.peer(slow);
    let router = LocalAgent::new(executor_fn(move |context, events| {
        let agent = agent.clone();
        async move { agent.execute(context, events).await }
    }));
    let mut chat = router.conversation();
    assert_eq!(chat.ask("Hi").await.unwrap().text(), "More?");
    assert_eq!(chat.ask("No").await.unwrap().text(), "Bye");
    assert_eq!(latest(&model), ["Hi", "", "Done", "", "No"]);
}
