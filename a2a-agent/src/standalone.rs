//! Runs that belong to no task.

use std::task::{Poll, ready};

use a2akit_core::{A2AError, IntoParts, Part};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, future, stream};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::events::{self, Audience};
use crate::run::{Run, RunFailure};
use crate::schema::AnswerType;
use crate::{AIAgent, AgentEvent};

impl AIAgent {
    /// Gives the model's answer to text or parts, once it has done with its tools.
    ///
    /// # Errors
    ///
    /// The model cannot be reached, its answer is cut, refused or empty, a hook has refused it, or it
    /// has not answered within [`max_steps`](Self::max_steps) or its [budget](Self::token_budget).
    pub async fn run(&self, input: impl IntoParts) -> Result<String, A2AError> {
        self.start(input.into_parts(), Audience::Nobody)
            .answer()
            .await
            .map_err(RunFailure::error_of)
    }

    /// Like [`run`](Self::run), with each token and each use of a tool as it happens. The last item
    /// is [`AgentEvent::Answer`] or an error. Dropping the stream stops the run.
    pub fn stream(
        &self,
        input: impl IntoParts,
    ) -> BoxStream<'static, Result<AgentEvent, A2AError>> {
        let (agent, input) = (self.clone(), input.into_parts());
        let (sender, mut receiver) = events::channel();
        let run = async move {
            let answer = agent.start(input, Audience::Stream(sender.clone())).answer().await;
            // Through the same channel, so that it comes after every token.
            _ = sender.send(answer.map(AgentEvent::Answer).map_err(RunFailure::error_of)).await;
        };
        let run = run.into_stream().filter_map(|()| future::ready(None));
        // A tool may keep its context, and with it a sender, so the last item is what ends the stream.
        let mut has_ended = false;
        let events = stream::poll_fn(move |context| {
            if has_ended {
                return Poll::Ready(None);
            }
            let event = ready!(receiver.poll_recv(context));
            has_ended = matches!(event, Some(Ok(AgentEvent::Answer(_)) | Err(_)));
            Poll::Ready(event)
        });
        stream::select(events, run).boxed()
    }

    /// Like [`run`](Self::run), with an answer of type `T`. The model gets the type's schema, with
    /// its doc comments as descriptions. An answer that does not fit is sent back, twice at most.
    ///
    /// An agent with tools or peers first answers freely, and is then asked for the JSON.
    ///
    /// # Errors
    ///
    /// As for `run`, and `InvalidAgentResponse` if the answer still does not fit.
    pub async fn run_typed<T>(&self, input: impl IntoParts) -> Result<T, A2AError>
    where
        T: DeserializeOwned + JsonSchema,
    {
        let mut run = self.start(input.into_parts(), Audience::Nobody);
        let (_, value) =
            run.typed_answer(&AnswerType::new()).await.map_err(RunFailure::error_of)?;
        Ok(value)
    }

    fn start(&self, input: Vec<Part>, audience: Audience) -> Run<'_> {
        let mut run = Run::alone(&self.0, audience);
        run.add_input(input);
        run
    }
}
