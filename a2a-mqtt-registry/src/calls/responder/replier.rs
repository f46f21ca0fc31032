//! Sending the replies to one request.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use a2akit_core::{A2AError, ErrorKind};
use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::AgentAddress;
use crate::calls::BATCH_SEPARATOR;
use crate::calls::property::{self, flag};
use crate::connection::{Receipt, Sender};

/// How long a reply waits for the broker to come back. By then its requester has asked anew.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A stream of this many messages may have filled its reader's queue on the broker.
const LONG_STREAM: u64 = 64;
const REPEAT_DELAY: Duration = Duration::from_millis(500);
/// Larger batches save nothing more.
const MAX_BATCH_BYTES: usize = 64 << 10;
/// More than a reply's topic and properties take.
const HEADER_BYTES: usize = 4096;

/// Where the replies to a request go, which also identifies the request.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ReturnAddress {
    pub topic: Bytes,
    pub correlation: Option<Bytes>,
}

impl ReturnAddress {
    pub fn message(&self, payload: Bytes, user_properties: Vec<(String, String)>) -> Publish {
        let properties = PublishProperties {
            correlation_data: self.correlation.clone(),
            user_properties,
            ..Default::default()
        };
        Publish {
            qos: QoS::AtLeastOnce,
            topic: self.topic.clone(),
            payload,
            properties: Some(properties),
            ..Default::default()
        }
    }
}

/// One MQTT message, with one reply or a batch of them.
#[derive(Clone)]
struct Numbered {
    number: u64,
    payload: Bytes,
    is_last: bool,
}

/// Numbers and sends the replies to one request.
///
/// If the connection is lost, what the broker has not acknowledged goes out again on the next one.
/// A reply that is too large for the broker is a `LimitExceeded` error, after which others can still
/// be sent. After any other error, nobody is reading.
pub struct Replier {
    sender: watch::Receiver<Option<Arc<Sender>>>,
    caller: ReturnAddress,
    /// Set for a request that came through a pool.
    member: Option<AgentAddress>,
    accepts_batches: bool,
    batch: Vec<u8>,
    next_number: u64,
    /// The messages that the broker has not acknowledged, oldest first.
    unconfirmed: VecDeque<Numbered>,
    /// The receipts of as many of those as have been sent on the current connection.
    receipts: VecDeque<Receipt>,
    /// Whether the oldest of them has already been lost with a connection.
    is_resending: bool,
    /// Whether the broker has refused a message because the requester's queue was full.
    has_overflowed: bool,
}

impl Replier {
    pub(super) fn new(
        sender: watch::Receiver<Option<Arc<Sender>>>,
        caller: ReturnAddress,
        member: Option<AgentAddress>,
        accepts_batches: bool,
    ) -> Self {
        Self {
            sender,
            caller,
            member,
            accepts_batches,
            batch: Vec::new(),
            next_number: 0,
            unconfirmed: VecDeque::new(),
            receipts: VecDeque::new(),
            is_resending: false,
            has_overflowed: false,
        }
    }

    /// Sends replies that are ready together, and that more will follow. `write` appends one as JSON.
    ///
    /// They share messages if the requester accepts that. None is held back for a later call.
    pub async fn send_all<T>(
        &mut self,
        replies: impl IntoIterator<Item = T>,
        mut write: impl FnMut(T, &mut Vec<u8>),
    ) -> Result<(), A2AError> {
        let limit = self.batch_limit();
        for reply in replies {
            let earlier_bytes = self.batch.len();
            if earlier_bytes > 0 {
                self.batch.push(BATCH_SEPARATOR);
            }
            write(reply, &mut self.batch);
            if earlier_bytes > 0 && self.batch.len() > limit {
                let overflow = self.batch.split_off(earlier_bytes + 1);
                self.batch.truncate(earlier_bytes);
                self.send_batch().await?;
                self.batch = overflow;
            }
            if self.batch.len() >= limit {
                self.send_batch().await?;
            }
        }
        self.send_batch().await
    }

    /// Sends the last reply, and sees that the broker gets it. No later number would show its loss.
    pub async fn finish(&mut self, payload: Bytes) -> Result<(), A2AError> {
        let last = Numbered { number: self.next_number, payload, is_last: true };
        self.send(last.clone()).await?;
        self.wait_until_confirmed().await?;
        if last.number >= LONG_STREAM || self.has_overflowed {
            // If a full queue dropped the end, this spares the reader its idle time-out.
            sleep(REPEAT_DELAY).await;
            self.send(last).await?;
        }
        Ok(())
    }

