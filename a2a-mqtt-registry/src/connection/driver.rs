//! The task that owns a connection's event loop.
//!
//! rumqttc's `poll` must not be cancelled midway, and a broker drops messages for a reader that
//! stalls. So this task does nothing but poll, and never waits on its own client.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::A2AError;
use parking_lot::Mutex;
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::v5::{Packet, Publish};
use rumqttc::v5::{Event, EventLoop};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::timeout;

use super::endpoint::BrokerUrl;
use super::failure;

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
}

/// What a connection and its driver share.
#[derive(Default)]
pub(super) struct Link {
    /// One waiter for each request that has not gone out yet, in the order of rumqttc's queue.
    pub unsent: VecDeque<Waiter>,
    /// Why the connection ended.
    pub ended: Option<A2AError>,
}

/// A packet id, under the kind of packet that acknowledges it.
#[derive(PartialEq, Eq, Hash)]
enum Expected {
    Nothing,
    Publish(u16),
    Subscribe(u16),
    Unsubscribe(u16),
}

pub(super) struct Driver {
    url: BrokerUrl,
    link: Arc<Mutex<Link>>,
    inbox: mpsc::Sender<Publish>,
    intercept: Intercept,
    in_flight: HashMap<Expected, Waiter>,
}

impl Driver {
    pub fn new(
        url: BrokerUrl,
        link: Arc<Mutex<Link>>,
        inbox: mpsc::Sender<Publish>,
        intercept: Intercept,
    ) -> Self {
        Self { url, link, inbox, intercept, in_flight: HashMap::new() }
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
        for waiter in link.unsent.drain(..).chain(self.in_flight.into_values()) {
            let _ = waiter.tell.send(Err(error.clone()));
        }
        link.ended = Some(error);
    }

    async fn handle(&mut self, event: Event) {
        match event {
            Event::Incoming(Packet::Publish(message)) => {
                if let Some(message) = (self.intercept)(message) {
                    // The inbox closes when the connection is being closed.
                    drop(self.inbox.send(message).await);
                }
            }
            Event::Incoming(Packet::PubAck(ack)) => {
                let expected = Expected::Publish(ack.pkid);
                let is_call =
                    self.in_flight.get(&expected).is_some_and(|waiter| waiter.call.is_some());
                self.settle(expected, failure::check_puback(&self.url, ack, is_call));
            }
            Event::Incoming(Packet::SubAck(ack)) => {
                self.settle(Expected::Subscribe(ack.pkid), failure::check_suback(&self.url, ack));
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
        self.in_flight.extend(self.link.lock().unsent.pop_front().map(|waiter| (ack, waiter)));
    }

    fn settle(&mut self, ack: Expected, outcome: Result<(), A2AError>) {
        if let Some(waiter) = self.in_flight.remove(&ack) {
            // Not every sender waits for the outcome.
            let _ = waiter.tell.send(outcome);
        }
    }
}
