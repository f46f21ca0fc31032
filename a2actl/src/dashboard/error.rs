use a2akit_core::{A2AError, ErrorKind};
use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// An error in the shape of EMQX's: `{"code": "NOT_FOUND", "message": "…"}`.
pub(super) struct ApiError {
    status: StatusCode,
    message: String,
}

pub(super) type Result<T> = std::result::Result<T, ApiError>;
/// A JSON body whose rejection becomes an [`ApiError`] through `?`.
pub(super) type Body<T> = std::result::Result<Json<T>, JsonRejection>;

impl ApiError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

impl From<A2AError> for ApiError {
    fn from(error: A2AError) -> Self {
        let status = match error.kind() {
            // An agent's refusal must not look like one of the dashboard's own token.
            _ if error.is_remote() => StatusCode::BAD_GATEWAY,
            ErrorKind::InvalidCard | ErrorKind::InvalidConfig => StatusCode::BAD_REQUEST,
            ErrorKind::AgentNotFound => StatusCode::NOT_FOUND,
            ErrorKind::UnsupportedOperation => StatusCode::CONFLICT,
            ErrorKind::LimitExceeded => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error.to_string())
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> Self {
        let status = match rejection.status() {
            StatusCode::UNPROCESSABLE_ENTITY => StatusCode::BAD_REQUEST,
            status => status,
        };
        Self::new(status, rejection.body_text())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let code = self.status.canonical_reason().unwrap_or_default().to_uppercase();
        let body = json!({"code": code.replace(' ', "_"), "message": self.message});
        (self.status, Json(body)).into_response()
    }
}
