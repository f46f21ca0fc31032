//! What callers see of an executor that goes wrong.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_error_a_panic_or_an_early_return_fails_the_task_and_hides_the_cause() {
    let agent = LocalAgent::new(obedient());
    for text in ["work error", "work panic", "work"] {
        let task = run(&agent, text).await;
        assert_eq!(task.state(), Failed);
        assert!(
            task.text().starts_with("The agent failed. Its log has the cause under "),
            "{}",
            task.text()
        );
        assert_eq!(told(agent.stream(text).await.unwrap()).await, "[submitted] working failed");
    }
    let asked = run(&agent, "ask 1 error").await;
    assert_eq!(told(agent.subscribe(asked.id).await.unwrap()).await, "[input-required] failed");
}

#[tokio::test(start_paused = true)]
async fn a_failure_before_any_task_is_an_error() {
    let agent = LocalAgent::new(obedient());
    for text in ["error", "panic"] {
        let error = agent.send_message(text).await.unwrap_err();
        assert_eq!((error.code(), error.to_string().contains("internal detail")), (-32603, false));
    }
}

#[tokio::test(start_paused = true)]
async fn an_executor_that_sends_nothing_gives_32006() {
    let agent = LocalAgent::new(obedient());
    assert_eq!(agent.send_message("0").await.unwrap_err().code(), -32006);
    assert_eq!(told(agent.stream("0").await.unwrap()).await, "InvalidAgentResponse!");

    let task = run(&agent, "ask").await;
    assert_eq!(agent.send_message(to(&task, "0")).await.unwrap_err().code(), -32006);
    assert_eq!(agent.get_task(&task.id).await.unwrap().state(), Failed);
}

#[tokio::test(start_paused = true)]
async fn the_agents_own_words_are_shown_but_not_a_peers() {
    let agent = agent(|context, events| async move {
        let refusal = A2AError::invalid_param("message.parts", "send a CSV");
        match context.text() {
            "fail" => return events.fail("no forecast").await,
            "peer" => return Err(refusal.with_remote(-32602, None).into()),
            "late" => events.status(Working).await?,
            _ => {}
        }
        Err(refusal.into())
    });
    assert_eq!(run(&agent, "fail").await.text(), "no forecast");
    assert_eq!(run(&agent, "late").await.text(), "message.parts: send a CSV");
    let early = agent.send_message("early").await.unwrap_err();
    assert_eq!((early.code(), early.message()), (-32602, "message.parts: send a CSV"));
    let relayed = agent.send_message("peer").await.unwrap_err();
    assert_eq!((relayed.code(), relayed.message().contains("CSV")), (-32603, false));
}
