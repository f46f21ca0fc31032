//! A card that is read is the same card once we have written it.

use a2akit::CardReport;
use a2akit_core::{CardDocument, Operation, v0_3};
use serde_json::json;

use crate::mutation::{self, pick};
use crate::run::{assert_same, fuzz};
use crate::samples;

#[test]
fn cards() {
    let sample: CardDocument = samples::call(Operation::GetExtendedAgentCard).1.try_into().unwrap();
    let old = json!({
        "name": "n", "description": "d", "version": "1", "protocolVersion": "0.3.0",
        "url": "https://a.example", "preferredTransport": "JSONRPC",
        "additionalInterfaces": [{"url": "mqtt://b.example", "transport": "MQTT"}],
        "supportsAuthenticatedExtendedCard": true, "security": [{"key": []}],
        "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "k"}},
        "skills": [{"id": "i", "name": "n", "description": "d", "tags": ["t"]}],
    });
    let samples = [json!(sample.card()), v0_3::card_with_old_fields(sample.card()), old];
    let samples = samples.map(|card| card.to_string());
    let make = |rng: &mut _| {
        let sample = pick(rng, &samples);
        mutation::json(rng, sample.as_bytes())
    };
    fuzz(make, |bytes| {
        let report = CardReport::of(bytes);
        let Ok(document) = CardDocument::read(bytes) else { return false };
        assert!(report.is_ok(), "a card that can be read can be checked");
        let again = |text: &str| CardDocument::read(text.as_bytes()).unwrap().into_card();
        assert_same(document.card(), &again(document.raw()));
        assert_same(document.card(), &again(&json!(document.card()).to_string()));
        true
    });
}
