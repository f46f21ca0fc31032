//! One request, its retries, and its replies in order.

use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind};
use bytes::Bytes;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Publish, PublishProperties};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{IS_LAST, Outgoing, RESPONDER_ID, SEQUENCE_NUMBER, STOP, Switchboard};
use crate::connection::{Receipt, user_property};
use crate::{AgentAddress, Directory};

/// The replies to a request. Dropping this stops them.
pub struct Replies {
    directory: Directory,
    board: Arc<Switchboard>,
    call: u64,
    inbox: mpsc::Receiver<Publish>,
    outgoing: Outgoing,
    /// Unknown until a pool has chosen.
    responder: Option<AgentAddress>,
    attempts: u32,
    first: Option<Bytes>,
    /// For a responder that numbers its replies: the attempt being read, and the next number.
    numbered: Option<(Bytes, u64)>,
    has_ended: bool,
}

impl Replies {
    pub(super) async fn of(
        outgoing: Outgoing,
        directory: &Directory,
        board: &Arc<Switchboard>,
        responder: Option<AgentAddress>,
        topic: &str,
    ) -> Result<Self, A2AError> {
        let (call, inbox) = board.open_call().await?;
        let (directory, board, timeouts) = (directory.clone(), board.clone(), outgoing.timeouts);
        let (attempts, first, numbered, has_ended) = Default::default();
        let mut replies = Self {
            directory,
            board,
            call,
            inbox,
            outgoing,
            responder,
            attempts,
            first,
            numbered,
            has_ended,
        };
        let mut pause = timeouts.backoff;
        loop {
            let published = replies.publish(topic).await?;
            // A reply to an earlier attempt may still come during the pause.
            let is_last = replies.attempts >= timeouts.attempts;
            let grace =
                if is_last { Duration::ZERO } else { pause.mul_f32(0.8 + 0.4 * fastrand::f32()) };
            let (patience, was_repeated) =
                (timeouts.first_reply.saturating_add(grace), replies.was_repeated());
            let first = tokio::select! {
                biased;
                first = timeout(patience, replies.receive()) => first,
                Some(refusal) = refusal(published, was_repeated) => return Err(refusal),
            };
            match first {
                Ok(first) => {
                    replies.first = Some(first?);
                    return Ok(replies);
                }
                Err(_) if is_last => {
                    let problem =
                        format!("no reply came from {topic} to {} attempts", replies.attempts);
                    return Err(A2AError::new(ErrorKind::Timeout, problem));
                }
                Err(_) => pause = pause.saturating_mul(2),
            }
        }
    }

    /// Whether the request was published more than once.
    pub fn was_repeated(&self) -> bool {
        self.attempts > 1
    }

    /// The next reply, or `None` after one that the responder has marked as its last.
    ///
    /// A gap, a long silence or a lost connection is an error of a transient kind.
    pub async fn next(&mut self) -> Result<Option<Bytes>, A2AError> {
        if self.first.is_some() || self.has_ended {
            return Ok(self.first.take());
        }
        let idle = self.outgoing.timeouts.stream_idle;
        let silent = |_| {
            A2AError::new(ErrorKind::Timeout, format!("the agent has sent nothing for {idle:?}"))
        };
        timeout(idle, self.receive()).await.map_err(silent)?.map(Some)
    }

    async fn publish(&mut self, topic: &str) -> Result<Receipt, A2AError> {
        self.attempts += 1;
        let mut message = self.message(
            topic,
            self.attempts,
            self.outgoing.payload.clone(),
            self.outgoing.properties.clone(),
        );
        // A request that has waited longer than its requester will should not be run.
        let lifetime =
            self.outgoing.timeouts.first_reply.as_secs().saturating_add(1).saturating_mul(2);
        message.properties.get_or_insert_default().message_expiry_interval =
            lifetime.try_into().ok();
        self.board.sender().send_for_call(message).await
    }

