//! Reads a peer's events, and passes its progress on.

use std::time::Duration;

use a2akit_client::EventStream;
use a2akit_core::{A2AError, ErrorKind, Measure, Message, TaskState, TaskStatus, Timestamp};
use futures::TryStreamExt;
use tokio::time::Instant;

use super::{CallOptions, PEER_KEY};
use crate::workflow::activity::Wait;
use crate::workflow::run::Run;

/// A peer that is quiet for this long is polled instead, so that the task can be suspended.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(30);
pub(super) const SHORTEST_POLL: Duration = Duration::from_secs(1);

pub(super) struct Follower<'a> {
    pub(super) run: &'a Run,
    pub(super) options: &'a CallOptions,
    pub(super) step: &'a str,
    pub(super) peer: &'a str,
}

impl Follower<'_> {
    /// Reads until the stream ends, the peer is quiet or `deadline` has passed, and tells whether
    /// the stream has ended.
    pub(super) async fn follow(
        &self,
        events: &mut EventStream,
        deadline: Option<Timestamp>,
    ) -> Result<bool, A2AError> {
        let mut bytes = 0;
        loop {
            let left = deadline.map_or(Duration::MAX, |deadline| self.run.time_until(deadline));
            if left.is_zero() {
                return Ok(false);
            }
            let until = Instant::now() + left.min(LONGEST_SILENCE);
            let wake_at = Some(self.run.after(left.min(SHORTEST_POLL)));
            let wait = Wait { wake_at, stay_until: Some(until), prompt: None };
            let next = tokio::time::timeout_at(until, events.try_next());
            let Ok(event) = self.run.activity.wait(wait, next).await else { return Ok(false) };
            let Some(event) = event? else { return Ok(true) };
            bytes += event.size().bytes;
            check_size(bytes, self.options)?;
            if let Some(status) = event.status() {
                // A peer may hold its stream open while it waits for credentials.
                if status.state == TaskState::AuthRequired {
                    return Ok(true);
                }
                if !status.state.is_settled() {
                    self.show_progress(status).await;
                }
            }
        }
    }

    /// Tells whether the status held anything that had not been shown.
    pub(super) async fn show_progress(&self, status: &TaskStatus) -> bool {
        let Some(progress) = status.message.as_deref().filter(|_| self.options.shows_progress)
        else {
            return false;
        };
        let answer = progress.answer();
        if answer.is_empty() {
            return false;
        }
        let mut message = Message::agent(answer.parts().cloned().collect::<Vec<_>>());
        let words = ["peer progress", self.step, &progress.message_id, &answer.text()];
        message.message_id = self.run.keys.derive(&words);
        let shown = self.run.output.progress_once(message.metadata(PEER_KEY, self.peer)).await;
        self.run.check_output(shown).await
    }
}

pub(super) fn check_size(bytes: usize, options: &CallOptions) -> Result<(), A2AError> {
    if bytes > options.max_bytes {
        let problem = format!("the agent has sent over {} bytes", options.max_bytes);
        return Err(A2AError::new(ErrorKind::LimitExceeded, problem));
    }
    Ok(())
}
