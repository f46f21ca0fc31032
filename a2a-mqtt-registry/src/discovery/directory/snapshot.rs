//! Bringing a directory up to date over one connection.
//!
//! MQTT does not say when the retained messages of a subscription have ended. So a marker to
//! ourselves follows each subscription at once, and arrives behind them. A broker that drops
//! cards for a slow reader drops that marker too, which a later marker then reveals.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::A2AError;
use foldhash::HashSet;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::{Instant, timeout_at};

use super::intake::take_in;
use super::store::Store;
use crate::AgentAddress;
use crate::calls::Requester;
use crate::connection::{Connection, Endpoint, Request};

const LATE_MARKER_INTERVAL: Duration = Duration::from_millis(250);
/// After this long with no card and no marker, the broker is taken not to pass markers on.
const MARKER_TIMEOUT: Duration = Duration::from_secs(5);
/// How many cards are asked for by name at once. Far fewer than any broker's queue holds.
const RECHECK_BATCH: usize = 64;

/// How a snapshot ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Complete,
    CutShort,
    NoMarker,
}

pub(super) struct Session {
    pub connection: Connection,
    endpoint: Arc<Endpoint>,
    store: Arc<Store>,
    marker_topic: String,
    last_marker: u64,
    /// The known addresses that the snapshot under way has not shown yet.
    unseen: HashSet<String>,
}

impl Session {
    pub async fn open(
        endpoint: Arc<Endpoint>,
        client: &AgentAddress,
        store: Arc<Store>,
        requester: &Requester,
    ) -> Result<Self, A2AError> {
        let connection = requester.connect(client).await?;
        connection.require_retain()?;
        let marker_topic = endpoint.topics.marker(client);
        // A refusal shows as markers that never come, and costs only the proof of completeness.
        connection.send([Request::Subscribe(vec![marker_topic.clone()])]);
        Ok(Self {
            connection,
            endpoint,
            store,
            marker_topic,
            last_marker: 0,
            unseen: <_>::default(),
        })
    }

    /// Takes a snapshot of the cards under `filter`, and drops those that have gone.
    pub async fn synchronize(&mut self, filter: &str) -> Result<Ending, A2AError> {
        self.unseen = self.store.addresses();
        let ending = self.fetch(vec![filter.to_owned()]).await?;
        let missing: Vec<_> = self.unseen.iter().cloned().collect();
        for batch in missing.chunks(RECHECK_BATCH) {
            let recheck = self.recheck(batch, filter).await?;
            if recheck != Ending::Complete {
                return Ok(recheck);
            }
        }
        Ok(ending)
    }

    /// Applies changes as they come, until `deadline`.
    pub async fn follow_until(&mut self, deadline: Instant) -> Result<(), A2AError> {
        while let Ok(message) = timeout_at(deadline, self.connection.receive()).await {
            self.apply(&message?);
        }
        Ok(())
    }

    /// A large snapshot can lose cards, so each that seems gone is asked for by its own topic.
    async fn recheck(&mut self, addresses: &[String], filter: &str) -> Result<Ending, A2AError> {
        let topics: Vec<_> = addresses.iter().map(|it| self.endpoint.topics.card(it)).collect();
        let ending = match self.fetch(topics.clone()).await {
            // Cards that we may no longer read are gone too.
            Err(refusal) if !refusal.kind().is_transient() => Ending::Complete,
            other => other?,
        };
        for topic in topics.into_iter().filter(|topic| topic != filter) {
            self.connection.send([Request::Unsubscribe(topic)]);
        }
        if ending == Ending::Complete {
            for gone in addresses.iter().filter(|address| self.unseen.contains(*address)) {
                self.store.set(gone, Ok(None));
            }
        }
        Ok(ending)
    }

    /// Subscribes, and applies messages until the retained ones have ended.
    async fn fetch(&mut self, filters: Vec<String>) -> Result<Ending, A2AError> {
        let marker = self.next_marker();
        let prompt_marker = self.last_marker;
        let [subscription, _] = self.connection.send([Request::Subscribe(filters), marker]);
        subscription.accepted().await?;
        let mut last_card = Instant::now();
        while last_card.elapsed() < MARKER_TIMEOUT {
            let late_marker_due = Instant::now() + LATE_MARKER_INTERVAL;
            while let Ok(message) = timeout_at(late_marker_due, self.connection.receive()).await {
                let message = message?;
                match self.marker_in(&message) {
                    Some(marker) if marker == prompt_marker => return Ok(Ending::Complete),
                    Some(marker) if marker > prompt_marker => return Ok(Ending::CutShort),
                    _ => self.apply(&message),
                }
                if message.retain {
                    last_card = Instant::now();
                }
            }
            let late_marker = self.next_marker();
            self.connection.send([late_marker]);
        }
        self.connection.round_trip().await?;
        Ok(Ending::NoMarker)
    }

    fn apply(&mut self, message: &Publish) {
        if let Some(address) = self.endpoint.topics.address_in(&message.topic) {
            self.unseen.remove(address);
            take_in(&self.store, address, message);
        }
    }

    fn next_marker(&mut self) -> Request {
        self.last_marker += 1;
        let number = self.last_marker.to_string();
        Request::Publish(Publish::new(&self.marker_topic, QoS::AtMostOnce, number, None))
    }

    fn marker_in(&self, message: &Publish) -> Option<u64> {
        let number = (message.topic == self.marker_topic).then_some(&message.payload)?;
        str::from_utf8(number).ok()?.parse().ok()
    }
}
