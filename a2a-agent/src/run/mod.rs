//! The loop: call the model, run the tools that it asks for, and call it again.
//!
//! With a task, the loop is a workflow, and each call of the model or of a tool is one of its steps.
//! After a crash or a wait it runs again from the top, so whatever may differ between two runs, such
//! as which peers are online, is decided inside a step and recorded.
//!
//! `round` is the step that calls the model, through `model_call`, and has `toolbox` plan its calls.
//! `calls` carries them out. `summary` keeps the conversation within its budgets.

mod calls;
mod failure;
mod model_call;
mod released;
mod round;
mod spans;
mod summary;
mod think;
mod toolbox;
mod transcript;

use a2akit_core::{A2AError, Artifact, ErrorKind, Part};
use a2akit_server::{Step, Workflow};
use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;
use tracing::Instrument;

pub(crate) use self::failure::RunFailure;
use self::spans::RunSpan;
use self::transcript::Transcript;
use crate::agent::Settings;
use crate::context::RequestInfo;
use crate::events::{Audience, TextWriter};
use crate::memory::Memory;
use crate::schema::AnswerType;
use crate::{AgentEvent, ChatMessage, RunContext, TokenUsage};

/// How often the model is shown that its answer does not fit the type, and asked again.
const CORRECTIONS: usize = 2;

/// One run of an agent. An error of its methods is a [`RunFailure`], or else the store's.
pub(crate) struct Run<'a> {
    settings: &'a Settings,
    context: RunContext,
    audience: Audience,
    /// `None` for a run that has no task, and so can neither wait nor resume.
    flow: Option<Workflow>,
    memory: Option<Memory>,
    /// The conversation's earlier tasks, which are read only once the model is really called.
    earlier_tasks: OnceCell<Vec<ChatMessage>>,
    transcript: Transcript,
    /// The number of the latest call of the model.
    round: usize,
    /// The calls of the model that count towards `max_steps`.
    steps: usize,
    /// Whether replies are saved in the conversation's memory.
    is_remembered: bool,
    /// Whether the audience has been shown the answer token by token.
    has_shown_answer: bool,
    /// Those that are to follow the answer.
    postponed_artifacts: Vec<Artifact>,
    span: RunSpan,
}

impl<'a> Run<'a> {
    /// A run that belongs to no task.
    pub(crate) fn alone(settings: &'a Settings, audience: Audience) -> Self {
        Self::new(settings, settings.request.clone(), audience, None)
    }

    /// A run whose calls are steps of `flow`.
    pub(crate) fn in_workflow(settings: &'a Settings, flow: Workflow, audience: Audience) -> Self {
        Self::new(settings, RequestInfo::of_workflow(&flow), audience, Some(flow))
    }

    fn new(
        settings: &'a Settings,
        request: RequestInfo,
        audience: Audience,
        flow: Option<Workflow>,
    ) -> Self {
        let context = RunContext::new(request, settings.state.clone());
        Self {
            span: RunSpan::new(&settings.model, &context),
            settings,
            context,
            audience,
            flow,
            memory: None,
            earlier_tasks: OnceCell::new(),
            transcript: Transcript::default(),
            round: 0,
            steps: 0,
            is_remembered: true,
            has_shown_answer: false,
            postponed_artifacts: Vec::new(),
        }
    }

    pub(crate) fn with_memory(self, memory: Memory) -> Self {
        Self { memory: Some(memory), ..self }
    }

    pub(crate) fn add_input(&mut self, mut parts: Vec<Part>) {
        // The model gives a peer a file by its name.
        self.context.add_files(&mut parts, self.settings.peers.is_set());
        self.transcript.push(ChatMessage::User(parts));
    }

    /// Gives the model's answer, once it has done with its tools.
    pub(crate) async fn answer(&mut self) -> Result<String> {
        self.answer_fitting(None).await
    }

    /// Gives a value of a type, after the answer in words if the model gave one.
    pub(crate) async fn typed_answer<T>(
        &mut self,
        wanted: &AnswerType<T>,
    ) -> Result<(Option<String>, T)> {
        let mut words = None;
        // llama.cpp and Ollama enforce a schema from the first token, which rules out every tool.
        if self.settings.has_tools_or_peers() || self.can_ask() {
            let answer = self.answer().await?;
            if wanted.read(&answer).is_ok() {
                // It is read again, as a `T` may not be held across an await.
                self.take_back_answer().await?;
                return Ok((None, wanted.read(&answer)?));
            }
            words = Some(answer);
            self.is_remembered = false;
            self.ask_again("Give that answer as JSON.".into());
        }
        let mut corrections = 0..CORRECTIONS;
        loop {
            let problem = match wanted.read(&self.answer_fitting(Some(&wanted.schema)).await?) {
                Ok(value) => return Ok((words, value)),
                Err(problem) => problem,
            };
            if corrections.next().is_none() {
                let problem = format!("the model's answer is not of the type asked for: {problem}");
                return Err(self.fail(A2AError::new(ErrorKind::InvalidAgentResponse, problem)));
            }
            self.ask_again(format!("That cannot be read: {problem}. Answer with the JSON alone."));
        }
    }

