//! Bringing a directory up to date over one connection.
//!
//! MQTT does not say when the retained messages of a subscription have ended. A directory sends
//! itself a [`marker`] behind each subscription, but only some brokers keep that behind the retained
//! messages. On all others it waits for silence, by the rules in [`pacing`].

mod marker;
mod pacing;
mod wildcard_probe;

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use foldhash::HashSet;
use rumqttc::v5::mqttbytes::has_wildcards;
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::{Instant, timeout_at};

use self::marker::{Marker, MarkerWait, VERSION_TOPIC};
use self::pacing::{Pacing, SETTLE_TIME};
use self::wildcard_probe::{PROBE_DELAY, WildcardProbe};
use super::intake::take_in;
use super::store::{Completeness, Store};
use crate::AgentAddress;
use crate::connection::{Connection, Endpoint, Request};

/// How many cards are asked for by name at once. Far fewer than any broker's queue holds.
const RECHECK_BATCH: usize = 64;

/// How a snapshot ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Complete,
    CutShort,
    NoMarker,
    HiddenFromWildcards,
}

/// When a broker sends the retained messages of a subscription.
#[derive(Clone, Copy, PartialEq, Eq)]
enum RetainedOrder {
    Unknown,
    BeforeMarker,
    AtItsOwnPace,
}

pub(super) struct Session {
    pub connection: Connection,
    endpoint: Arc<Endpoint>,
    store: Arc<Store>,
    marker: Marker,
    order: RetainedOrder,
    pacing: Pacing,
    /// `None` if this session may use no topic but the cards' and its marker's.
    probe: Option<WildcardProbe>,
    /// The known addresses that the snapshot under way has not shown yet.
    unseen: HashSet<String>,
    /// The addresses that have changed during the snapshot under way, if there is one. A retained
    /// message that was read earlier can still arrive for them.
    changed: Option<HashSet<String>>,
}

impl Session {
    pub fn new(
        connection: Connection,
        endpoint: Arc<Endpoint>,
        client: &AgentAddress,
        store: Arc<Store>,
        may_probe: bool,
    ) -> Result<Self, A2AError> {
        connection.require_retain()?;
        let marker = Marker::new(endpoint.topics.marker(client));
        // A refusal shows as markers that never come, and costs only the proof of completeness.
        connection.send([Request::Subscribe(vec![marker.topic.clone()])]);
        Ok(Self {
            connection,
            endpoint,
            store,
            order: if may_probe { RetainedOrder::Unknown } else { RetainedOrder::AtItsOwnPace },
            pacing: Pacing::new(),
            probe: may_probe.then(|| WildcardProbe::under(&marker.topic)),
            marker,
            unseen: HashSet::default(),
            changed: None,
        })
    }

    /// Takes a snapshot of the cards under `filter`, and drops those that have gone.
    pub async fn synchronize(&mut self, filter: &str) -> Result<Ending, A2AError> {
        self.unseen = self.store.addresses();
        self.changed = Some(HashSet::default());
        let mut ending = self.take_snapshot(filter).await?;
        if matches!(ending, Ending::Complete | Ending::HiddenFromWildcards) {
            match self.recheck_missing(filter).await? {
                Ending::Complete => {}
                failed => ending = failed,
            }
        }
        self.changed = None;
        Ok(ending)
    }

    /// Applies changes as they come, until `deadline`, or until a card shows that the last snapshot
    /// had not ended after all, and the rest of that has come.
    pub async fn follow_until(&mut self, deadline: Instant) -> Result<(), A2AError> {
        while let Ok(message) = timeout_at(deadline, self.connection.receive()).await {
            let message = message?;
            let is_late = message.retain && self.pacing.could_be_unfinished();
            if is_late && self.endpoint.topics.address_in(&message.topic).is_some() {
                self.order = RetainedOrder::AtItsOwnPace;
                self.store.set_completeness(Completeness::Checking);
                self.pacing.note_late_card();
                self.apply(&message);
                return self.wait_for_silence(|it| it.pacing.longest_silence(), |_| false).await;
            }
            self.apply(&message);
        }
        Ok(())
    }

