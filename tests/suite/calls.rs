//! Our client against our server, in every binding and version.

use a2akit::prelude::*;
use a2akit::{GetTaskRequest, json};
use a2akit_tests::*;

in_every_way!(
    tasks_are_listed_in_pages,
    a_task_goes_on_in_another_binding_or_version,
    parts_survive_unchanged,
    stored_data_keeps_its_order_and_its_digits,
    a_burst_reaches_every_reader_and_the_store,
    late_subscribers_see_everything_once,
    a_conversation_answers_a_question_in_the_same_task_and_context,
    ask_waits_for_the_end_and_makes_a_failed_task_an_error,
    refusals_arrive_as_their_kinds,
    an_agent_that_does_not_stream_gives_its_answer_as_one_event,
);

async fn parts_survive_unchanged(way: Way) {
    let (_server, client) = way.scripted().await;
    // gRPC has only doubles, and refuses an integer that none equals.
    let order = (1_u64 << 53) + u64::from(way.0 != a2akit::protocol::GRPC);
    let parts = vec![
        Part::text("echo 今日の大阪の天気は?\r\n\ndata: x\u{2028}🌦\0"),
        Part::raw((0..6 << 20).map(|index| index as u8).collect::<Vec<_>>())
            .filename("図.bin")
            .media_type("a/b"),
        Part::url("https://files.example/a%20b.pdf?x=1&y=2"),
        Part::from(json!({"none": null, "order": order, "list": [3, 0.5]}))
            .metadata("snake_key", 1),
        Part::from(json!([1, "not an object"])),
    ];
    assert!(client.ask(parts.clone()).await.unwrap().message().unwrap().parts == parts);
    let events: Vec<_> = client.stream(parts.clone()).await.unwrap().try_collect().await.unwrap();
    assert!(matches!(&events[..], [Event::Message(message)] if message.parts == parts));
}

async fn stored_data_keeps_its_order_and_its_digits(way: Way) {
    let (_server, client) = way.scripted().await;
    let row = match way.0 {
        // Its only number is the double.
        a2akit::protocol::GRPC => r#"{"z":1.5,"a":7}"#,
        _ => r#"{"z":1.50,"a":123456789012345678901234567890}"#,
    };
    // The memory store keeps small and large tasks in different forms.
    for rows in [1, 5000] {
        let sent = format!("[{}]", vec![row; rows].join(","));
        let data = a2akit::Data::from_json(&sent).unwrap();
        let reply = client.ask([Part::text("task"), data.into()]).await.unwrap();
        let stored = client.get_task(&reply.task().unwrap().id).await.unwrap();
        assert!(stored.history[0].parts[1].as_json().unwrap().json() == sent, "{rows} rows");
    }
}

async fn a_burst_reaches_every_reader_and_the_store(way: Way) {
    let (_server, client) = way.scripted().await;
    let mut events = client.stream("stream 20000").await.unwrap();
    assert_eq!(chunks(&mut events).await.unwrap(), counted(20_000));
    let streamed = events.into_task().unwrap();
    assert_eq!(client.get_task(&streamed.id).await.unwrap(), streamed);
}

async fn late_subscribers_see_everything_once(way: Way) {
    let (_server, client) = way.scripted().await;
    let task_id = client.ask("ask").await.unwrap().task().unwrap().id.clone();
    let mut waiting = client.subscribe(&task_id).await.unwrap();
    client.ask(Message::user("Osaka").task_id(&task_id)).await.unwrap();
    assert_eq!(chunks(&mut waiting).await.unwrap(), ["Osaka"]);

    let mut first = client.stream("stream 100000 1").await.unwrap();
    let mut readers = Vec::new();
    for _ in 0..20 {
        let task_id = first.try_next().await.unwrap().unwrap().task_id().unwrap().clone();
        readers.push(client.subscribe(task_id).await.unwrap());
    }
    let cancelled = client.cancel_task(&first.task().unwrap().id).await.unwrap();
    let words = cancelled.artifacts[0].text().matches(' ').count();
    assert_eq!(cancelled.artifacts[0].parts, [Part::text(counted(words).concat())]);
    for mut reader in readers.into_iter().chain([first]) {
        chunks(&mut reader).await.unwrap();
        assert_eq!(reader.task(), Some(&cancelled));
    }
}

async fn a_conversation_answers_a_question_in_the_same_task_and_context(way: Way) {
    let (_server, client) = way.scripted().await;
    let mut chat = client.conversation();
    chat.ask("echo").await.unwrap();
    let context_id = chat.context_id().unwrap();

    let mut events = chat.stream("ask").await.unwrap();
    chunks(&mut events).await.unwrap();
    let asked = events.task().unwrap();
    assert_eq!((chat.task_id().as_ref(), &*asked.text()), (Some(&asked.id), "What is the answer?"));
    let answer = chat.ask("東京").await.unwrap();
    let task = answer.task().unwrap();
    assert_eq!((&task.id, &task.context_id, &*answer.text()), (&asked.id, &context_id, "東京"));
    assert!(!chat.is_waiting());

    chat.ask("ask").await.unwrap();
    client.cancel_task(chat.task_id().unwrap()).await.unwrap();
    assert_eq!(chat.ask("too late").await.unwrap_err().kind(), ErrorKind::UnsupportedOperation);
    assert_eq!(chat.ask("task").await.unwrap().text(), "ok");
    assert_eq!(chat.context_id(), Some(context_id));
}

