//! Publishing a request until its first reply comes, without letting it run twice.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::{sleep, timeout};

use super::locator::{Destination, Locator, SEARCH_INTERVAL};
use super::replies::sequence_number;
use super::router::Exchange;
use super::{Outgoing, Replies, RequestKind};
use crate::calls::property::{self, flag};
use crate::connection::{Receipt, user_property};
use crate::{AgentEntry, Directory};

/// How many attempts may turn out to have reached nobody. Each follows a probe that was answered.
const MAX_UNDELIVERED: u32 = 3;

/// Why an attempt got no reply.
enum Failure {
    /// The request did not reach a responder that could run it.
    Undelivered(A2AError),
    /// It may have.
    Unanswered(A2AError),
}

/// A reply, and the number of the attempt that it answers.
type FirstReply = (u32, Publish);

pub(super) struct Delivery<'a> {
    locator: Locator<'a>,
    destination: Arc<Destination>,
    exchange: Exchange,
    /// How many attempts may have run. Once one has, a message stays with that destination's store.
    unanswered: u32,
    undelivered: u32,
}

impl Delivery<'_> {
    pub async fn run(directory: &Directory, outgoing: Outgoing) -> Result<Replies, A2AError> {
        let locator = Locator { directory, outgoing: &outgoing };
        let destination = locator.choose().await?;
        let exchange = open_exchange(directory).await.map_err(not_sent)?;
        let mut delivery =
            Delivery { locator, destination, exchange, unanswered: 0, undelivered: 0 };
        let first = delivery.first_reply().await.map_err(|error| delivery.final_error(error))?;
        let Delivery { destination, exchange, unanswered, .. } = delivery;
        Replies::new(directory.clone(), outgoing, destination, exchange, first, unanswered > 0)
    }

    async fn first_reply(&mut self) -> Result<FirstReply, A2AError> {
        let Locator { directory, outgoing } = self.locator;
        loop {
            let error = match self.attempt().await {
                Ok(reply) => return Ok(reply),
                Err(Failure::Undelivered(error)) => {
                    self.undelivered += 1;
                    error
                }
                Err(Failure::Unanswered(error)) => {
                    self.unanswered += 1;
                    error
                }
            };
            if !error.kind().is_transient() {
                return Err(error);
            }
            self.exchange.router.set_responder(&self.destination.agent, None);
            if self.unanswered >= outgoing.timeouts.attempts.max(1)
                || self.undelivered >= MAX_UNDELIVERED
            {
                return Err(error);
            }

            if error.kind() == ErrorKind::Timeout {
                // The agent may just be slow, which is no reason to look for it elsewhere.
            } else if self.unanswered == 0 || outgoing.kind == RequestKind::Idempotent {
                self.destination = self.locator.choose().await?;
            } else {
                let search = self.locator.search(&self.destination, outgoing.timeouts.first_reply);
                self.destination = tokio::select! {
                    biased;
                    Ok(reply) = opening_reply(&mut self.exchange, None) => return Ok(reply),
                    found = search => found.map_err(|not_found| not_found.error)?,
                };
            }
            if !self.exchange.is_open() {
                self.exchange = open_exchange(directory).await?;
            }
        }
    }

    async fn attempt(&mut self) -> Result<FirstReply, Failure> {
        let Locator { directory, outgoing } = self.locator;
        let destination = self.destination.clone();
        // Before any reply, so that a task whose outcome is unknown can be asked for later.
        directory.requester().note_holder(&outgoing.to, outgoing.task_id.as_ref(), &destination);
        let card = directory.get(&destination.agent);
        let (payload, properties) = (outgoing.payload.clone(), self.properties());
        let published = self.exchange.publish(
            &destination.topic,
            payload,
            properties,
            outgoing.timeouts.first_reply,
        );
        let receipt = published.await.map_err(Failure::Undelivered)?;

        let is_last = self.unanswered + 1 >= outgoing.timeouts.attempts;
        // A card changes when its agent loses the connection, and perhaps this request with it.
        let card_changed = async {
            while is_same_entry(&card, &directory.get(&destination.agent)) {
                sleep(SEARCH_INTERVAL).await;
            }
            // The reply may be just behind the card.
            sleep(SEARCH_INTERVAL).await;
        };
        let (patience, attempt) = (self.patience(is_last), self.exchange.attempts);
        tokio::select! {
            biased;
            reply = timeout(patience, opening_reply(&mut self.exchange, Some(attempt))) => {
                reply.unwrap_or_else(|_| {
                    let problem = format!("no reply came from {}", destination.topic);
                    Err(Failure::Unanswered(A2AError::new(ErrorKind::Timeout, problem)))
                })
            }
            Some(failure) = broker_failure(receipt) => Err(failure),
            () = card_changed, if !is_last && destination.process.is_some() => {
                let problem = format!("{} lost its connection", destination.agent);
                Err(Failure::Unanswered(A2AError::new(ErrorKind::ConnectionLost, problem)))
            }
        }
    }

    fn properties(&self) -> Vec<(String, String)> {
        let mut properties = self.locator.outgoing.properties.clone();
        if self.locator.outgoing.kind == RequestKind::FollowUp {
            properties.push(flag(property::CONTINUES_TASK));
        }
        if let Some(process) = &self.destination.process {
            properties.push((property::STORE.to_owned(), process.store.clone()));
            properties.push(flag(property::ACCEPTS_BATCHES));
        }
        properties
    }

    /// How long to wait for a reply, which may also come in the pause before the next attempt.
    fn patience(&self, is_last: bool) -> Duration {
        let timeouts = self.locator.outgoing.timeouts;
        if is_last {
            return timeouts.first_reply;
        }
        let pause = timeouts.backoff.saturating_mul(2_u32.saturating_pow(self.unanswered));
        let jittered = (pause / 100).saturating_mul(fastrand::u32(80..=120));
        timeouts.first_reply.saturating_add(jittered)
    }

    /// Gives an error the kind that tells whether the request may have run.
    fn final_error(&self, error: A2AError) -> A2AError {
        if self.unanswered == 0 {
            not_sent(error)
        } else if self.locator.outgoing.kind != RequestKind::Idempotent {
            self.locator.outgoing.outcome_unknown(error)
        } else if error.kind() == ErrorKind::Unreachable {
            A2AError::new(ErrorKind::ConnectionLost, error.message())
        } else {
            error
        }
    }
}

