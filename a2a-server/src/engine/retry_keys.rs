//! `Idempotency-Key`: a send that repeats a key joins the first one instead of running again.
//!
//! Repeats meet here within one process. A store with a coordinator is asked about keys that are new here.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use a2akit_core::protocol::IDEMPOTENCY_HEADER;
use a2akit_core::{A2AError, ErrorKind, Id, Message, SendMessageRequest};
use futures::future::Either;
use tokio::sync::{MutexGuard, oneshot};
use tokio::time::Instant;

use super::Engine;
use super::lease::pauses;
use crate::Limits;
use crate::handler::CallInfo;
use crate::sharded::{KeyMap, SHARDS, Sharded};
use crate::storage::{Answer, KeyClaim, Outcome, StorageKey};

const MAX_KEY_BYTES: usize = 255;

#[derive(Default)]
pub(super) struct RetryKeys {
    shards: Sharded<Shard>,
    hasher: foldhash::quality::RandomState,
}

#[derive(Default)]
struct Shard {
    sends: KeyMap<FirstSend>,
    answered: VecDeque<(Instant, StorageKey)>,
}

struct FirstSend {
    body_hash: u64,
    /// The repeats that wait for the outcome, and then the outcome.
    progress: Either<Vec<oneshot::Sender<Outcome>>, Outcome>,
}

impl Shard {
    fn expire(&mut self, now: Instant, limits: &Limits) {
        let room = limits.retry_keys.div_ceil(SHARDS);
        while let Some((answered, key)) = self.answered.front()
            && (now - *answered >= limits.retry_window || self.answered.len() > room)
        {
            self.sends.remove(key);
            self.answered.pop_front();
        }
    }
}

/// The first send's hold on its key, for the length of its turn. The key's time runs from the
/// claim's drop. If the send was never answered, nothing ran and the key is free at once.
pub(super) struct Claim {
    engine: Arc<Engine>,
    key: StorageKey,
    is_resolved: bool,
    /// The fencing number under which the store gave the key. Under a later one another may have it.
    pub(super) fence: Option<u64>,
    /// Whether the key was taken over from a send whose replica went before it answered.
    pub(super) was_interrupted: bool,
}

impl Claim {
    pub(super) fn key(&self) -> &StorageKey {
        &self.key
    }

    pub(super) fn resolve(&mut self, outcome: Outcome) {
        self.is_resolved = true;
        if let Some(first) = self.engine.retry_keys.shards.of(&self.key).sends.get_mut(&self.key)
            && let Either::Left(repeats) = &mut first.progress
        {
            repeats.drain(..).for_each(|repeat| _ = repeat.send(outcome.clone()));
            first.progress = Either::Right(outcome);
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut shard = self.engine.retry_keys.shards.of(&self.key);
        if self.is_resolved {
            shard.answered.push_back((Instant::now(), self.key.clone()));
        } else {
            self.engine.coordinator().inspect(|coordinator| coordinator.free_key(&self.key));
            shard.sends.remove(&self.key);
        }
    }
}

/// A send that repeats a key.
pub(super) struct Repeat(oneshot::Receiver<Outcome>);

impl Repeat {
    /// A repeat of a send that is known to have gone to this task.
    pub(super) fn of_task(task_id: Id) -> Self {
        Self::with(Ok(Answer::Task(task_id)))
    }

    fn with(outcome: Outcome) -> Self {
        let (tell, told) = oneshot::channel();
        _ = tell.send(outcome);
        Self(told)
    }

