//! Ids that are the same in every run of one task, and that tell nothing about its steps.

use a2akit_core::Id;
use aws_lc_rs::digest::{Context, SHA256};

/// Makes the ids of one task. Stored tasks rely on how it does that.
#[derive(Clone)]
pub(crate) struct Keys {
    seed: Id,
}

impl Keys {
    pub(crate) fn new(seed: Id) -> Self {
        Self { seed }
    }

    /// An id in the form of a UUID, which payment services and other agents all take.
    pub(crate) fn derive(&self, words: &[&str]) -> Id {
        let mut hash = Context::new(&SHA256);
        hash.update(self.seed.as_bytes());
        for word in words {
            hash.update(&(word.len() as u64).to_be_bytes());
            hash.update(word.as_bytes());
        }
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&hash.finish().as_ref()[..16]);
        Id::from_random_bytes(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_kept_apart_and_tasks_differ() {
        let keys = Keys::new("seed".into());
        assert_eq!(keys.derive(&["pay"]), keys.derive(&["pay"]));
        assert_ne!(keys.derive(&["ab", "c"]), keys.derive(&["a", "bc"]));
        assert_ne!(keys.derive(&["pay"]), Keys::new("other".into()).derive(&["pay"]));
    }
}
