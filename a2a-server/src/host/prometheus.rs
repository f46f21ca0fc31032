//! The process's Prometheus recorder, and the route that shows it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use a2akit_core::A2AError;
use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::auth::Authenticator;

/// From a call that waits for nothing to a model that thinks for minutes.
const BUCKET_SECONDS: &[f64] =
    &[0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0];
/// Histograms keep each sample until it is folded into their buckets, scraped or not.
const FOLD_EVERY: Duration = Duration::from_secs(5);
const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

static RECORDER: LazyLock<Result<PrometheusHandle, A2AError>> = LazyLock::new(|| {
    let installed = PrometheusBuilder::new()
        .set_buckets(BUCKET_SECONDS)
        .and_then(PrometheusBuilder::install_recorder);
    let handle = installed.map_err(|cause| {
        let problem = "this program has a metrics recorder of its own; use record_metrics with it";
        A2AError::invalid_config(problem).with_source(cause)
    })?;
    let folded = handle.clone();
    // A thread, as the recorder outlives any runtime.
    let folding = std::thread::Builder::new().name("a2a-metrics".into()).spawn(move || {
        loop {
            std::thread::sleep(FOLD_EVERY);
            folded.run_upkeep();
        }
    });
    let no_thread = |cause| A2AError::invalid_config("metrics need a thread").with_source(cause);
    folding.map(|_| handle).map_err(no_thread)
});

/// The route `/metrics`, for those whom `readers` lets in, or else for anyone.
pub(crate) fn metrics_route(readers: Option<Arc<dyn Authenticator>>) -> Result<Router, A2AError> {
    let recorder = RECORDER.as_ref().map_err(A2AError::clone)?;
    let handler = move |headers| scrape(recorder, readers.clone(), headers);
    Ok(Router::new().route("/metrics", get(handler)))
}

async fn scrape(
    recorder: &'static PrometheusHandle,
    readers: Option<Arc<dyn Authenticator>>,
    headers: HeaderMap,
) -> Response {
    if let Some(readers) = readers
        && !readers.authenticate(&headers).await.is_ok_and(|reader| reader.name().is_some())
    {
        let challenge = [(WWW_AUTHENTICATE, readers.challenge())];
        let problem = "the metrics need credentials of their own\n";
        return (StatusCode::UNAUTHORIZED, challenge, problem).into_response();
    }
    // Folding a busy server's samples takes milliseconds.
    match tokio::task::spawn_blocking(|| recorder.render()).await {
        Ok(text) => {
            ([(CONTENT_TYPE, TEXT_FORMAT), (CACHE_CONTROL, "no-store")], text).into_response()
        }
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}
