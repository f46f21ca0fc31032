//! What the weather agent says, in each language.

use super::{
    open_meteo::Forecast,
    question::{Day, Language},
};

impl Language {
    fn pick<T>(self, english: T, japanese: T) -> T {
        match self {
            Self::English => english,
            Self::Japanese => japanese,
        }
    }

    pub(super) fn which_place(self) -> &'static str {
        self.pick("Which place would you like the weather for?", "どこの天気ですか?")
    }

    pub(super) fn which_day(self) -> &'static str {
        self.pick(
            "I have the weather for today, tomorrow and the day after tomorrow. Which would you like?",
            "今日、明日、明後日の天気をお調べできます。いつの天気ですか?",
        )
    }

    pub(super) fn unknown_place(self, place: &str) -> String {
        let question = self.which_place();
        self.pick(
            format!("I could not find \"{place}\". {question}"),
            format!("「{place}」が見つかりませんでした。{question}"),
        )
    }

    pub(super) fn searching(self, place: &str, day: Day) -> String {
        let day = self.day(day);
        self.pick(
            format!("Looking up the weather in {place} for {day}..."),
            format!("{day}の{place}の天気を検索します..."),
        )
    }

    pub(super) fn service_failed(self, cause: &anyhow::Error) -> String {
        self.pick(
            format!("The weather service failed: {cause:#}"),
            format!("天気予報を取得できませんでした: {cause:#}"),
        )
    }

    pub(super) fn summary(self, forecast: &Forecast, day: Day) -> String {
        let Forecast { date, high_celsius: high, low_celsius: low, source, .. } = forecast;
        let (day, sky) = (self.day(day), self.sky(forecast.weather_code));
        let place = match &forecast.country {
            Some(country) => format!("{} ({country})", forecast.place),
            None => forecast.place.clone(),
        };
        let rain = forecast.precipitation_percent.map_or_else(String::new, |percent| {
            self.pick(
                format!(", {percent}% chance of precipitation"),
                format!("、降水確率{percent}%"),
            )
        });
        self.pick(
            format!("{place}, {day} ({date}): {sky}, high {high}°C, low {low}°C{rain}.\n{source}"),
            format!(
                "{day}({date})の{place}の天気は{sky}、最高気温{high}℃、最低気温{low}℃{rain}です。\n{source}"
            ),
        )
    }

    fn day(self, day: Day) -> &'static str {
        match day {
            Day::Today => self.pick("today", "今日"),
            Day::Tomorrow => self.pick("tomorrow", "明日"),
            Day::AfterTomorrow => self.pick("the day after tomorrow", "明後日"),
        }
    }

    /// Names a WMO weather code.
    fn sky(self, code: u8) -> &'static str {
        match code {
            0 => self.pick("clear", "快晴"),
            1 => self.pick("mainly clear", "晴れ"),
            2 => self.pick("partly cloudy", "晴れ時々曇り"),
            3 => self.pick("overcast", "曇り"),
            45 | 48 => self.pick("fog", "霧"),
            51..=57 => self.pick("drizzle", "霧雨"),
            61..=65 => self.pick("rain", "雨"),
            66 | 67 => self.pick("freezing rain", "着氷性の雨"),
            71..=77 => self.pick("snow", "雪"),
            80..=82 => self.pick("showers", "にわか雨"),
            85 | 86 => self.pick("snow showers", "にわか雪"),
            95..=99 => self.pick("thunderstorms", "雷雨"),
            _ => self.pick("unknown conditions", "不明"),
        }
    }
}
