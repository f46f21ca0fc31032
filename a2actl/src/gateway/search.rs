//! `GET /agents`: the agents that are worth calling, as JSON.

use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::{AgentEntry, AgentStatus, Directory, Query};
use axum::extract::{self, State};
use axum::http::header::HOST;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::guard::refusal;
use super::relay::Target;

/// Each word is looked for in every card.
const MAX_WORDS: usize = 32;

pub(crate) struct Search {
    pub directory: Directory,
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
    let agents = match find_agents(&search.directory, &filter.q, filter.skill) {
        Ok(agents) => agents,
        Err(error) => return refusal(&error),
    };
    let base_url = search.base_url(&request);
    let found: Vec<Value> = agents.iter().map(|agent| summary(agent, &base_url)).collect();
    Json(found).into_response()
}

/// The agents that are not offline, have the skill, and have all of the words in their cards.
pub(crate) fn find_agents(
    directory: &Directory,
    words: &str,
    skill: Option<String>,
) -> Result<Vec<Arc<AgentEntry>>, A2AError> {
    let words = words.to_lowercase();
    let words: Vec<&str> = words.split_whitespace().collect();
    if words.len() > MAX_WORDS {
        let problem = format!("the search is over the limit of {MAX_WORDS} words");
        return Err(A2AError::new(ErrorKind::InvalidParams, problem));
    }
    let mut agents = directory.list(&skill.map_or_else(Query::all, Query::skill));
    agents.retain(|agent| agent.likely_status() != AgentStatus::Offline && mentions(agent, &words));
    Ok(agents)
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
