use a2akit::Result;

use super::{OpenMeteo, sample_server};

/// The options that say where forecasts come from.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct WeatherArgs {
    /// Another server with Open-Meteo's /v1/search and /v1/forecast
    #[arg(long, value_name = "URL")]
    weather_url: Option<String>,
    /// Give made-up forecasts for a few cities, with no network
    #[arg(long, conflicts_with = "weather_url")]
    sample: bool,
}

impl WeatherArgs {
    /// The service that the options name.
    pub async fn service(&self) -> Result<OpenMeteo> {
        match &self.weather_url {
            Some(url) => OpenMeteo::at(url),
            None if self.sample => OpenMeteo::at(&sample_server::start().await?),
            None => OpenMeteo::public(),
        }
    }
}
