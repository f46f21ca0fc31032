//! The card at its well-known path.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use a2akit_core::{AgentCard, AgentInterface, json};
use axum::extract::{OriginalUri, Request, State};
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};

use super::{RPC_PATH, Routes};
use crate::service::Service;

/// The agent's card for a caller that reaches it at `base_url`.
pub(crate) fn card_at(service: &Service, base_url: &str) -> AgentCard {
    let mut card = service.card.clone();
    let own = AgentInterface::json_rpc(format!("{base_url}{RPC_PATH}"));
    card.supported_interfaces.retain(|declared| *declared != own);
    card.supported_interfaces.insert(0, own);
    card
}

pub(super) async fn handle(
    State(routes): State<Arc<Routes>>,
    OriginalUri(uri): OriginalUri,
    request: Request,
) -> Response {
    let (request, _) = request.into_parts();
    if let Err(refusal) = routes.reach.check(&request) {
        return (StatusCode::FORBIDDEN, refusal.to_string()).into_response();
    }
    let mounted_at = uri.path().strip_suffix(request.uri.path()).unwrap_or_default();
    let base_url = match routes.reach.base_url(&request, mounted_at) {
        Ok(base_url) => base_url,
        Err(refusal) => return (StatusCode::BAD_REQUEST, refusal.to_string()).into_response(),
    };
    let mut body = Vec::new();
    json::write(&mut body, &card_at(&routes.service, &base_url));

    // This hasher has fixed keys, so replicas agree on the tag.
    let mut hasher = DefaultHasher::new();
    hasher.write(&body);
    let tag = format!("\"{:016x}\"", hasher.finish());
    let caching = [(ETAG, tag.as_str()), (CACHE_CONTROL, "max-age=300")];
    if is_cached(&request.headers, &tag) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    (caching, [(CONTENT_TYPE, "application/json")], body).into_response()
}

fn is_cached(headers: &HeaderMap, tag: &str) -> bool {
    let lists = headers.get_all(IF_NONE_MATCH).iter().filter_map(|value| value.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .any(|held| ["*", tag].contains(&held.trim().trim_start_matches("W/")))
}
