//! A client for Open-Meteo's place search and daily forecasts.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Client, Url};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::question::{Day, Language};

/// The data's licence, CC BY 4.0, asks for this wherever it is shown.
const CREDIT: &str = "Weather data by Open-Meteo.com (https://open-meteo.com/), CC BY 4.0";
const SAMPLE_NOTICE: &str = "Sample data, not a real forecast";
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The weather service.
pub struct OpenMeteo {
    http: Client,
    search_url: Url,
    forecast_url: Url,
}

/// One day's weather at one place.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// The service's name for the place.
    pub place: String,
    /// Shows which of the places with that name was found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub country: Option<String>,
    /// The date at the place.
    pub date: String,
    /// The WMO code of the day's most severe weather.
    pub weather_code: u8,
    /// The highest temperature.
    pub high_celsius: f64,
    /// The lowest temperature.
    pub low_celsius: f64,
    /// The highest chance of rain or snow, which not every weather model gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precipitation_percent: Option<u8>,
    /// Where the figures come from.
    pub source: &'static str,
}

#[derive(Deserialize)]
struct Places {
    /// Absent when nothing was found.
    #[serde(default)]
    results: Vec<Place>,
}

#[derive(Deserialize)]
struct Place {
    name: String,
    country: Option<String>,
    latitude: f64,
    longitude: f64,
}

#[derive(Deserialize)]
struct Days {
    daily: Daily,
    /// Only the sample server sends this.
    #[serde(default)]
    sample: bool,
}

#[derive(Deserialize)]
struct Daily {
    time: Vec<String>,
    weather_code: Vec<Option<u8>>,
    temperature_2m_max: Vec<Option<f64>>,
    temperature_2m_min: Vec<Option<f64>>,
    #[serde(default)]
    precipitation_probability_max: Vec<Option<u8>>,
}

#[derive(Deserialize)]
struct Refusal {
    reason: String,
}

impl OpenMeteo {
    /// The public service, which is free for non-commercial use.
    pub fn public() -> Result<Self> {
        Ok(Self {
            http: Client::new(),
            search_url: "https://geocoding-api.open-meteo.com/v1/search".parse()?,
            forecast_url: "https://api.open-meteo.com/v1/forecast".parse()?,
        })
    }

    /// A service with both `v1/search` and `v1/forecast` under `url`.
    pub fn at(url: &str) -> Result<Self> {
        let base = Url::parse(&format!("{}/", url.trim_end_matches('/')))
            .ok()
            .filter(|base| matches!(base.scheme(), "http" | "https"))
            .with_context(|| format!("{url:?} is not an http:// or https:// URL"))?;
        let mut http = Client::builder();
        if matches!(base.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            http = http.no_proxy();
        }
        let (search_url, forecast_url) = (base.join("v1/search")?, base.join("v1/forecast")?);
        Ok(Self { http: http.build()?, search_url, forecast_url })
    }

    /// The forecast for `day` at the place called `name`, or nothing if there is no such place.
    pub async fn forecast(&self, name: &str, day: Day) -> Result<Option<Forecast>> {
        let Some(place) = self.find(name).await? else {
            return Ok(None);
        };
        let index = day as usize;
        let daily =
            "weather_code,temperature_2m_max,temperature_2m_min,precipitation_probability_max";
        let query = [
            ("latitude", &*place.latitude.to_string()),
            ("longitude", &place.longitude.to_string()),
            ("daily", daily),
            // Makes "today" the place's own day.
            ("timezone", "auto"),
            ("forecast_days", &(index + 1).to_string()),
        ];
        let days: Days = self.get(&self.forecast_url, &query).await?;
        days.forecast(place, index).context("no forecast for that day").map(Some)
    }

    async fn find(&self, name: &str) -> Result<Option<Place>> {
        let (language, spellings) = match Language::of(name) {
            // Short names must match exactly, so 東京 is found only as 東京都.
            Language::Japanese => (
                "ja",
                ["", "市", "都", "府", "県"].map(|ending| format!("{name}{ending}")).to_vec(),
            ),
            Language::English => {
                let city = name.split_once(',').map(|(city, _country)| city);
                ("en", [name].into_iter().chain(city).map(str::to_owned).collect())
            }
        };
        for spelling in &spellings {
            let query = [("name", spelling.as_str()), ("count", "1"), ("language", language)];
            let places: Places = self.get(&self.search_url, &query).await?;
            if let Some(place) = places.results.into_iter().next() {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    async fn get<T: DeserializeOwned>(&self, url: &Url, query: &[(&str, &str)]) -> Result<T> {
        // Callers see these errors, and the URL of a paid or private service is not for them.
        let hide_url = |error: reqwest::Error| anyhow!(error.without_url());
        let request = self.http.get(url.clone()).query(query).timeout(TIME_LIMIT);
        let reply = request.send().await.map_err(hide_url)?;
        let status = reply.status();
        if status.is_success() {
            return reply.json().await.map_err(hide_url);
        }
        match reply.json().await {
            Ok(Refusal { reason }) => bail!("HTTP {status}: {reason}"),
            Err(_) => bail!("HTTP {status}"),
        }
    }
}

impl Days {
    fn forecast(self, place: Place, index: usize) -> Option<Forecast> {
        let daily = self.daily;
        Some(Forecast {
            place: place.name,
            country: place.country,
            date: daily.time.get(index)?.clone(),
            weather_code: (*daily.weather_code.get(index)?)?,
            high_celsius: (*daily.temperature_2m_max.get(index)?)?,
            low_celsius: (*daily.temperature_2m_min.get(index)?)?,
            precipitation_percent: daily.precipitation_probability_max.get(index).and_then(|p| *p),
            source: if self.sample { SAMPLE_NOTICE } else { CREDIT },
        })
    }
}
