//! Spans by OpenTelemetry's conventions for generative AI, and the counter of tokens. They hold no
//! prompt, argument or result.

use a2akit_core::telemetry::{SPANS, clipped, record_failure};
use a2akit_core::{A2AError, ErrorKind};
use tracing::field::Empty;
use tracing::{Span, info_span};

use crate::agent::NamedModel;
use crate::{FinishReason, ModelRequest, RunContext, TokenUsage};

const TOKENS: &str = "a2a_model_tokens_total";

/// Each count, with its label in the metric and its field in a span.
fn counts(usage: TokenUsage) -> [(&'static str, &'static str, u64); 4] {
    [
        ("input", "gen_ai.usage.input_tokens", usage.input),
        ("output", "gen_ai.usage.output_tokens", usage.output),
        ("cached", "gen_ai.usage.cache_read.input_tokens", usage.cached),
        ("reasoning", "gen_ai.usage.reasoning.output_tokens", usage.reasoning),
    ]
}

fn record_usage(span: &Span, usage: TokenUsage) {
    for (_, field, count) in counts(usage) {
        // OpenTelemetry has no unsigned numbers, and would export one as text.
        span.record(field, i64::try_from(count).unwrap_or(i64::MAX));
    }
}

/// The span of a run. It gets the run's tokens when it is dropped, however the run has stopped.
pub(super) struct RunSpan {
    span: Span,
    context: RunContext,
}

impl RunSpan {
    pub(super) fn new(model: &NamedModel, context: &RunContext) -> Self {
        let span = info_span!(
            target: SPANS,
            "agent",
            otel.name = "invoke_agent",
            gen_ai.operation.name = "invoke_agent",
            gen_ai.provider.name = model.provider.profile().provider,
            gen_ai.request.model = model.name,
            gen_ai.conversation.id = context.context_id().map(|id| clipped(id)),
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            "error.type" = Empty,
            otel.status_code = Empty,
        );
        Self { span, context: context.clone() }
    }

    pub(super) fn span(&self) -> Span {
        self.span.clone()
    }

    pub(super) fn record_failure(&self, kind: ErrorKind) {
        record_failure(&self.span, kind);
    }
}

impl Drop for RunSpan {
    fn drop(&mut self) {
        record_usage(&self.span, self.context.usage());
    }
}

/// The span of one request to a model. It counts when it is dropped, so that a reply which fails or
/// is cancelled counts too.
pub(super) struct ModelSpan {
    span: Span,
    model: String,
    pub(super) usage: Option<TokenUsage>,
}

impl ModelSpan {
    pub(super) fn new(provider: &str, request: &ModelRequest, context: &RunContext) -> Self {
        let span = info_span!(
            target: SPANS,
            "model",
            otel.name = format!("chat {}", request.model),
            otel.kind = "client",
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = provider,
            gen_ai.request.model = request.model,
            gen_ai.conversation.id = context.context_id().map(|id| clipped(id)),
            gen_ai.output.type = request.output_schema.as_ref().map(|_| "json"),
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            "error.type" = Empty,
            otel.status_code = Empty,
        );
        Self { span, model: request.model.clone(), usage: None }
    }

    pub(super) fn span(&self) -> Span {
        self.span.clone()
    }

    pub(super) fn record_outcome(
        &self,
        outcome: Result<&FinishReason, &A2AError>,
        has_calls: bool,
    ) {
        let reason = match outcome {
            Ok(FinishReason::Done) if has_calls => "tool_call",
            Ok(FinishReason::Done) => "stop",
            Ok(FinishReason::Length) => "length",
            Ok(FinishReason::Refused(_)) => "content_filter",
            Err(error) => return record_failure(&self.span, error.kind()),
        };
        self.span.record("gen_ai.response.finish_reasons", reason);
    }
}

impl Drop for ModelSpan {
    fn drop(&mut self) {
        let Some(usage) = self.usage else { return };
        record_usage(&self.span, usage);
        metrics::describe_counter!(TOKENS, "Tokens, as the model's server has counted them.");
        for (kind, _, count) in counts(usage) {
            metrics::counter!(TOKENS, "model" => self.model.clone(), "kind" => kind)
                .increment(count);
        }
    }
}

pub(super) fn tool_span(name: &str, call_id: &str) -> Span {
    info_span!(
        target: SPANS,
        "tool",
        otel.name = format!("execute_tool {name}"),
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = name,
        gen_ai.tool.call.id = clipped(call_id),
        gen_ai.tool.type = "function",
        "error.type" = Empty,
        otel.status_code = Empty,
    )
}
