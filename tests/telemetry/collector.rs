//! A receiver of OTLP over HTTP.

use std::collections::HashMap;
use std::sync::mpsc;

use axum::body::Bytes;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use prost::Message;

use crate::chain::PRIVATE;

pub struct Collector {
    /// The variable that makes an agent export here.
    pub setting: String,
    bodies: mpsc::Receiver<Bytes>,
}

#[derive(Debug)]
pub struct Span {
    /// As `SERVICE KIND NAME`.
    pub title: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    pub trace_state: String,
    pub fields: HashMap<String, String>,
    pub events: Vec<String>,
    pub has_failed: bool,
    pub ended: u64,
}

impl Collector {
    pub async fn start() -> Self {
        let (sender, bodies) = mpsc::channel();
        let receive = move |body| async move { _ = sender.send(body) };
        let url = crate::serve(axum::Router::new().route("/v1/traces", post(receive))).await;
        Self { setting: format!("OTEL_EXPORTER_OTLP_ENDPOINT={url}"), bodies }
    }

    /// What has come so far, once it is seen to hold nothing private.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = Vec::new();
        for body in self.bodies.try_iter() {
            let text = String::from_utf8_lossy(&body);
            assert!(!text.contains(PRIVATE), "{text}");
            for batch in ExportTraceServiceRequest::decode(body).unwrap().resource_spans {
                let service = &fields(batch.resource.unwrap().attributes)["service.name"];
                let exported = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
                spans.extend(exported.map(|span| Span {
                    title: format!("{service} {:?} {}", span.kind(), span.name),
                    trace: hex(&span.trace_id),
                    id: hex(&span.span_id),
                    parent: hex(&span.parent_span_id),
                    trace_state: span.trace_state,
                    fields: fields(span.attributes),
                    events: span.events.into_iter().map(|event| event.name).collect(),
                    has_failed: span.status.is_some_and(|status| status.code == 2),
                    ended: span.end_time_unix_nano,
                }));
            }
        }
        spans
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn fields(attributes: Vec<KeyValue>) -> HashMap<String, String> {
    let text = |attribute: KeyValue| match attribute.value?.value? {
        Value::StringValue(text) => Some((attribute.key, text)),
        _ => None,
    };
    attributes.into_iter().filter_map(text).collect()
}
