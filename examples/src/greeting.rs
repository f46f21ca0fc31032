//! An agent that answers with one Message: a greeting, in the language that it was greeted in.

use a2akit::prelude::*;

/// Each greeting that the agent knows, in lower case, with its answer.
const GREETINGS: &[(&str, &str)] = &[
    ("good morning", "Good morning! How can I help?"),
    ("good afternoon", "Good afternoon! How can I help?"),
    ("good evening", "Good evening! How can I help?"),
    ("hello", "Hello! How can I help?"),
    ("hi", "Hi! How can I help?"),
    ("hey", "Hey! How can I help?"),
    ("guten morgen", "Guten Morgen! Wie kann ich helfen?"),
    ("guten tag", "Guten Tag! Wie kann ich helfen?"),
    ("guten abend", "Guten Abend! Wie kann ich helfen?"),
    ("hallo", "Hallo! Wie kann ich helfen?"),
    ("おはよう", "おはようございます！ご用件をどうぞ。"),
    ("こんにちは", "こんにちは！ご用件をどうぞ。"),
    ("こんにちわ", "こんにちは！ご用件をどうぞ。"),
    ("こんばんは", "こんばんは！ご用件をどうぞ。"),
];
const NO_GREETING: &str = "I only know greetings. Try Hello, Guten Tag or こんにちは.";

/// The agent's card.
pub fn card() -> AgentCard {
    let skill = AgentSkill::new("greetings", "Greetings", "Answers a greeting in its own language")
        .tags(["greeting", "hello", "hi"])
        .examples(["Hello", "Hi", "Good morning", "Guten Tag", "こんにちは"]);
    AgentCard::new("Greeting Agent", "Greets you back", env!("CARGO_PKG_VERSION")).skill(skill)
}

/// The agent.
pub struct Greeting;

#[async_trait]
impl AgentExecutor for Greeting {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        events.send_message(answer_to(context.text()).unwrap_or(NO_GREETING)).await
    }
}

/// The answer to the greeting in `text`, if it holds one.
pub fn answer_to(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase();
    let known = GREETINGS.iter().find(|(greeting, _)| has_phrase(&text, greeting));
    known.map(|(_, answer)| *answer)
}

/// "This" does not hold "hi". Japanese puts no spaces between words, so only Latin letters count.
fn has_phrase(text: &str, phrase: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphabetic();
    text.match_indices(phrase).any(|(start, _)| {
        !text[..start].ends_with(is_letter) && !text[start + phrase.len()..].starts_with(is_letter)
    })
}