    /// The error that says why cards may be missing.
    pub fn explain(&self, ending: Ending) -> Option<A2AError> {
        let lack = |kind, cause: &str| {
            A2AError::new(kind, format!("the broker at {} {cause}", self.endpoint.url))
        };
        Some(match ending {
            Ending::Complete => return None,
            Ending::CutShort => lack(
                ErrorKind::Unavailable,
                "dropped the end of the list of cards: on Mosquitto, raise max_queued_messages",
            ),
            Ending::NoMarker => self.endpoint.prefix_check.advise(lack(
                ErrorKind::PermissionDenied,
                &format!(
                    "does not pass on this client's messages to itself, which confirm the end of \
                     the list of cards: let it publish and subscribe to {}",
                    self.marker.topic
                ),
            )),
            Ending::HiddenFromWildcards => lack(
                ErrorKind::UnsupportedOperation,
                "hides retained messages from wildcard subscriptions, as RabbitMQ and AWS IoT Core \
                 do, so its cards cannot be listed or searched: name each agent by its whole \
                 address, or use another broker",
            ),
        })
    }

    async fn take_snapshot(&mut self, filter: &str) -> Result<Ending, A2AError> {
        self.pacing.begin();
        let asks_version = self.order != RetainedOrder::AtItsOwnPace;
        let version = || Request::Subscribe(vec![VERSION_TOPIC.into()]);
        let cards = Request::Subscribe(vec![filter.to_owned()]);
        let (prompt_marker, mut wait) = self.marker.begin_wait();
        let subscription = if asks_version {
            // The first answer names the broker. The second is a retained message behind the cards.
            let [_, cards, ..] = self.connection.send([version(), cards, version(), prompt_marker]);
            cards
        } else {
            // EMQX ignores a repeated subscription while it has one for that filter under way.
            let again = Request::Unsubscribe(filter.to_owned());
            let [_, cards, _] = self.connection.send([again, cards, prompt_marker]);
            cards
        };
        subscription.accepted().await?;
        let ending = self.wait_for_marker(&mut wait).await?;
        if ending != Ending::Complete {
            return Ok(ending);
        }
        if asks_version && wait.versions > 0 {
            self.order = RetainedOrder::BeforeMarker;
            return Ok(if wait.versions > 1 { Ending::Complete } else { Ending::CutShort });
        }
        self.order = RetainedOrder::AtItsOwnPace;
        self.wait_for_paced_cards(has_wildcards(filter)).await
    }

    async fn wait_for_paced_cards(&mut self, is_wildcard: bool) -> Result<Ending, A2AError> {
        let has_a_card = |it: &Self| it.pacing.cards() > 0;
        if is_wildcard {
            self.wait_for_silence(|_| PROBE_DELAY, has_a_card).await?;
            if !has_a_card(self) && self.wildcards_hide_retained().await? {
                return Ok(Ending::HiddenFromWildcards);
            }
        }
        let has_the_only_card = |it: &Self| !is_wildcard && has_a_card(it);
        self.wait_for_silence(|_| SETTLE_TIME, has_the_only_card).await?;
        if !has_the_only_card(self) && self.pacing.final_silence() > SETTLE_TIME {
            self.store.end_loading();
        }
        self.wait_for_silence(|it| it.pacing.final_silence(), has_the_only_card).await?;
        Ok(Ending::Complete)
    }

    async fn wildcards_hide_retained(&mut self) -> Result<bool, A2AError> {
        let Some(probe) = &mut self.probe else { return Ok(false) };
        if !probe.start(&self.connection).await? {
            return Ok(false);
        }
        let is_disproved = |it: &Self| {
            it.pacing.cards() > 0 || it.probe.as_ref().is_some_and(WildcardProbe::wildcard_works)
        };
        self.wait_for_silence(|_| SETTLE_TIME, is_disproved).await?;
        let hides = self.probe.as_ref().is_some_and(|probe| probe.finish(&self.connection));
        Ok(hides && self.pacing.cards() == 0)
    }

