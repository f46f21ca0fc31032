//! What a model reads of cards. Others write them, so their text is quoted as JSON and kept short.

use std::cmp::Reverse;
use std::sync::Arc;

use a2akit_core::{AgentCard, AgentSkill};
use a2akit_mqtt_registry::AgentEntry;
use serde_json::{Value, json};

use crate::clip;

const NAME_BYTES: usize = 100;
const DESCRIPTION_BYTES: usize = 300;
const SHOWN_SKILLS: usize = 8;
const RESULTS: usize = 5;
const QUERY_WORDS: usize = 16;

/// A card in brief. The skills that have most of the `words` come first.
pub(super) fn summary(address: &str, card: &AgentCard, words: &[String]) -> Value {
    let mut skills = Vec::from_iter(&card.skills);
    skills.sort_by_cached_key(|skill| Reverse(hits(texts_of(skill), words)));
    let skills = skills.into_iter().take(SHOWN_SKILLS).map(|skill| {
        let description = clip(&skill.description, DESCRIPTION_BYTES);
        json!({"id": clip(&skill.id, NAME_BYTES), "description": description})
    });
    json!({
        "address": address,
        "name": clip(&card.name, NAME_BYTES),
        "description": clip(&card.description, DESCRIPTION_BYTES),
        "skills": skills.collect::<Value>(),
    })
}

/// The few agents whose cards have most of the query's words.
pub(super) fn search(agents: &[Arc<AgentEntry>], query: &str) -> String {
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1);
    let words = Vec::from_iter(words.take(QUERY_WORDS).map(str::to_lowercase));
    let scored = agents.iter().map(|agent| {
        let card = agent.card();
        let about = [agent.address.agent(), &card.name, &card.description].into_iter();
        (hits(about.chain(card.skills.iter().flat_map(texts_of)), &words), agent)
    });
    let mut found = Vec::from_iter(scored.filter(|(hits, _)| *hits > 0));
    if found.is_empty() {
        return "No agent matches. Try other keywords, or another language.".into();
    }
    found.sort_by_key(|(hits, _)| Reverse(*hits));
    found
        .iter()
        .take(RESULTS)
        .map(|(_, agent)| summary(agent.address.as_str(), agent.card(), &words))
        .collect::<Value>()
        .to_string()
}

fn texts_of(skill: &AgentSkill) -> impl Iterator<Item = &str> {
    let about = [&skill.id, &skill.name, &skill.description].into_iter();
    about.chain(&skill.tags).chain(&skill.examples).map(String::as_str)
}

/// Counts by substring, as Japanese puts no spaces between words.
fn hits<'a>(texts: impl Iterator<Item = &'a str>, words: &[String]) -> usize {
    if words.is_empty() {
        return 0;
    }
    let text = Vec::from_iter(texts).join("\n").to_lowercase();
    words.iter().filter(|word| text.contains(*word)).count()
}
