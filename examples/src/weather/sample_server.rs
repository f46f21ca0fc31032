//! A stand-in for Open-Meteo with made-up forecasts, so that the demo and the tests need no network.

use std::net::Ipv4Addr;

use anyhow::Result;
use axum::{Json, Router, extract::Query, http::StatusCode, routing::get};
use jiff::{Timestamp, ToSpan, tz::Offset};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

struct City {
    english: &'static str,
    japanese: &'static str,
    latitude: f64,
    longitude: f64,
    hours_from_utc: i8,
    high_celsius: f64,
}

#[rustfmt::skip]
const CITIES: [City; 7] = [
    City { english: "Osaka", japanese: "大阪市", latitude: 34.7, longitude: 135.5, hours_from_utc: 9, high_celsius: 24.0 },
    City { english: "Tokyo", japanese: "東京都", latitude: 35.7, longitude: 139.7, hours_from_utc: 9, high_celsius: 22.0 },
    City { english: "Kyoto", japanese: "京都市", latitude: 35.0, longitude: 135.8, hours_from_utc: 9, high_celsius: 23.0 },
    City { english: "Sapporo", japanese: "札幌市", latitude: 43.1, longitude: 141.4, hours_from_utc: 9, high_celsius: 14.0 },
    City { english: "Berlin", japanese: "ベルリン", latitude: 52.5, longitude: 13.4, hours_from_utc: 1, high_celsius: 17.0 },
    City { english: "London", japanese: "ロンドン", latitude: 51.5, longitude: -0.1, hours_from_utc: 0, high_celsius: 16.0 },
    City { english: "New York", japanese: "ニューヨーク", latitude: 40.7, longitude: -74.0, hours_from_utc: -5, high_celsius: 19.0 },
];

/// Everywhere is clear today, wet tomorrow and overcast after that: the WMO code, the degrees below
/// today's high, and the chance of rain.
const DAYS: [(u8, f64, u8); 3] = [(0, 0.0, 0), (61, 4.0, 80), (3, 2.0, 30)];

/// Serves sample forecasts on a free loopback port until the runtime ends, and returns the URL.
pub async fn start() -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}", listener.local_addr()?);
    let router =
        Router::new().route("/v1/search", get(search)).route("/v1/forecast", get(forecast));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

#[derive(Deserialize)]
struct Search {
    name: String,
    language: Option<String>,
}

async fn search(Query(Search { name, language }): Query<Search>) -> Json<Value> {
    let in_japanese = language.as_deref() == Some("ja");
    let found = CITIES.iter().find_map(|city| {
        let known_as = if in_japanese { city.japanese } else { city.english };
        let place =
            || json!({"name": known_as, "latitude": city.latitude, "longitude": city.longitude});
        known_as.eq_ignore_ascii_case(&name).then(place)
    });
    Json(found.map_or_else(|| json!({}), |place| json!({"results": [place]})))
}

#[derive(Deserialize)]
struct Request {
    latitude: f64,
    longitude: f64,
    forecast_days: usize,
}

async fn forecast(Query(request): Query<Request>) -> (StatusCode, Json<Value>) {
    let position = (request.latitude, request.longitude);
    let city = CITIES.iter().find(|city| (city.latitude, city.longitude) == position);
    let (Some(city), Some(days)) = (city, DAYS.get(..request.forecast_days)) else {
        let refusal = json!({"error": true, "reason": "No sample for that place or day"});
        return (StatusCode::BAD_REQUEST, Json(refusal));
    };

    let today = Offset::constant(city.hours_from_utc).to_datetime(Timestamp::now()).date();
    let dates = today.series(1.day()).take(days.len());
    let highs = days.iter().map(|(_, cooler, _)| city.high_celsius - cooler);
    let daily = json!({
        "time": dates.map(|date| date.to_string()).collect::<Value>(),
        "weather_code": days.iter().map(|(code, _, _)| *code).collect::<Value>(),
        "temperature_2m_max": highs.clone().collect::<Value>(),
        "temperature_2m_min": highs.map(|high| high - 7.5).collect::<Value>(),
        "precipitation_probability_max": days.iter().map(|(_, _, rain)| *rain).collect::<Value>(),
    });
    (StatusCode::OK, Json(json!({"sample": true, "daily": daily})))
}
