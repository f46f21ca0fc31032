//! Reads a card's fields in the shapes of A2A 1.0 and 0.3.

use std::cell::RefCell;
use std::collections::HashSet;

use serde_json::Value;

use super::agent::media_types;
use super::field::Field;
use super::security_reader;
use crate::protocol::{self, Version};
use crate::{
    AgentCapabilities, AgentCard, AgentCardSignature, AgentExtension, AgentInterface,
    AgentProvider, AgentSkill, Oddity,
};

/// The card and what was odd about it, or why it is no card.
pub(super) fn read(value: &Value) -> Result<(AgentCard, Vec<Oddity>), &'static str> {
    let oddities = RefCell::default();
    let card = card(&Field::root(value, &oddities))?;
    Ok((card, oddities.into_inner()))
}

pub(super) fn signatures(card: &Value) -> Vec<AgentCardSignature> {
    Field::root(card, &RefCell::default()).get("signatures").list(signature)
}

fn card(root: &Field<'_>) -> Result<AgentCard, &'static str> {
    if !root.is_object() {
        return Err("it is not a JSON object");
    }
    let name = root.get("name").optional_text().ok_or("it has no name")?;
    let supported_interfaces = interfaces(root);
    if supported_interfaces.is_empty() {
        return Err("it names no endpoint, in either url or supportedInterfaces");
    }
    Ok(AgentCard {
        name,
        description: root.get("description").required().text(),
        supported_interfaces,
        provider: root.get("provider").object().map(provider),
        version: root.get("version").required().text(),
        documentation_url: root.get("documentation_url").optional_text(),
        capabilities: capabilities(root),
        security_schemes: root.get("security_schemes").entries(security_reader::scheme),
        security_requirements: security_reader::requirements(root),
        default_input_modes: media_types(root.get("default_input_modes").required().texts()),
        default_output_modes: media_types(root.get("default_output_modes").required().texts()),
        skills: root.get("skills").required().list(skill),
        signatures: root.get("signatures").list(signature),
        icon_url: root.get("icon_url").optional_text(),
    })
}

/// The 1.0 list first, then whatever the 0.3 fields add to it.
fn interfaces(root: &Field<'_>) -> Vec<AgentInterface> {
    // Each interface gets a copy of it, so a long one could take any amount of memory.
    let card_version =
        root.get("protocol_version").optional_text().map(|version| format!("{version:.32}"));
    let listed = |entry: Field<'_>, default_version: Version| {
        let entry = entry.object()?;
        let binding = entry.get("protocol_binding").or(entry.get("transport")).required();
        let version = entry.get("protocol_version").optional_text().or(card_version.clone());
        let mut interface =
            interface(entry.get("url").required(), binding, version, default_version)?;
        interface.tenant = entry.get("tenant").optional_text().map(Into::into);
        Some(interface)
    };
    let mut all = root.get("supported_interfaces").list(|entry| listed(entry, Version::V1_0));
    let (url, binding) = (root.get("url"), root.get("preferred_transport"));
    all.extend(interface(url, binding, card_version.clone(), Version::V0_3));
    all.extend(root.get("additional_interfaces").list(|entry| listed(entry, Version::V0_3)));

    let mut seen = HashSet::new();
    all.retain(|it| {
        seen.insert((it.url.clone(), it.protocol_binding.clone(), it.tenant.clone(), it.version()))
    });
    all
}

fn interface(
    url: Field<'_>,
    binding: Field<'_>,
    version: Option<String>,
    default_version: Version,
) -> Option<AgentInterface> {
    let url = Some(url.optional_text()?.trim().to_owned()).filter(|url| !url.is_empty())?;
    let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    // The MQTT binding began with 1.0, and cards name it by the URL alone.
    let (protocol_binding, default_version) = match scheme.as_deref() {
        Some("mqtt" | "mqtts") => (protocol::MQTT.to_owned(), Version::V1_0),
        _ => (binding_name(binding.text()), default_version),
    };
    let protocol_version = version.unwrap_or_else(|| default_version.as_str().to_owned());
    Some(AgentInterface { url, protocol_binding, tenant: None, protocol_version })
}

fn binding_name(written: String) -> String {
    match written.to_ascii_uppercase().as_str() {
        "" | "JSONRPC" | "JSON-RPC" | "JSON_RPC" => protocol::JSON_RPC.to_owned(),
        "HTTP+JSON" | "HTTP_JSON" | "REST" => protocol::REST.to_owned(),
        "GRPC" => protocol::GRPC.to_owned(),
        _ => written,
    }
}

fn provider(provider: Field<'_>) -> AgentProvider {
    let organization = provider.get("organization").required().or(provider.get("name")).text();
    AgentProvider { url: provider.get("url").required().text(), organization }
}

fn capabilities(root: &Field<'_>) -> AgentCapabilities {
    let declared = root.get("capabilities").required();
    declared.object();
    let old_extended_card = root.get("supports_authenticated_extended_card");
    AgentCapabilities {
        streaming: declared.get("streaming").flag(),
        push_notifications: declared.get("push_notifications").flag(),
        extensions: declared.get("extensions").list(extension),
        extended_agent_card: declared.get("extended_agent_card").or(old_extended_card).flag(),
    }
}

fn extension(extension: Field<'_>) -> Option<AgentExtension> {
    let extension = extension.object()?;
    Some(AgentExtension {
        uri: extension.get("uri").required().optional_text()?,
        description: extension.get("description").text(),
        required: extension.get("required").flag().unwrap_or_default(),
        params: extension.get("params").metadata(),
    })
}

fn skill(skill: Field<'_>) -> Option<AgentSkill> {
    let Some(skill) = skill.object() else {
        let name = skill.as_str().filter(|name| !name.is_empty())?;
        return Some(AgentSkill::new(name, name, ""));
    };
    let id = skill.get("id").required().optional_text();
    let name = skill.get("name").required().optional_text();
    Some(AgentSkill {
        id: id.clone().or(name.clone())?,
        name: name.or(id)?,
        description: skill.get("description").required().text(),
        tags: skill.get("tags").required().texts(),
        examples: skill.get("examples").texts(),
        input_modes: media_types(skill.get("input_modes").texts()),
        output_modes: media_types(skill.get("output_modes").texts()),
        security_requirements: security_reader::requirements(&skill),
    })
}

fn signature(signature: Field<'_>) -> Option<AgentCardSignature> {
    let signature = signature.object()?;
    Some(AgentCardSignature {
        protected: signature.get("protected").required().text(),
        signature: signature.get("signature").required().text(),
        header: signature.get("header").metadata(),
    })
}
