//! Executors whose turns go on after a crash, a shutdown or a suspension.

use std::sync::Arc;

use async_trait::async_trait;
use http::{HeaderName, HeaderValue};

use crate::support::*;

/// For a message it does what that says. In a later run for the same message it reports why it runs.
struct Resumable(Arc<InMemoryStorage>);

#[async_trait]
impl AgentExecutor for Resumable {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        if context.reason() != TurnReason::Message {
            let (reason, text, caller) =
                (context.reason(), context.text(), context.caller().name());
            let has_secret = context.headers().contains_key("authorization");
            let report =
                format!("{reason:?} {text} {caller:?} {has_secret} {}", context.metadata().len());
            events.artifact("report", report).await?;
            return events.complete().await;
        }
        let in_an_hour = Timestamp::from_unix_millis(self.0.now().unix_millis() + 3_600_000);
        events.status(Working).await?;
        match context.text() {
            "sleep" => events.suspend(in_an_hour).await,
            "park" => events.suspend(None).await,
            "ask" => {
                events.input_required("?").await?;
                events.suspend(in_an_hour).await
            }
            "polite" => {
                context.shutdown_token().cancelled().await;
                events.suspend(Some(self.0.now())).await
            }
            "hold" => std::future::pending().await,
            other => events.send_message(other).await,
        }
    }

    async fn check_message(&self, context: &RequestContext) -> Result<()> {
        match context.text() {
            "wrong" => Err(A2AError::invalid_param("message.parts", "is no answer").into()),
            _ => Ok(()),
        }
    }

    fn is_resumable(&self) -> bool {
        true
    }
}

fn agent_on(storage: &Arc<InMemoryStorage>) -> LocalAgent {
    let limits = Limits { running_turns: 1, ..Limits::default() };
    server(Resumable(storage.clone())).limits(limits).storage(storage.clone()).local()
}

async fn outcome(agent: &LocalAgent, task: &Task) -> (TaskState, String) {
    let task = agent.get_task(&task.id).await.unwrap();
    (task.state(), task.text().into_owned())
}

#[tokio::test(start_paused = true)]
async fn a_crashed_turn_is_resumed_with_its_request_and_no_credentials() {
    let storage = Arc::default();
    let secret = (HeaderName::from_static("authorization"), HeaderValue::from_static("Bearer x"));
    let first = agent_on(&storage).as_caller(Caller::new("ann")).with_header(secret.0, secret.1);
    let mut request = SendMessageRequest::new("hold").return_immediately();
    request.metadata.insert("key".into(), 1.into());
    let task = run(&first, request).await;
    seconds(1).await;
    first.crash().await;
    assert_eq!(outcome(&first, &task).await.0, Working);

    let second = agent_on(&storage).as_caller(Caller::new("ann"));
    seconds(1).await;
    assert_eq!(
        outcome(&second, &task).await,
        (Completed, "Interruption hold Some(\"ann\") false 1".into())
    );
    assert_eq!(history(&second.get_task(&task.id).await.unwrap()), ["hold"]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_fails_a_plain_executors_task_and_its_queued_message_runs_if_the_task_waits() {
    let storage: Arc<InMemoryStorage> = Arc::default();
    let plain = || server(obedient()).storage(storage.clone()).local();
    let first = plain();
    let (working, waiting) = (start(&first, "a hold").await, run(&first, "ask hold").await);
    start(&first, to(&waiting, "b done")).await;
    first.crash().await;

    let second = plain();
    seconds(1).await;
    let failed = second.get_task(&working.id).await.unwrap();
    assert_eq!((failed.state(), failed.status.text().contains("crashed")), (Failed, true));
    assert_eq!(outcome(&second, &waiting).await, (Completed, "b".into()));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_leaves_a_turn_to_the_next_start_and_says_which_task_it_is() {
    for (text, reason, took) in [("hold", "Interruption", 10), ("polite", "WakeUp", 0)] {
        let storage = Arc::default();
        let (first, began) = (agent_on(&storage), Instant::now());
        let stop = async {
            seconds(1).await;
            first.shutdown().await;
        };
        let error = tokio::join!(first.send_message(text), stop).0.unwrap_err();
        assert_eq!(
            (error.kind(), began.elapsed().as_secs()),
            (ErrorKind::OutcomeUnknown, 1 + took)
        );
        seconds(5).await;
        let task = first.get_task(error.task_id().unwrap()).await.unwrap();
        assert_eq!(task.state(), Working);

        let second = agent_on(&storage);
        seconds(1).await;
        assert_eq!(
            outcome(&second, &task).await,
            (Completed, format!("{reason} {text} None false 0"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspended_task_holds_no_turn_and_keeps_its_callers_until_it_is_woken() {
    let (agent, began) = (agent_on(&Arc::default()), Instant::now());
    let stream = tokio::spawn(told(agent.stream("sleep").await.unwrap()));
    seconds(1).await;
    assert_eq!(run(&agent, "sleep").await.text(), "WakeUp sleep None false 0");
    assert_eq!(began.elapsed().as_secs(), 3601);
    assert_eq!(stream.await.unwrap(), "[submitted] working WakeUp sleep None false 0 completed");
}

#[tokio::test(start_paused = true)]
async fn a_message_or_a_cancel_clears_the_wake_up_and_a_refused_message_does_not() {
    let agent = agent_on(&Arc::default());
    let mut tasks = Vec::new();
    for _ in 0..3 {
        tasks.push(run(&agent, "ask").await);
        seconds(1).await;
    }
    let [answered, cancelled, refused] = &tasks[..] else { unreachable!() };
    start(&agent, to(answered, "park")).await;
    agent.cancel_task(&cancelled.id).await.unwrap();
    let error = agent.send_message(to(refused, "wrong")).await.unwrap_err();
    assert_eq!(error.field(), Some("message.parts"));
    assert_eq!(agent.get_task(&refused.id).await.unwrap(), *refused);

    seconds(3601).await;
    assert_eq!(
        [outcome(&agent, answered).await.0, outcome(&agent, cancelled).await.0],
        [Working, Canceled]
    );
    assert_eq!(outcome(&agent, refused).await, (Completed, "WakeUp ask None false 0".into()));
    assert_eq!(run(&agent, to(answered, "go on")).await.text(), "go on");
}

#[tokio::test(start_paused = true)]
async fn a_plain_executor_cannot_suspend() {
    let agent = agent(|_, events| async move { events.suspend(None).await });
    assert!(agent.send_message("go").await.unwrap_err().message().contains("resumable"));
}
