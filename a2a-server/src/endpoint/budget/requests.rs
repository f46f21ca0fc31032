//! What a request reserves: its body, what parsing makes of it, and at last what a turn keeps.

use std::sync::Arc;

use a2akit_core::json::Bounds;
use a2akit_core::{A2AError, ErrorKind, Measure, Request, SendMessageRequest};

use super::{Reservation, Share, UNCOUNTED_BYTES};
use crate::handler::CallInfo;

/// A body and its parsed form are in memory together.
fn cost_of_body(length: usize) -> usize {
    length.saturating_mul(2)
}

/// What a turn keeps of the send that began it.
fn cost_of_send(send: &SendMessageRequest) -> usize {
    let configuration = &send.configuration;
    let webhook = configuration.task_push_notification_config.as_deref().map_or(0, |config| {
        let header = (config.authentication.as_ref())
            .map_or(0, |it| it.scheme.len() + it.credentials.expose().len());
        let ids = config.tenant.size() + config.id.size() + config.task_id.size();
        ids.memory() + config.url.len() + config.token.expose().len() + header
    });
    let size =
        send.message.size() + send.metadata.size() + configuration.accepted_output_modes.size();
    size.memory() + webhook
}

impl Reservation {
    /// Makes room for a body of this length, or refuses at once.
    pub(crate) fn fit_body(&mut self, length: usize) -> Result<(), A2AError> {
        self.grow_to(cost_of_body(length))
    }

    /// Makes room for a body that has not been read yet, and waits a while if there is none.
    pub(crate) async fn wait_for_body(&mut self, length: usize) -> Result<(), A2AError> {
        if self.try_resize(cost_of_body(length), Share::Half) {
            return Ok(());
        }
        Box::pin(self.wait_for(cost_of_body(length), Share::Half)).await
    }

    /// Makes room for this many bytes, or refuses at once.
    pub(crate) fn grow_to(&mut self, bytes: usize) -> Result<(), A2AError> {
        if bytes <= self.bytes || self.try_resize(bytes, Share::Half) {
            return Ok(());
        }
        Err(self.budget.refusal())
    }

    /// Runs `parse` on a body of this length, with only as much memory as has been reserved.
    ///
    /// A few bytes of brackets can make many values, and only parsing tells how many. So `parse`
    /// starts with a small bound, which doubles until it is enough or has reached `limit`.
    pub(crate) fn parse<T>(
        &mut self,
        length: usize,
        limit: Bounds,
        mut parse: impl FnMut(Bounds) -> Result<T, A2AError>,
    ) -> Result<T, A2AError> {
        let mut memory = UNCOUNTED_BYTES.min(limit.memory);
        loop {
            match parse(Bounds { memory, ..limit }) {
                Err(error) if error.kind() == ErrorKind::LimitExceeded && memory < limit.memory => {
                    memory = memory.saturating_mul(2).max(length / 8).min(limit.memory);
                    self.grow_to(cost_of_body(length).saturating_add(memory))?;
                }
                parsed => return parsed,
            }
        }
    }

    /// Moves the reservation into the call, cut down to what the request takes now that its body has
    /// gone. A handler that keeps the message keeps the call too, and so stays within the budget.
    pub(crate) fn hand_over(&mut self, call: &mut CallInfo, request: &Request) {
        if self.bytes == 0 {
            return;
        }
        if let Some(send) = request.as_send() {
            self.set(cost_of_send(send));
        }
        let empty = self.sibling();
        call.attach(Arc::new(std::mem::replace(self, empty)));
    }
}
