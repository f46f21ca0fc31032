//! Carries out the calls of one reply, all at once.

use a2akit_core::telemetry::record_failure;
use a2akit_core::{Approver, Artifact, ErrorKind, Id, Message, Part};
use a2akit_server::{Step, StepErrorKind};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Run;
use super::spans::tool_span;
use super::toolbox::{Action, PlannedCall, Toolbox, text_for_model};
use crate::events::{CallReporter, using};
use crate::peers::{PeerAnswer, PeerCall, PeerTarget};
use crate::tool::plain_name;
use crate::{AgentEvent, ChatMessage, ToolContext, ToolError, clip};

const INTERRUPTED: &str = "the call was interrupted, so its outcome is unknown: it may or may not \
    have had its effect. Check before you call it again, or tell the user";

/// What the last step of a call records.
#[derive(Serialize, Deserialize)]
pub(super) struct CallResult {
    /// What the model gets.
    text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    postponed_artifacts: Vec<Artifact>,
    /// What the user has sent beside the text of an answer. The question's own step has recorded it.
    #[serde(skip)]
    files: Vec<Part>,
}

/// A call, at its place in the run.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) run: &'a Run<'a>,
    pub(super) plan: &'a PlannedCall,
    pub(super) index: usize,
}

impl Run<'_> {
    pub(super) async fn run_calls(&mut self, plans: &[PlannedCall]) -> Result<()> {
        let mut running = Vec::with_capacity(plans.len());
        for (index, plan) in plans.iter().enumerate() {
            running.push(Call { run: self, plan, index }.carry_out());
        }
        let results = futures::future::try_join_all(running).await?;
        for (plan, result) in plans.iter().zip(results) {
            self.add_result(plan, result);
        }
        Ok(())
    }

    pub(super) fn add_result(&mut self, plan: &PlannedCall, result: CallResult) {
        self.transcript.push_result(plan.id.clone(), result.text);
        self.postponed_artifacts.extend(result.postponed_artifacts);
        if let Action::AskUser(question) = &plan.action {
            self.transcript.set_last_question(question);
            self.steps = 0;
        }
        // A tool's result holds only text, so the other parts follow as a message.
        if !result.files.is_empty() {
            self.add_input(result.files);
        }
    }
}

