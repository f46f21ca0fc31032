//! What steps, questions, approvals, sleeps and calls share: a name, a record and an outcome.

use std::time::Duration;

use a2akit_core::telemetry::{SPANS, clipped};
use a2akit_core::{A2AError, ErrorKind, Id, StepKind};
use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::Instrument;
use tracing::field::Empty;

use super::activity::Abort;
use super::journal::Claim;
use super::record::{STEP_PREFIX, StepOutcome, StepRecord};
use super::run::Run;
use super::{StepError, StepErrorKind};

tokio::task_local! {
    /// The task and the name of the step whose code is being polled.
    pub(super) static RUNNING_STEP: (Id, String);
}

/// An operation that has no outcome yet.
pub(super) struct Operation<'a> {
    pub(super) run: &'a Run,
    key: String,
    pub(super) record: StepRecord,
}

/// Gives the recorded outcome of the operation with this name, or else runs `body` to get one.
pub(super) async fn perform<'a, T, Body>(
    run: &'a Run,
    name: String,
    kind: StepKind,
    body: impl FnOnce(Operation<'a>) -> Body,
) -> Result<T>
where
    T: DeserializeOwned,
    Body: Future<Output = Result<T>>,
{
    perform_checked(run, name, kind, |_| true, body).await
}

/// Like [`perform`], but a recorded outcome counts only if `still_holds` says so.
pub(super) async fn perform_checked<'a, T, Body>(
    run: &'a Run,
    name: String,
    kind: StepKind,
    still_holds: impl FnOnce(&StepRecord) -> bool,
    body: impl FnOnce(Operation<'a>) -> Body,
) -> Result<T>
where
    T: DeserializeOwned,
    Body: Future<Output = Result<T>>,
{
    let _counted = run.activity.begin_operation();
    // A step that waited for another operation could never be suspended, nor tried again.
    let own =
        |(task_id, step): &(_, String)| (run.context.task_id() == task_id).then(|| step.clone());
    if let Ok(Some(outer)) = RUNNING_STEP.try_with(own) {
        return run.fail(format!("Step {name:?} is inside step {outer:?}. Move it out.")).await;
    }

    let key = format!("{STEP_PREFIX}{name}");
    let record = match run.journal.claim(&key) {
        Ok(Claim::New) => StepRecord { kind, started_at: Some(run.now()), ..StepRecord::default() },
        Ok(Claim::Recorded(record)) if record.kind == kind => *record,
        Ok(Claim::Recorded(record)) => {
            let earlier = format!("{:?}", record.kind).to_lowercase();
            let problem = format!("Step {name:?} was recorded as a {earlier}. Give it a new name.");
            return run.fail(problem).await;
        }
        Ok(Claim::AlreadyUsed) => {
            return run.fail(format!("The step name {name:?} is used twice in one run.")).await;
        }
        Err(cause) => {
            return run.fail_with_cause(format!("Step {name:?} cannot be read."), cause).await;
        }
    };
    let mut operation = Operation { run, key, record };
    if operation.record.outcome.is_some() {
        if still_holds(&operation.record) {
            return operation.recorded_outcome().await;
        }
        operation.record.outcome = None;
        operation.record.ended_at = None;
        operation.record.details.clear();
    }
    // A call first notes its peer, which a cancel must reach.
    if kind != StepKind::Call {
        run.let_replay_finish().await;
        if run.is_cancelling {
            return run.postpone().await;
        }
    }
    let span = tracing::info_span!(
        target: SPANS,
        "step",
        name = clipped(&name),
        kind = ?kind,
        otel.status_code = Empty,
    );
    let outcome = body(operation).instrument(span.clone()).await;
    span.record("otel.status_code", outcome.is_err().then_some("ERROR"));
    outcome
}

impl Operation<'_> {
    pub(super) fn name(&self) -> &str {
        &self.key[STEP_PREFIX.len()..]
    }

    /// Records the start of a wait, unless an earlier run has. Its deadline then stays as it is.
    pub(super) async fn begin_wait(&mut self, limit: Option<Duration>) {
        if self.record.attempts == 0 {
            self.record.attempts = 1;
            self.record.deadline = limit.map(|limit| self.run.after(limit));
            self.save().await;
        }
    }

    #[cfg(feature = "mqtt")]
    pub(super) fn is_past_deadline(&self) -> bool {
        self.record.deadline.is_some_and(|deadline| deadline <= self.run.now())
    }

    /// Stores the record. If that cannot be done, the task fails.
    pub(super) async fn save(&self) {
        self.pass_boundary().await;
        if let Err(cause) = self.run.journal.write(&self.key, &self.record).await {
            self.fail_unstored(cause).await
        }
        self.pass_boundary().await;
    }

    /// Records a result, and gives it as every later run will get it.
    pub(super) async fn finish<T: DeserializeOwned>(self, result: impl Serialize) -> Result<T> {
        let json = serde_json::value::to_raw_value(&result);
        drop(result);
        let outcome = match json {
            Ok(json) => StepOutcome::Result(json),
            Err(cause) => return self.fail_unstored(cause.into()).await,
        };
        self.end(outcome).await
    }

    /// Records an error, and gives it as every later run will get it.
    pub(super) async fn finish_with_error<T: DeserializeOwned>(
        mut self,
        kind: StepErrorKind,
        message: String,
    ) -> Result<T> {
        self.record.add_error(message);
        self.end(StepOutcome::Error(kind)).await
    }

    async fn end<T: DeserializeOwned>(mut self, outcome: StepOutcome) -> Result<T> {
        self.record.ended_at = Some(self.run.now());
        self.record.outcome = Some(outcome);
        self.save().await;
        self.recorded_outcome().await
    }

    async fn recorded_outcome<T: DeserializeOwned>(&self) -> Result<T> {
        let name = self.name();
        let outcome = self.record.outcome.as_ref().context("the step has no outcome")?;
        let cause = match outcome {
            StepOutcome::Error(kind) => {
                let message = self.record.errors.last().cloned().unwrap_or_default();
                return Err(StepError { name: name.to_owned(), kind: *kind, message }.into());
            }
            StepOutcome::Result(json) => match serde_json::from_str(json.get()) {
                Ok(result) => return Ok(result),
                Err(cause) => cause,
            },
        };
        let problem = format!("The recorded result of step {name:?} does not fit its type.");
        self.run.fail_with_cause(problem, cause.into()).await
    }

    async fn fail_unstored<T>(&self, cause: anyhow::Error) -> T {
        let reason =
            if is_too_large(&cause) { "is too large to store" } else { "could not be stored" };
        let problem = format!("The result of step {:?} {reason}.", self.name());
        self.run.fail_with_cause(problem, cause).await
    }

    async fn pass_boundary(&self) {
        if self.run.journal.crash_point.as_ref().is_some_and(|point| point.is_reached()) {
            self.run.activity.abort(Abort::SimulatedCrash).await;
        }
    }
}

pub(super) fn is_too_large(error: &anyhow::Error) -> bool {
    error.downcast_ref::<A2AError>().is_some_and(|error| error.kind() == ErrorKind::LimitExceeded)
}