    /// How many bytes of replies may share a message.
    fn batch_limit(&self) -> usize {
        match &*self.sender.borrow() {
            Some(sender) if self.accepts_batches => {
                sender.max_packet_bytes.saturating_sub(HEADER_BYTES).min(MAX_BATCH_BYTES)
            }
            _ => 0,
        }
    }

    async fn send_batch(&mut self) -> Result<(), A2AError> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let payload = mem::take(&mut self.batch).into();
        self.send(Numbered { number: self.next_number, payload, is_last: false }).await
    }

    async fn send(&mut self, message: Numbered) -> Result<(), A2AError> {
        while let Some(answer) = self.receipts.front_mut().and_then(Receipt::answer) {
            self.receipts.pop_front();
            self.note_answer(answer)?;
        }
        self.next_number = message.number + 1;
        self.unconfirmed.push_back(message);
        self.transmit().await
    }

    async fn wait_until_confirmed(&mut self) -> Result<(), A2AError> {
        while let Some(receipt) = self.receipts.pop_front() {
            self.note_answer(receipt.accepted().await)?;
            self.transmit().await?;
        }
        Ok(())
    }

    /// Takes in the broker's answer to the oldest unconfirmed message.
    fn note_answer(&mut self, answer: Result<(), A2AError>) -> Result<(), A2AError> {
        match answer {
            Err(error) if is_outage(&error) => return self.prepare_to_resend(error),
            // The requester sees the gap, and asks again.
            Err(error) if error.kind() == ErrorKind::Unavailable => self.has_overflowed = true,
            Err(refusal) => {
                self.unconfirmed.pop_front();
                return Err(refusal);
            }
            Ok(()) => {}
        }
        self.unconfirmed.pop_front();
        self.is_resending = false;
        Ok(())
    }

    /// Gives up at the second loss, since a message may be what makes the broker hang up.
    /// Mosquitto's `message_size_limit` is not announced, and its refusal ends the connection.
    fn prepare_to_resend(&mut self, outage: A2AError) -> Result<(), A2AError> {
        self.receipts.clear();
        if !mem::replace(&mut self.is_resending, true) {
            return Ok(());
        }
        let bytes = self.unconfirmed.front().map_or(0, |message| message.payload.len());
        self.discard_from(0);
        self.is_resending = false;
        if bytes < HEADER_BYTES {
            return Err(outage);
        }
        let problem = format!(
            "the broker hung up twice at a reply of {bytes} bytes, which may be over its limit"
        );
        Err(A2AError::new(ErrorKind::LimitExceeded, problem))
    }

    /// Publishes the unconfirmed messages that the current connection has not been given.
    async fn transmit(&mut self) -> Result<(), A2AError> {
        while self.receipts.len() < self.unconfirmed.len() {
            if self.sender.has_changed().unwrap_or(false) {
                self.receipts.clear();
            }
            let message = self.publication(&self.unconfirmed[self.receipts.len()]);
            let sender = self.sender.borrow_and_update().clone();
            let sent = match sender {
                Some(sender) => sender.send_for_call(message).await,
                None => {
                    Err(A2AError::new(ErrorKind::ConnectionLost, "the broker is not connected"))
                }
            };
            match sent {
                Ok(receipt) => self.receipts.push_back(receipt),
                Err(error) if is_outage(&error) => {
                    self.receipts.clear();
                    let reconnected = timeout(RECONNECT_TIMEOUT, self.sender.changed()).await;
                    if !matches!(reconnected, Ok(Ok(()))) {
                        return Err(error);
                    }
                }
                Err(error) => {
                    self.discard_from(self.receipts.len());
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Drops unconfirmed messages, and frees their numbers so that the next leaves no gap.
    fn discard_from(&mut self, index: usize) {
        if let Some(first) = self.unconfirmed.get(index) {
            self.next_number = first.number;
        }
        self.unconfirmed.truncate(index);
    }

    fn publication(&self, message: &Numbered) -> Publish {
        let mut properties =
            vec![(property::SEQUENCE_NUMBER.to_owned(), message.number.to_string())];
        if message.is_last {
            properties.push(flag(property::IS_LAST));
        }
        if let Some(member) = &self.member {
            properties.push((property::RESPONDER_ID.to_owned(), member.agent().to_owned()));
        }
        self.caller.message(message.payload.clone(), properties)
    }
}

impl fmt::Debug for Replier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Replier").field("sent", &self.next_number).finish_non_exhaustive()
    }
}

fn is_outage(error: &A2AError) -> bool {
    error.kind() == ErrorKind::ConnectionLost
}
