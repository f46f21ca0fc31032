//! Checking one user's password, with as few runs of the slow hash as possible.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::Mutex as AsyncMutex;

use super::PasswordHash;
use super::hash_queue::HashQueue;

const MAX_WRONG_REMEMBERED: usize = 1024;
const PEER_QUEUES: usize = 32;

pub(super) struct PasswordChecker {
    hash: PasswordHash,
    known: Arc<Mutex<Known>>,
    hasher: RandomState,
    /// Logins from one IP address wait here, and so take one place in the [`HashQueue`].
    peer_queues: [AsyncMutex<()>; PEER_QUEUES],
}

#[derive(Default)]
struct Known {
    right: Option<Vec<u8>>,
    /// Keyed digests. Agents that share a user also share its outdated password.
    wrong: HashSet<u64>,
}

impl PasswordChecker {
    pub fn new(hash: PasswordHash) -> Self {
        Self {
            hash,
            known: Arc::default(),
            hasher: RandomState::new(),
            peer_queues: std::array::from_fn(|_| AsyncMutex::default()),
        }
    }

    /// `hashing` is shared by all users.
    pub async fn check(&self, password: &[u8], peer: IpAddr, hashing: &HashQueue) -> bool {
        if let Some(is_right) = self.recall(password) {
            return is_right;
        }
        let peer_queue = &self.peer_queues[self.hasher.hash_one(peer) as usize % PEER_QUEUES];
        let _first_of_peer = peer_queue.lock().await;
        if let Some(is_right) = self.recall(password) {
            return is_right;
        }
        // Nothing is hashed after a success, so any earlier attempt has failed.
        let has_failed = !self.known.lock().wrong.is_empty();
        let Ok(permit) = hashing.join(peer, has_failed).await else { return false };
        if let Some(is_right) = self.recall(password) {
            return is_right;
        }
        let (hash, known) = (self.hash.clone(), self.known.clone());
        let (attempt, digest) = (password.to_vec(), self.hasher.hash_one(password));
        // The hash runs on if this login is cancelled, so it owns the permit and records its result.
        let run_hash = move || {
            let _permit = permit;
            let is_right = hash.matches(&attempt);
            let mut known = known.lock();
            if is_right {
                *known = Known { right: Some(attempt), ..Known::default() };
            } else if known.wrong.len() < MAX_WRONG_REMEMBERED {
                known.wrong.insert(digest);
            }
            is_right
        };
        tokio::task::spawn_blocking(run_hash).await.unwrap_or(false)
    }

    /// Once the right password is known, every other is known to be wrong.
    fn recall(&self, password: &[u8]) -> Option<bool> {
        let known = self.known.lock();
        match &known.right {
            Some(right) => Some(right.ct_eq(password).into()),
            None => known.wrong.contains(&self.hasher.hash_one(password)).then_some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_password_is_hashed_once_and_none_after_the_right_one() {
        let checker = PasswordChecker::new(PasswordHash::of("right").unwrap());
        let (peer, hashing, no_hashing) =
            (IpAddr::from([127, 0, 0, 1]), HashQueue::new(1), HashQueue::new(0));
        assert!(!checker.check(b"stale", peer, &hashing).await);
        assert!(!checker.check(b"stale", peer, &no_hashing).await);
        assert!(checker.check(b"right", peer, &hashing).await);
        assert!(checker.check(b"right", peer, &no_hashing).await);
        assert!(!checker.check(b"other", peer, &no_hashing).await);
    }

    #[tokio::test]
    async fn a_cancelled_login_keeps_its_permit_until_its_hash_is_recorded() {
        let checker = PasswordChecker::new(PasswordHash::of("right").unwrap());
        let (peer, hashing) = (IpAddr::from([127, 0, 0, 1]), HashQueue::new(1));
        // One poll starts the hash.
        futures::FutureExt::now_or_never(checker.check(b"right", peer, &hashing));
        let _next = hashing.join(peer, false).await.unwrap();
        assert_eq!(checker.recall(b"right"), Some(true));
    }
}
