//! The assistant's three uses of a model.

use a2akit::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Intent;
use crate::weather::question::{Day, Language, Question, When};

// Some servers enforce a schema without showing it to the model, so the prompts have examples.
const CLASSIFY: &str = r#"Classify the user's message as greeting, weather or other. Examples:
Good morning! -> {"value": "greeting"}
Will it rain in Paris? -> {"value": "weather"}
Book me a taxi -> {"value": "other"}
こんにちは -> {"value": "greeting"}
Hi, how is the weather today? -> {"value": "weather"}"#;

const EXTRACT: &str = r#"Give the day and the place that the user's weather question names, with null
for what it does not name. The day is today, tomorrow, day_after_tomorrow or another_day. A later line
corrects an earlier one. Examples:
Will it rain in Paris today? -> {"day": "today", "place": "Paris"}
明日の天気は? -> {"day": "tomorrow", "place": null}
Weather in Rome -> {"day": null, "place": "Rome"}"#;

/// One model, with a prompt for each job.
pub struct ModelReader {
    classifier: AIAgent,
    greeter: AIAgent,
    extractor: AIAgent,
}

#[derive(Deserialize, JsonSchema)]
struct Extracted {
    /// The place as the user wrote it, or null if they named none
    place: Option<String>,
    /// The day, or null if they named none
    day: Option<NamedDay>,
}

// Relative days, since a model knows neither the date nor the place's time zone.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NamedDay {
    Today,
    Tomorrow,
    DayAfterTomorrow,
    AnotherDay,
}

impl ModelReader {
    /// Gives copies of `agent` their prompts.
    pub fn new(agent: AIAgent) -> Self {
        let prompted = |prompt: &str| agent.clone().system_prompt(prompt);
        Self {
            classifier: prompted(CLASSIFY),
            greeter: prompted("Greet the user back in one sentence, in their language."),
            extractor: prompted(EXTRACT),
        }
    }

    pub(super) async fn classify(&self, text: &str) -> Result<Intent> {
        Ok(self.classifier.run_typed(text).await?)
    }

    pub(super) async fn greet(&self, text: &str) -> Result<String> {
        Ok(self.greeter.run(text).await?)
    }

    /// Reads all that the caller has said in this task.
    pub(super) async fn extract(&self, context: &RequestContext) -> Result<Question> {
        let history = context.task().into_iter().flat_map(|task| &task.history);
        let earlier = history.filter(|message| message.role == Role::User).map(Message::text);
        let lines = Vec::from_iter(earlier.chain([context.text().into()]));
        let Extracted { place, day } = self.extractor.run_typed(lines.join("\n")).await?;
        let when = day.map(|day| match day {
            NamedDay::Today => When::On(Day::Today),
            NamedDay::Tomorrow => When::On(Day::Tomorrow),
            NamedDay::DayAfterTomorrow => When::On(Day::AfterTomorrow),
            NamedDay::AnotherDay => When::Other,
        });
        let place = place.filter(|place| !place.trim().is_empty());
        Ok(Question { language: Language::of(&lines[0]), place, when })
    }
}
