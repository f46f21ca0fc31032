//! The page's files, built into the binary.

use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;

use super::error::{ApiError, Result};

macro_rules! assets {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../assets/", $name)))),*]
    };
}

const ASSETS: &[(&str, &str)] = assets![
    "index.html",
    "icon.svg",
    "base.css",
    "list.css",
    "panel.css",
    "main.js",
    "api.js",
    "dom.js",
    "list.js",
    "panel.js",
    "chat.js",
    "turn.js",
    "register.js",
    "delete.js",
    "settings.js",
];

pub(super) async fn serve(uri: Uri) -> Result<impl IntoResponse> {
    let wanted = Some(uri.path().trim_start_matches('/')).filter(|name| !name.is_empty());
    let found = ASSETS.iter().find(|(name, _)| *name == wanted.unwrap_or("index.html"));
    let (name, text) = found.ok_or_else(|| ApiError::new(StatusCode::NOT_FOUND, "no such page"))?;
    let media_type = mime_guess::from_path(name).first_or_text_plain();
    Ok(([(CONTENT_TYPE, format!("{media_type}; charset=utf-8"))], *text))
}
