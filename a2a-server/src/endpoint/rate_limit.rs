//! The layer that limits how often each caller may send.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use a2akit_core::{A2AError, ErrorKind, Request};
use async_trait::async_trait;
use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::keyed::HashMapStateStore;
use governor::{Quota, RateLimiter};

use super::caller_key::CallerKey;
use crate::handler::{CallInfo, Layer, Next, Reply};

/// The fewest sends between two searches for callers that can be forgotten.
const SENDS_BETWEEN_CLEANUPS: usize = 4096;

/// How often something may happen.
///
/// The whole count may be used at once. After that it comes back evenly, so 60 a minute then allows
/// one each second.
///
/// ```
/// use a2akit_server::Rate;
///
/// assert_eq!("60/min".parse::<Rate>()?, Rate::per_minute(60));
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: NonZeroU32,
    period: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Period {
    Second,
    Minute,
    Hour,
}

impl Rate {
    /// `count` times a second. It panics if `count` is 0.
    #[track_caller]
    pub fn per_second(count: u32) -> Self {
        Self::new(count, Period::Second)
    }

    /// `count` times a minute. It panics if `count` is 0.
    #[track_caller]
    pub fn per_minute(count: u32) -> Self {
        Self::new(count, Period::Minute)
    }

    /// `count` times an hour. It panics if `count` is 0.
    #[track_caller]
    pub fn per_hour(count: u32) -> Self {
        Self::new(count, Period::Hour)
    }

    #[track_caller]
    fn new(count: u32, period: Period) -> Self {
        Self { count: NonZeroU32::new(count).expect("a rate must be at least 1"), period }
    }

    pub(crate) fn quota(self) -> Quota {
        match self.period {
            Period::Second => Quota::per_second(self.count),
            Period::Minute => Quota::per_minute(self.count),
            Period::Hour => Quota::per_hour(self.count),
        }
    }
}

/// Reads a rate such as `10/s`, `60/min` or `1000/h`.
impl FromStr for Rate {
    type Err = A2AError;

    fn from_str(text: &str) -> Result<Self, A2AError> {
        let wrong = || A2AError::invalid_config("a rate must be like 10/s, 60/min or 1000/h");
        let (count, unit) = text.split_once('/').ok_or_else(wrong)?;
        let period = match &*unit.trim().to_ascii_lowercase() {
            "s" | "sec" | "second" => Period::Second,
            "m" | "min" | "minute" => Period::Minute,
            "h" | "hr" | "hour" => Period::Hour,
            _ => return Err(wrong()),
        };
        Ok(Self { count: count.trim().parse().map_err(|_| wrong())?, period })
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.period {
            Period::Second => "s",
            Period::Minute => "min",
            Period::Hour => "h",
        };
        write!(formatter, "{}/{unit}", self.count)
    }
}

/// tokio's clock, which tests can pause.
#[derive(Clone)]
struct TokioClock;

impl Clock for TokioClock {
    type Instant = Instant;

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }
}

/// Attached to a send that a binding repeats by itself, which its caller has made only once.
#[derive(Clone)]
#[cfg_attr(not(feature = "mqtt"), expect(dead_code))]
pub(crate) struct Repeated;

pub(crate) struct RateLimit {
    rate: Rate,
    limiter:
        RateLimiter<CallerKey, HashMapStateStore<CallerKey>, TokioClock, NoOpMiddleware<Instant>>,
    sends_until_cleanup: AtomicUsize,
}

impl RateLimit {
    pub(crate) fn new(rate: Rate) -> Self {
        Self {
            rate,
            limiter: RateLimiter::hashmap_with_clock(rate.quota(), TokioClock),
            sends_until_cleanup: SENDS_BETWEEN_CLEANUPS.into(),
        }
    }

    /// Counts a send, or gives the time until the caller may make it.
    fn count(&self, caller: &CallerKey) -> Result<(), Duration> {
        if self.sends_until_cleanup.fetch_sub(1, Relaxed) == 1 {
            self.limiter.retain_recent();
            self.limiter.shrink_to_fit();
            self.sends_until_cleanup.store(self.limiter.len().max(SENDS_BETWEEN_CLEANUPS), Relaxed);
        }
        self.limiter.check_key(caller).map_err(|refusal| refusal.wait_time_from(TokioClock.now()))
    }
}

#[async_trait]
impl Layer for RateLimit {
    async fn call(
        &self,
        call: CallInfo,
        request: Request,
        next: Next<'_>,
    ) -> Result<Reply, A2AError> {
        if request.as_send().is_some()
            && call.attached::<Repeated>().is_none()
            && let Err(wait) = self.count(&CallerKey::new(&call.caller, call.peer_address))
        {
            let problem = format!("the caller has sent more than {} (rate_limit)", self.rate);
            return Err(A2AError::new(ErrorKind::RateLimited, problem).with_retry_after(Some(wait)));
        }
        next.run(call, request).await
    }
}
