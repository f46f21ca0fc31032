//! Steps: the author's code, run once and recorded.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{Artifact, Id, IntoParts, Message, StepKind};
use anyhow::Result;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::operation::{Operation, RUNNING_STEP, perform};
use super::{Configurable, StepErrorKind, StepName, Workflow};
use crate::{ArtifactWriter, SessionEventProcessor};

/// A step that runs this long is recorded as started, so that operators see it.
const LONG_STEP: Duration = Duration::from_secs(1);
const DEFAULT_RETRY_DELAY: Duration = Duration::from_millis(500);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(300);

/// A step that has not begun. See [`Workflow::step`].
pub type StepFuture<'a, T> = Configurable<'a, StepOptions, T>;

/// The options of a [`StepFuture`].
#[derive(Debug, Default)]
pub struct StepOptions {
    retries: u32,
    retry_delay: Option<Duration>,
    timeout: Option<Duration>,
    is_at_most_once: bool,
}

impl<T> StepFuture<'_, T> {
    /// Tries the step up to this many more times after an error or a time-out. The default is none.
    pub fn retries(mut self, retries: u32) -> Self {
        self.options.retries = retries;
        self
    }

    /// Sets the pause before the first retry, which is 500 ms by default. It doubles with each
    /// further retry, though not beyond 5 minutes.
    pub fn retry_delay(mut self, delay: Duration) -> Self {
        self.options.retry_delay = Some(delay);
        self
    }

    /// Drops an attempt that takes longer than this, with [`StepErrorKind::TimedOut`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// Never runs the step twice, so it has no retries either. If a crash interrupts it, it gives
    /// [`StepErrorKind::OutcomeUnknown`].
    pub fn at_most_once(mut self) -> Self {
        self.options.is_at_most_once = true;
        self
    }
}

impl StepOptions {
    fn delay_after(&self, earlier_failures: u32) -> Duration {
        let first = self.retry_delay.unwrap_or(DEFAULT_RETRY_DELAY);
        let doubled = first.saturating_mul(2_u32.saturating_pow(earlier_failures));
        doubled.min(LONGEST_RETRY_DELAY.max(first))
    }
}

impl Workflow {
    /// Runs `code` and records its result or its error, which every later run then gets at once.
    ///
    /// A step that a crash interrupts runs again, with the same [`Step::key`]. Its name must be
    /// unique in the task, and its result must survive being written as JSON and read back.
    pub fn step<'a, T, Code, Attempt>(
        &'a self,
        name: impl Into<StepName>,
        code: Code,
    ) -> StepFuture<'a, T>
    where
        T: Serialize + DeserializeOwned + Send + 'a,
        Code: FnMut(Step) -> Attempt + Send + 'a,
        Attempt: Future<Output = Result<T>> + Send + 'a,
    {
        let name = self.full_name(name);
        Configurable::new(move |options| {
            perform(&self.run, name, StepKind::Step, move |operation| {
                self.run_step(operation, options, code)
            })
        })
    }

    async fn run_step<T, Attempt>(
        &self,
        mut operation: Operation<'_>,
        options: StepOptions,
        mut code: impl FnMut(Step) -> Attempt,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        Attempt: Future<Output = Result<T>>,
    {
        if options.is_at_most_once && operation.record.attempts > 0 {
            let message = "it was interrupted, so its outcome is unknown".to_owned();
            return operation.finish_with_error(StepErrorKind::OutcomeUnknown, message).await;
        }
        loop {
            if let Some(due) = operation.record.retry_at.take() {
                self.run.wait_until(due).await;
            }
            self.run.postpone_if_stopping().await;
            operation.record.attempts += 1;
            if options.is_at_most_once {
                operation.save().await;
            }
            // A process that was paused may have lost the task to a replica that has since finished
            // this step. A write finds that out. Two are enough for a store that is merely slow.
            for _ in 0..2 {
                if !self.run.journal.is_confirmed() {
                    operation.save().await;
                }
            }

            let step = Step::new(self, &operation);
            let outcome = attempt(&operation, &options, code(step.clone())).await;
            operation.record.details.append(&mut step.0.details.lock());
            let (kind, message) = match outcome {
                Ok(result) => return operation.finish(result).await,
                Err(error) => error,
            };
            let failures = operation.record.failures;
            tracing::warn!(step = operation.name(), "an attempt failed: {message}");
            if options.is_at_most_once || failures >= options.retries {
                return operation.finish_with_error(kind, message).await;
            }
            operation.record.add_error(message);
            operation.record.retry_at = Some(self.run.after(options.delay_after(failures)));
            operation.save().await;
        }
    }
}

