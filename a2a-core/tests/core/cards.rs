use a2akit_core::protocol::{self, Version};
use a2akit_core::*;
use serde_json::{Value, json};

const URL: &str = "https://trains.example/a2a";

/// A card of 0.3 with little more than it needs, and these fields over it.
fn card_with(fields: Value) -> Value {
    let mut card = json!({
        "name": "時刻表", "description": "Knows the trains", "version": "3.0.1", "url": URL,
        "skills": [{"id": "departures", "name": "Departures", "description": "Lists the next trains"}],
    });
    card.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    card
}

fn read(card: &Value) -> CardDocument {
    CardDocument::read(card.to_string().as_bytes()).unwrap()
}

fn interfaces(card: &AgentCard) -> Vec<(&str, &str, Option<Version>)> {
    card.supported_interfaces
        .iter()
        .map(|it| (&*it.url, &*it.protocol_binding, it.version()))
        .collect()
}

#[test]
fn a_bare_url_means_json_rpc_0_3() {
    let card = read(&card_with(json!({}))).into_card();
    assert_eq!(interfaces(&card), [(URL, protocol::JSON_RPC, Some(Version::V0_3))]);
    assert_eq!((&*card.skills[0].id, card.skills[0].tags.len()), ("departures", 0));
}

#[test]
fn a_blank_url_is_no_interface_and_an_empty_name_no_skill() {
    let blanks = json!({"additionalInterfaces": [{"url": " \n"}], "skills": [""]});
    let card = read(&card_with(blanks)).into_card();
    assert_eq!(card.skills, []);
    assert_eq!(interfaces(&card), [(URL, protocol::JSON_RPC, Some(Version::V0_3))]);
}

#[test]
fn a_card_saved_on_windows_reads_the_same() {
    let clean = card_with(json!({}));
    let saved = format!("\u{feff}{clean:#}\n").replace('\n', "\r\n");
    assert_eq!(CardDocument::read(saved.as_bytes()).unwrap().card(), read(&clean).card());
}

#[test]
fn nulls_are_absent_and_the_mode_text_is_a_media_type() {
    let card = read(&card_with(json!({
        "provider": null, "iconUrl": null, "authentication": {"schemes": ["public"]},
        "capabilities": {"streaming": true, "pushNotifications": null}, "defaultInputModes": ["text"],
    })))
    .into_card();
    assert_eq!(
        card.capabilities,
        AgentCapabilities { streaming: Some(true), ..Default::default() }
    );
    assert_eq!((card.provider, card.default_input_modes), (None, vec!["text/plain".to_owned()]));
}

#[test]
fn fields_of_the_wrong_type_are_named_and_cost_only_themselves() {
    let document = read(&card_with(json!({
        "protocolVersion": "0.2.5", "capabilities": ["lookup"], "provider": {"name": "Railway"},
        "defaultInputModes": [], "defaultOutputModes": [], "version": 3,
        "skills": [{"name": "Departures", "description": "", "tags": "rail", "examples": [{"in": "Kyoto"}, "Nara"]}],
    })));
    let (card, skill) = (document.card(), &document.card().skills[0]);
    assert_eq!(interfaces(card), [(URL, protocol::JSON_RPC, Some(Version::V0_3))]);
    assert_eq!((&*card.version, &*card.provider.as_ref().unwrap().organization), ("3", "Railway"));
    assert_eq!(
        *skill,
        AgentSkill::new("Departures", "Departures", "").tags(["rail"]).examples(["Nara"])
    );
    let oddities: Vec<_> = document.oddities().iter().map(Oddity::to_string).collect();
    assert_eq!(
        oddities,
        [
            "provider.organization is missing",
            "provider.url is missing",
            "version is not a string",
            "capabilities is not an object",
            "skills[0].id is missing",
            "skills[0].tags is not an array",
            "skills[0].examples[0] is not a string",
        ]
    );
}

#[test]
fn the_version_is_the_interfaces_and_not_the_cards_shape() {
    let card = read(&card_with(json!({"supportedInterfaces": [
        {"url": "wss://trains.example", "protocolBinding": "urn:sockets", "protocolVersion": "1.0"},
        {"url": URL, "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0.0"},
        {"url": URL, "protocolBinding": "JSONRPC", "protocolVersion": "0.3"},
        {"url": "mqtts://broker.example:8883"},
    ]})))
    .into_card();
    let (new, old) = (Some(Version::V1_0), Some(Version::V0_3));
    assert_eq!(
        interfaces(&card),
        [
            ("wss://trains.example", "urn:sockets", new),
            (URL, protocol::REST, new),
            (URL, protocol::JSON_RPC, old),
            ("mqtts://broker.example:8883", protocol::MQTT, new),
        ]
    );
}

#[test]
fn security_is_read_in_both_shapes_and_written_as_1_0() {
    let flows = json!({"clientCredentials": {"tokenUrl": "https://trains.example/token", "scopes": {"book": "Book"}}});
    let new = json!({
        "securitySchemes": {
            "rail": {"oauth2SecurityScheme": {"flows": flows}},
            "key": {"apiKeySecurityScheme": {"location": "header", "name": "X-Key"}},
        },
        "securityRequirements": [{"schemes": {"rail": {"list": ["book"]}}}],
    });
    let old_schemes = json!({
        "rail": {"type": "oauth2", "flows": flows},
        "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
    });
    let old = json!({"securitySchemes": old_schemes, "security": [{"rail": ["book"]}]});
    let mixed =
        json!({"securitySchemes": old_schemes, "securityRequirements": [{"rail": ["book"]}]});
    for shape in [&new, &old, &mixed] {
        let written = json!(read(&card_with(shape.clone())).card());
        assert_eq!(written["securitySchemes"], new["securitySchemes"]);
        assert_eq!(written["securityRequirements"], new["securityRequirements"]);
    }
}

#[test]
fn vendor_fields_stay_in_the_raw_json() {
    assert!(read(&card_with(json!({"x-line": "Tokaido"}))).raw().contains("Tokaido"));
}

#[test]
fn what_is_no_card_gets_the_reason() {
    for (text, reason) in [
        (r#"{"name": "Trains", "endpoints": {"ask": "/ask"}}"#, "names no endpoint"),
        (r#"{"url": "https://trains.example"}"#, "has no name"),
        ("[]", "not a JSON object"),
        ("{\n  \"name\": }", "line 2 column 11"),
    ] {
        let error = CardDocument::read(text.as_bytes()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidCard);
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn our_own_cards_read_back_with_nothing_odd() {
    let card = AgentCard::new("Trains", "Knows the trains", "1")
        .interface(AgentInterface::json_rpc(URL))
        .provider("Railway", "https://trains.example")
        .extension(AgentExtension::new("urn:seats", "Seat maps"))
        .skill(AgentSkill::new("departures", "Departures", "Lists trains").input_modes(["text"]));
    let document = read(&json!(card));
    assert_eq!((document.card(), document.oddities()), (&card, &[][..]));
}