async fn open_exchange(directory: &Directory) -> Result<Exchange, A2AError> {
    directory.requester().router()?.open_exchange().await
}

fn is_same_entry(one: &Option<Arc<AgentEntry>>, other: &Option<Arc<AgentEntry>>) -> bool {
    one.as_ref().map(Arc::as_ptr) == other.as_ref().map(Arc::as_ptr)
}

fn not_sent(error: A2AError) -> A2AError {
    if error.kind().is_transient() {
        A2AError::new(ErrorKind::Unreachable, error.message())
    } else {
        error
    }
}

/// The first reply to any attempt. Only the `current` attempt can fail: the others already have.
async fn opening_reply(
    exchange: &mut Exchange,
    current: Option<u32>,
) -> Result<FirstReply, Failure> {
    loop {
        let (attempt, reply) = exchange.receive().await.map_err(Failure::Unanswered)?;
        let failure = if user_property(&reply, property::WRONG_STORE).is_some() {
            let problem = "another process has taken the agent's address";
            Failure::Undelivered(A2AError::new(ErrorKind::Unreachable, problem))
        } else if sequence_number(&reply).is_some_and(|number| number > 0) {
            let problem = "the broker has dropped the first reply";
            Failure::Unanswered(A2AError::new(ErrorKind::ConnectionLost, problem))
        } else {
            return Ok((attempt, reply));
        };
        if current == Some(attempt) {
            return Err(failure);
        }
    }
}

/// Why the broker did not take a request. A late acknowledgement is no failure.
async fn broker_failure(receipt: Receipt) -> Option<Failure> {
    let error = receipt.accepted().await.err()?;
    match error.kind() {
        ErrorKind::Timeout => None,
        ErrorKind::ConnectionLost => Some(Failure::Unanswered(error)),
        _ => Some(Failure::Undelivered(error)),
    }
}
