//! Reading the replies to a request, each once and in order.

use std::fmt;
use std::sync::Arc;

use a2akit_core::{A2AError, ErrorKind};
use bytes::{Buf, Bytes};
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::time::timeout;

use super::Outgoing;
use super::locator::{Destination, named_responder};
use super::router::Exchange;
use crate::Directory;
use crate::calls::{BATCH_SEPARATOR, property};
use crate::connection::user_property;

/// The replies to a request. Dropping this stops them.
pub struct Replies {
    directory: Directory,
    outgoing: Outgoing,
    destination: Arc<Destination>,
    exchange: Exchange,
    was_repeated: bool,
    /// What is left of the latest message, which may be a batch.
    unread: Option<Bytes>,
    /// For a responder that numbers its messages: the attempt being read, and the next number.
    expected: Option<(u32, u64)>,
    has_ended: bool,
}

impl Replies {
    pub(super) fn new(
        directory: Directory,
        mut outgoing: Outgoing,
        destination: Arc<Destination>,
        exchange: Exchange,
        (attempt, first): (u32, Publish),
        was_repeated: bool,
    ) -> Result<Self, A2AError> {
        // A stream may stay open for long, and the request is not sent again.
        outgoing.payload = Bytes::new();
        let mut replies = Self {
            directory,
            outgoing,
            destination,
            exchange,
            was_repeated,
            unread: None,
            expected: None,
            has_ended: false,
        };
        replies.take_in(attempt, first)?;
        Ok(replies)
    }

    /// The request that these answer, without its payload.
    pub fn request(&self) -> &Outgoing {
        &self.outgoing
    }

    /// Whether an earlier attempt may have run.
    pub fn was_repeated(&self) -> bool {
        self.was_repeated
    }

    /// Sends later requests in this context to the member of the pool that has answered. Call it
    /// once the reply has shown that the member took the message.
    pub fn keep_context_here(&self) {
        if self.outgoing.pool.is_some() {
            let Outgoing { to, context_id, .. } = &self.outgoing;
            self.directory.requester().note_holder(to, context_id.as_ref(), &self.destination);
        }
    }

    /// The next reply, or `None` after one that the responder has marked as its last.
    ///
    /// A gap, a long silence or a lost connection is an error of a transient kind.
    pub async fn next(&mut self) -> Result<Option<Bytes>, A2AError> {
        if self.unread.is_none() && !self.has_ended {
            let idle = self.outgoing.timeouts.stream_idle;
            timeout(idle, self.receive()).await.map_err(|_| {
                let problem = format!("the agent has sent nothing for {idle:?}");
                A2AError::new(ErrorKind::Timeout, problem)
            })??;
        }
        let Some(unread) = &mut self.unread else { return Ok(None) };
        let Some(end) = memchr::memchr(BATCH_SEPARATOR, unread) else {
            return Ok(self.unread.take());
        };
        let reply = unread.split_to(end);
        unread.advance(1);
        Ok(Some(reply))
    }

    async fn receive(&mut self) -> Result<(), A2AError> {
        while self.unread.is_none() {
            let (attempt, message) = self.exchange.receive().await?;
            self.take_in(attempt, message)?;
        }
        Ok(())
    }

    /// Makes a message the unread one, unless it is a duplicate or answers another attempt.
    fn take_in(&mut self, attempt: u32, message: Publish) -> Result<(), A2AError> {
        if user_property(&message, property::WRONG_STORE).is_some() {
            return Ok(());
        }
        if let Some(number) = sequence_number(&message) {
            let (followed, expected) = self.expected.get_or_insert((attempt, 0));
            if attempt != *followed || number < *expected {
                return Ok(());
            }
            if number > *expected {
                let problem = "the broker has dropped some replies";
                return Err(A2AError::new(ErrorKind::ConnectionLost, problem));
            }
            *expected += 1;
        }
        self.follow_handover(&message)?;
        self.has_ended = user_property(&message, property::IS_LAST).is_some();
        self.unread = Some(message.payload);
        Ok(())
    }

    fn follow_handover(&mut self, message: &Publish) -> Result<(), A2AError> {
        let Outgoing { to, task_id, context_id, .. } = &self.outgoing;
        if let Some(agent) = named_responder(message, to)?
            && agent != self.destination.agent
        {
            let requester = self.directory.requester();
            self.destination = Arc::new(Destination::at(agent, &requester.endpoint.topics));
            requester.note_holder(to, task_id.as_ref(), &self.destination);
            requester.note_holder(to, context_id.as_ref(), &self.destination);
        }
        Ok(())
    }
}

pub(super) fn sequence_number(reply: &Publish) -> Option<u64> {
    user_property(reply, property::SEQUENCE_NUMBER)?.parse().ok()
}

impl Drop for Replies {
    fn drop(&mut self) {
        // Only a responder that numbers its replies knows the request to stop.
        if self.expected.is_some() && (!self.has_ended || self.was_repeated) {
            self.exchange.stop(&self.destination.topic);
        }
    }
}

impl fmt::Debug for Replies {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Replies").field(&self.outgoing).finish()
    }
}
