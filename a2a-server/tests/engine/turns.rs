//! The order of turns, and who may begin one.

use futures::future::join_all;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn turns_run_one_at_a_time_in_the_order_of_arrival() {
    let agent = LocalAgent::new(obedient());
    let task = start(&agent, "a 5 ask").await;
    let texts = ["b 3 c ask", "d 1 e ask", "f done", "g done"];
    let replies = join_all(texts.map(|text| agent.send_message(to(&task, text)))).await;
    let outcomes = replies.iter().map(|reply| match reply {
        Ok(reply) => format!("{}{}", reply.task().unwrap().state(), output(reply.task().unwrap())),
        Err(error) => error.code().to_string(),
    });
    let expected = ["input-required abc", "input-required abcde", "completed abcdef", "-32004"];
    assert_eq!(outcomes.collect::<Vec<_>>(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_queued_stream_opens_when_its_turn_comes() {
    let agent = LocalAgent::new(obedient());
    let task = start(&agent, "a 5 b ask").await;
    assert_eq!(
        told(agent.stream(to(&task, "c done")).await.unwrap()).await,
        "[working ab] c completed"
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_for_the_wrong_task_or_context_changes_nothing() {
    let agent = LocalAgent::new(obedient());
    let task = run(&agent, "ask").await;
    let code = async |message: Message| agent.send_message(message).await.unwrap_err().code();
    assert_eq!(code(to(&task, "done").context_id("other")).await, -32602);
    assert_eq!(code(Message::user("done").task_id("missing")).await, -32001);
    assert_eq!(agent.get_task(&task.id).await.unwrap(), task);
}

#[tokio::test(start_paused = true)]
async fn another_callers_task_looks_like_a_missing_one() {
    let agent = LocalAgent::new(obedient());
    let [one, two] = ["one", "two"].map(|name| agent.as_caller(Caller::new(name)));
    let task = run(&one, "ask").await;
    for stranger in [&two, &agent] {
        let errors = [
            stranger.get_task(&task.id).await.err(),
            stranger.cancel_task(&task.id).await.err(),
            stranger.subscribe(&task.id).await.err(),
            stranger.send_message(to(&task, "done")).await.err(),
        ];
        let missing = A2AError::task_not_found(&task.id).to_string();
        assert_eq!(errors.map(|error| error.unwrap().to_string()), [&*missing; 4]);
        assert_eq!(
            stranger
                .list_tasks(ListTasksRequest::in_context(&task.context_id))
                .await
                .unwrap()
                .total_size,
            0
        );
    }
    assert_eq!(two.list_tasks(Default::default()).await.unwrap().total_size, 0);
    assert_eq!(one.list_tasks(Default::default()).await.unwrap().total_size, 1);
    assert_eq!(one.get_task(&task.id).await.unwrap(), task);
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_turns_finish_for_ten_seconds_and_fails_the_rest() {
    let agent = LocalAgent::new(obedient());
    let waiting = run(&agent, "ask").await;
    let mut streams = vec![agent.subscribe(&waiting.id).await.unwrap()];
    for text in ["work 9.999 done", "work 10.001 done", "hold"] {
        streams.push(agent.stream(text).await.unwrap());
    }
    let stuck = start(&agent, "work hold").await;
    agent.shutdown().await;

    let expected = [
        "[input-required] Unavailable!",
        "[submitted] working completed",
        "[submitted] working failed",
        "Internal!",
    ];
    assert_eq!(join_all(streams.into_iter().map(told)).await, expected);
    assert!(agent.get_task(stuck.id).await.unwrap().text().contains("server shut down"));
    assert_eq!(agent.get_task(waiting.id).await.unwrap().state(), InputRequired);
    assert_eq!(agent.send_message("say").await.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn a_non_blocking_send_does_not_wait_out_an_earlier_turn() {
    let agent = LocalAgent::new(obedient());
    let task = start(&agent, "work 60 ask").await;
    assert_eq!(start(&agent, to(&task, "a done")).await, task);
    seconds(61).await;
    assert_eq!(agent.get_task(&task.id).await.unwrap().text(), "a");
}

#[tokio::test(start_paused = true)]
async fn a_caller_cannot_speak_as_the_agent() {
    let task = run(&LocalAgent::new(obedient()), Message::agent("done")).await;
    assert_eq!(task.history[0].role, Role::User);
}
