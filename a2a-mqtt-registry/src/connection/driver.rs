//! The task that owns a connection's event loop.
//!
//! rumqttc's `poll` must not be cancelled midway, and a broker drops messages for a reader that
//! stalls. So this task does nothing but poll, and never waits on its own client.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use parking_lot::Mutex;
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::v5::{Packet, Publish};
use rumqttc::v5::{Event, EventLoop};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::timeout;

use super::dotted_topics::DottedTopics;
use super::endpoint::BrokerUrl;
use super::prefix_check::PrefixCheck;
use super::{Endpoint, failure};

/// How long past its next ping the event loop may be silent. rumqttc sends no ping while it waits to
/// write, so it would never notice a broker that has stopped reading.
const STALL_TIMEOUT: Duration = Duration::from_secs(45);

/// Sees each message on the driver's task, and gives back those that are for the connection's
/// owner. It is dropped when the connection ends.
pub(crate) type Intercept = Box<dyn FnMut(Publish) -> Option<Publish> + Send>;

pub(super) struct Waiter {
    pub tell: oneshot::Sender<Result<(), A2AError>>,
    /// For a message of a call, its place in the window.
    pub call: Option<OwnedSemaphorePermit>,
    /// Whether the request publishes a retained message, such as a card.
    pub is_retained: bool,
}

/// What a connection and its driver share.
#[derive(Default)]
pub(super) struct Link {
    /// One waiter for each request that has not gone out yet, in the order of rumqttc's queue.
    pub unsent: VecDeque<Waiter>,
    /// Why the connection ended.
    pub ended: Option<A2AError>,
    pub has_published: bool,
    pub dotted_topics: DottedTopics,
}

/// A packet id, under the kind of packet that acknowledges it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Expected {
    Nothing,
    Publish(u16),
    Subscribe(u16),
    Unsubscribe(u16),
}

pub(super) struct Driver {
    url: BrokerUrl,
    prefix_check: Arc<PrefixCheck>,
    link: Arc<Mutex<Link>>,
    inbox: mpsc::Sender<Publish>,
    intercept: Intercept,
    in_flight: HashMap<Expected, Waiter>,
    /// rumqttc has only as many packet ids as the broker's Receive Maximum, and gives a subscription
    /// one that is still in use. Such requests wait here for their turn in `in_flight`.
    same_id: Vec<(Expected, Waiter)>,
}

impl Driver {
    pub fn new(
        endpoint: &Endpoint,
        link: Arc<Mutex<Link>>,
        inbox: mpsc::Sender<Publish>,
        intercept: Intercept,
    ) -> Self {
        Self {
            url: endpoint.url.clone(),
            prefix_check: endpoint.prefix_check.clone(),
            link,
            inbox,
            intercept,
            in_flight: HashMap::new(),
            same_id: Vec::new(),
        }
    }

    /// Polls until the first error. Polling again would reconnect, with no back-off.
    pub async fn run(mut self, mut events: EventLoop) {
        let patience = events.options.keep_alive() + STALL_TIMEOUT;
        let error = loop {
            match timeout(patience, events.poll()).await {
                Ok(Ok(event)) => self.handle(event).await,
                Ok(Err(error)) => break failure::while_connected(&self.url, &error),
                Err(_) => break failure::lost(&self.url, &"it has stopped reading"),
            }
        };
        // Packets that were read together with the hang-up. A write that failed has an event too.
        while let Some(event) = events.state.events.pop_front() {
            if matches!(event, Event::Incoming(_)) {
                self.handle(event).await;
            }
        }
        let mut link = self.link.lock();
        let error = if link.has_published { self.prefix_check.note_failure(error) } else { error };
        let same_id = self.same_id.into_iter().map(|(_, waiter)| waiter);
        for waiter in link.unsent.drain(..).chain(self.in_flight.into_values()).chain(same_id) {
            let _ = waiter.tell.send(Err(error.clone()));
        }
        link.ended = Some(error);
    }

    async fn handle(&mut self, event: Event) {
        match event {
            Event::Incoming(Packet::Publish(mut message)) => {
                if !message.retain {
                    self.prefix_check.note_success();
                }
                self.link.lock().dotted_topics.restore(&mut message.topic);
                if let Some(message) = (self.intercept)(message) {
                    // The inbox closes when the connection is being closed.
                    drop(self.inbox.send(message).await);
                }
            }
            Event::Incoming(Packet::PubAck(ack)) => {
                let expected = Expected::Publish(ack.pkid);
                let waiter = self.in_flight.get(&expected);
                let is_call = waiter.is_some_and(|waiter| waiter.call.is_some());
                let is_retained = waiter.is_some_and(|waiter| waiter.is_retained);
                let outcome = match failure::check_puback(&self.url, ack, is_call, is_retained) {
                    Err(error) if error.kind() == ErrorKind::InvalidConfig => {
                        Err(self.prefix_check.note_failure(error))
                    }
                    outcome => {
                        self.prefix_check.note_success();
                        outcome
                    }
                };
                self.settle(expected, outcome);
            }
            Event::Incoming(Packet::SubAck(ack)) => {
                let expected = Expected::Subscribe(ack.pkid);
                let outcome = match failure::check_suback(&self.url, ack) {
                    Err(error) if error.kind() == ErrorKind::InvalidConfig => {
                        Err(self.prefix_check.advise(error))
                    }
                    outcome => outcome,
                };
                self.settle(expected, outcome);
            }
            Event::Incoming(Packet::UnsubAck(ack)) => {
                self.settle(Expected::Unsubscribe(ack.pkid), Ok(()));
            }
            // Packet id 0 means QoS 0.
            Event::Outgoing(Outgoing::Publish(0) | Outgoing::Disconnect) => {
                self.sent(Expected::Nothing);
                self.settle(Expected::Nothing, Ok(()));
            }
            Event::Outgoing(Outgoing::Publish(id)) => self.sent(Expected::Publish(id)),
            Event::Outgoing(Outgoing::Subscribe(id)) => self.sent(Expected::Subscribe(id)),
            Event::Outgoing(Outgoing::Unsubscribe(id)) => self.sent(Expected::Unsubscribe(id)),
            _ => {}
        }
    }

    fn sent(&mut self, ack: Expected) {
        let Some(waiter) = self.link.lock().unsent.pop_front() else { return };
        match self.in_flight.entry(ack) {
            Entry::Vacant(free) => drop(free.insert(waiter)),
            Entry::Occupied(_) => self.same_id.push((ack, waiter)),
        }
    }

    fn settle(&mut self, ack: Expected, outcome: Result<(), A2AError>) {
        if let Some(waiter) = self.in_flight.remove(&ack) {
            // Not every sender waits for the outcome.
            let _ = waiter.tell.send(outcome);
        }
        if let Some(next) = self.same_id.iter().position(|(expected, _)| *expected == ack) {
            self.in_flight.insert(ack, self.same_id.remove(next).1);
        }
    }
}
