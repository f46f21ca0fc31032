//! The card at its well-known path.

use std::hash::{DefaultHasher, Hasher};

use a2akit_core::protocol::Version;
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use http::{HeaderMap, StatusCode};

use super::exchange::{Exchange, plain_error};
use crate::card::Rendering;

pub(super) fn respond(exchange: &Exchange) -> Response {
    let site_url = match exchange.check_host().and_then(|()| exchange.site_url()) {
        Ok(site_url) => site_url,
        Err(refusal) => return plain_error(&refusal),
    };
    // A caller of a version yet to come learns from the card which ones are spoken.
    let version = exchange.version().map_or(Version::V1_0, |named| named.unwrap_or(Version::V0_3));
    let cards = exchange.agent.cards.load();
    let body =
        cards.card_at(exchange.agent.place(&site_url), Rendering::ByUrl(version)).raw().to_owned();

    // This hasher has fixed keys, so replicas agree on the tag.
    let mut hasher = DefaultHasher::new();
    hasher.write(body.as_bytes());
    let tag = format!("\"{:016x}\"", hasher.finish());
    let caching = [(ETAG, tag.as_str()), (CACHE_CONTROL, "max-age=300"), (VARY, "A2A-Version")];
    if is_cached(&exchange.parts.headers, &tag) {
        return (StatusCode::NOT_MODIFIED, caching).into_response();
    }
    // Only the tag earns a 304: dates cannot tell apart the cards of an old and a new replica.
    let modified = httpdate::fmt_http_date(cards.modified);
    let about = [(CONTENT_TYPE, "application/json"), (LAST_MODIFIED, &modified)];
    (caching, about, body).into_response()
}

fn is_cached(headers: &HeaderMap, tag: &str) -> bool {
    let lists = headers.get_all(IF_NONE_MATCH).iter().filter_map(|value| value.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .any(|held| ["*", tag].contains(&held.trim().trim_start_matches("W/")))
}
