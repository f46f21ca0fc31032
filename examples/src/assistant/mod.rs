//! One agent with two skills: a classifier hands each message to the greeting or the weather agent.

mod model;

use a2akit::prelude::*;
use regex::regex;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::model::ModelReader;
use crate::greeting::{self, Greeting};
use crate::weather::question::Language;
use crate::weather::{self, Weather};

/// The agent's card.
pub fn card() -> AgentCard {
    let (name, about) = ("Greeting and Weather Agent", "Greets you, or looks up the weather");
    let card = AgentCard::new(name, about, env!("CARGO_PKG_VERSION"))
        .output_modes(["text/plain", "application/json"]);
    [greeting::card(), weather::card()]
        .into_iter()
        .flat_map(|it| it.skills)
        .fold(card, AgentCard::skill)
}

/// The agent.
pub struct Assistant {
    /// Reads messages. With none, the two agents' own rules do.
    pub model: Option<ModelReader>,
    /// Gives the forecasts.
    pub weather: Weather,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Intent {
    Greeting,
    Weather,
    Other,
}

impl Intent {
    /// The weather comes first, as people greet before they ask.
    fn by_rules(text: &str) -> Self {
        let weather = regex!(
            r"(?i)\b(weather|forecast|temperature|rain(y|ing)?|snow(ing)?|sunny|umbrella)\b|天気|予報|気温|雨|雪|晴れ|傘"
        );
        match greeting::answer_to(text) {
            _ if weather.is_match(text) => Self::Weather,
            Some(_) => Self::Greeting,
            None => Self::Other,
        }
    }
}

#[async_trait]
impl AgentExecutor for Assistant {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        let intent = match &self.model {
            // Only the weather agent makes tasks, so this message answers its question.
            _ if context.task().is_some() => Intent::Weather,
            Some(model) => model.classify(context.text()).await?,
            None => Intent::by_rules(context.text()),
        };
        match (intent, &self.model) {
            (Intent::Greeting, None) => Greeting.execute(context, events).await,
            (Intent::Greeting, Some(model)) => {
                events.send_message(model.greet(context.text()).await?).await
            }
            (Intent::Weather, None) => self.weather.execute(context, events).await,
            (Intent::Weather, Some(model)) => {
                self.weather.answer(model.extract(&context).await?, &events).await
            }
            (Intent::Other, _) => events.send_message(refusal(context.text())).await,
        }
    }
}

fn refusal(text: &str) -> &'static str {
    match Language::of(text) {
        Language::English => "I am sorry, I can only greet you and look up the weather.",
        Language::Japanese => "申し訳ありません。挨拶と天気の検索にのみお答えできます。",
    }
}
