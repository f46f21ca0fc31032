//! The routes that say whether a server is alive and ready.
//!
//! A load balancer's probe has no credentials and any `Host`, so they check neither. They read
//! only flags, and say nothing that a call would not.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use http::header::CACHE_CONTROL;

use crate::site::Site;

/// The probes, and `/metrics` if that is served.
pub(crate) fn probe_routes(site: &Arc<Site>) -> Router {
    Router::new()
        .route("/healthz", get(async || answer(StatusCode::OK, "ok\n")))
        .route("/readyz", get(readiness))
        .with_state(site.clone())
        .merge(site.watching.metrics_route())
}

async fn readiness(State(site): State<Arc<Site>>) -> impl IntoResponse {
    if site.watching.is_stopping.load(Relaxed) {
        answer(StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if site.agents.iter().all(|agent| agent.service.engine.storage.is_writable()) {
        answer(StatusCode::OK, "ready\n")
    } else {
        answer(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be written\n")
    }
}

fn answer(status: StatusCode, words: &'static str) -> impl IntoResponse {
    (status, [(CACHE_CONTROL, "no-store")], words)
}