async fn tasks_are_listed_in_pages(way: Way) {
    let (_server, client) = way.scripted().await;
    let mut made = Vec::new();
    for _ in 0..3 {
        made.push(
            client
                .ask(Message::user("task").context_id("a/b &c"))
                .await
                .unwrap()
                .task()
                .unwrap()
                .clone(),
        );
    }
    let since = made[0].status.timestamp;
    let request = ListTasksRequest {
        status_timestamp_after: since,
        ..ListTasksRequest::in_context("a/b &c")
    };
    let request = request.status(TaskState::Completed).page_size(2).include_artifacts();
    let first = client.list_tasks(request.clone()).await;
    if way.is_old() {
        return assert_eq!(first.unwrap_err().message(), "A2A 0.3 has no ListTasks");
    }
    let first = first.unwrap();
    assert_eq!(client.list_tasks(request.clone().page_size(100)).await.unwrap().tasks.len(), 3);
    assert_refused(client.list_tasks(request.clone().page_size(101)).await, "from 1 to 100");
    let second = client.list_tasks(request.page_token(first.next_page_token)).await.unwrap();
    made.reverse();
    assert_eq!(
        ([first.tasks, second.tasks].concat(), first.total_size, &*second.next_page_token),
        (made, 3, "")
    );
}

async fn a_task_goes_on_in_another_binding_or_version(way: Way) {
    let (server, client) = way.scripted().await;
    let other = A2AClient::connect(server.url()).await.unwrap();
    for (asker, answerer) in [(&client, &other), (&other, &client)] {
        let task_id = asker.ask("ask").await.unwrap().task().unwrap().id.clone();
        let answered = answerer.ask(Message::user("Kyoto").task_id(&task_id)).await.unwrap();
        assert_eq!(
            (&*answered.text(), answered.task()),
            ("Kyoto", Some(&asker.get_task(task_id).await.unwrap()))
        );
    }
}

async fn ask_waits_for_the_end_and_makes_a_failed_task_an_error(way: Way) {
    let (_server, client) = way.scripted().await;
    assert_eq!(
        client.ask(SendMessageRequest::new("sleep 50").return_immediately()).await.unwrap().text(),
        "ok"
    );
    let error = client.ask("fail").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.message().contains("internal detail")),
        (ErrorKind::TaskFailed, false)
    );
    let task = client
        .get_task(GetTaskRequest::new(error.task_id().unwrap()).history_length(0))
        .await
        .unwrap();
    assert_eq!((task.state(), task.history.len()), (TaskState::Failed, 0));
}

async fn refusals_arrive_as_their_kinds(way: Way) {
    let (_server, client) = way.scripted().await;
    let ended = client.ask("task").await.unwrap().task().unwrap().id.clone();
    let no_card = if way.is_old() {
        ErrorKind::ExtendedAgentCardNotConfigured
    } else {
        ErrorKind::UnsupportedOperation
    };
    for (error, kind) in [
        (client.get_task("missing").await.err(), ErrorKind::TaskNotFound),
        (client.subscribe("missing").await.err(), ErrorKind::TaskNotFound),
        (client.subscribe(&ended).await.err(), ErrorKind::UnsupportedOperation),
        (client.cancel_task(&ended).await.err(), ErrorKind::TaskNotCancelable),
        (client.stream("silent").await.err(), ErrorKind::InvalidAgentResponse),
        (client.send_message(Vec::<Part>::new()).await.err(), ErrorKind::InvalidParams),
        (client.send_message(Part::raw(vec![0; 33 << 20])).await.err(), ErrorKind::LimitExceeded),
        (client.get_task("a/b:cancel?c#天").await.err(), ErrorKind::TaskNotFound),
        (client.extended_card().await.err(), no_card),
    ] {
        assert_eq!(error.map(|error| error.kind()), Some(kind));
    }
}

async fn an_agent_that_does_not_stream_gives_its_answer_as_one_event(way: Way) {
    let executor = executor_fn(|_, events| async move {
        events.artifact("result", "ok").await?;
        events.complete().await
    });
    let card = AgentCard::new("Plain", "", "1")
        .capabilities(AgentCapabilities { streaming: Some(false), ..Default::default() });
    let (_server, client) = way.serve(A2AServer::new(executor, card)).await;
    let events: Vec<_> = client.stream("go").await.unwrap().try_collect().await.unwrap();
    assert_eq!(events.iter().map(Event::text).collect::<Vec<_>>(), ["ok"]);
    assert_eq!(client.subscribe("any").await.unwrap_err().kind(), ErrorKind::UnsupportedOperation);
}
