//! `GET /agents`: the agents that are worth calling, as JSON.

use std::sync::Arc;

use a2akit_mqtt_registry::{AgentEntry, AgentStatus, Directory, Query};
use a2akit_server::Authenticator;
use axum::extract::{self, State};
use axum::http::header::{HOST, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::relay::Target;

/// Each word is looked for in every card.
const MAX_WORDS: usize = 32;

pub(crate) struct Search {
    pub directory: Directory,
    /// The server's own do not guard further routes. With none, anyone may search.
    pub authenticators: Vec<Box<dyn Authenticator>>,
    pub public_url: Option<String>,
    pub has_tls: bool,
}

#[derive(Deserialize)]
struct Filter {
    /// Words that must all be in an agent's address, name, description or skills.
    #[serde(default)]
    q: String,
    skill: Option<String>,
}

impl Search {
    pub fn routes(self) -> Router {
        Router::new().route("/agents", get(list)).with_state(Arc::new(self))
    }

    /// The response for a caller whom no authenticator admits.
    async fn refusal(&self, headers: &HeaderMap) -> Option<Response> {
        let mut refusal = None;
        for authenticator in &self.authenticators {
            let error = authenticator.authenticate(headers).await.err()?;
            let status = StatusCode::from_u16(error.kind().http_status());
            let challenge = [(WWW_AUTHENTICATE, authenticator.challenge())];
            let body = Json(json!({"error": {"message": error.message()}}));
            let status = status.unwrap_or(StatusCode::UNAUTHORIZED);
            refusal = Some((status, challenge, body).into_response());
        }
        refusal
    }

    fn base_url(&self, request: &Parts) -> String {
        if let Some(url) = &self.public_url {
            return url.trim_end_matches('/').to_owned();
        }
        let authority = request.uri.authority().map(|authority| authority.as_str());
        let host = authority.or_else(|| request.headers.get(HOST)?.to_str().ok());
        let scheme = if self.has_tls { "https" } else { "http" };
        host.map(|host| format!("{scheme}://{host}")).unwrap_or_default()
    }
}

async fn list(
    State(search): State<Arc<Search>>,
    extract::Query(filter): extract::Query<Filter>,
    request: Parts,
) -> Response {
    if let Some(refusal) = search.refusal(&request.headers).await {
        return refusal;
    }
    let words = filter.q.to_lowercase();
    let words: Vec<&str> = words.split_whitespace().collect();
    if words.len() > MAX_WORDS {
        let problem = format!("q is over the limit of {MAX_WORDS} words");
        return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": problem}})))
            .into_response();
    }
    let base_url = search.base_url(&request);
    let agents = search.directory.list(&filter.skill.map_or_else(Query::all, Query::skill));
    let found: Vec<Value> = agents
        .iter()
        .filter(|agent| agent.likely_status() != AgentStatus::Offline && mentions(agent, &words))
        .map(|agent| summary(agent, &base_url))
        .collect();
    Json(found).into_response()
}

fn mentions(agent: &AgentEntry, words: &[&str]) -> bool {
    if words.is_empty() {
        return true;
    }
    let card = agent.card();
    let mut texts = vec![agent.address.as_str(), &card.name, &card.description];
    for skill in &card.skills {
        texts.extend([&skill.id, &skill.name, &skill.description].map(String::as_str));
        texts.extend(skill.tags.iter().map(String::as_str));
    }
    let text = texts.join("\n").to_lowercase();
    words.iter().all(|word| text.contains(word))
}

fn summary(agent: &AgentEntry, base_url: &str) -> Value {
    let card = agent.card();
    let url = |target: Target| format!("{base_url}/{}", target.path());
    let skills = card.skills.iter().map(|skill| {
        json!({"id": skill.id, "name": skill.name, "url": url(Target::Skill(skill.id.clone()))})
    });
    json!({
        "address": agent.address.as_str(),
        "name": card.name,
        "description": card.description,
        "status": agent.likely_status().as_str(),
        "url": url(Target::Agent(agent.address.clone())),
        "skills": skills.collect::<Vec<_>>(),
    })
}
