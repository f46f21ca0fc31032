use a2akit_core::{Id, Secret};
use subtle::ConstantTimeEq;

use super::Caller;

/// Fixed secrets, each of which stands for one caller.
#[derive(Clone, Debug)]
pub(super) struct NamedSecrets(Vec<(Id, Secret)>);

impl NamedSecrets {
    pub(super) fn new(pairs: impl IntoIterator<Item = (impl Into<Id>, impl Into<Secret>)>) -> Self {
        // A secret that is read from a file ends in a line break, which no header can carry.
        let trimmed = |secret: Secret| Secret::from(secret.expose().trim());
        let pairs = pairs.into_iter().map(|(name, secret)| (name.into(), trimmed(secret.into())));
        // An unset variable must not let in those who send an empty header.
        Self(pairs.filter(|(_, secret)| !secret.is_empty()).collect())
    }

    pub(super) fn holder_of(&self, shown: &[u8]) -> Option<Caller> {
        let is_shown = |secret: &Secret| secret.expose().as_bytes().ct_eq(shown).into();
        self.0.iter().find(|(_, secret)| is_shown(secret)).map(|(name, _)| Caller::new(name))
    }
}
