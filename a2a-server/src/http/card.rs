//! The card at its well-known path.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use a2akit_core::protocol::Version;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use http::{HeaderMap, StatusCode};

use super::Routes;
use super::exchange::{named_version, status_of};
use crate::card::Place;

pub(super) async fn handle(State(routes): State<Arc<Routes>>, request: Request) -> Response {
    let (request, _) = request.into_parts();
    let site_url = match routes.site.reach.check(&request).and_then(|()| routes.site_url(&request))
    {
        Ok(site_url) => site_url,
        Err(refusal) => return (status_of(&refusal), refusal.to_string()).into_response(),
    };
    // A caller of a version yet to come learns from the card which ones are spoken.
    let version =
        named_version(&request).map_or(Version::V1_0, |named| named.unwrap_or(Version::V0_3));
    let place = Place { site_url: &site_url, name: routes.agent.name.as_ref() };
    let body = routes.agent.service.card_at(place, version).raw().to_owned();

    // This hasher has fixed keys, so replicas agree on the tag.
    let mut hasher = DefaultHasher::new();
    hasher.write(body.as_bytes());
    let tag = format!("\"{:016x}\"", hasher.finish());
    let caching = [(ETAG, tag.as_str()), (CACHE_CONTROL, "max-age=300"), (VARY, "A2A-Version")];
    if is_cached(&request.headers, &tag) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    // Only the tag earns a 304: dates cannot tell apart the cards of an old and a new replica.
    let about = [(CONTENT_TYPE, "application/json"), (LAST_MODIFIED, &routes.started)];
    (caching, about, body).into_response()
}

fn is_cached(headers: &HeaderMap, tag: &str) -> bool {
    let lists = headers.get_all(IF_NONE_MATCH).iter().filter_map(|value| value.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .any(|held| ["*", tag].contains(&held.trim().trim_start_matches("W/")))
}
