use std::fmt;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

use super::jws::{self, Signature, SignatureError};
use super::key_files;
use crate::{A2AError, Metadata, json};

/// The public keys that are trusted to sign cards or tokens.
///
/// ```no_run
/// use a2akit_core::{CardDocument, KeySet};
///
/// let keys = KeySet::from_jwks(&std::fs::read("jwks.json")?)?;
/// keys.verify(&CardDocument::read(&std::fs::read("agent-card.json")?)?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct KeySet(Vec<PublicKey>);

#[derive(Clone)]
struct PublicKey {
    id: Option<String>,
    /// The only algorithm that it may be used with, if its publisher named one.
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

impl KeySet {
    /// Reads a JSON Web Key Set (RFC 7517). It passes over shared secrets, keys for encryption and
    /// kinds of key that it does not know, so the result may be empty.
    pub fn from_jwks(bytes: &[u8]) -> Result<Self, A2AError> {
        let unreadable = |problem: &dyn fmt::Display| {
            A2AError::invalid_config(format!("the key set cannot be read: {problem}"))
        };
        jws::choose_provider();
        let text = json::checked_document(bytes).map_err(|it| unreadable(&it))?;
        let set: Value = json::value(text).map_err(|it| unreadable(&it))?;
        let keys = set["keys"].as_array().ok_or_else(|| unreadable(&"it has no list of keys"))?;
        Ok(Self(keys.iter().filter_map(PublicKey::from_jwk).collect()))
    }

    /// Reads one public key, as `openssl pkey -pubout` writes it. `key_id` is the signer's `kid`.
    pub fn from_pem(key_id: impl Into<String>, pem: impl AsRef<[u8]>) -> Result<Self, A2AError> {
        let key = key_files::public_key(pem.as_ref())?;
        Ok(Self(vec![PublicKey { id: Some(key_id.into()), algorithm: None, key }]))
    }

    /// Adds the keys of another set.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Whether it has no key, and so accepts nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The claims of an access token that one of these keys has signed. It does not judge the claims.
    pub fn signed_claims(&self, token: &str) -> Result<Metadata, SignatureError> {
        let (protected, rest) = token.split_once('.').ok_or(SignatureError::Malformed)?;
        let (payload, value) = rest.split_once('.').ok_or(SignatureError::Malformed)?;
        let signature = Signature::read(protected, value)?;
        if signature.has_other_purpose() {
            return Err(SignatureError::OtherPurpose);
        }
        self.check(&signature, payload)?;
        jws::decode_object(payload)
    }

    pub(super) fn check(
        &self,
        signature: &Signature<'_>,
        payload: &str,
    ) -> Result<(), SignatureError> {
        let mut refusal = SignatureError::UnknownKey;
        for key in &self.0 {
            let is_named = key.id.as_deref().zip(signature.key_id()).map(|(id, named)| id == named);
            if is_named != Some(false) && key.has_signed(signature, payload) {
                return Ok(());
            }
            if is_named == Some(true) {
                refusal = SignatureError::Mismatch;
            }
        }
        Err(refusal)
    }
}

impl fmt::Debug for KeySet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.0.iter().map(|key| key.id.as_deref().unwrap_or_default()).collect();
        formatter.debug_tuple("KeySet").field(&ids).finish()
    }
}

impl PublicKey {
    fn from_jwk(jwk: &Value) -> Option<Self> {
        let may_verify = jwk["use"].as_str().is_none_or(|purpose| purpose == "sig")
            && jwk["key_ops"].as_array().is_none_or(|all| all.iter().any(|it| it == "verify"));
        let algorithm = match &jwk["alg"] {
            Value::Null => None,
            name => Some(jws::public_key_algorithm(name)?),
        };
        // Only what makes a public key is passed on. That leaves out shared secrets, and the objects
        // in which jsonwebtoken's reader would let nesting hide.
        let members = ["kty", "crv", "x", "y", "n", "e"].into_iter();
        let public: Value = members.filter_map(|name| Some((name, jwk[name].as_str()?))).collect();
        let key = DecodingKey::from_jwk(&Jwk::deserialize(public).ok()?).ok()?;
        let id = jwk["kid"].as_str().map(str::to_owned);
        may_verify.then_some(Self { id, algorithm, key })
    }

    fn has_signed(&self, signature: &Signature<'_>, payload: &str) -> bool {
        let Signature { algorithm, protected, value, .. } = *signature;
        let input = jws::signing_input(protected, payload);
        self.key.family() == algorithm.family()
            && self.algorithm.is_none_or(|only| only == algorithm)
            && jsonwebtoken::crypto::verify(value, &input, &self.key, algorithm).unwrap_or(false)
    }
}
