//! Idempotency keys: a send that repeats a key gets the first one's answer instead of running again.
//!
//! Repeats within one process meet here. A durable store is asked about keys that are new here.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::protocol::IDEMPOTENCY_HEADER;
use a2akit_core::{A2AError, ErrorKind, Id, Message, SendMessageRequest};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::Limits;
use crate::handler::CallInfo;
use crate::ownership::{Ownership, retry_pause};
use crate::sharded::{KeyMap, SHARDS, Sharded};
use crate::storage::{KeyClaim, Outcome, StorageKey};

const MAX_KEY_BYTES: usize = 255;

pub(super) struct IdempotencyKeys {
    shards: Sharded<Shard>,
    hasher: foldhash::quality::RandomState,
    ownership: Ownership,
    window: Duration,
    keys_per_shard: usize,
}

#[derive(Default)]
struct Shard {
    sends: KeyMap<FirstSend>,
    answered: VecDeque<(Instant, StorageKey)>,
}

struct FirstSend {
    body_hash: u64,
    outcome: Option<Outcome>,
    /// Dropped when the outcome is known or the key is freed. It exists once a repeat waits.
    repeats: Option<watch::Sender<()>>,
}

/// How a send stands to its key.
pub(super) enum Claimed {
    First(Claim),
    Answered(Outcome),
    /// The first send has no answer yet. Claim again when this is over.
    Pending(Pending),
}

pub(super) enum Pending {
    Here(watch::Receiver<()>),
    Elsewhere,
}

impl Pending {
    pub(super) async fn wait(self, tries: u32) {
        match self {
            Self::Here(mut first) => _ = first.changed().await,
            Self::Elsewhere => tokio::time::sleep(retry_pause(tries)).await,
        }
    }
}

/// The first send's hold on its key, for the length of its turn. The key's time runs from its drop.
pub(super) struct Claim {
    keys: Arc<IdempotencyKeys>,
    key: StorageKey,
    /// The fencing number under which the store gave the key. Under a later one another may have it.
    pub(super) fence: Option<u64>,
    /// Whether the key was taken over from a send that ran and stored no answer.
    pub(super) was_interrupted: bool,
    /// Whether the executor has been called, so that a repeat must not run even with no answer stored.
    pub(super) has_run: bool,
}

impl Claim {
    pub(super) fn key(&self) -> &StorageKey {
        &self.key
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut shard = self.keys.shards.of(&self.key);
        let Some(first) = shard.sends.get_mut(&self.key) else { return };
        if first.outcome.is_none() {
            self.keys.ownership.free_key(&self.key, self.has_run);
            if !self.has_run || self.keys.ownership.is_durable() {
                shard.sends.remove(&self.key);
                return;
            }
            let problem = "this request has already run, and its answer could not be stored";
            first.outcome = Some(Err(A2AError::new(ErrorKind::OutcomeUnknown, problem)));
            first.repeats = None;
        }
        shard.answered.push_back((Instant::now(), self.key.clone()));
    }
}

/// What makes a send a repeat, and the name by which its caller knows that.
pub(super) fn key_of(
    call: &CallInfo,
    message: &Message,
) -> Result<Option<(StorageKey, &'static str)>, A2AError> {
    let (text, field): (Id, _) = match (&message.task_id, call.headers.get(IDEMPOTENCY_HEADER)) {
        // No header can hold a line break, so this meets no other kind of key.
        (Some(task_id), _) if call.names_its_tasks() => {
            (format!("{task_id}\n{}", message.message_id).into(), "message.messageId")
        }
        (_, Some(header)) => match header.to_str() {
            Ok(text) if (1..=MAX_KEY_BYTES).contains(&text.len()) => {
                (text.into(), "Idempotency-Key")
            }
            _ => {
                let problem = format_args!("must be 1 to {MAX_KEY_BYTES} ASCII characters");
                return Err(A2AError::invalid_param("Idempotency-Key", problem));
            }
        },
        (_, None) => return Ok(None),
    };
    Ok(Some((StorageKey::new(call.caller.owner(), &text), field)))
}

impl IdempotencyKeys {
    pub(super) fn new(ownership: Ownership, limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            shards: Sharded::default(),
            hasher: Default::default(),
            ownership,
            window: limits.retry_window,
            keys_per_shard: limits.retry_keys.div_ceil(SHARDS),
        })
    }

    /// Tries once to take a key.
    pub(super) async fn claim(
        self: &Arc<Self>,
        (key, field): &(StorageKey, &'static str),
        request: &SendMessageRequest,
    ) -> Result<Claimed, A2AError> {
        let mismatch = || A2AError::invalid_param(*field, "was already used for another request");
        let mut claim = match self.claim_here(key, request).ok_or_else(mismatch)? {
            Claimed::First(claim) => claim,
            repeat => return Ok(repeat),
        };
        match self.ownership.claim_key(key, request, self.window).await? {
            None => {}
            Some(KeyClaim::Granted { fence }) => claim.fence = Some(fence),
            Some(KeyClaim::Interrupted { fence }) => {
                claim.fence = Some(fence);
                claim.was_interrupted = true;
            }
            Some(KeyClaim::Mismatched) => return Err(mismatch()),
            Some(KeyClaim::Pending) => return Ok(Claimed::Pending(Pending::Elsewhere)),
            Some(KeyClaim::Answered(outcome)) => {
                self.resolve(key, outcome.clone());
                return Ok(Claimed::Answered(outcome));
            }
        }
        Ok(Claimed::First(claim))
    }

    /// Gives `None` if the key has been used for another body.
    fn claim_here(
        self: &Arc<Self>,
        key: &StorageKey,
        request: &SendMessageRequest,
    ) -> Option<Claimed> {
        let body_hash = self.hasher.hash_one(request);
        let mut shard = self.shards.of(key);
        self.expire_in(&mut shard, Instant::now());
        let Some(first) = shard.sends.get_mut(key) else {
            shard.sends.insert(key.clone(), FirstSend { body_hash, outcome: None, repeats: None });
            let (keys, key) = (self.clone(), key.clone());
            return Some(Claimed::First(Claim {
                keys,
                key,
                fence: None,
                was_interrupted: false,
                has_run: false,
            }));
        };
        (first.body_hash == body_hash).then(|| match &first.outcome {
            Some(outcome) => Claimed::Answered(outcome.clone()),
            None => {
                Claimed::Pending(Pending::Here(first.repeats.get_or_insert_default().subscribe()))
            }
        })
    }

    /// Notes an outcome that has been stored.
    pub(super) fn resolve(&self, key: &StorageKey, outcome: Outcome) {
        if let Some(first) = self.shards.of(key).sends.get_mut(key) {
            first.outcome = Some(outcome);
            first.repeats = None;
        }
    }

    pub(super) fn expire(&self, now: Instant) {
        for mut shard in self.shards.each() {
            self.expire_in(&mut shard, now);
        }
    }

    fn expire_in(&self, shard: &mut Shard, now: Instant) {
        while let Some((answered, key)) = shard.answered.front()
            && (now - *answered >= self.window || shard.answered.len() > self.keys_per_shard)
        {
            shard.sends.remove(key);
            shard.answered.pop_front();
        }
    }
}
