//! Reads security schemes and requirements. A2A 1.0 wraps them in keys where 0.3 follows OpenAPI.

use super::field::Field;
use crate::{OAuthFlow, OAuthFlows, SecurityRequirement, SecurityScheme};

/// Each scheme's wrapping key in 1.0, and its `type` in 0.3.
pub(crate) const SCHEME_KINDS: [(&str, &str); 5] = [
    ("api_key_security_scheme", "apiKey"),
    ("http_auth_security_scheme", "http"),
    ("oauth2_security_scheme", "oauth2"),
    ("open_id_connect_security_scheme", "openIdConnect"),
    ("mtls_security_scheme", "mutualTLS"),
];

pub(super) fn scheme(entry: Field<'_>) -> Option<SecurityScheme> {
    let entry = entry.object()?;
    let written_type = entry.get("type").as_str().unwrap_or_default();
    let wrapped = SCHEME_KINDS
        .iter()
        .map(|(key, kind)| (entry.get(key), *kind))
        .find(|(it, _)| it.is_object());
    let typed = || SCHEME_KINDS.iter().find(|(_, kind)| kind.eq_ignore_ascii_case(written_type));
    let Some((fields, kind)) = wrapped.or_else(|| typed().map(|(_, kind)| (entry, *kind))) else {
        entry.note("is not a known kind of security scheme");
        return None;
    };
    let description = fields.get("description").text();
    Some(match kind {
        "apiKey" => SecurityScheme::ApiKey {
            description,
            location: fields.get("location").or(fields.get("in")).required().text(),
            name: fields.get("name").required().text(),
        },
        "http" => SecurityScheme::Http {
            description,
            scheme: fields.get("scheme").required().text(),
            bearer_format: fields.get("bearer_format").text(),
        },
        "oauth2" => SecurityScheme::OAuth2 {
            description,
            flows: Box::new(flows(fields.get("flows").required())),
            oauth2_metadata_url: fields.get("oauth2_metadata_url").text(),
        },
        "openIdConnect" => SecurityScheme::OpenIdConnect {
            description,
            open_id_connect_url: fields.get("open_id_connect_url").required().text(),
        },
        _ => SecurityScheme::MutualTls { description },
    })
}

fn flows(flows: Field<'_>) -> OAuthFlows {
    let named = |name| flows.get(name).object().map(flow);
    OAuthFlows {
        authorization_code: named("authorization_code"),
        client_credentials: named("client_credentials"),
        device_code: named("device_code"),
        implicit: named("implicit"),
        password: named("password"),
    }
}

fn flow(flow: Field<'_>) -> OAuthFlow {
    OAuthFlow {
        authorization_url: flow.get("authorization_url").text(),
        device_authorization_url: flow.get("device_authorization_url").text(),
        token_url: flow.get("token_url").text(),
        refresh_url: flow.get("refresh_url").text(),
        scopes: flow.get("scopes").entries(|description| Some(description.text())),
        pkce_required: flow.get("pkce_required").flag().unwrap_or_default(),
    }
}

/// The requirements of a card or of a skill.
pub(super) fn requirements(holder: &Field<'_>) -> Vec<SecurityRequirement> {
    holder.get("security_requirements").or(holder.get("security")).list(|requirement| {
        let requirement = requirement.object()?;
        let wrapped = Some(requirement.get("schemes")).filter(Field::is_object);
        let schemes = wrapped.unwrap_or(requirement).entries(|scopes| {
            Some(if scopes.is_object() { scopes.get("list").texts() } else { scopes.texts() })
        });
        Some(SecurityRequirement { schemes })
    })
}
