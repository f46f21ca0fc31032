//! The parts of one run of a workflow's function, from its start to its return or its suspension.

use std::sync::OnceLock;
use std::task::Poll;
use std::time::Duration;

use a2akit_core::{Message, Timestamp};
use tokio::time::Instant;

use super::activity::{Abort, Activity, Wait};
use super::inbox::Inbox;
use super::journal::Journal;
use super::keys::Keys;
use super::output::Output;
use super::prompt::Prompt;
use super::record::StartRecord;
use crate::{Caller, RequestContext, TurnReason};

/// A wait this short costs less in memory than as a suspension and another run.
const SHORT_WAIT: Duration = Duration::from_secs(1);
/// Longer waits are cut to this, so that their end is a valid time.
const LONGEST_WAIT: Duration = Duration::from_secs(1000 * 365 * 24 * 3600);

pub(super) struct Run {
    pub(super) context: RequestContext,
    pub(super) start: StartRecord,
    pub(super) began_at: Timestamp,
    pub(super) caller: Caller,
    /// The text of the message that started the task.
    pub(super) text: OnceLock<String>,
    pub(super) keys: Keys,
    pub(super) journal: Journal,
    pub(super) activity: Activity,
    pub(super) output: Output,
    pub(super) inbox: Inbox,
    #[cfg(feature = "mqtt")]
    pub(super) open_calls: super::call::OpenCalls,
    /// Whether the function runs only to find the calls that a cancel must be passed on to.
    pub(super) is_cancelling: bool,
}

impl Run {
    pub(super) fn now(&self) -> Timestamp {
        self.context.now()
    }

    pub(super) fn after(&self, duration: Duration) -> Timestamp {
        let now = self.now();
        let millis = duration.min(LONGEST_WAIT).as_nanos().div_ceil(1_000_000) as i64;
        Timestamp::from_unix_millis(now.unix_millis() + millis).unwrap_or(now)
    }

    pub(super) fn time_until(&self, time: Timestamp) -> Duration {
        let millis = time.unix_millis() - self.now().unix_millis();
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }

    /// Waits until a time. The task may be suspended meanwhile.
    pub(super) async fn wait_until(&self, time: Timestamp) {
        let left = self.time_until(time);
        if !left.is_zero() {
            let stay_until = (left <= SHORT_WAIT).then(|| Instant::now() + left);
            let wait = Wait { wake_at: Some(time), stay_until, prompt: None };
            self.activity.wait(wait, tokio::time::sleep(left)).await;
        }
    }

    /// Shows a prompt, whose answer a later run gets. It returns only once the deadline has won.
    pub(super) async fn wait_for_person(&self, prompt: Prompt, deadline: Option<Timestamp>) {
        if deadline.is_some_and(|deadline| self.has_all_answers_until(deadline)) {
            return self.withdraw_prompt().await;
        }
        let prompt = deadline.is_none_or(|deadline| deadline > self.now()).then_some(prompt);
        let wait = Wait { wake_at: deadline, stay_until: None, prompt };
        self.activity.wait(wait, std::future::pending()).await
    }

    /// An answer that came in time may still be queued. The engine runs those before a wake-up.
    fn has_all_answers_until(&self, time: Timestamp) -> bool {
        time <= self.began_at
            && (self.context.reason() == TurnReason::WakeUp || !self.context.is_resumable())
    }

    pub(super) async fn withdraw_prompt(&self) {
        self.check_output(self.output.withdraw_prompt().await).await;
    }

    /// Lets every recorded step give its outcome before an unfinished one goes on. A `try_join!`
    /// then ends with the same error as in the run that recorded it.
    pub(super) async fn let_replay_finish(&self) {
        let mut has_yielded = self.context.task().is_none();
        std::future::poll_fn(|context| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    /// Leaves an operation to the next run, which is due at once.
    pub(super) async fn postpone<T>(&self) -> T {
        let wait = Wait { wake_at: Some(self.now()), ..Wait::default() };
        self.activity.wait(wait, std::future::pending()).await
    }

    /// Returns only if new work may begin, which it may not once the server is stopping.
    pub(super) async fn postpone_if_stopping(&self) {
        if self.context.shutdown_token().is_cancelled() && self.context.is_resumable() {
            self.postpone().await
        }
    }

    /// Cancels the tasks of the calls that have no outcome.
    pub(super) async fn cancel_open_calls(&self) {
        #[cfg(feature = "mqtt")]
        self.open_calls.cancel_all(self).await;
    }

    /// Fails the task, with these words for its caller.
    pub(super) async fn fail<T>(&self, reason: impl Into<Message>) -> T {
        match self.activity.abort(Abort::Fail(Box::new(reason.into()))).await {}
    }

    /// Fails the task for a fault that the workflow's code must not handle. Only the log gets the cause.
    pub(super) async fn fail_with_cause<T>(&self, problem: String, cause: anyhow::Error) -> T {
        tracing::error!(task = %self.context.task_id(), "{problem} {cause:#}");
        self.fail(problem).await
    }

    /// Fails the task if something could not be shown, since a later run might show it after all.
    pub(super) async fn check_output<T>(&self, sent: anyhow::Result<T>) -> T {
        match sent {
            Ok(value) => value,
            Err(cause) => {
                let problem = "The workflow's output could not be stored.".to_owned();
                self.fail_with_cause(problem, cause).await
            }
        }
    }
}