    pub(super) async fn answer(self) -> Outcome {
        self.0.await.unwrap_or_else(|_| {
            let problem = "the request that this one repeats was refused; send it again";
            Err(A2AError::new(ErrorKind::Unavailable, problem))
        })
    }
}

/// What makes a send a repeat, and the name by which its caller knows that.
fn retry_key(origin: &CallInfo, message: &Message) -> Result<Option<(Id, &'static str)>, A2AError> {
    if let Some(task_id) = message.task_id.as_ref().filter(|_| origin.names_its_tasks()) {
        // No header can hold a line break, so this meets no other kind of key.
        return Ok(Some((
            format!("{task_id}\n{}", message.message_id).into(),
            "message.messageId",
        )));
    }
    const FIELD: &str = "Idempotency-Key";
    let Some(header) = origin.headers.get(IDEMPOTENCY_HEADER) else { return Ok(None) };
    let text = header.to_str().ok().filter(|text| (1..=MAX_KEY_BYTES).contains(&text.len()));
    let wrong = || {
        A2AError::invalid_param(
            FIELD,
            format_args!("must be 1 to {MAX_KEY_BYTES} ASCII characters"),
        )
    };
    Ok(Some((text.ok_or_else(wrong)?.into(), FIELD)))
}

impl Engine {
    /// A repeat that has to wait gives up `door`, its place among the task's messages.
    pub(super) async fn claim_retry_key(
        self: &Arc<Self>,
        origin: &CallInfo,
        request: &SendMessageRequest,
        door: &mut Option<MutexGuard<'_, ()>>,
    ) -> Result<Option<Either<Claim, Repeat>>, A2AError> {
        let Some((text, field)) = retry_key(origin, &request.message)? else { return Ok(None) };
        let key = StorageKey::new(origin.caller.owner(), &text);
        let mismatch = || A2AError::invalid_param(field, "was already used for another request");
        let (mut claim, coordinator) =
            match (self.claim_here(key, request).ok_or_else(mismatch)?, self.coordinator()) {
                (Either::Left(claim), Some(coordinator)) => (claim, coordinator),
                (claim, _) => return Ok(Some(claim)),
            };
        let mut pauses = pauses();
        let outcome = loop {
            claim.fence = Some(coordinator.fence());
            match coordinator.claim_key(&claim.key, request, self.limits.retry_window).await? {
                KeyClaim::Granted => return Ok(Some(Either::Left(claim))),
                KeyClaim::Mismatched => return Err(mismatch()),
                KeyClaim::Pending => {
                    *door = None;
                    tokio::time::sleep(pauses.next().unwrap_or_default()).await;
                }
                KeyClaim::Interrupted => {
                    claim.was_interrupted = true;
                    return Ok(Some(Either::Left(claim)));
                }
                KeyClaim::Answered(outcome) => break outcome,
            }
            self.turns.refuse_if_stopping()?;
        };
        claim.resolve(outcome.clone());
        Ok(Some(Either::Right(Repeat::with(outcome))))
    }

    /// Gives `None` if the key has been used for another body.
    fn claim_here(
        self: &Arc<Self>,
        key: StorageKey,
        request: &SendMessageRequest,
    ) -> Option<Either<Claim, Repeat>> {
        let body_hash = self.retry_keys.hasher.hash_one(request);

        let mut shard = self.retry_keys.shards.of(&key);
        shard.expire(Instant::now(), &self.limits);
        let first = match shard.sends.entry(key.clone()) {
            Entry::Occupied(first) => first.into_mut(),
            Entry::Vacant(room) => {
                room.insert(FirstSend { body_hash, progress: Either::Left(Vec::new()) });
                return Some(Either::Left(Claim {
                    engine: self.clone(),
                    key,
                    is_resolved: false,
                    fence: None,
                    was_interrupted: false,
                }));
            }
        };
        if first.body_hash != body_hash {
            return None;
        }
        let (tell, told) = oneshot::channel();
        match &mut first.progress {
            Either::Left(repeats) => {
                repeats.retain(|repeat| !repeat.is_closed());
                repeats.push(tell);
            }
            Either::Right(outcome) => _ = tell.send(outcome.clone()),
        }
        Some(Either::Right(Repeat(told)))
    }

    pub(super) fn expire_retry_keys(&self, now: Instant) {
        self.retry_keys.shards.each().for_each(|mut shard| shard.expire(now, &self.limits));
    }
}
