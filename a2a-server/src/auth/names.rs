//! Keeping apart the callers of different authenticators.
//!
//! Tasks, operators and rate limits all go by the caller's name, so no two authenticators may give
//! the same one. Each name belongs to one of them, and gets a prefix when another gives it. A name
//! that cannot collide stays as it is, which is how stores have always had it.

use std::borrow::Cow;
use std::sync::Arc;

use a2akit_core::Id;

use super::Authenticator;

/// The names that an [`Authenticator`] can give its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallerNames<'a> {
    /// Only these.
    Fixed(&'a [Id]),
    /// Any that this issuer chooses. Authenticators of one issuer have the same callers.
    OfIssuer(&'a str),
    /// Any.
    Unknown,
}

/// The name with a prefix, if the authenticator at `index` is not the one that it belongs to.
pub(super) fn prefixed(
    authenticators: &[Arc<dyn Authenticator>],
    index: usize,
    name: &str,
) -> Option<String> {
    if authenticators.len() == 1 {
        return None;
    }
    let prefix_of = |index: usize| match authenticators[index].caller_names() {
        CallerNames::OfIssuer(issuer) => Cow::Borrowed(issuer),
        _ => Cow::Owned(format!("authenticator{}", index + 1)),
    };
    // Otherwise an issuer could hand out a name that is another caller's prefixed one.
    let looks_prefixed = name
        .split_once('#')
        .is_some_and(|(start, _)| (0..authenticators.len()).any(|other| prefix_of(other) == start));
    let is_own = owner_of(authenticators, name)
        .is_some_and(|owner| owner == index || prefix_of(owner) == prefix_of(index));
    (looks_prefixed || !is_own).then(|| format!("{}#{name}", prefix_of(index)))
}

/// The first authenticator that lists the name, or else the first that can give any name.
fn owner_of(authenticators: &[Arc<dyn Authenticator>], name: &str) -> Option<usize> {
    let mut first_open = None;
    for (index, authenticator) in authenticators.iter().enumerate() {
        match authenticator.caller_names() {
            CallerNames::Fixed(names) if names.iter().any(|listed| listed == name) => {
                return Some(index);
            }
            CallerNames::Fixed(_) => {}
            CallerNames::OfIssuer(_) | CallerNames::Unknown => {
                first_open = first_open.or(Some(index))
            }
        }
    }
    first_open
}