async fn attempt<T>(
    operation: &Operation<'_>,
    options: &StepOptions,
    code: impl Future<Output = Result<T>>,
) -> Result<T, (StepErrorKind, String)> {
    let running = (operation.run.context.task_id().clone(), operation.name().to_owned());
    let record_start_if_long = async {
        if !options.is_at_most_once {
            tokio::time::sleep(LONG_STEP).await;
            operation.save().await;
        }
        std::future::pending().await
    };
    let time_out = async {
        let Some(timeout) = options.timeout else { return std::future::pending().await };
        tokio::time::sleep(timeout).await;
        Err((StepErrorKind::TimedOut, format!("it took longer than {timeout:?}")))
    };
    tokio::select! {
        biased;
        result = RUNNING_STEP.scope(running, code) => {
            result.map_err(|error| (StepErrorKind::Failed, format!("{error:#}")))
        }
        timed_out = time_out => timed_out,
        never = record_start_if_long => never,
    }
}

/// One attempt at a step, as its code sees it. Clones are cheap.
#[derive(Clone)]
pub struct Step(Arc<Attempt>);

struct Attempt {
    workflow: Workflow,
    name: String,
    number: u32,
    details: Mutex<Map<String, Value>>,
    /// The names of the artifacts so far, so that each attempt gives them the same ids.
    artifacts: Mutex<foldhash::HashMap<String, u64>>,
}

impl Step {
    fn new(workflow: &Workflow, operation: &Operation<'_>) -> Self {
        Self(Arc::new(Attempt {
            workflow: workflow.clone(),
            name: operation.name().to_owned(),
            number: operation.record.attempts,
            details: Mutex::default(),
            artifacts: Mutex::default(),
        }))
    }

    /// A UUID that is the same in every attempt at this step of this task, and in no other step.
    /// Pass it on as an idempotency key.
    pub fn key(&self) -> String {
        self.0.workflow.run.keys.derive(&["step", &self.0.name]).to_string()
    }

    /// The attempt's number, from 1. A short attempt that a crash interrupted is not counted.
    pub fn attempt(&self) -> u32 {
        self.0.number
    }

    /// The workflow, for its caller, task and message. A step cannot have steps or waits inside it.
    pub fn workflow(&self) -> &Workflow {
        &self.0.workflow
    }

    /// Signalled when the task is cancelled, or the server stops the step at shutdown. The step is
    /// then dropped, so only work that it has spawned needs to watch the token.
    pub fn cancellation_token(&self) -> &CancellationToken {
        self.0.workflow.run.context.cancellation_token()
    }

    /// Reports progress. What an interrupted attempt has reported is not shown again.
    pub async fn progress(&self, progress: impl Into<Message>) -> Result<()> {
        self.0.workflow.run.output.progress(&self.0.name, progress.into()).await
    }

    /// Adds an artifact, in place of the one that an earlier attempt gave under this name.
    pub async fn artifact(&self, name: impl Into<String>, content: impl IntoParts) -> Result<()> {
        let name = name.into();
        let artifact = Artifact::new(content).id(self.artifact_id(&name)).name(name);
        self.0.workflow.run.output.artifact(artifact).await
    }

    /// Begins an artifact that is sent in chunks, in place of an earlier attempt's of this name.
    pub fn artifact_writer(&self, name: impl Into<String>) -> ArtifactWriter {
        let name = name.into();
        ArtifactWriter::replacing(self.events().clone(), self.artifact_id(&name), name)
    }

    /// The task's events, for output that the methods above do not cover. What is sent here is sent
    /// again if the step runs again. Leave the task's end and its questions to the workflow.
    pub fn events(&self) -> &SessionEventProcessor {
        self.0.workflow.run.output.events()
    }

    /// Records a detail of the step that operators see, such as a model's name or its tokens.
    pub fn annotate(&self, key: impl Into<String>, value: impl Into<Value>) {
        self.0.details.lock().insert(key.into(), value.into());
    }

    fn artifact_id(&self, name: &str) -> Id {
        let mut artifacts = self.0.artifacts.lock();
        let occurrence = artifacts.entry(name.to_owned()).or_default();
        *occurrence += 1;
        let words = ["step artifact", &self.0.name, name, &occurrence.to_string()];
        self.0.workflow.run.keys.derive(&words)
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Step");
        fields.field("name", &self.0.name).field("attempt", &self.0.number).finish_non_exhaustive()
    }
}