    fn message(
        &self,
        topic: &str,
        attempt: u32,
        payload: Bytes,
        user_properties: Vec<(String, String)>,
    ) -> Publish {
        let properties = PublishProperties {
            response_topic: Some(self.board.reply_topic.clone()),
            correlation_data: Some(format!("{}.{attempt}", self.call).into()),
            user_properties,
            ..Default::default()
        };
        Publish::new(topic, QoS::AtLeastOnce, payload, Some(properties))
    }

    async fn receive(&mut self) -> Result<Bytes, A2AError> {
        loop {
            let lost = || {
                A2AError::new(
                    ErrorKind::ConnectionLost,
                    "the broker's connection was lost, or too many replies went unread",
                )
            };
            let reply = self.inbox.recv().await.ok_or_else(lost)?;
            // Even a reply after a gap tells which member of a pool to ask again.
            if self.responder.is_none() {
                self.note_responder(&reply)?;
            }
            if self.is_next(&reply)? {
                self.note_responder(&reply)?;
                self.has_ended = user_property(&reply, IS_LAST).is_some();
                return Ok(reply.payload);
            }
        }
    }

    /// Tells the next reply from a duplicate, or from another attempt's.
    fn is_next(&mut self, reply: &Publish) -> Result<bool, A2AError> {
        let Some(number) =
            user_property(reply, SEQUENCE_NUMBER).and_then(|number| number.parse::<u64>().ok())
        else {
            return Ok(true);
        };
        let correlation = reply
            .properties
            .as_ref()
            .and_then(|it| it.correlation_data.clone())
            .unwrap_or_default();
        let (attempt, expected) = self.numbered.get_or_insert_with(|| (correlation.clone(), 0));
        if *attempt != correlation || number < *expected {
            return Ok(false);
        }
        if number > *expected {
            return Err(A2AError::new(
                ErrorKind::ConnectionLost,
                "the broker has dropped some replies",
            ));
        }
        *expected += 1;
        Ok(true)
    }

    fn note_responder(&mut self, reply: &Publish) -> Result<(), A2AError> {
        let broken = |problem| {
            A2AError::new(
                ErrorKind::InvalidAgentResponse,
                format!("the reply's {RESPONDER_ID} {problem}"),
            )
        };
        let known = self.responder.as_ref().map(AgentAddress::agent);
        match user_property(reply, RESPONDER_ID) {
            Some(agent) if Some(agent) != known => {
                let to = &self.outgoing.to;
                let holder = AgentAddress::new(to.org(), to.unit(), agent)
                    .map_err(|_| broken("is no agent id"))?;
                self.directory.requester().note_holder(&self.outgoing, &holder);
                self.responder = Some(holder);
            }
            None if known.is_none() => {
                return Err(broken("is missing, although the request went to a pool"));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Why the broker did not take a request. A late acknowledgement is no refusal.
async fn refusal(published: Receipt, was_repeated: bool) -> Option<A2AError> {
    let error = published.accepted().await.err()?;
    match error.kind() {
        ErrorKind::Timeout => None,
        // `Unreachable` says that nothing was sent, but an earlier attempt may have arrived.
        ErrorKind::Unreachable if was_repeated => {
            Some(A2AError::new(ErrorKind::ConnectionLost, error.message()))
        }
        _ => Some(error),
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        self.board.close_call(self.call);
        // Only a responder that numbers its replies knows this message.
        let is_running = self.numbered.is_some() && (!self.has_ended || self.was_repeated());
        if let Some(responder) = self.responder.as_ref().filter(|_| is_running) {
            let topic = self.directory.requester().direct_topic(responder);
            for attempt in 1..=self.attempts {
                let stop = self.message(
                    &topic,
                    attempt,
                    Bytes::new(),
                    vec![(STOP.to_owned(), "true".to_owned())],
                );
                self.board.sender().send_in_background(stop);
            }
        }
    }
}
