use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::support::*;

/// Notes what happens to it. Its `cancel` does what the task's first message said.
#[derive(Clone, Default)]
struct Witness(Arc<Mutex<Vec<&'static str>>>);

struct NoteDrop(Witness);

impl Drop for NoteDrop {
    fn drop(&mut self) {
        self.0.0.lock().push("dropped");
    }
}

#[async_trait]
impl AgentExecutor for Witness {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        if context.text() == "wait" {
            return events.input_required("?").await;
        }
        let _run = NoteDrop(self.clone());
        events.status(Working).await?;
        context.cancellation_token().cancelled().await;
        self.0.lock().push("token");
        match context.text() {
            "return" => Ok(()),
            "finish" => events.complete().await,
            _ => std::future::pending().await,
        }
    }

    async fn cancel(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        seconds(1).await;
        self.0.lock().push("cancel");
        match context.text() {
            "hang" => std::future::pending().await,
            "panic" => std::panic::resume_unwind(Box::new("internal detail")),
            "explain" => events.status(TaskStatus::new(Canceled).message("stopped")).await,
            _ => Ok(()),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn cancel_signals_then_tells_the_executor_then_stops_the_run() {
    let witness = Witness::default();
    let agent = LocalAgent::new(witness.clone());
    let task = start(&agent, "go").await;
    let events = agent.subscribe(&task.id).await.unwrap();
    let queued = agent.stream(to(&task, "next")).await.unwrap();
    assert_eq!(agent.cancel_task(&task.id).await.unwrap().state(), Canceled);
    assert_eq!(
        [told(events).await, told(queued).await],
        ["[working] canceled", "UnsupportedOperation!"]
    );
    assert_eq!(*witness.0.lock(), ["token", "cancel", "dropped"]);
    assert_eq!(agent.cancel_task(&task.id).await.unwrap_err().code(), -32002);
}

#[tokio::test(start_paused = true)]
async fn a_task_is_cancelled_whatever_its_executor_does() {
    let agent = LocalAgent::new(Witness::default());
    for (text, said) in
        [("wait", ""), ("return", ""), ("hang", ""), ("panic", ""), ("explain", "stopped")]
    {
        let task = agent.cancel_task(start(&agent, text).await.id).await.unwrap();
        assert_eq!((task.state(), &*task.text()), (Canceled, said), "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_completes_first_stays_completed() {
    let agent = LocalAgent::new(Witness::default());
    let task = start(&agent, "finish").await;
    assert_eq!(agent.cancel_task(&task.id).await.unwrap_err().code(), -32002);
    assert_eq!(agent.get_task(&task.id).await.unwrap().state(), Completed);
}

#[tokio::test(start_paused = true)]
async fn a_blocking_send_gets_the_cancelled_task_even_if_the_canceller_hangs_up() {
    let agent = LocalAgent::new(Witness::default());
    let task = run(&agent, "wait").await;
    let hang_up = async {
        seconds(1).await;
        assert!(
            tokio::time::timeout(Duration::from_millis(1), agent.cancel_task(&task.id))
                .await
                .is_err()
        );
    };
    assert_eq!(tokio::join!(run(&agent, to(&task, "go")), hang_up).0.state(), Canceled);
}
