//! The span and the token counts of one call of the model.

use std::time::Duration;

use a2akit_core::telemetry::SPANS;
use futures::StreamExt;
use tracing::Span;
use tracing::field::Empty;

use crate::{ModelEvent, ModelStream, TokenUsage};

const TOKENS: &str = "a2a_model_tokens_total";
/// Bounds on what is read after a reply's finish.
const TAIL_TIMEOUT: Duration = Duration::from_secs(1);
const TAIL_EVENTS: usize = 8;

/// Counts when it is dropped, so that a reply which fails or is cancelled counts too.
pub(super) struct Meter {
    model: String,
    pub(super) span: Span,
    usage: Option<TokenUsage>,
}

impl Meter {
    pub(super) fn new(model: &str) -> Self {
        let span = tracing::info_span!(
            target: SPANS,
            "model",
            otel.kind = "client",
            gen_ai.request.model = model,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            "error.type" = Empty,
            otel.status_code = Empty,
        );
        Self { model: model.to_owned(), span, usage: None }
    }

    /// Reads a finished reply to its end in the background. OpenAI gives the usage only there, and
    /// the connection can then be used again.
    pub(super) fn read_tail(mut self, events: ModelStream) {
        tokio::spawn(tokio::time::timeout(TAIL_TIMEOUT, async move {
            let mut tail = events.take(TAIL_EVENTS);
            while let Some(Ok(event)) = tail.next().await {
                self.note(&event);
            }
        }));
    }

    pub(super) fn note(&mut self, event: &ModelEvent) {
        if let ModelEvent::Usage(usage) = event {
            self.usage = Some(*usage);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        let Some(TokenUsage { input, output }) = self.usage else { return };
        metrics::describe_counter!(TOKENS, "Tokens, as the model's server has counted them.");
        for (kind, field, count) in [
            ("input", "gen_ai.usage.input_tokens", input),
            ("output", "gen_ai.usage.output_tokens", output),
        ] {
            // OpenTelemetry has no unsigned numbers, and would export one as text.
            self.span.record(field, i64::try_from(count).unwrap_or(i64::MAX));
            metrics::counter!(TOKENS, "model" => self.model.clone(), "kind" => kind)
                .increment(count);
        }
    }
}
