//! Testing a workflow against crashes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use a2akit_core::{AgentCard, Id};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use crate::{AgentExecutor, RequestContext, SessionEventProcessor};

tokio::task_local! {
    static CRASH_POINT: (Id, CrashPoint);
}

/// Runs a test again and again, each time with one crash at the next step boundary.
///
/// A boundary is the moment just before, or just after, anything is recorded. At the crash the
/// workflow's function and all its memory are dropped, and it goes on from its journal. This gives
/// the number of crashes that were tried, or the first error.
///
/// ```
/// use a2akit_server::{LocalAgent, crash_at_every_step, workflow_fn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> anyhow::Result<()> {
/// crash_at_every_step(|crash| async move {
///     let double = workflow_fn(|flow| async move {
///         let number = flow.step("read", |_| async { Ok(flow.text().parse::<i64>()?) }).await?;
///         Ok((number * 2).to_string())
///     });
///     let agent = LocalAgent::new(crash.wrap(double));
///     assert_eq!(agent.send_message("21").await?.text(), "42");
///     Ok(())
/// })
/// .await?;
/// # Ok(())
/// # }
/// ```
pub async fn crash_at_every_step<Test>(mut test: impl FnMut(CrashPoint) -> Test) -> Result<usize>
where
    Test: Future<Output = Result<()>>,
{
    let mut boundary = 0;
    loop {
        let point = CrashPoint { boundary, passed: Arc::default() };
        test(point.clone())
            .await
            .with_context(|| format!("with a crash at boundary {boundary}"))?;
        if point.passed.load(Ordering::Relaxed) <= boundary {
            ensure!(boundary > 0, "no step ran: give the agent the executor that `wrap` returns");
            return Ok(boundary);
        }
        boundary += 1;
    }
}

/// The boundary at which one round of [`crash_at_every_step`] crashes.
#[derive(Clone, Debug)]
pub struct CrashPoint {
    boundary: usize,
    passed: Arc<AtomicUsize>,
}

impl CrashPoint {
    /// The same executor, with the crash. Where several are wrapped, one of them crashes.
    pub fn wrap<E: AgentExecutor>(&self, executor: E) -> impl AgentExecutor + use<E> {
        Crashing { executor, point: self.clone() }
    }

    /// The crash of the executor that runs this task, if a test has wrapped it.
    pub(super) fn current(context: &RequestContext) -> Option<Self> {
        // A peer in the same process may begin its turn inside its caller's.
        let own =
            |(task_id, point): &(_, Self)| (context.task_id() == task_id).then(|| point.clone());
        CRASH_POINT.try_with(own).ok().flatten()
    }

    /// Passes a boundary, and tells whether it is the one.
    pub(super) fn is_reached(&self) -> bool {
        self.passed.fetch_add(1, Ordering::Relaxed) == self.boundary
    }
}

struct Crashing<E> {
    executor: E,
    point: CrashPoint,
}

#[async_trait]
impl<E: AgentExecutor> AgentExecutor for Crashing<E> {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        let crash = (context.task_id().clone(), self.point.clone());
        CRASH_POINT.scope(crash, self.executor.execute(context, events)).await
    }

    async fn cancel(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        self.executor.cancel(context, events).await
    }

    async fn check_message(&self, context: &RequestContext) -> Result<()> {
        self.executor.check_message(context).await
    }

    fn describe(&self, card: &mut AgentCard) {
        self.executor.describe(card);
    }

    fn is_resumable(&self) -> bool {
        self.executor.is_resumable()
    }
}