    /// A snapshot can lose cards, so each that seems gone is asked for by its own topic.
    async fn recheck_missing(&mut self, filter: &str) -> Result<Ending, A2AError> {
        let missing: Vec<_> = self.unseen.iter().cloned().collect();
        // Silence takes long to wait for, so all are asked for before it.
        let is_paced = self.order == RetainedOrder::AtItsOwnPace;
        let round_size = if is_paced { usize::MAX } else { RECHECK_BATCH };
        for addresses in missing.chunks(round_size) {
            let topics: Vec<_> = addresses.iter().map(|it| self.endpoint.topics.card(it)).collect();
            if is_paced && topics == [filter] {
                self.connection.send([Request::Unsubscribe(filter.to_owned())]);
            }
            let ending = self.ask_by_name(&topics).await?;
            for batch in topics.chunks(RECHECK_BATCH) {
                for topic in batch.iter().filter(|topic| *topic != filter) {
                    self.connection.send([Request::Unsubscribe(topic.clone())]);
                }
                // The queue of requests is not long enough for them all.
                self.connection.round_trip().await?;
            }
            if ending != Ending::Complete {
                return Ok(ending);
            }
            for gone in addresses.iter().filter(|address| self.unseen.contains(*address)) {
                self.store.set(gone, Ok(None));
            }
        }
        Ok(Ending::Complete)
    }

    async fn ask_by_name(&mut self, topics: &[String]) -> Result<Ending, A2AError> {
        for batch in topics.chunks(RECHECK_BATCH) {
            match self.connection.request(Request::Subscribe(batch.to_vec())).await {
                // Cards that we may no longer read are gone too.
                Err(refusal) if !refusal.kind().is_transient() => {}
                outcome => outcome?,
            }
        }
        self.pacing.restart_silence();
        if self.order == RetainedOrder::AtItsOwnPace {
            self.wait_for_silence(|it| it.pacing.longest_silence(), |it| it.unseen.is_empty())
                .await?;
            return Ok(Ending::Complete);
        }
        let (marker, mut wait) = self.marker.begin_wait();
        self.connection.send([marker]);
        self.wait_for_marker(&mut wait).await
    }

    async fn wait_for_marker(&mut self, wait: &mut MarkerWait) -> Result<Ending, A2AError> {
        loop {
            while let Ok(message) = timeout_at(wait.next_due, self.connection.receive()).await {
                let message = message?;
                if let Some(ending) = self.marker.read(&message, wait) {
                    return Ok(ending);
                }
                self.apply(&message);
            }
            let Some(late_marker) = self.marker.send_again(wait) else {
                self.connection.round_trip().await?;
                return Ok(Ending::NoMarker);
            };
            self.connection.send([late_marker]);
        }
    }

    /// Applies messages until `is_done`, or until no retained one has come for `silence`.
    async fn wait_for_silence(
        &mut self,
        silence: impl Fn(&Self) -> Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<(), A2AError> {
        while !is_done(self) {
            let deadline = self.pacing.silent_since() + silence(self);
            match self.connection.receive_before(deadline).await? {
                Some(message) => self.apply(&message),
                None => break,
            }
        }
        Ok(())
    }

    fn apply(&mut self, message: &Publish) {
        let Some(address) = self.endpoint.topics.address_in(&message.topic) else {
            if self.probe.as_mut().is_some_and(|probe| probe.read(message)) {
                self.pacing.restart_silence();
            }
            return;
        };
        self.unseen.remove(address);
        if message.retain {
            self.pacing.note_card();
        }
        if let Some(changed) = &mut self.changed {
            if !message.retain {
                changed.insert(address.to_owned());
            } else if changed.contains(address) {
                return;
            }
        }
        take_in(&self.store, address, message);
    }
}
