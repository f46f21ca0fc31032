//! Where a card says that its keys are.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Map, Value};

/// Each `jwksUri` in the card's extensions. The MQTT profile fixes neither its URI nor its depth.
pub(super) fn jwks_uris(card: &Map<String, Value>) -> Vec<String> {
    let declared = card.get("capabilities").and_then(|it| it.get("extensions"));
    let mut unvisited: Vec<_> = declared.into_iter().chain(card.get("extensions")).collect();
    let mut found = Vec::new();
    while let Some(value) = unvisited.pop() {
        match value {
            Value::Array(items) => unvisited.extend(items),
            Value::Object(fields) => {
                let uris = ["jwksUri", "jwks_uri"].into_iter().filter_map(|key| fields.get(key));
                found.extend(uris.filter_map(Value::as_str).map(str::to_owned));
                unvisited.extend(fields.values());
            }
            _ => {}
        }
    }
    found.retain(|uri| !uri.trim().is_empty());
    found
}

/// The `jku` in each header of each signature.
pub(super) fn jkus(card: &a2akit_core::AgentCard) -> Vec<String> {
    let headers = card.signatures.iter().flat_map(|signature| {
        let protected = BASE64_URL_SAFE_NO_PAD.decode(&signature.protected).unwrap_or_default();
        let protected: Value = a2akit_core::json::value(protected).unwrap_or_default();
        [protected.get("jku").cloned(), signature.header.get("jku").cloned()]
    });
    headers.filter_map(|jku| Some(jku?.as_str()?.to_owned())).collect()
}
