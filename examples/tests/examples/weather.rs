use a2akit::{ServerHandle, json, prelude::*};
use a2akit_examples::weather::sample_server;
use axum::{Router, http::StatusCode, routing::get};
use tokio::net::TcpListener;

use crate::{FREE_PORT, assert_in_order, closed_port, start, weather_server};

/// A conversation with a weather agent, over HTTP.
struct Caller {
    chat: Conversation,
    _agent: ServerHandle,
}

impl Caller {
    async fn with_service(url: &str) -> Self {
        let agent = start(weather_server(url)).await;
        let chat = A2AClient::connect(agent.url()).await.unwrap().conversation();
        Self { chat, _agent: agent }
    }

    async fn with_samples() -> Self {
        Self::with_service(&sample_server::start().await.unwrap()).await
    }

    /// With a service that finds every place, and gives one reply for every forecast.
    async fn with_reply(status: StatusCode, forecast: &'static str) -> Self {
        let place = r#"{"results":[{"id":1,"name":"Paris","country":"France","latitude":48.9,"longitude":2.3}]}"#;
        let router = Router::new()
            .route("/v1/search", get(place))
            .route("/v1/forecast", get((status, forecast)));
        let listener = TcpListener::bind(FREE_PORT).await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self::with_service(&url).await
    }

    /// Gives a line for each event of the answer, and the task as it then stands.
    async fn say(&mut self, text: &str) -> (String, Task) {
        let mut events = self.chat.stream(text).await.unwrap();
        let mut lines = String::new();
        while let Some(event) = events.try_next().await.unwrap() {
            let kind = event.state().map_or("artifact".to_owned(), |state| state.to_string());
            lines += &format!("{kind}: {}\n", event.text());
        }
        (lines, events.into_task().unwrap())
    }
}

#[tokio::test]
async fn a_question_gets_progress_and_then_a_forecast_as_text_and_data() {
    let mut caller = Caller::with_samples().await;
    for (question, progress, summary, place, high) in [
        (
            "今日の大阪の天気は?",
            "今日の大阪の天気を検索します",
            "大阪市の天気は快晴",
            "大阪市",
            24.0,
        ),
        (
            "明日の東京の天気を教えて",
            "明日の東京の天気を検索します",
            "東京都の天気は雨",
            "東京都",
            18.0,
        ),
        ("What's the weather in Osaka today?", "Osaka for today", "clear", "Osaka", 24.0),
        ("Tell me tomorrow's weather in Tokyo", "Tokyo for tomorrow", "rain", "Tokyo", 18.0),
        ("London, UK the day after tomorrow", "London, UK", "overcast", "London", 14.0),
    ] {
        let (events, task) = caller.say(question).await;
        let notice = "Sample data";
        let expected = ["submitted", "working", progress, "artifact", summary, notice, "completed"];
        assert_in_order(&events, &expected);
        let data = task.artifacts[0].parts[1].as_data().unwrap();
        assert_eq!((&data["place"], &data["highCelsius"]), (&json!(place), &json!(high)));
    }
}

#[tokio::test]
async fn it_asks_for_the_place_and_remembers_the_day_for_that_task_only() {
    let mut caller = Caller::with_samples().await;
    let (events, asking) = caller.say("明日の天気を教えて").await;
    assert_in_order(&events, &["input-required: どこの天気ですか?"]);

    let (events, answered) = caller.say("東京").await;
    assert_in_order(&events, &["artifact: 明日(", "東京都の天気は雨", "completed"]);
    assert_eq!(answered.id, asking.id);

    assert_in_order(&caller.say("大阪の天気").await.0, &["artifact: 今日(", "completed"]);
}

#[tokio::test]
async fn a_place_that_is_not_found_is_asked_for_again() {
    let mut caller = Caller::with_samples().await;
    let (events, _) = caller.say("Weather in Atlantis tomorrow").await;
    assert_in_order(&events, &["input-required: I could not find \"Atlantis\". Which place"]);
    let (events, _) = caller.say("New York, please").await;
    assert_in_order(&events, &["artifact: New York, tomorrow", "completed"]);
}

#[tokio::test]
async fn a_day_with_no_forecast_is_asked_for_again() {
    let mut caller = Caller::with_samples().await;
    assert_in_order(&caller.say("昨日の京都の天気").await.0, &["input-required", "いつの天気"]);
    assert_in_order(&caller.say("あさって").await.0, &["artifact: 明後日(", "京都市", "completed"]);
}

#[tokio::test]
async fn real_data_is_credited_and_may_lack_the_chance_of_rain() {
    let forecast = r#"{"timezone":"Europe/Paris","daily":{"time":["2026-01-09"],"weather_code":[73],
        "temperature_2m_max":[1.5],"temperature_2m_min":[-3],"precipitation_probability_max":[null]}}"#;
    let (_, task) = Caller::with_reply(StatusCode::OK, forecast).await.say("Paris").await;
    let summary = "Paris (France), today (2026-01-09): snow, high 1.5°C, low -3°C.\n";
    assert_in_order(&task.text(), &[summary, "https://open-meteo.com/"]);
}

#[tokio::test]
async fn a_failing_service_fails_the_task_with_the_cause() {
    let refusal = r#"{"error":true,"reason":"Too many calls this minute"}"#;
    let no_days = r#"{"daily":{"time":[],"weather_code":[],"temperature_2m_max":[],"temperature_2m_min":[]}}"#;
    for (status, reply, cause) in [
        (StatusCode::TOO_MANY_REQUESTS, refusal, "429 Too Many Requests: Too many calls this"),
        (StatusCode::BAD_GATEWAY, "<html>", "502 Bad Gateway"),
        (StatusCode::OK, "{}", "missing field `daily`"),
        (StatusCode::OK, no_days, "no forecast for that day"),
    ] {
        let (events, _) = Caller::with_reply(status, reply).await.say("Paris").await;
        assert_in_order(&events, &["working", "failed: The weather service failed", cause]);
    }
}

#[tokio::test]
async fn a_service_that_is_down_fails_the_task_with_the_cause() {
    let (_held, url) = closed_port();
    let (events, _) = Caller::with_service(&url).await.say("大阪の天気").await;
    assert_in_order(&events, &["failed: 天気予報を取得できませんでした", "refused"]);
}
