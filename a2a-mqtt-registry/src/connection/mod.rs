//! Connecting to a broker: its options, its topics, and one network connection at a time.
//!
//! This is the lowest layer of the crate. It knows nothing of cards or calls.

mod capabilities;
mod dotted_topics;
mod driver;
mod endpoint;
mod failure;
mod options;
mod prefix_check;
mod route;
mod sender;
mod session;
mod subscription;
mod tls;
mod topics;

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::Instant;

pub(crate) use driver::Intercept;
pub(crate) use endpoint::Endpoint;
pub use options::BrokerOptions;
pub(crate) use route::Route;
pub(crate) use sender::{Receipt, Request, Sender};
pub(crate) use session::Connection;
pub use subscription::{Subscription, TopicMessage};
pub(crate) use topics::Topics;

/// The first user property of this name. EMQX may repeat one, and puts its own first.
pub(crate) fn user_property<'a>(message: &'a Publish, name: &str) -> Option<&'a str> {
    let properties = &message.properties.as_ref()?.user_properties;
    properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
}

/// The pauses between attempts: from 0.1 s to 5 s, each stretched at random up to twofold.
pub(crate) struct Backoff {
    pauses: ExponentialBackoff,
    attempt_began: Instant,
}

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(5);
    /// An attempt that lasts this long has worked, so the pauses start afresh.
    const STABLE: Duration = Duration::from_secs(20);

    pub fn new() -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(100))
            .with_max_delay(Self::LONGEST)
            .with_jitter()
            .without_max_times();
        Self { pauses: pauses.build(), attempt_began: Instant::now() }
    }

    pub fn next_pause(&mut self) -> Duration {
        if self.attempt_began.elapsed() > Self::STABLE {
            *self = Self::new();
        }
        let pause = self.pauses.next().unwrap_or(Self::LONGEST);
        self.attempt_began = Instant::now() + pause;
        pause
    }
}
