use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::lenient::is_default;

/// Schemes that a caller must use together.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SecurityRequirement {
    /// The scopes that are needed, by the scheme's name on the card.
    #[serde(serialize_with = "write_scopes")]
    pub schemes: BTreeMap<String, Vec<String>>,
}

impl SecurityRequirement {
    /// Requires one scheme, with these scopes.
    pub fn new(scheme: impl Into<String>, scopes: Vec<String>) -> Self {
        Self { schemes: [(scheme.into(), scopes)].into() }
    }
}

fn write_scopes<S: Serializer>(
    schemes: &BTreeMap<String, Vec<String>>,
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_map(schemes.iter().map(|(name, scopes)| (name, json!({ "list": scopes }))))
}

/// A way to authenticate to an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all_fields = "camelCase")]
pub enum SecurityScheme {
    /// A key in a header, a query parameter or a cookie.
    #[serde(rename = "apiKeySecurityScheme")]
    ApiKey {
        /// A note for people.
        #[serde(skip_serializing_if = "String::is_empty")]
        description: String,
        /// `header`, `query` or `cookie`.
        location: String,
        /// The name of the header, parameter or cookie.
        name: String,
    },
    /// The `Authorization` header.
    #[serde(rename = "httpAuthSecurityScheme")]
    Http {
        /// A note for people.
        #[serde(skip_serializing_if = "String::is_empty")]
        description: String,
        /// The HTTP scheme, such as `Bearer`.
        scheme: String,
        /// A hint at the token's format, such as `JWT`.
        #[serde(skip_serializing_if = "String::is_empty")]
        bearer_format: String,
    },
    /// OAuth 2.0.
    #[serde(rename = "oauth2SecurityScheme")]
    OAuth2 {
        /// A note for people.
        #[serde(skip_serializing_if = "String::is_empty")]
        description: String,
        /// How to get a token.
        flows: Box<OAuthFlows>,
        /// Where the authorization server describes itself.
        #[serde(skip_serializing_if = "String::is_empty")]
        oauth2_metadata_url: String,
    },
    /// OpenID Connect.
    #[serde(rename = "openIdConnectSecurityScheme")]
    OpenIdConnect {
        /// A note for people.
        #[serde(skip_serializing_if = "String::is_empty")]
        description: String,
        /// Where the provider describes itself.
        open_id_connect_url: String,
    },
    /// A client certificate.
    #[serde(rename = "mtlsSecurityScheme")]
    MutualTls {
        /// A note for people.
        #[serde(skip_serializing_if = "String::is_empty")]
        description: String,
    },
}

impl SecurityScheme {
    /// A bearer token in the `Authorization` header.
    pub fn bearer() -> Self {
        Self::Http {
            description: String::new(),
            scheme: "Bearer".into(),
            bearer_format: String::new(),
        }
    }
}

/// The ways to get an OAuth token. A2A 1.0 allows one for each scheme, and 0.3 several.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OAuthFlows {
    /// The authorization code flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization_code: Option<OAuthFlow>,
    /// The client credentials flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_credentials: Option<OAuthFlow>,
    /// The device code flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_code: Option<OAuthFlow>,
    /// The implicit flow, which A2A deprecates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub implicit: Option<OAuthFlow>,
    /// The password flow, which A2A deprecates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<OAuthFlow>,
}

/// The settings of one OAuth flow. Those that the flow does not use are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OAuthFlow {
    /// Where the user authorizes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub authorization_url: String,
    /// Where a device asks for its code.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub device_authorization_url: String,
    /// Where tokens are issued.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub token_url: String,
    /// Where tokens are refreshed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub refresh_url: String,
    /// Each scope's description, by its name.
    pub scopes: BTreeMap<String, String>,
    /// Whether PKCE must be used.
    #[serde(skip_serializing_if = "is_default")]
    pub pkce_required: bool,
}
