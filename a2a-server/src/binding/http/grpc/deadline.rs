//! The time that a gRPC caller gives its call. When it has passed, the call ends and its task goes on.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use http::{HeaderMap, HeaderName};
use tokio::time::{Sleep, sleep};

static TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

pub(super) struct Deadline(Option<Pin<Box<Sleep>>>);

impl Deadline {
    /// A header that cannot be read sets none, as in tonic.
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let allowed = headers.get(&TIMEOUT).and_then(|value| duration(value.to_str().ok()?));
        Self(allowed.map(|allowed| Box::pin(sleep(allowed))))
    }

    /// An error if it has passed. Otherwise the task is woken when it does.
    pub(super) fn check(&mut self, context: &mut Context<'_>) -> Result<(), A2AError> {
        if self.0.as_mut().is_some_and(|timer| timer.as_mut().poll(context).is_ready()) {
            let problem =
                "the call's deadline has passed (grpc-timeout); its task, if any, goes on";
            return Err(A2AError::new(ErrorKind::Timeout, problem));
        }
        Ok(())
    }
}

/// Up to eight digits, and a letter for their unit.
fn duration(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok().filter(|_| digits.len() <= 8)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_up_to_eight_digits_and_a_unit() {
        for text in ["60000000u", "60000m", "60S", "1M"] {
            assert_eq!(duration(text), Some(Duration::from_secs(60)), "{text}");
        }
        assert_eq!(duration("7n"), Some(Duration::from_nanos(7)));
        assert_eq!(duration("99999999H"), Some(Duration::from_secs(99_999_999 * 3600)));
        assert_eq!(["", "S", "1", "1s", "-1S", "100000000n"].map(duration), [None; 6]);
    }
}
