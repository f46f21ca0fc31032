use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::lenient::Chars;
use crate::{A2AError, ErrorKind};

/// An instant, to the millisecond.
///
/// It is written in UTC with `Z`. It is read with any offset and precision, and a time with no
/// zone is taken as UTC.
///
/// ```
/// let time: a2akit_core::Timestamp = "2026-04-01T09:00:00.123456789+09:00".parse()?;
/// assert_eq!(time.to_string(), "2026-04-01T00:00:00.123Z");
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    unix_millis: i64,
}

impl Timestamp {
    /// The current time.
    pub fn now() -> Self {
        let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { unix_millis: elapsed.as_millis() as i64 }
    }

    /// The instant this many milliseconds after 1970, if it is within the years ±9999.
    pub fn from_unix_millis(unix_millis: i64) -> Option<Self> {
        jiff::Timestamp::from_millisecond(unix_millis).ok().map(|_| Self { unix_millis })
    }

    /// Milliseconds since 1970.
    pub fn unix_millis(self) -> i64 {
        self.unix_millis
    }
}

impl FromStr for Timestamp {
    type Err = A2AError;

    fn from_str(text: &str) -> Result<Self, A2AError> {
        text.parse::<jiff::Timestamp>()
            .or_else(|_| Offset::UTC.to_timestamp(text.parse()?))
            .map(|instant| Self { unix_millis: instant.as_millisecond() })
            .map_err(|_| {
                let message = format!("\"{text:.40}\" is not a time like 2026-04-01T09:00:00Z");
                A2AError::new(ErrorKind::InvalidParams, message)
            })
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
        let instant =
            jiff::Timestamp::from_millisecond(self.unix_millis).map_err(|_| fmt::Error)?;
        PRINTER.print_timestamp(&instant, jiff::fmt::StdFmtWrite(formatter)).map_err(|_| fmt::Error)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Chars::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
