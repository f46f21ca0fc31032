//! The agent on HTTP: its routes, and the listener that serves them.

mod body;
mod card;
mod json_rpc;
mod listener;
mod reach;
mod sse;

use std::sync::Arc;

use a2akit_core::protocol::{CARD_PATH, OLD_CARD_PATH};
use axum::Router;
use axum::routing::{get, post};

pub(crate) use card::card_at;
pub(crate) use listener::{bind, resolve, serve};
pub(crate) use reach::Reach;

use crate::service::Service;

const RPC_PATH: &str = "/a2a";

struct Routes {
    service: Arc<Service>,
    reach: Reach,
}

pub(crate) fn router(service: Arc<Service>, reach: Reach) -> Router {
    Router::new()
        .route(RPC_PATH, post(json_rpc::handle))
        .route(&format!("{RPC_PATH}/"), post(json_rpc::handle))
        .route(CARD_PATH, get(card::handle))
        .route(OLD_CARD_PATH, get(card::handle))
        .with_state(Arc::new(Routes { service, reach }))
}
