//! An agent that answers with a Task: it reports progress, may ask a question, and gives a forecast.

mod args;
mod open_meteo;
pub mod question;
pub mod sample_server;
mod wording;

use a2akit::prelude::*;

pub use self::args::WeatherArgs;
pub use self::open_meteo::{Forecast, OpenMeteo};
use self::question::{Day, Question, When};

/// The agent's card.
pub fn card() -> AgentCard {
    let description = "Gives a place's forecast for today, tomorrow or the day after";
    let skill = AgentSkill::new("weather-search", "Weather Search", description)
        .tags(["weather", "forecast", "天気"])
        .examples(["今日の大阪の天気は?", "明日の東京の天気を教えて", "Will it rain in London?"]);
    AgentCard::new("Weather Agent", "Looks up the weather", env!("CARGO_PKG_VERSION"))
        .output_modes(["text/plain", "application/json"])
        .skill(skill)
}

/// The agent.
pub struct Weather {
    /// Where its forecasts come from.
    pub service: OpenMeteo,
}

#[async_trait]
impl AgentExecutor for Weather {
    async fn execute(&self, context: RequestContext, events: SessionEventProcessor) -> Result<()> {
        self.answer(question_so_far(&context), &events).await
    }
}

impl Weather {
    /// Gives the forecast, or asks for what the question lacks.
    pub async fn answer(&self, question: Question, events: &SessionEventProcessor) -> Result<()> {
        let Question { language, place, when } = question;
        let When::On(day) = when.unwrap_or(When::On(Day::Today)) else {
            return events.input_required(language.which_day()).await;
        };
        let Some(place) = place else {
            return events.input_required(language.which_place()).await;
        };

        events.working(language.searching(&place, day)).await?;
        let forecast = match self.service.forecast(&place, day).await {
            Ok(Some(forecast)) => forecast,
            Ok(None) => return events.input_required(language.unknown_place(&place)).await,
            // `?` would fail the task too, but would keep the cause from the caller.
            Err(cause) => return events.fail(language.service_failed(&cause)).await,
        };
        let parts = [Part::text(language.summary(&forecast, day)), Part::data(&forecast)?];
        events.artifact("forecast", parts).await?;
        events.complete().await
    }
}

/// The agent keeps no state of its own: what the caller said before is in the task's history.
fn question_so_far(context: &RequestContext) -> Question {
    let history = context.task().into_iter().flat_map(|task| &task.history);
    let earlier = history
        .filter(|message| message.role == Role::User)
        .map(|message| Question::read(&message.text()))
        .reduce(Question::followed_by);
    let latest = Question::read(context.text());
    match earlier {
        Some(earlier) => earlier.followed_by(latest),
        None => latest,
    }
}
