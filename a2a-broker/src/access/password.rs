//! Checking one user's password, with as few runs of the slow hash as possible.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use super::PasswordHash;

const MAX_WRONG_REMEMBERED: usize = 1024;
const PEER_QUEUES: usize = 32;

pub(super) struct PasswordChecker {
    hash: PasswordHash,
    known: Mutex<Known>,
    hasher: RandomState,
    /// Logins from one IP address wait here first, and so take one place in `queue` between them.
    peer_queues: [AsyncMutex<()>; PEER_QUEUES],
    /// Logins as this user wait here, and so take one place in the queue that all users share.
    queue: AsyncMutex<()>,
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
            known: Mutex::default(),
            hasher: RandomState::new(),
            peer_queues: std::array::from_fn(|_| AsyncMutex::default()),
            queue: AsyncMutex::default(),
        }
    }

    /// `hashing` limits how many hashes run at once, for all users.
    pub async fn check(&self, password: &[u8], peer: IpAddr, hashing: &Semaphore) -> bool {
        if let Some(is_right) = self.recall(password) {
            return is_right;
        }
        let peer_queue = &self.peer_queues[self.hasher.hash_one(peer) as usize % PEER_QUEUES];
        let _first_of_peer = peer_queue.lock().await;
        let _first_of_user = self.queue.lock().await;
        if let Some(is_right) = self.recall(password) {
            return is_right;
        }
        let _permit = hashing.acquire().await;
        let (hash, attempt) = (self.hash.clone(), password.to_vec());
        let Ok(is_right) = tokio::task::spawn_blocking(move || hash.matches(&attempt)).await else {
            return false;
        };
        let mut known = self.known.lock();
        if is_right {
            *known = Known { right: Some(password.to_vec()), ..Known::default() };
        } else if known.wrong.len() < MAX_WRONG_REMEMBERED {
            known.wrong.insert(self.hasher.hash_one(password));
        }
        is_right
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
            (IpAddr::from([127, 0, 0, 1]), Semaphore::new(1), Semaphore::new(0));
        assert!(!checker.check(b"stale", peer, &hashing).await);
        assert!(!checker.check(b"stale", peer, &no_hashing).await);
        assert!(checker.check(b"right", peer, &hashing).await);
        assert!(checker.check(b"right", peer, &no_hashing).await);
        assert!(!checker.check(b"other", peer, &no_hashing).await);
    }
}
