//! The log that `serve` sets up.

use std::fmt;

use a2akit_core::telemetry::SPANS;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use super::TurnLabel;
#[cfg(feature = "otlp")]
use super::otlp::Exporter;

const EXPORTER: &str = "opentelemetry-otlp";
/// For the lines that every user reads at start.
pub(crate) const START_TARGET: &str = "a2akit";

/// The process's subscriber, where the program has set none.
pub(crate) struct Log(Option<Exporter>);

impl Log {
    pub(crate) fn start(agent: &str) -> Self {
        let (exporter, trouble) = match wants_export().then(|| Exporter::start(agent)).transpose() {
            Ok(exporter) => (exporter, None),
            Err(trouble) => (None, Some(trouble)),
        };
        // An empty item would be read as `error`.
        let chosen = variable("RUST_LOG").map(|it| it.trim_matches(',').parse::<Targets>());
        let mistake = chosen.as_ref().and_then(|it| it.as_ref().err()).map(ToString::to_string);
        let levels = chosen
            .and_then(Result::ok)
            .unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
        // At DEBUG the exporter logs its URL, which may hold a password.
        let is_talkative = levels.would_enable(EXPORTER, &Level::DEBUG);
        let levels = levels.with_targets(is_talkative.then_some((EXPORTER, Level::INFO)));
        let has_spans = exporter.is_some() || levels.would_enable(SPANS, &Level::DEBUG);
        let subscriber = tracing_subscriber::registry()
            .with(exporter.as_ref().map(Exporter::layer))
            .with(
                tracing_subscriber::fmt::layer()
                    .with_writer(std::io::stderr)
                    .event_format(Line { has_spans }),
            )
            .with(levels.with_target(SPANS, has_spans.then_some(Level::INFO)));
        // This fails only where the program has a subscriber of its own, which then stays.
        let is_ours = subscriber.try_init().is_ok();
        if let Some(mistake) = mistake.filter(|_| is_ours) {
            tracing::warn!(target: START_TARGET, "RUST_LOG is ignored: {mistake}");
        }
        match (trouble, &exporter) {
            (Some(trouble), _) if is_ours => {
                tracing::warn!(target: START_TARGET, "no traces are exported: {trouble}")
            }
            (_, Some(_)) if is_ours => {
                tracing::info!(target: START_TARGET, "traces are exported over OTLP")
            }
            _ => {}
        }
        Self(exporter)
    }

    pub(crate) async fn flush(self) {
        if let Some(exporter) = self.0 {
            exporter.flush().await;
        }
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn wants_export() -> bool {
    let is_disabled =
        variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let endpoints = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];
    !is_disabled
        && match variable("OTEL_TRACES_EXPORTER") {
            Some(names) => names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")),
            None => endpoints.into_iter().any(|name| variable(name).is_some()),
        }
}

#[cfg(not(feature = "otlp"))]
enum Exporter {}

#[cfg(not(feature = "otlp"))]
impl Exporter {
    fn start(_agent: &str) -> anyhow::Result<Self> {
        anyhow::bail!("this program was built without a2akit's feature \"otlp\"")
    }

    fn layer(&self) -> tracing_subscriber::layer::Identity {
        match *self {}
    }

    async fn flush(self) {}
}

/// The usual line. Where there are no spans, a turn's label stands in for its span.
struct Line {
    has_spans: bool,
}

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        SystemTime.format_time(&mut line)?;
        write!(line, " {:>5} ", event.metadata().level())?;
        if !self.has_spans {
            TurnLabel::write_current(&mut line)?;
        }
        let rest = tracing_subscriber::fmt::format().without_time().with_level(false);
        rest.format_event(context, line, event)
    }
}
