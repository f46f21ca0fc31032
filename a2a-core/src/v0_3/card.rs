use serde_json::{Value, json};

use crate::card::SCHEME_KINDS;
use crate::lenient::is_spelling_of;
use crate::protocol::{JSON_RPC, Version};
use crate::{AgentCard, Metadata, SecurityRequirement};

/// The card as JSON that clients of both versions can read: A2A 1.0, with the fields of 0.3 beside
/// its own. A card with no JSON-RPC interface of 0.3 stays pure 1.0.
pub fn card_with_old_fields(card: &AgentCard) -> Value {
    let mut rendered = json!(card);
    let mut interfaces = card.supported_interfaces.iter();
    let Some(old) = interfaces
        .find(|it| it.protocol_binding == JSON_RPC && it.version() == Some(Version::V0_3))
    else {
        return rendered;
    };
    rendered["url"] = json!(old.url);
    rendered["protocolVersion"] = json!("0.3.0");
    rendered["preferredTransport"] = json!(JSON_RPC);
    rendered["additionalInterfaces"] = json!([{ "url": old.url, "transport": JSON_RPC }]);
    if card.capabilities.extended_agent_card == Some(true) {
        rendered["supportsAuthenticatedExtendedCard"] = json!(true);
    }
    add_security(&mut rendered, &card.security_requirements);
    for (index, skill) in card.skills.iter().enumerate() {
        add_security(&mut rendered["skills"][index], &skill.security_requirements);
    }
    let schemes = rendered.get_mut("securitySchemes").and_then(Value::as_object_mut);
    schemes
        .into_iter()
        .flatten()
        .filter_map(|(_, scheme)| scheme.as_object_mut())
        .for_each(add_scheme_keys);
    rendered
}

fn add_security(holder: &mut Value, requirements: &[SecurityRequirement]) {
    if !requirements.is_empty() {
        holder["security"] =
            requirements.iter().map(|requirement| json!(requirement.schemes)).collect();
    }
}

/// Without these, clients of 0.3 silently send no credentials.
fn add_scheme_keys(scheme: &mut Metadata) {
    let Some((wrapper, Value::Object(fields))) = scheme.clone().into_iter().next() else { return };
    let kind = SCHEME_KINDS.iter().find(|(key, _)| is_spelling_of(&wrapper, key));
    scheme.extend(kind.map(|(_, kind)| ("type".to_owned(), json!(kind))));
    scheme.extend(
        fields
            .into_iter()
            .map(|(key, value)| (if key == "location" { "in".to_owned() } else { key }, value)),
    );
}