impl Call<'_> {
    /// The name of one of the call's steps, such as `tool refund[2.0]`.
    pub(super) fn step_name(self, kind: &str) -> String {
        let tool = plain_name(self.plan.request.name());
        format!("{kind} {tool}[{}.{}]", self.run.round, self.index)
    }

    async fn carry_out(self) -> Result<CallResult> {
        if let Some(refusal) = self.await_approval().await? {
            return self.end_with(Err(ToolError::new(refusal))).await;
        }
        match &self.plan.action {
            Action::RunTool { is_repeatable } => self.run_tool(*is_repeatable).await,
            Action::AskUser(question) => {
                let flow = self.run.flow.as_ref().context("only a task can ask")?;
                let answer = flow.ask_parts(self.step_name("question"), question.as_str()).await?;
                self.take_answer(answer).await
            }
            Action::CallPeer(request) => {
                self.announce().await?;
                let message = request.message(&self.run.context);
                self.end_with_peer(self.call_peer(&request.target, message).await?).await
            }
            Action::Answer(text) => {
                self.announce().await?;
                self.end_with(Ok(text.clone())).await
            }
            Action::Refuse(text) => self.end_with(Err(ToolError::new(text))).await,
        }
    }

    /// Gives the reason why the call may not be made, if there is one.
    async fn await_approval(self) -> Result<Option<&'static str>> {
        let request = &self.plan.request;
        let Some(approver) = request.approver else { return Ok(None) };
        let Some(flow) = &self.run.flow else {
            return Ok(Some("the call needs an approval, which only a served agent can wait for"));
        };
        let summary = format!("Call {} with {}", request.name(), request.arguments);
        let details = serde_json::json!({"tool": request.name(), "arguments": request.arguments});
        let approval = flow.approval(self.step_name("approval"), summary).details(details);
        Ok(match approver {
            Approver::Caller => (!approval.await?).then_some("the user has declined this call"),
            _ => (!approval.by_operator().await?).then_some("an operator has declined this call"),
        })
    }

    async fn announce(self) -> Result<()> {
        let (audience, name) = (&self.run.audience, self.plan.request.name());
        match &self.run.flow {
            Some(flow) if audience.gets_progress() => flow.progress(using(name)).await?,
            _ => audience.send(AgentEvent::ToolUse(name.to_owned())).await,
        }
        Ok(())
    }

    async fn run_tool(self, is_repeatable: bool) -> Result<CallResult> {
        let Some(flow) = &self.run.flow else { return self.attempt(None).await };
        let step = flow.step(self.step_name("tool"), move |step| self.attempt(Some(step)));
        match if is_repeatable { step.await } else { step.at_most_once().await } {
            Err(error) if StepErrorKind::of(&error) == Some(StepErrorKind::OutcomeUnknown) => {
                self.end_with(Err(ToolError::new(INTERRUPTED))).await
            }
            outcome => outcome,
        }
    }

    async fn attempt(self, step: Option<Step>) -> Result<CallResult> {
        let (settings, request) = (self.run.settings, &self.plan.request);
        let token = match &step {
            Some(step) => step.cancellation_token().child_token(),
            None => CancellationToken::new(),
        };
        let key = step.as_ref().map_or_else(|| Id::random().to_string(), Step::key);
        let reporter = CallReporter::new(&self.run.audience, step);
        reporter.tool_use(request.name()).await?;
        let context = ToolContext {
            run: self.run.context.clone(),
            tool: request.name().to_owned(),
            key,
            token: token.clone(),
            reporter: reporter.clone(),
        };
        let call = async {
            let cancel_if_dropped = token.drop_guard();
            let tool = Toolbox::own_tool(settings, request.name()).await?;
            let result = tool.call(request.arguments.clone(), context).await;
            cancel_if_dropped.disarm();
            result
        };
        let span = tool_span(request.name(), &self.plan.id);
        let timeout = settings.tool_timeout;
        let outcome = tokio::time::timeout(timeout, call).instrument(span.clone()).await;
        match &outcome {
            Ok(Ok(_)) => {}
            Ok(Err(_)) => record_failure(&span, ErrorKind::Internal),
            Err(_) => record_failure(&span, ErrorKind::Timeout),
        }
        drop(span);
        let late = |_| {
            let problem =
                format!("there was no result within {timeout:?}, so the outcome is unknown");
            Err(ToolError::new(problem).into())
        };
        self.record(outcome.unwrap_or_else(late), &reporter).await
    }

    pub(super) async fn call_peer(
        self,
        target: &PeerTarget,
        message: Message,
    ) -> Result<PeerAnswer> {
        let run = self.run;
        let call = PeerCall::new(&run.settings.peers, target, message, run.settings.tool_timeout)?;
        match &run.flow {
            Some(flow) => {
                let shows_progress = run.audience.gets_progress();
                Box::pin(call.in_workflow(flow, self.step_name("call"), shows_progress)).await
            }
            None => Box::pin(call.alone(run.context.request().hops, &run.audience)).await,
        }
    }

    pub(super) async fn end_with_peer(self, answer: PeerAnswer) -> Result<CallResult> {
        let answer = &answer;
        let record = move |step| async move {
            let reporter = CallReporter::new(&self.run.audience, step);
            if let Some((peer, files)) = answer.files.clone() {
                reporter.artifact(Artifact::new(files).name(peer)).await?;
            }
            self.record(answer.result.clone().map_err(Into::into), &reporter).await
        };
        self.run.step(self.step_name("result"), record).await
    }

    async fn end_with(self, result: Result<String, ToolError>) -> Result<CallResult> {
        self.end_with_peer(PeerAnswer { result, files: None }).await
    }

    /// The user's answer is neither cut nor shown to the tools' hooks.
    pub(super) async fn take_answer(self, answer: Vec<Part>) -> Result<CallResult> {
        let (words, files): (Vec<_>, _) = answer.into_iter().partition(|it| it.as_text().is_some());
        let mut text = ChatMessage::User(words).text();
        if text.trim().is_empty() && !files.is_empty() {
            text = "[The user's answer follows.]".into();
        }
        self.run.step(self.step_name("result"), |_| self.remember(&text)).await?;
        Ok(CallResult { text, postponed_artifacts: Vec::new(), files })
    }

    /// Makes a result what the model gets, and remembers it.
    async fn record(
        self,
        mut result: Result<String>,
        reporter: &CallReporter,
    ) -> Result<CallResult> {
        let (settings, request) = (self.run.settings, &self.plan.request);
        for hook in &settings.hooks {
            result = hook.after_tool(request, result, &self.run.context).await;
        }
        let mut text = result
            .unwrap_or_else(|error| format!("Error: {}", text_for_model(&error, request.name())));
        let limit = settings.tool_result_bytes;
        if text.len() > limit {
            text = format!("{}\n[Cut after {limit} of {} bytes]", clip(&text, limit), text.len());
        }
        self.remember(&text).await?;
        Ok(CallResult { text, postponed_artifacts: reporter.take_postponed(), files: Vec::new() })
    }

    async fn remember(self, text: &str) -> Result<()> {
        if let Some(memory) = &self.run.memory {
            let result = ChatMessage::Tool { call_id: self.plan.id.clone(), text: text.to_owned() };
            memory.save(self.run.round, vec![result]).await?;
        }
        Ok(())
    }
}
