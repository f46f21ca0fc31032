//! `Idempotency-Key`.

use http::{HeaderName, HeaderValue};

use crate::support::*;

fn keyed(agent: &LocalAgent, key: &str) -> LocalAgent {
    agent.with_header(
        HeaderName::from_static("idempotency-key"),
        HeaderValue::from_str(key).unwrap(),
    )
}

/// Answers with the number of its run, after a second.
fn counting() -> (LocalAgent, Counter) {
    let runs = Counter::default();
    let counter = runs.clone();
    let agent = agent(move |context, events| {
        let run = counter.add().to_string();
        async move {
            seconds(1).await;
            match context.text() {
                "message" => return events.send_message(run).await,
                "error" => anyhow::bail!("after a side effect"),
                _ => events.send_task_event(chunk(&run)).await?,
            }
            seconds(1).await;
            events.complete().await
        }
    });
    (agent, runs)
}

#[tokio::test(start_paused = true)]
async fn a_repeat_joins_the_first_send_during_and_after_its_run() {
    for text in ["message", "task"] {
        let (agent, runs) = counting();
        let (agent, message) = (keyed(&agent, "k"), Message::user(text));
        let (first, during) =
            tokio::join!(agent.send_message(message.clone()), agent.send_message(message.clone()));
        let after = agent.send_message(message).await.unwrap();
        assert_eq!((first.unwrap(), during.unwrap()), (after.clone(), after));
        assert_eq!(runs.get(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeated_stream_gets_the_snapshot_and_the_rest() {
    let (agent, message) = (keyed(&LocalAgent::new(obedient()), "k"), Message::user("a 2 b done"));
    drop(agent.stream(message.clone()).await.unwrap());
    seconds(1).await;
    assert_eq!(
        told(agent.stream(message.clone()).await.unwrap()).await,
        "[submitted a] b completed"
    );
    assert_eq!(told(agent.stream(message).await.unwrap()).await, "[completed ab]");
}

#[tokio::test(start_paused = true)]
async fn a_repeated_answer_is_not_taken_for_the_next_question() {
    let agent = LocalAgent::new(obedient());
    let answer = to(&run(&agent, "ask").await, "a ask");
    let first = run(&keyed(&agent, "k"), answer.clone()).await;
    assert_eq!(run(&keyed(&agent, "k"), answer).await, first);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_failed_is_not_run_again() {
    let ((agent, runs), message) = (counting(), Message::user("error"));
    let send =
        async || keyed(&agent, "k").send_message(message.clone()).await.unwrap_err().to_string();
    assert_eq!((send().await, runs.get()), (send().await, 1));
}

#[tokio::test(start_paused = true)]
async fn a_key_belongs_to_one_body_and_one_caller_for_ten_minutes() {
    let ((agent, _), message) = (counting(), Message::user("message"));
    let run_number = async |agent: &LocalAgent| {
        agent.send_message(message.clone()).await.unwrap().text().into_owned()
    };
    let with_key = keyed(&agent, "k");
    assert_eq!(run_number(&with_key).await, "1");
    let expiry = Instant::now() + Duration::from_secs(600);
    assert!(
        with_key.send_message("other").await.unwrap_err().message().contains("another request")
    );
    assert_eq!(run_number(&agent).await, "2", "a repeated messageId alone is a new request");
    assert_eq!(run_number(&with_key.as_caller(Caller::new("two"))).await, "3");
    sleep_until(expiry - TICK).await;
    assert_eq!(run_number(&with_key).await, "1");
    sleep_until(expiry).await;
    assert_eq!(run_number(&with_key).await, "4");
}

#[tokio::test(start_paused = true)]
async fn a_send_that_was_refused_leaves_its_key_free() {
    let agent = server(obedient()).limits(Limits { running_turns: 1, ..Limits::default() }).local();
    let message = Message::user("say");
    start(&agent, "work 1 done").await;
    assert!(keyed(&agent, "k").send_message(message.clone()).await.is_err());
    seconds(2).await;
    assert_eq!(keyed(&agent, "k").send_message(message).await.unwrap().text(), "said");
}

#[tokio::test(start_paused = true)]
async fn a_key_is_kept_for_as_long_as_its_turn_runs() {
    let (agent, message) =
        (keyed(&LocalAgent::new(obedient()), "k"), Message::user("work 3600 done"));
    let late = async {
        seconds(3000).await;
        run(&agent, message.clone()).await
    };
    let (first, repeat) = tokio::join!(run(&agent, message.clone()), late);
    assert_eq!(first, repeat);
}

#[tokio::test(start_paused = true)]
async fn an_executor_that_asks_for_a_retry_gets_one() {
    for kind in [ErrorKind::Unavailable, ErrorKind::RateLimited] {
        let (runs, wait) = (Counter::default(), Some(Duration::from_secs(3)));
        let agent = agent(move |_, events| {
            let run = runs.add();
            async move {
                anyhow::ensure!(run > 1, A2AError::new(kind, "busy").with_retry_after(wait));
                events.send_message(run.to_string()).await
            }
        });
        let (agent, message) = (keyed(&agent, "k"), Message::user("go"));
        let error = agent.send_message(message.clone()).await.unwrap_err();
        assert_eq!((error.kind(), error.retry_after()), (kind, wait));
        for _ in 0..2 {
            assert_eq!(agent.send_message(message.clone()).await.unwrap().text(), "2");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_repeat_of_a_queued_message_waits_for_its_turn() {
    let agent = LocalAgent::new(obedient());
    let (answer, agent) = (to(&run(&agent, "ask 5").await, "a done"), keyed(&agent, "k"));
    let (first, repeat) = tokio::join!(run(&agent, answer.clone()), run(&agent, answer));
    assert_eq!((first.state(), history(&first).len()), (Completed, 3));
    assert_eq!(first, repeat);
}
