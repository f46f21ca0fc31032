//! The message that a directory sends to itself behind a subscription.
//!
//! A broker that drops cards for a slow reader drops that marker too, which a later one then reveals.

use std::time::Duration;

use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::Instant;

use super::Ending;
use crate::connection::Request;

/// A retained message in which some brokers name themselves.
pub(super) const VERSION_TOPIC: &str = "$SYS/broker/version";
/// The brokers that queue all retained messages before they read the client's next packet.
const ORDERED_BROKERS: [&[u8]; 2] = [b"a2akit version ", b"mosquitto version "];

const LATE_MARKER_INTERVAL: Duration = Duration::from_millis(250);
/// After this long with no card and no marker, the broker is taken not to pass markers on.
const MARKER_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Marker {
    pub topic: String,
    /// Begins each payload, since an agent that this client has called can guess the topic.
    secret: String,
    last_number: u64,
}

/// The wait for one marker.
pub(super) struct MarkerWait {
    number: u64,
    last_retained: Instant,
    /// When to [send again](Marker::send_again).
    pub next_due: Instant,
    /// How often an ordered broker has named itself ahead of the marker.
    pub versions: usize,
}

impl Marker {
    pub fn new(topic: String) -> Self {
        Self { topic, secret: format!("{} ", uuid::Uuid::new_v4().simple()), last_number: 0 }
    }

    pub fn begin_wait(&mut self) -> (Request, MarkerWait) {
        let (request, now) = (self.next(), Instant::now());
        let next_due = now + LATE_MARKER_INTERVAL;
        (
            request,
            MarkerWait { number: self.last_number, last_retained: now, next_due, versions: 0 },
        )
    }

    /// A later marker, or `None` once it is time to give up.
    pub fn send_again(&mut self, wait: &mut MarkerWait) -> Option<Request> {
        wait.next_due = Instant::now() + LATE_MARKER_INTERVAL;
        (wait.last_retained.elapsed() < MARKER_TIMEOUT).then(|| self.next())
    }

    /// The ending, if this message is the awaited marker or a later one.
    pub fn read(&self, message: &Publish, wait: &mut MarkerWait) -> Option<Ending> {
        if message.retain {
            wait.last_retained = Instant::now();
            let is_ordered = |name: &&[u8]| message.payload.starts_with(name);
            if message.topic == VERSION_TOPIC && ORDERED_BROKERS.iter().any(is_ordered) {
                wait.versions += 1;
            }
        }
        if message.topic != self.topic {
            return None;
        }
        let number = str::from_utf8(&message.payload).ok()?.strip_prefix(&self.secret)?;
        match number.parse::<u64>().ok()?.checked_sub(wait.number)? {
            0 => Some(Ending::Complete),
            _ => Some(Ending::CutShort),
        }
    }

    fn next(&mut self) -> Request {
        self.last_number += 1;
        let payload = format!("{}{}", self.secret, self.last_number);
        Request::Publish(Publish::new(&self.topic, QoS::AtMostOnce, payload, None))
    }
}
