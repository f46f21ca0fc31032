//! One turn of a workflow: load its journal, run its function, and end or suspend its task.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, OnceLock};

use a2akit_core::{Artifact, Id, Part, TaskState};
use anyhow::Result;
use futures::FutureExt;

use super::activity::{Abort, Activity, Ending, Wait};
use super::inbox::Inbox;
use super::journal::Journal;
use super::keys::Keys;
use super::operation::is_too_large;
use super::output::Output;
use super::prompt::status_for;
use super::record::{RUN_KEY, RunRecord, START_KEY, StartRecord};
use super::run::Run;
use super::{Workflow, WorkflowOutput};
use crate::handler::requested_extensions;
use crate::{Caller, RequestContext, SessionEventProcessor, TurnReason};

/// A task that brings its process down must not do so to every replica in turn.
const MOST_INTERRUPTIONS: u32 = 5;
/// The id and the name of the artifact that holds what the function returns.
const ANSWER: &str = "answer";

impl Workflow {
    /// Runs a function as a workflow, for an [`AgentExecutor`](crate::AgentExecutor) of your own.
    ///
    /// Most programs use [`workflow_fn`](crate::workflow_fn) instead. Such an executor says that it
    /// `is_resumable`, and passes `cancel` and `check_message` on to the functions beside this one.
    /// In one that is not resumable, the function can still ask, but a crash fails its task.
    pub async fn execute<Body, T, Kind>(
        context: RequestContext,
        events: SessionEventProcessor,
        function: impl FnOnce(Workflow) -> Body,
    ) -> Result<()>
    where
        Body: Future<Output = Result<T>>,
        T: WorkflowOutput<Kind>,
    {
        let journal = Journal::load(&context, events.clone()).await?;
        let mut record: RunRecord = journal.read(RUN_KEY)?.unwrap_or_default();
        let start = match journal.read(START_KEY)? {
            Some(start) => start,
            None => record_start(&context, &journal).await?,
        };
        if context.reason() == TurnReason::Interruption {
            count_interruption(&journal, &mut record).await?;
        }
        let is_given_up = record.interruptions >= MOST_INTERRUPTIONS
            && context.reason() == TurnReason::Interruption;
        let inbox = Inbox::new(&context, &record.unread);
        let mut run = new_run(context, events.clone(), journal, start, inbox);
        if is_given_up {
            let problem = format!(
                "The task was interrupted {MOST_INTERRUPTIONS} times, and no step finished in between."
            );
            tracing::error!(task = %run.context.task_id(), "{problem}");
            events.fail(problem).await?;
            run.is_cancelling = true;
            cancel_calls(run, function).await;
            return Ok(());
        }

        let run = Arc::new(run);
        let body = async { function(Self::new(run.clone())).await.map(T::into_output) };
        let body = AssertUnwindSafe(body).catch_unwind();
        let ending = tokio::select! {
            biased;
            // No further step may begin while `cancel` stops the peers. The server then drops this.
            () = run.context.cancellation_token().cancelled() => std::future::pending().await,
            ending = run.activity.drive(body, run.context.shutdown_token()) => ending,
        };
        let returned = match ending {
            Ending::Waiting(waits) => return suspend(&run, record, waits).await,
            Ending::Aborted(Abort::SimulatedCrash) => {
                return run.journal.suspend(None, None, Some(run.now())).await;
            }
            // If this cannot be stored, the task goes on elsewhere and still needs its peers.
            Ending::Aborted(Abort::Fail(reason)) => Ok(Ok(events.fail(*reason).await?)),
            Ending::Returned(Ok(Ok(parts))) => match complete(&run, parts).await {
                Err(error) if !is_too_large(&error) => return Err(error),
                completed => Ok(completed),
            },
            Ending::Returned(Ok(Err(error))) => Ok(Err(error)),
            Ending::Returned(Err(panic)) => Err(panic),
        };
        run.cancel_open_calls().await;
        returned.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Passes a cancel on to the agents that the workflow has called. To find them it runs the
    /// function over its journal, which begins no step and shows nothing.
    pub async fn cancel<Body: Future>(
        context: RequestContext,
        events: SessionEventProcessor,
        function: impl FnOnce(Workflow) -> Body,
    ) -> Result<()> {
        let journal = Journal::load(&context, events.clone()).await?;
        let Some(start) = journal.read(START_KEY)? else { return Ok(()) };
        cancel_calls(new_run(context, events, journal, start, Inbox::default()), function).await;
        Ok(())
    }

    /// Refuses a message that the workflow does not wait for, or whose sender may not decide.
    pub async fn check_message(context: &RequestContext) -> Result<()> {
        super::admission::check_message(context).await
    }
}

/// Stored before the first step, so that no step has an effect for a task that a crash would lose.
async fn record_start(context: &RequestContext, journal: &Journal) -> Result<StartRecord> {
    let history = context.task().map_or(&[][..], |task| &task.history);
    let place = history.iter().rposition(|it| it.message_id == context.message().message_id);
    let place = place.filter(|_| context.reason() != TurnReason::Message);
    let start = StartRecord {
        seed: Id::random(),
        message_index: place.unwrap_or(history.len()).try_into()?,
        scopes: context.caller().scopes().to_vec(),
        claims: context.caller().claims().cloned(),
        extensions: requested_extensions(context.headers()).map(str::to_owned).collect(),
        metadata: context.metadata().clone(),
    };
    let is_new = context.task().is_none_or(|task| task.state() == TaskState::Submitted);
    journal.write_with_status(START_KEY, &start, is_new.then(|| TaskState::Working.into())).await?;
    Ok(start)
}

async fn count_interruption(journal: &Journal, record: &mut RunRecord) -> Result<()> {
    let finished_steps = journal.finished_steps()?;
    if finished_steps != record.finished_steps {
        record.finished_steps = finished_steps;
        record.interruptions = 0;
    }
    record.interruptions += 1;
    journal.write(RUN_KEY, record).await
}

async fn cancel_calls<Body: Future>(run: Run, function: impl FnOnce(Workflow) -> Body) {
    let run = Arc::new(run);
    let body = function(Workflow::new(run.clone())).map(drop);
    run.activity.drive(body, run.context.shutdown_token()).await;
    run.cancel_open_calls().await;
}

fn new_run(
    context: RequestContext,
    events: SessionEventProcessor,
    journal: Journal,
    start: StartRecord,
    inbox: Inbox,
) -> Run {
    let mut caller = Caller::new(context.owner().unwrap_or_default());
    if !start.scopes.is_empty() {
        caller = caller.with_scopes(&start.scopes);
    }
    if let Some(claims) = &start.claims {
        caller = caller.with_claims(claims.clone());
    }
    // A new message has set the task working, although its context still shows the question.
    let shown_prompt = context
        .task()
        .map(|task| &task.status)
        .filter(|status| status.state.is_waiting() && context.reason() != TurnReason::Message);
    let keys = Keys::new(start.seed.clone());
    Run {
        output: Output::new(events, context.clone(), keys.clone(), shown_prompt.cloned()),
        is_cancelling: context.reason() == TurnReason::Cancel,
        activity: Activity::new(!context.is_resumable() && context.reason() != TurnReason::Cancel),
        text: OnceLock::new(),
        began_at: context.now(),
        #[cfg(feature = "mqtt")]
        open_calls: Default::default(),
        context,
        start,
        caller,
        keys,
        journal,
        inbox,
    }
}

async fn suspend(run: &Run, earlier: RunRecord, waits: Vec<Wait>) -> Result<()> {
    let wake_at = waits.iter().filter_map(|wait| wait.wake_at).min();
    let unread = run.inbox.unread();
    if run.context.shutdown_token().is_cancelled() && wake_at.is_some_and(|at| at <= run.now()) {
        // Steps were put off, so it is too early to ask anything.
        return run.journal.suspend(Some(&RunRecord { unread, ..earlier }), None, wake_at).await;
    }
    let prompts = waits.into_iter().filter_map(|wait| wait.prompt).collect();
    let (prompt, shown_question) = status_for(prompts, earlier.shown_question.as_ref()).unzip();
    let record = RunRecord {
        unread,
        shown_question: shown_question.flatten(),
        // The run has come through, so whatever interrupted it was not the task's doing.
        interruptions: 0,
        ..earlier
    };
    run.journal.suspend(Some(&record), run.output.status_change(prompt), wake_at).await
}

async fn complete(run: &Run, parts: Vec<Part>) -> Result<()> {
    if !parts.is_empty() {
        run.output.artifact(Artifact::new(parts).id(ANSWER).name(ANSWER)).await?;
    }
    run.output.events().complete().await
}
