//! A delegated call is one trace.

use a2akit::prelude::*;
use a2akit::protocol::{GRPC, JSON_RPC, MQTT, REST};
use a2akit_tests::streamed_text;

use crate::chain::Chain;
use crate::collector::{Collector, Span};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLERS_SPAN: &str = "00f067aa0ba902b7";
/// So that only the flush at exit can deliver the spans.
const NO_TIMER: &str = "OTEL_BSP_SCHEDULE_DELAY=3600000";

fn trace_state() -> String {
    format!("vendor=1,other={}", "1".repeat(250))
}

/// The spans of one streamed message to a chain, which has then stopped.
async fn spans_of(via: &str, text: &str, traceparent: &str, setting: &str) -> Vec<Span> {
    let collector = Collector::start().await;
    let chain = Chain::start(via, &[&collector.setting, NO_TIMER, setting]).await;
    let builder = A2AClient::builder().header("traceparent", traceparent);
    let one_entry_too_long = format!("{},last={}", trace_state(), "2".repeat(250));
    let client = chain.client(builder.header("tracestate", &one_entry_too_long)).await;
    streamed_text(&client, text).await.unwrap();
    chain.stop().await;
    collector.spans()
}

async fn sampled(via: &str, text: &str) -> Vec<Span> {
    spans_of(via, text, &format!("00-{TRACE}-{CALLERS_SPAN}-01"), "RUST_LOG=info").await
}

/// The leaf's turn and its ancestors, the oldest first.
fn lineage(spans: &[Span]) -> Vec<&Span> {
    let turn = spans.iter().find(|span| span.title == "Scripted Internal turn");
    let parent = |child: &&Span| spans.iter().find(|span| span.id == child.parent);
    let mut lineage = Vec::from_iter(std::iter::successors(turn, parent));
    lineage.reverse();
    assert_eq!(lineage.len(), 5, "{spans:#?}");
    lineage
}

async fn a_chain_is_one_trace(binding: &str) {
    let spans = sampled(binding, "task hush").await;
    let lineage = lineage(&spans);
    assert_eq!(
        Vec::from_iter(lineage.iter().map(|span| &span.title)),
        [
            "Relay Server SendStreamingMessage",
            "Relay Internal turn",
            "Relay Client SendMessage",
            "Scripted Server SendMessage",
            "Scripted Internal turn",
        ]
    );
    assert_eq!(lineage[0].parent, CALLERS_SPAN);
    for span in &lineage {
        assert_eq!(
            (&*span.trace, &*span.trace_state, span.has_failed),
            (TRACE, &*trace_state(), false)
        );
    }
    for (call, turn, caller) in
        [(lineage[0], lineage[1], "alice"), (lineage[3], lineage[4], "relay")]
    {
        assert_eq!([&call.fields["caller"], &turn.fields["caller"]], [caller; 2]);
        assert_eq!(call.fields["task"], turn.fields["task"]);
        assert_eq!(call.fields["context"], turn.fields["context"]);
        assert_eq!(turn.fields["state"], "completed");
    }
    assert_eq!([&lineage[2].fields["binding"], &lineage[3].fields["binding"]], [binding; 2]);
    assert_eq!(lineage[1].events, ["the leaf has answered"]);
    assert!(lineage[0].ended > lineage[2].ended, "a stream's span lasts as long as the stream");
}

macro_rules! over {
    ($($name:ident: $binding:expr),*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $name() {
            a_chain_is_one_trace($binding).await;
        }
    )*};
}
over!(over_json_rpc: JSON_RPC, over_rest: REST, over_grpc: GRPC, over_mqtt: MQTT);

#[tokio::test(flavor = "multi_thread")]
async fn a_models_delegation_is_in_the_trace_with_its_model_calls() {
    let spans = sampled("model", "task hush").await;
    let run = spans.iter().find(|span| span.title == "Relay Internal invoke_agent").unwrap();
    let is_in_run = |span: &Span| {
        let parent = |child: &&Span| spans.iter().find(|span| span.id == child.parent);
        std::iter::successors(Some(span), parent).any(|ancestor| ancestor.id == run.id)
    };
    assert_eq!(run.trace, TRACE);
    for (title, count) in [("Relay Client chat scripted", 2), ("Scripted Internal turn", 1)] {
        let found = spans.iter().filter(|span| span.title == title && is_in_run(span));
        assert_eq!(found.count(), count, "{title} in {spans:#?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_marks_its_spans() {
    let spans = sampled(JSON_RPC, "fail hush").await;
    let turn = lineage(&spans)[4];
    assert_eq!((turn.has_failed, &*turn.fields["state"]), (true, "failed"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_malformed_traceparent_begins_a_new_trace_whatever_the_logs_level() {
    let spans =
        spans_of(MQTT, "task hush", "00-zz-1", "RUST_LOG=error,a2akit=info,a2akit::spans=off")
            .await;
    let lineage = lineage(&spans);
    assert_eq!(lineage[0].parent, "");
    assert!(lineage.iter().all(|span| span.trace == lineage[0].trace));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unsampled_call_is_exported_by_no_agent() {
    let unsampled = format!("00-{TRACE}-{CALLERS_SPAN}-00");
    let spans = spans_of(GRPC, "task hush", &unsampled, "RUST_LOG=info").await;
    assert!(spans.iter().all(|span| span.title.ends_with("registration")), "{spans:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn export_can_be_switched_off_and_a_wrong_setting_does_not_stop_the_agent() {
    for off in
        ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"]
    {
        assert!(spans_of(JSON_RPC, "task", "", off).await.is_empty(), "{off}");
    }
}