    /// Lets the model answer once more, at no cost in steps.
    fn ask_again(&mut self, words: String) {
        self.steps = self.steps.saturating_sub(1);
        self.transcript.push(ChatMessage::user(words));
    }

    async fn answer_fitting(&mut self, schema: Option<&Value>) -> Result<String> {
        let span = self.span.span();
        // Boxed, so that a run's own future stays small.
        Box::pin(self.run_rounds(schema)).instrument(span).await
    }

    async fn run_rounds(&mut self, schema: Option<&Value>) -> Result<String> {
        loop {
            self.check_limits()?;
            self.round += 1;
            self.summarize_transcript().await?;
            let record =
                self.step(format!("model[{}]", self.round), |step| self.ask_model(step, schema));
            let record = record.await?;
            self.count(record.usage).await;
            let reply = match record.reply {
                Ok(reply) => reply,
                Err(failure) => {
                    self.recover_from(failure.into_error()).await?;
                    continue;
                }
            };
            self.steps += 1;
            let text = reply.message.text();
            self.transcript.push_reply(reply.message);
            if reply.calls.is_empty() {
                self.has_shown_answer |= reply.is_shown;
                return Ok(text);
            }
            // Tools have effects, so none runs whose result the model could not be shown.
            self.check_limits()?;
            self.run_calls(&reply.calls).await?;
        }
    }

    /// Goes on without the files that the model has refused, or else ends the run with `error`.
    async fn recover_from(&mut self, error: A2AError) -> Result<()> {
        let is_refusal =
            matches!(error.kind(), ErrorKind::ContentTypeNotSupported | ErrorKind::InvalidParams);
        let question = self.transcript.last_question().map(str::to_owned);
        let has_other_readers = self.settings.has_tools_or_peers();
        let can_go_on = is_refusal && (has_other_readers || question.is_some());
        if !can_go_on || !self.transcript.hide_new_files() {
            return Err(self.fail(error));
        }
        if let (Some(flow), Some(question), false) = (&self.flow, question, has_other_readers) {
            let question = format!("That file cannot be read. {question}");
            let answer = flow.ask_parts(("ask again", self.round), question).await?;
            self.add_input(answer);
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<()> {
        let used = self.context.usage().total();
        let problem = match self.settings.token_budget {
            _ if self.steps >= self.settings.max_steps => {
                format!("the model has not answered after {} steps (max_steps)", self.steps)
            }
            Some(budget) if used >= budget => {
                format!("the model has used {used} tokens of a budget of {budget} (token_budget)")
            }
            _ => return Ok(()),
        };
        Err(self.fail(A2AError::new(ErrorKind::LimitExceeded, problem)))
    }

    fn fail(&self, error: A2AError) -> anyhow::Error {
        self.span.record_failure(error.kind());
        RunFailure::from(error).into()
    }

    fn can_ask(&self) -> bool {
        self.flow.is_some() && self.settings.asks_questions
    }

    async fn count(&self, usage: TokenUsage) {
        if usage != TokenUsage::default() {
            self.context.add_usage(usage);
            self.audience.send(AgentEvent::Usage(self.context.usage())).await;
        }
    }

    /// Runs `code` as a step of the workflow if there is one, and otherwise directly.
    async fn step<T, Attempt>(
        &self,
        name: String,
        mut code: impl FnMut(Option<Step>) -> Attempt + Send,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned + Send,
        Attempt: Future<Output = Result<T>> + Send,
    {
        match &self.flow {
            Some(flow) => flow.step(name, move |step| code(Some(step))).await,
            None => code(None).await,
        }
    }

    pub(crate) fn has_shown_answer(&self) -> bool {
        self.has_shown_answer
    }

    /// Empties an answer that has been shown and turns out not to be the task's.
    pub(crate) async fn take_back_answer(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_shown_answer) {
            let audience = &self.audience;
            let discard = |step: Option<Step>| async move {
                TextWriter::after_answer(audience, step.as_ref()).discard().await
            };
            self.step("take back answer".into(), discard).await?;
        }
        Ok(())
    }

    /// Gives the task the artifacts that were to follow the answer.
    pub(crate) async fn send_postponed_artifacts(&mut self) -> Result<()> {
        let Some(flow) = &self.flow else { return Ok(()) };
        for artifact in std::mem::take(&mut self.postponed_artifacts) {
            flow.artifact(artifact.name.unwrap_or_default(), artifact.parts).await?;
        }
        Ok(())
    }
}
