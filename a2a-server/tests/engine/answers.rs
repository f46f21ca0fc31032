//! What a turn may send, and what the engine fills in.

use tokio::sync::mpsc;

use crate::support::*;

/// Runs an executor whose last send must be refused, and gives the refusal.
async fn refusal<Turn>(execute: fn(SessionEventProcessor) -> Turn) -> String
where
    Turn: Future<Output = Result<()>> + Send + 'static,
{
    let (tell, mut told) = mpsc::unbounded_channel();
    let agent = agent(move |_, events| {
        let tell = tell.clone();
        async move { Ok(tell.send(execute(events).await.unwrap_err().to_string())?) }
    });
    _ = agent.send_message("go").await;
    told.recv().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_bare_message_has_a_context_and_no_task() {
    let agent = server(obedient()).open_task_list().local();
    let reply = agent.send_message("say").await.unwrap();
    let message = reply.message().unwrap();
    assert_eq!(
        (message.role, &message.task_id, message.context_id.is_some()),
        (Role::Agent, &None, true)
    );
    assert_eq!(agent.list_tasks(Default::default()).await.unwrap().total_size, 0);
    assert_eq!(told(agent.stream("say").await.unwrap()).await, "said");
}

#[tokio::test(start_paused = true)]
async fn nothing_follows_a_message_or_an_ending() {
    let second_message = refusal(|events| async move {
        events.send_message("one").await?;
        events.send_message("two").await
    });
    assert!(second_message.await.contains("already answered"));
    let task_after_message = refusal(|events| async move {
        events.send_message("one").await?;
        events.working("more").await
    });
    assert!(task_after_message.await.contains("already answered"));
    let after_ending = refusal(|events| async move {
        events.complete().await?;
        events.fail("too late").await
    });
    assert!(after_ending.await.contains("already ended as completed"));

    let agent = LocalAgent::new(obedient());
    let task = run(&agent, "done late").await;
    assert_eq!(agent.get_task(&task.id).await.unwrap(), task);
}

#[tokio::test(start_paused = true)]
async fn malformed_events_are_refused() {
    assert!(
        refusal(|events| async move { events.status(Unspecified).await })
            .await
            .contains("no state")
    );
    assert!(
        refusal(|events| async move { events.artifact("a", []).await }).await.contains("no parts")
    );
    let elsewhere = refusal(|events| async move {
        events
            .send_task_event(TaskArtifactUpdateEvent { task_id: "other".into(), ..chunk("x") })
            .await
    });
    assert!(elsewhere.await.contains("another task"));
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_has_returned_can_send_no_more() {
    let (tell, mut told) = mpsc::unbounded_channel();
    let agent = agent(move |_, events| {
        tell.send(events.clone()).unwrap();
        async move { events.input_required("?").await }
    });
    let task = run(&agent, "go").await;
    let late = told.recv().await.unwrap().complete().await;
    assert!(late.unwrap_err().to_string().contains("the turn is over"));
    assert_eq!(agent.get_task(task.id).await.unwrap().state(), InputRequired);
}

#[tokio::test(start_paused = true)]
async fn a_message_completes_a_task_that_exists() {
    let task = run(&LocalAgent::new(obedient()), "work say").await;
    assert_eq!((task.state(), &*task.text()), (Completed, "said"));
    assert_eq!(task.status.message.unwrap().task_id, Some(task.id));
}

#[tokio::test(start_paused = true)]
async fn a_silent_executor_gives_a_submitted_task_after_250_ms() {
    let agent = LocalAgent::new(obedient());
    let prompt = agent.send_message(SendMessageRequest::new("0.249 say").return_immediately());
    assert!(prompt.await.unwrap().task().is_none());
    let began = Instant::now();
    let task = start(&agent, "0.251 say").await;
    assert_eq!((task.state(), began.elapsed()), (Submitted, Duration::from_millis(250)));
    assert_eq!(told(agent.subscribe(&task.id).await.unwrap()).await, "[submitted] completed");
    assert_eq!(agent.get_task(task.id).await.unwrap().text(), "said");
}

#[tokio::test(start_paused = true)]
async fn the_events_of_koog_work_as_they_do_there() {
    let agent = agent(|context, events| async move {
        let (id, context_id) = (context.task_id().clone(), context.context_id().clone());
        events.send_task_event(Task { id, context_id, ..Task::new(Submitted) }).await?;
        events.send_task_event(TaskStatusUpdateEvent::new(Working)).await?;
        events
            .send_task_event(
                Task::new(Completed).artifact(Artifact::new("sunny")).metadata("unit", "C"),
            )
            .await
    });
    assert_eq!(
        told(agent.stream("go").await.unwrap()).await,
        "[submitted] working sunny completed"
    );
    assert_eq!(run(&agent, "go").await.metadata["unit"], "C");
}

#[tokio::test(start_paused = true)]
async fn the_artifact_writer_marks_its_chunks() {
    let agent = agent(|_, events| async move {
        let mut writer = events.artifact_writer("poem");
        writer.write("a").await?;
        writer.write("b").await?;
        writer.finish("c").await?;
        events.complete().await
    });
    let marks = agent.stream("go").await.unwrap().filter_map(|event| async {
        let Ok(Event::ArtifactUpdate(it)) = event else { return None };
        Some((it.artifact.name.is_some(), it.append, it.last_chunk))
    });
    assert_eq!(
        marks.collect::<Vec<_>>().await,
        [(true, false, false), (false, true, false), (false, true, true)]
    );
    assert_eq!(run(&agent, "go").await.text(), "abc");
}

#[tokio::test(start_paused = true)]
async fn ids_and_times_are_filled_in_and_both_sides_are_recorded() {
    let agent = agent(|context, events| async move {
        if context.text() == "begin" {
            return events.input_required("which?").await;
        }
        let said: Vec<_> = context
            .message_storage()
            .all()
            .await?
            .iter()
            .map(|it| it.text().into_owned())
            .collect();
        let tasks = context.task_storage().all().await?.len();
        let question = context.task().map(|task| task.status.text().into_owned());
        events.send_message(format!("{}; {tasks}; {question:?}", said.join(","))).await
    });
    let first = run(&agent, "begin").await;
    let second = run(&agent, to(&first, "this")).await;
    assert_eq!(
        history(&second),
        ["begin", "which?", "this", "begin,which?,this; 1; Some(\"which?\")"]
    );
    assert!(second.status.timestamp.is_some());
    for (message, role) in second.history.iter().zip([Role::User, Role::Agent].into_iter().cycle())
    {
        assert_eq!((message.role, message.task_id.as_ref()), (role, Some(&first.id)));
        assert_eq!(message.context_id.as_ref(), Some(&first.context_id));
    }
    let latest = agent.get_task(GetTaskRequest::new(&first.id).history_length(1)).await.unwrap();
    assert_eq!(latest.history, second.history[3..]);

    let stranger = agent.as_caller(Caller::new("stranger"));
    let reply =
        stranger.send_message(Message::user("peek").context_id(&first.context_id)).await.unwrap();
    assert_eq!(reply.text(), "peek; 0; None");
}

#[tokio::test(start_paused = true)]
async fn another_agents_answer_is_forwarded_under_this_tasks_ids() {
    let other = LocalAgent::new(obedient());
    let desk = agent(move |context, events| {
        let other = other.clone();
        async move {
            let mut message = Message::user(context.text());
            message.task_id =
                context.task().and_then(|it| it.metadata["other"].as_str()).map(Id::from);
            let mut answer = other.stream(message).await?;
            while let Some(event) = answer.try_next().await? {
                if let Event::Task(task) = &event {
                    events.remember("other", task.id.as_str()).await?;
                }
                events.forward(event).await?;
            }
            Ok(())
        }
    });
    let task = run(&desk, "a b ask").await;
    assert_eq!((task.state(), output(&task)), (InputRequired, " ab".into()));
    assert_ne!(task.metadata["other"], task.id.as_str());

    let stream = desk.stream(to(&task, "c done")).await.unwrap();
    assert_eq!(told(stream).await, "[working ab] working c completed");
    let task = desk.get_task(&task.id).await.unwrap();
    assert_eq!((task.state(), output(&task)), (Completed, " abc".into()));
    assert_eq!(history(&task), ["a b ask", "?", "c done"]);
    assert!(task.history.iter().all(|message| message.task_id.as_ref() == Some(&task.id)));
    assert_eq!(desk.send_message("say").await.unwrap().message().unwrap().text(), "said");
}

#[tokio::test(start_paused = true)]
async fn a_forwarded_task_that_still_shows_the_answered_question_does_not_ask_it_again() {
    let desk = agent(|context, events| async move {
        let asking = |id: &str| {
            let question = Message { message_id: id.into(), ..Message::agent(id) };
            let timestamp = Timestamp::from_unix_millis(0);
            Task::new(TaskStatus { timestamp, ..TaskStatus::new(InputRequired).message(question) })
        };
        events.forward(asking("first?").into()).await?;
        if context.task().is_some() {
            events.forward(asking("second?").into()).await?;
        }
        Ok(())
    });
    let task = run(&desk, "go").await;
    let task = run(&desk, to(&task, "answer")).await;
    assert_eq!(history(&task), ["go", "first?", "answer", "second?"]);
    assert!(task.status.timestamp > Timestamp::from_unix_millis(0));
}
