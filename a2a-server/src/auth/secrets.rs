use a2akit_core::{Id, Secret};
use subtle::ConstantTimeEq;

use super::{Caller, CallerNames};

/// Fixed secrets, each of which stands for one caller.
#[derive(Clone, Debug)]
pub(super) struct NamedSecrets {
    names: Vec<Id>,
    /// In the order of the names.
    secrets: Vec<Secret>,
}

impl NamedSecrets {
    pub(super) fn new(pairs: impl IntoIterator<Item = (impl Into<Id>, impl Into<Secret>)>) -> Self {
        // A secret that is read from a file ends in a line break, which no header can carry.
        let trimmed = |secret: Secret| Secret::from(secret.expose().trim());
        let pairs = pairs.into_iter().map(|(name, secret)| (name.into(), trimmed(secret.into())));
        let (names, secrets) = pairs.unzip();
        Self { names, secrets }
    }

    pub(super) fn holder_of(&self, shown: &[u8]) -> Option<Caller> {
        // An unset variable must not let in those who send an empty header.
        if shown.is_empty() {
            return None;
        }
        let is_shown = |secret: &Secret| secret.expose().as_bytes().ct_eq(shown).into();
        self.secrets.iter().position(is_shown).map(|index| Caller::new(&self.names[index]))
    }

    pub(super) fn names(&self) -> CallerNames<'_> {
        CallerNames::Fixed(&self.names)
    }
}
