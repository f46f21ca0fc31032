//! Admitting callers to the routes that are no agent's, which the server does not guard itself.

use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use axum::extract::{Request, State};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::json;

use super::Gateway;

impl Gateway {
    /// Lets only the gateway's callers use these routes. Each request then has its `Caller`.
    pub fn guard(self: &Arc<Self>, routes: Router) -> Router {
        routes.route_layer(from_fn_with_state(self.clone(), admit))
    }
}

async fn admit(State(gateway): State<Arc<Gateway>>, request: Request, next: Next) -> Response {
    let Some(root) = gateway.root.get() else {
        return refusal(&A2AError::new(ErrorKind::Unavailable, "the gateway is starting"));
    };
    let (mut parts, body) = request.into_parts();
    match root.authenticate(&parts.headers).await {
        Ok(caller) => {
            parts.extensions.insert(caller);
            next.run(Request::from_parts(parts, body)).await
        }
        Err(error) => refusal(&error),
    }
}

pub(super) fn refusal(error: &A2AError) -> Response {
    let status = StatusCode::from_u16(error.kind().http_status());
    let status = status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response =
        (status, Json(json!({"error": {"message": error.message()}}))).into_response();
    if status == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static(r#"Bearer realm="a2a""#);
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
