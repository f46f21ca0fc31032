//! Reads the place and the day from a question in Japanese or English, with no model.
//!
//! There are too many places to list, so the reader takes away the words that it knows, and the
//! place is what remains.

mod english;
mod japanese;

use regex::{Captures, regex};

/// No question is longer, and the rest of a message is ignored.
const MAX_CHARS: usize = 300;

/// What a caller has asked for so far.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// The language to answer in.
    pub language: Language,
    /// The place, as the caller wrote it.
    pub place: Option<String>,
    /// The day, if one was named.
    pub when: Option<When>,
}

/// A day that a caller named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    /// One that the agent has a forecast for.
    On(Day),
    /// Such as yesterday, Friday or two days at once, which must not be taken for today.
    Other,
}

impl When {
    /// Each language's pattern for days has these groups, and matches today with none of them.
    fn named_by(found: &Captures) -> Self {
        match ["other", "after", "tomorrow"].map(|group| found.name(group).is_some()) {
            [true, _, _] => Self::Other,
            [_, true, _] => Self::On(Day::AfterTomorrow),
            [_, _, true] => Self::On(Day::Tomorrow),
            _ => Self::On(Day::Today),
        }
    }

    /// A message that names two days has not said which it wants.
    fn beside(self, earlier: Option<Self>) -> Self {
        if earlier.is_none_or(|earlier| earlier == self) { self } else { Self::Other }
    }
}

/// A day, counted from the place's own today.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Day {
    /// 今日.
    Today = 0,
    /// 明日.
    Tomorrow = 1,
    /// 明後日.
    AfterTomorrow = 2,
}

/// A language that the agent speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    /// Also for any text that is not Japanese.
    English,
    /// 日本語.
    Japanese,
}

impl Language {
    /// "Osakaの天気" is Japanese, and "Weather in 大阪" is English.
    pub fn of(text: &str) -> Self {
        let is_japanese = regex!(r"[\p{Hiragana}\p{Katakana}\p{Han}]").is_match(text)
            && !regex!(r"(?i)\b(weather|forecast|in)\b").is_match(text);
        if is_japanese { Self::Japanese } else { Self::English }
    }
}

impl Question {
    /// Reads one message.
    pub fn read(text: &str) -> Self {
        let text: String = text.chars().take(MAX_CHARS).map(plain_form).collect();
        let language = Language::of(&text);
        let (when, place) = match language {
            Language::English => english::read(&text),
            Language::Japanese => japanese::read(&text),
        };
        let place = place.trim_matches(|c: char| !c.is_alphanumeric());
        let place = place.split_whitespace().collect::<Vec<_>>().join(" ");
        Self { language, place: Some(place).filter(|place| !place.is_empty()), when }
    }

    /// Adds a later message of the same task. What that leaves out is remembered.
    pub fn followed_by(self, later: Self) -> Self {
        Self { place: later.place.or(self.place), when: later.when.or(self.when), ..self }
    }
}

/// Turns what a Japanese keyboard or a phone types into its ASCII twin.
fn plain_form(c: char) -> char {
    const FULL_WIDTH_OFFSET: u32 = '！' as u32 - '!' as u32;
    match c {
        '！'..='～' => char::from_u32(c as u32 - FULL_WIDTH_OFFSET).unwrap_or(c),
        '’' => '\'',
        _ if c.is_whitespace() || c.is_control() => ' ',
        _ => c,
    }
}
