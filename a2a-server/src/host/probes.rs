//! The routes that say whether a server is alive and ready.
//!
//! A load balancer's probe has no credentials and any `Host`, so these routes check neither. They
//! read only flags, and say nothing that a call would not.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use http::header::CACHE_CONTROL;

use super::Host;

pub(super) fn routes(host: Arc<Host>) -> Router {
    Router::new()
        .route("/healthz", get(async || answer(StatusCode::OK, "ok\n")))
        .route("/readyz", get(readiness))
        .with_state(host)
}

async fn readiness(State(host): State<Arc<Host>>) -> impl IntoResponse {
    if host.is_stopping.load(Relaxed) {
        answer(StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
    } else if host.site.agents.are_all_ready() {
        answer(StatusCode::OK, "ready\n")
    } else {
        answer(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be written\n")
    }
}

fn answer(status: StatusCode, words: &'static str) -> impl IntoResponse {
    (status, [(CACHE_CONTROL, "no-store")], words)
}
