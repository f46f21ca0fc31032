//! What readers get, and when their streams end.

use std::sync::Arc;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_caller_that_hangs_up_changes_nothing() {
    let agent = server(obedient()).open_task_list().local();
    drop(agent.stream("a 1 b done").await.unwrap());
    let impatient =
        tokio::time::timeout(Duration::from_millis(10), agent.send_message("a 1 b done"));
    assert!(impatient.await.is_err());
    seconds(2).await;
    let tasks =
        agent.list_tasks(ListTasksRequest::default().include_artifacts()).await.unwrap().tasks;
    let results: Vec<_> = tasks.iter().map(|task| (task.state(), output(task))).collect();
    assert_eq!(results, vec![(Completed, " ab".to_owned()); 2]);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_gets_the_snapshot_and_then_only_the_rest() {
    let agent = LocalAgent::new(obedient());
    let task = start(&agent, "work a 2 b done").await;
    seconds(1).await;
    assert_eq!(told(agent.subscribe(&task.id).await.unwrap()).await, "[working a] b completed");
    assert_eq!(agent.subscribe(&task.id).await.err().unwrap().code(), -32004);
}

#[tokio::test(start_paused = true)]
async fn a_stream_ends_at_a_question_and_a_subscription_waits_for_the_next_turn() {
    let agent = LocalAgent::new(obedient());
    assert_eq!(
        told(agent.stream("a ask hold").await.unwrap()).await,
        "[submitted] a input-required"
    );

    let task = run(&agent, "a ask").await;
    let subscription = tokio::spawn(told(agent.subscribe(&task.id).await.unwrap()));
    seconds(3600).await;
    assert_eq!(
        told(agent.stream(to(&task, "b done")).await.unwrap()).await,
        "[working a] b completed"
    );
    assert_eq!(subscription.await.unwrap(), "[input-required a] working b completed");
}

#[tokio::test(start_paused = true)]
async fn a_request_for_credentials_ends_streams_only_if_the_executor_returns() {
    let agent = LocalAgent::new(obedient());
    assert_eq!(told(agent.stream("auth 5").await.unwrap()).await, "[submitted] auth-required");
    assert_eq!(
        told(agent.stream("auth 5 a done").await.unwrap()).await,
        "[submitted] auth-required a completed"
    );

    let task = run(&agent, "auth 5").await;
    assert_eq!(task.state(), AuthRequired);
    let subscription = agent.subscribe(&task.id).await.unwrap();
    run(&agent, to(&task, "done")).await;
    assert_eq!(told(subscription).await, "[auth-required] working completed");
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_accepts_nothing_is_cut_off_and_one_that_is_slow_is_not() {
    let agent = LocalAgent::new(obedient());
    let task = start(&agent, "work 1 a 50 b 50 c 50 done").await;
    let [stalled, slow] =
        [agent.subscribe(&task.id).await.unwrap(), agent.subscribe(&task.id).await.unwrap()];
    let slow = slow.then(|event| async {
        seconds(55).await;
        event
    });
    assert_eq!(told(slow.boxed()).await, "[working] a b c completed");
    assert_eq!(told(stalled).await, "[working] Unavailable!");
}

#[tokio::test(start_paused = true)]
async fn an_event_may_wait_for_its_reader_for_60_s_and_until_the_next_upkeep() {
    let limit = Duration::from_secs(60);
    // It comes just before a round of upkeep, or just after one.
    for (sent, allowed) in [(UPKEEP - TICK, limit), (UPKEEP + TICK, limit + UPKEEP - 2 * TICK)] {
        let agent = LocalAgent::new(obedient());
        let task = start(&agent, format!("work {} done", sent.as_secs_f64())).await;
        let [timely, late] =
            [agent.subscribe(&task.id).await.unwrap(), agent.subscribe(&task.id).await.unwrap()];
        sleep(sent + allowed).await;
        assert_eq!(told(timely).await, "[working] completed");
        sleep(2 * TICK).await;
        assert_eq!(told(late).await, "[working] Unavailable!");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_falls_too_far_behind_is_cut_off_and_the_task_goes_on() {
    let replace_often = executor_fn(|_, events| async move {
        events.status(Working).await?;
        seconds(1).await;
        for _ in 0..100 {
            events.send_task_event(chunk(&"x".repeat(1000)).append(false)).await?;
            tokio::task::yield_now().await;
        }
        events.complete().await
    });
    let agent =
        server(replace_often).limits(Limits { task_bytes: 20_000, ..Limits::default() }).local();
    let task = start(&agent, "go").await;
    let [behind, keeping_up] =
        [agent.subscribe(&task.id).await.unwrap(), agent.subscribe(&task.id).await.unwrap()];
    assert_eq!(keeping_up.try_collect::<Vec<_>>().await.unwrap().len(), 102);
    let error = behind.try_collect::<Vec<_>>().await.unwrap_err();
    assert!(error.to_string().contains("20000 bytes behind"), "{error}");
    assert_eq!(agent.get_task(error.task_id().unwrap()).await.unwrap().state(), Completed);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_could_not_be_stored_is_not_shown() {
    let on = |refused| {
        server(obedient()).storage(Arc::new(SlowStorage { refused, ..Default::default() })).local()
    };
    assert_eq!(told(on(3..4).stream("a b done").await.unwrap()).await, "[submitted] a failed");
    assert_eq!(
        told(on(3..99).stream("a b done").await.unwrap()).await,
        "[submitted] a Unavailable!"
    );
    let error = on(3..99).send_message("a b done").await.unwrap_err();
    assert_eq!((error.kind(), error.task_id().is_some()), (ErrorKind::OutcomeUnknown, true));
}

#[tokio::test(start_paused = true)]
async fn an_event_whose_send_is_dropped_half_way_is_still_whole() {
    let impatient = executor_fn(|_, events| async move {
        _ = tokio::time::timeout(Duration::from_millis(400), events.send_task_event(chunk("a")))
            .await;
        events.complete().await
    });
    let agent = server(impatient).storage(Arc::new(SlowStorage::default())).local();
    assert_eq!(told(agent.stream("go").await.unwrap()).await, "[submitted] a completed");
}
