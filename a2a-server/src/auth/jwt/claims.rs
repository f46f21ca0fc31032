//! What a signed token must say (RFC 7519 §4.1), in the ways that issuers write it.

use std::time::{Duration, SystemTime};

use a2akit_core::{A2AError, Metadata};
use serde_json::Value;

use super::refusal;
use crate::Caller;

/// What a token's claims are checked against.
#[derive(Debug)]
pub(super) struct Expected {
    pub(super) issuer: String,
    /// A token must be for one of these.
    pub(super) audiences: Vec<String>,
    pub(super) leeway: Duration,
    pub(super) accepts_id_tokens: bool,
}

/// A token that has passed every check but those of its times.
#[derive(Clone)]
pub(super) struct VerifiedToken {
    caller: Caller,
    /// Seconds since 1970, with the leeway.
    from: f64,
    until: f64,
}

impl Expected {
    pub(super) fn check(&self, claims: Metadata) -> Result<VerifiedToken, A2AError> {
        let claims = Claims(claims);
        if *claims.get("iss") != self.issuer {
            return Err(refusal(format_args!("its iss is not {}", self.issuer)));
        }
        let key = claims.audience_key();
        if !claims.texts(key).any(|named| self.audiences.iter().any(|ours| ours == named)) {
            let audiences = self.audiences.join(" or ");
            return Err(refusal(format_args!("its {key} does not name {audiences}")));
        }
        if !self.accepts_id_tokens && claims.is_id_token() {
            return Err(refusal("it is an ID token, and this agent takes access tokens"));
        }
        let name = claims.get("sub").as_str().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| refusal("it has no sub"))?;
        let leeway = self.leeway.as_secs_f64();
        let from = if claims.has("nbf") { claims.time("nbf")? - leeway } else { f64::MIN };
        let until = claims.time("exp")? + leeway;

        let mut caller = Caller::new(name).with_scopes(claims.scopes());
        if let Ok(since_1970) = Duration::try_from_secs_f64(until)
            && let Some(expiry) = SystemTime::UNIX_EPOCH.checked_add(since_1970)
        {
            caller = caller.with_expiry(expiry);
        }
        Ok(VerifiedToken { caller: caller.with_claims(claims.0), from, until })
    }
}

impl VerifiedToken {
    /// The caller, if the token is valid at this moment.
    pub(super) fn caller_now(self) -> Result<Caller, A2AError> {
        match SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() {
            now if now >= self.until => Err(refusal("it has expired")),
            now if now < self.from => Err(refusal("its nbf is still to come")),
            _ => Ok(self.caller),
        }
    }
}

struct Claims(Metadata);

impl Claims {
    fn get(&self, key: &str) -> &Value {
        self.0.get(key).unwrap_or(&Value::Null)
    }

    fn has(&self, key: &str) -> bool {
        !self.get(key).is_null()
    }

    fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.has(key))
    }

    /// A string, or the strings of a list.
    fn texts(&self, key: &str) -> impl Iterator<Item = &str> {
        let claim = self.get(key);
        let items = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
        items.iter().filter_map(Value::as_str)
    }

    fn time(&self, key: &str) -> Result<f64, A2AError> {
        self.get(key).as_f64().ok_or_else(|| refusal(format_args!("it has no number as {key}")))
    }

    /// Cognito's access tokens have no `aud`, and name the app client instead.
    fn audience_key(&self) -> &'static str {
        if !self.has("aud") && self.get("token_use") == "access" { "client_id" } else { "aud" }
    }

    /// Entra ID names the tenant in every token.
    fn is_from_entra(&self) -> bool {
        self.has("tid") && self.has_any(&["ver", "oid"])
    }

    fn scopes(&self) -> Vec<&str> {
        // An Entra ID token for an application has its permissions as roles. Beside `scp`, roles are
        // the user's, and the client has not been granted them.
        if self.is_from_entra() && !self.has_any(&["scope", "scp"]) {
            return self.texts("roles").collect();
        }
        // Issuers write either claim, as a list or as one string with spaces.
        self.texts("scope").chain(self.texts("scp")).flat_map(str::split_whitespace).collect()
    }

    /// No standard claim marks an ID token, so this goes by what issuers put in each kind.
    fn is_id_token(&self) -> bool {
        // Cognito writes `token_use`, and Keycloak `typ`.
        let is_labelled = |kind: &str| {
            let mut labels = self.texts("token_use").chain(self.texts("typ"));
            labels.any(|label| label.eq_ignore_ascii_case(kind))
        };
        // The hashes tie an ID token to the access token or the code that came with it.
        if is_labelled("id") || self.has_any(&["at_hash", "c_hash", "s_hash"]) {
            return true;
        }
        let is_access_token = is_labelled("access")
            || is_labelled("bearer")
            || self.has_any(&["scope", "scp", "client_id"]);
        if is_access_token {
            return false;
        }
        if self.is_from_entra() {
            // Only its access tokens name the client.
            return !self.has_any(&["azp", "appid"]);
        }
        let is_for_its_own_client = self.texts("aud").any(|audience| self.get("azp") == audience);
        is_for_its_own_client || self.has_any(&["nonce", "auth_time", "sid"])
    }
}
