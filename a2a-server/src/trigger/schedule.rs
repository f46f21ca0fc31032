//! Tasks that start at set times.

use std::time::Duration;

use a2akit_core::{A2AError, Message, Timestamp};
use croner::Cron;
use jiff::tz::TimeZone;
use tokio_util::sync::CancellationToken;

use super::TaskStarter;
use crate::workflow::Keys;

/// The clock is read again this often, in case it has been set or the machine has slept.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// The key in a message's metadata that holds the time for which it was scheduled.
const SCHEDULED_KEY: &str = "a2akit.scheduledAt";

/// The times at which a trigger starts a task.
///
/// ```
/// use std::time::Duration;
/// use a2akit_server::Schedule;
///
/// let hourly = Schedule::every(Duration::from_secs(3600));
/// let mornings = Schedule::cron("0 9 * * MON-FRI").time_zone("Asia/Tokyo");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Schedule {
    rule: Rule<String>,
    time_zone: Option<String>,
}

#[derive(Clone, Debug)]
enum Rule<Pattern> {
    Every(Duration),
    Cron(Pattern),
}

impl Schedule {
    /// At each multiple of this period since 1970, so that all replicas agree. It is at least a second.
    pub fn every(period: Duration) -> Self {
        Self { rule: Rule::Every(period), time_zone: None }
    }

    /// At the times of a cron pattern, such as `30 6 * * *`. They are in UTC by default.
    pub fn cron(pattern: impl Into<String>) -> Self {
        Self { rule: Rule::Cron(pattern.into()), time_zone: None }
    }

    /// Reads the cron pattern in a time zone of the system's, such as `Europe/Berlin`.
    pub fn time_zone(mut self, name: impl Into<String>) -> Self {
        self.time_zone = Some(name.into());
        self
    }

    fn check(&self) -> Result<Times, A2AError> {
        let invalid = A2AError::invalid_config;
        let zone = match &self.time_zone {
            Some(name) => TimeZone::get(name)
                .map_err(|cause| invalid(format!("{name:?} is not a known time zone: {cause}")))?,
            None => TimeZone::UTC,
        };
        let rule = match &self.rule {
            Rule::Every(period) if *period < Duration::from_secs(1) => {
                return Err(invalid("a schedule's period must be at least a second".into()));
            }
            Rule::Every(period) => Rule::Every(*period),
            Rule::Cron(pattern) => Rule::Cron(Box::new(pattern.parse().map_err(|cause| {
                invalid(format!("{pattern:?} is not a cron pattern: {cause}"))
            })?)),
        };
        let times = Times { rule, zone };
        match times.next_after(Timestamp::now()) {
            Some(_) => Ok(times),
            None => Err(invalid(format!("the schedule {:?} has no time to come", self.rule))),
        }
    }
}

struct Times {
    rule: Rule<Box<Cron>>,
    zone: TimeZone,
}

impl Times {
    fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let millis = match &self.rule {
            Rule::Every(period) => {
                let period = i64::try_from(period.as_millis()).ok()?;
                (time.unix_millis().div_euclid(period) + 1).checked_mul(period)?
            }
            Rule::Cron(cron) => {
                let second =
                    jiff::Timestamp::from_second(time.unix_millis().div_euclid(1000)).ok()?;
                let next =
                    cron.find_next_occurrence(&second.to_zoned_datetime(self.zone.clone()), false);
                next.ok()?.timestamp().as_millisecond()
            }
        };
        Timestamp::from_unix_millis(millis)
    }
}

/// A schedule with the message that it sends.
pub(crate) struct ScheduleTrigger {
    pub(crate) schedule: Schedule,
    pub(crate) caller: String,
    pub(crate) message: Message,
}

impl ScheduleTrigger {
    /// Checks the schedule, and gives the future that keeps to it.
    ///
    /// Every replica sends each message, under one idempotency key. A time that is less than
    /// `catch_up` ago is made up for, so the store must remember its keys for longer than that.
    pub(super) fn start(
        self,
        starter: TaskStarter,
        catch_up: Duration,
        stop: CancellationToken,
    ) -> Result<impl Future<Output = ()> + Send + 'static, A2AError> {
        let times = self.schedule.check()?;
        let content = serde_json::json!([self.message.parts, self.message.metadata]);
        let keys = Keys::new(format!("{} {content}", self.caller).into());
        let earliest = Timestamp::now().unix_millis() - catch_up.as_millis() as i64;
        let mut last = Timestamp::from_unix_millis(earliest).unwrap_or_else(Timestamp::now);
        Ok(async move {
            while let Some(due) = times.next_after(last) {
                let left = due.unix_millis() - Timestamp::now().unix_millis();
                if left > 0 {
                    let pause = Duration::from_millis(left as u64).min(LONGEST_SLEEP);
                    if stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
                        return;
                    }
                    continue;
                }
                last = due;
                // Of several times that have passed, only the latest starts a task.
                if times.next_after(due).is_some_and(|next| next <= Timestamp::now()) {
                    continue;
                }
                let mut message = self.message.clone().metadata(SCHEDULED_KEY, due.to_string());
                message.message_id = keys.derive(&[&due.to_string()]);
                starter.start_task(message).await;
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(schedule: Schedule, after: &str) -> String {
        schedule.check().unwrap().next_after(after.parse().unwrap()).unwrap().to_string()
    }

    #[test]
    fn times_follow_the_period_or_the_pattern() {
        let hourly = Schedule::every(Duration::from_secs(3600));
        assert_eq!(next(hourly.clone(), "2027-01-01T09:00:00Z"), "2027-01-01T10:00:00.000Z");
        assert_eq!(next(hourly, "2027-01-01T08:59:59.999Z"), "2027-01-01T09:00:00.000Z");
        // 1 January 2027 is a Friday.
        let weekdays = Schedule::cron("0 9 * * MON-FRI");
        assert_eq!(next(weekdays.clone(), "2027-01-01T09:00:00.5Z"), "2027-01-04T09:00:00.000Z");
        assert_eq!(next(weekdays, "2027-01-01T08:59:59.5Z"), "2027-01-01T09:00:00.000Z");
    }

    #[test]
    fn a_wrong_schedule_is_named() {
        for (schedule, problem) in [
            (Schedule::every(Duration::ZERO), "at least a second"),
            (Schedule::cron("every day"), "not a cron pattern"),
            (Schedule::cron("0 0 31 2 *"), "no time to come"),
            (Schedule::cron("0 9 * * *").time_zone("Mars/Olympus"), "not a known time zone"),
        ] {
            let error = schedule.check().err().unwrap();
            assert!(error.message().contains(problem), "{error}");
        }
    }
}
