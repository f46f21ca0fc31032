//! The step that calls the model, and plans the calls of its reply.

use std::hash::{DefaultHasher, Hash, Hasher};

use a2akit_core::A2AError;
use a2akit_server::Step;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::toolbox::{PlannedCall, Toolbox};
use super::{Run, RunFailure, model_call};
use crate::events::{Audience, TextWriter};
use crate::{ChatMessage, ModelReply, ModelRequest, TokenUsage};

/// What the step records.
#[derive(Serialize, Deserialize)]
pub(super) struct RoundRecord {
    /// With the cost of any summary that the call needed.
    pub(super) usage: TokenUsage,
    pub(super) reply: Result<Reply, RunFailure>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) message: ChatMessage,
    pub(super) calls: Vec<PlannedCall>,
    /// Whether the audience has been shown its text as the answer.
    pub(super) is_shown: bool,
}

impl Run<'_> {
    pub(super) async fn ask_model(
        &self,
        step: Option<Step>,
        schema: Option<&Value>,
    ) -> Result<RoundRecord> {
        let mut usage = TokenUsage::default();
        let earlier = self.earlier_tasks(&mut usage).await?;
        let toolbox = match schema {
            None => Toolbox::of(self.settings, &self.context, self.can_ask()).await,
            Some(_) => Toolbox::default(),
        };
        let mut request = self.request(earlier.iter().chain(self.transcript.messages()));
        request.tools = toolbox.specs();
        request.output_schema = schema.cloned();

        // JSON that is asked for is no answer in words.
        let audience = if schema.is_none() { &self.audience } else { &Audience::Nobody };
        let mut writer = TextWriter::new(audience, step.as_ref());
        let outcome = self.call_model(request, &mut writer, &mut usage).await;
        match &outcome {
            Ok(reply) if reply.tool_calls.is_empty() => writer.finish().await?,
            // In a stream, the error itself says that the text is no answer.
            Err(_) if step.is_none() => {}
            _ => writer.discard().await?,
        }
        if let Some(step) = &step {
            self.annotate(step, usage, outcome.as_ref().err());
        }
        let ModelReply { text, tool_calls, reasoning, .. } = match outcome {
            Ok(reply) => reply,
            Err(error) => return Ok(RoundRecord { usage, reply: Err(error.into()) }),
        };

        let mut calls = Vec::with_capacity(tool_calls.len());
        for call in &tool_calls {
            calls.push(toolbox.plan(call, self.settings, &self.context).await);
        }
        let message = ChatMessage::Assistant { text, tool_calls, reasoning };
        // Input is remembered only with its reply, so a file that a server refuses is never sent again.
        if let Some(memory) = self.memory.as_ref().filter(|_| self.is_remembered) {
            let messages = Vec::from_iter(self.transcript.new_input().chain([&message]).cloned());
            memory.save(self.round, messages).await?;
        }
        Ok(RoundRecord { usage, reply: Ok(Reply { message, calls, is_shown: writer.has_begun() }) })
    }

    /// Each request of a conversation begins with the one before it, so that servers can cache it.
    fn request<'m>(&self, conversation: impl Iterator<Item = &'m ChatMessage>) -> ModelRequest {
        let mut messages =
            Vec::from_iter(self.settings.system_prompt.clone().map(ChatMessage::System));
        for message in conversation {
            match (messages.last_mut(), message) {
                // Some servers demand that the user and the model take turns.
                (Some(ChatMessage::User(parts)), ChatMessage::User(more)) => {
                    parts.extend(more.iter().cloned());
                }
                _ => messages.push(message.clone()),
            }
        }
        let cache_key = self.context.context_id().map(|id| {
            // Hashed, since callers choose these ids, and they are none of the provider's business.
            let mut hasher = DefaultHasher::new();
            (id.as_str(), self.context.caller().name()).hash(&mut hasher);
            format!("{:016x}", hasher.finish())
        });
        ModelRequest { cache_key, ..self.request_of(messages) }
    }

    pub(super) fn request_of(&self, messages: Vec<ChatMessage>) -> ModelRequest {
        let (model, options) = (self.settings.model.name.clone(), self.settings.options.clone());
        ModelRequest { model, messages, options, ..ModelRequest::default() }
    }

    /// Calls the model between the hooks, and adds what that costs to `usage`.
    pub(super) async fn call_model(
        &self,
        mut request: ModelRequest,
        writer: &mut TextWriter<'_>,
        usage: &mut TokenUsage,
    ) -> Result<ModelReply, A2AError> {
        let hooks = &self.settings.hooks;
        for hook in hooks {
            hook.before_model(&mut request, &self.context).await?;
        }
        let is_live = hooks.iter().all(|hook| hook.allows_streaming());
        let mut unseen = TextWriter::new(&Audience::Nobody, None);
        let mut cost = TokenUsage::default();
        let outcome = if is_live {
            model_call::complete(self.settings, request, &self.context, writer, &mut cost).await
        } else {
            model_call::complete(self.settings, request, &self.context, &mut unseen, &mut cost)
                .await
        };
        *usage += cost;
        let mut reply = ModelReply { usage: cost, ..outcome? };
        for hook in hooks {
            hook.after_model(&mut reply, &self.context).await?;
        }
        if !is_live && !reply.text.is_empty() {
            writer.write(reply.text.clone()).await.map_err(model_call::unsent)?;
        }
        Ok(reply)
    }

    /// Shows operators what the step has cost, and why it has no reply.
    pub(super) fn annotate(&self, step: &Step, usage: TokenUsage, error: Option<&A2AError>) {
        let mut total = self.context.usage();
        total += usage;
        step.annotate("model", self.settings.model.name.as_str());
        step.annotate("tokens", json!(usage));
        step.annotate("runTokens", json!(total));
        if let Some(error) = error {
            step.annotate("error", error.message());
            tracing::warn!(task = %step.workflow().task_id(), "the model gave no answer: {error:?}");
        }
    }
}
