//! Letting web pages of named origins call a server.

use std::time::Duration;

use a2akit_core::A2AError;
use a2akit_core::protocol::{EXTENSIONS_HEADER, KEEP_ALIVE_HEADER, OLD_EXTENSIONS_HEADER};
use http::header::{ETAG, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, Method};
use tower_http::cors::{AllowHeaders, CorsLayer};
use url::Url;

/// How long a browser may reuse the answer to a preflight request.
const PREFLIGHT_MAX_AGE: Duration = Duration::from_secs(600);

/// Gives `None` if there are no origins. Cookies are never allowed.
pub(crate) fn cors_layer(origins: &[String]) -> Result<Option<CorsLayer>, A2AError> {
    if origins.is_empty() {
        return Ok(None);
    }
    let origins: Vec<_> = origins.iter().map(|it| parse_origin(it)).collect::<Result<_, _>>()?;
    let of_a2a =
        [EXTENSIONS_HEADER, OLD_EXTENSIONS_HEADER, KEEP_ALIVE_HEADER].map(HeaderName::from_static);
    let exposed = [ETAG, RETRY_AFTER, WWW_AUTHENTICATE].into_iter().chain(of_a2a);
    let layer = CorsLayer::new()
        .allow_origin(origins)
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        // An authenticator may read any header.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed.collect::<Vec<_>>())
        .max_age(PREFLIGHT_MAX_AGE);
    Ok(Some(layer))
}

/// The origin as a browser writes it: in lower case, with no default port and no final slash.
fn parse_origin(text: &str) -> Result<HeaderValue, A2AError> {
    let wrong = || {
        A2AError::invalid_config(format!(
            "the CORS origin {text:?} must be like https://app.example, with no path or wildcard"
        ))
    };
    let url = Url::parse(text).map_err(|_| wrong())?;
    let host = url.host_str().filter(|host| !host.contains('*')).ok_or_else(wrong)?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let origin = format!("{}://{host}{port}", url.scheme());
    if url.as_str().trim_end_matches('/') != origin {
        return Err(wrong());
    }
    origin.parse().map_err(|_| wrong())
}
