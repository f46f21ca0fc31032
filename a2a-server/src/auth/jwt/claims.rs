//! What a signed token must say (RFC 7519 §4.1).

use std::time::{Duration, SystemTime};

use a2akit_core::{A2AError, Metadata};
use serde_json::Value;

use super::refusal;
use crate::Caller;

#[derive(Debug)]
pub(super) struct Expected {
    pub(super) issuer: String,
    pub(super) audience: String,
    pub(super) leeway: Duration,
}

/// A token that has passed every check but the clock's.
#[derive(Clone)]
pub(super) struct Pass {
    caller: Caller,
    /// Seconds since 1970, with the leeway.
    from: f64,
    until: f64,
}

impl Expected {
    pub(super) fn admit(&self, claims: Metadata) -> Result<Pass, A2AError> {
        let claim = |name| claims.get(name).unwrap_or(&Value::Null);
        if *claim("iss") != self.issuer {
            return Err(refusal(format_args!("its iss is not {}", self.issuer)));
        }
        if !texts(claim("aud")).any(|audience| audience == self.audience) {
            return Err(refusal(format_args!("its aud does not name {}", self.audience)));
        }
        let name = claim("sub").as_str().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| refusal("it has no sub"))?;
        let time = |name| {
            claim(name).as_f64().ok_or_else(|| refusal(format_args!("it has no number as {name}")))
        };
        let leeway = self.leeway.as_secs_f64();
        let from = if claim("nbf").is_null() { f64::MIN } else { time("nbf")? - leeway };
        let until = time("exp")? + leeway;
        // Issuers write either claim, as a list or as one string with spaces.
        let scopes = texts(claim("scope")).chain(texts(claim("scp")));
        let caller = Caller::new(name).with_scopes(scopes.flat_map(str::split_whitespace));
        let expiry = Duration::try_from_secs_f64(until).ok();
        let expiry = expiry.and_then(|since_1970| SystemTime::UNIX_EPOCH.checked_add(since_1970));
        let caller = expiry.into_iter().fold(caller, Caller::with_expiry);
        Ok(Pass { caller: caller.with_claims(claims), from, until })
    }
}

impl Pass {
    pub(super) fn caller_now(self) -> Result<Caller, A2AError> {
        match SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() {
            now if now >= self.until => Err(refusal("it has expired")),
            now if now < self.from => Err(refusal("its nbf is still to come")),
            _ => Ok(self.caller),
        }
    }
}

/// A string, or the strings of a list.
fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    claim
        .as_array()
        .map_or(std::slice::from_ref(claim), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}
