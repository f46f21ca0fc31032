use serde_json::{Value, json};

use crate::support::*;

fn limited(limits: Limits) -> LocalAgent {
    server(obedient()).limits(limits).local()
}

#[tokio::test(start_paused = true)]
async fn running_turns_are_limited_and_a_waiting_task_holds_none() {
    let agent = limited(Limits { running_turns: 2, ..Limits::default() });
    for _ in 0..5 {
        run(&agent, "ask").await;
    }
    let held = [start(&agent, "work hold").await, start(&agent, "work hold").await];
    let error = agent.send_message("say").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.message().contains("limit of 2 turns")),
        (ErrorKind::Unavailable, true)
    );
    agent.cancel_task(&held[0].id).await.unwrap();
    seconds(1).await;
    assert_eq!(agent.send_message("say").await.unwrap().text(), "said");
}

#[tokio::test(start_paused = true)]
async fn sixty_four_turns_may_queue_on_a_task() {
    let agent = limited(Limits::default());
    let task = start(&agent, "work hold").await;
    for _ in 0..64 {
        drop(agent.stream(to(&task, "ask")).await.unwrap());
    }
    assert!(
        agent
            .send_message(to(&task, "ask"))
            .await
            .unwrap_err()
            .message()
            .contains("limit of 64 messages")
    );
}

#[tokio::test(start_paused = true)]
async fn a_task_that_outgrows_its_limit_fails_and_keeps_its_output() {
    let agent = limited(Limits { task_bytes: 10_000, request_bytes: 3000, ..Limits::default() });
    let chunks =
        |count: usize, size: usize| format!("{} done", vec!["x".repeat(size); count].join(" "));
    assert_eq!(run(&agent, chunks(3, 1000)).await.state(), Completed);

    let task = run(&agent, chunks(6, 1000)).await;
    assert_eq!(
        (task.state(), &*task.text()),
        (Failed, "the task is over the limit of 10000 bytes (task_bytes)")
    );
    assert_eq!(task.artifacts[0].text().len(), 2000);

    let error = agent.send_message(chunks(1, 3000)).await.unwrap_err();
    assert_eq!(
        error.message(),
        "the agent's event is over the limit of 3000 bytes (request_bytes)"
    );

    let waiting = run(&agent, "ask").await;
    assert_eq!(
        agent.send_message(to(&waiting, &chunks(1, 10_000))).await.unwrap_err().kind(),
        ErrorKind::LimitExceeded
    );
    assert_eq!(agent.get_task(&waiting.id).await.unwrap(), waiting);
}

#[tokio::test(start_paused = true)]
async fn data_that_no_client_could_read_is_refused() {
    let agent = agent(|context, events| async move {
        let nested = (0..context.text().parse()?).fold(Value::Null, |inner, _: u32| json!([inner]));
        events.send_message(Part::from(nested)).await
    });
    assert!(agent.send_message("128").await.is_ok());
    assert!(agent.send_message("129").await.unwrap_err().message().contains("128 levels"));
}

#[tokio::test(start_paused = true)]
async fn metadata_and_names_that_are_replaced_no_longer_count_towards_the_task() {
    let executor = executor_fn(|_, events| async move {
        for step in 0..100 {
            let state = format!("{step:1000}");
            events
                .send_task_event(TaskStatusUpdateEvent::new(Working).metadata("k", &*state))
                .await?;
            let chunk = Artifact::new("x").id("a").name(&state).metadata("k", state);
            events.send_task_event(TaskArtifactUpdateEvent::new(chunk).append(true)).await?;
        }
        events.complete().await
    });
    let agent = server(executor).limits(Limits { task_bytes: 35_000, ..Limits::default() }).local();
    assert_eq!(run(&agent, "go").await.state(), Completed);
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_holds_many_tasks_leaves_room_for_others() {
    let agent = limited(Limits { running_turns: 100, ..Limits::default() });
    for (name, share) in [("first", 75), ("second", 19), ("third", 5)] {
        let caller = agent.as_caller(Caller::new(name));
        for _ in 0..share {
            start(&caller, "work hold").await;
        }
        assert_eq!(caller.send_message("say").await.unwrap_err().kind(), ErrorKind::RateLimited);
    }
    assert_eq!(
        agent.as_caller(Caller::new("fourth")).send_message("say").await.unwrap().text(),
        "said"
    );
}
