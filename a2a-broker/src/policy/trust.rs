use std::str::FromStr;

use a2akit_core::A2AError;
use serde::{Deserialize, Serialize};
use url::Url;

/// A URL under which signing keys are trusted. It matches whole hosts and whole path segments.
///
/// ```
/// let prefix: a2akit_broker::TrustedPrefix = "https://keys.example/agents".parse()?;
/// assert!(prefix.covers(&"https://keys.example/agents/jwks.json".parse().unwrap()));
/// assert!(!prefix.covers(&"https://keys.example/agents-old/jwks.json".parse().unwrap()));
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct TrustedPrefix(Url);

impl TrustedPrefix {
    /// Whether `url` is this one, or lies under it.
    pub fn covers(&self, url: &Url) -> bool {
        let Some(rest) = url.path().strip_prefix(self.0.path().trim_end_matches('/')) else {
            return false;
        };
        // A server may decode these into a way out of the prefix.
        let lowercase = rest.to_ascii_lowercase();
        let may_climb = ["%2f", "%5c", "%25", ";"].iter().any(|it| lowercase.contains(it));
        let on_boundary = rest.is_empty() || rest.starts_with('/');
        is_plain_http(url) && url.origin() == self.0.origin() && on_boundary && !may_climb
    }
}

fn is_plain_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
        && url.username().is_empty()
        && url.password().is_none()
}

impl FromStr for TrustedPrefix {
    type Err = A2AError;

    fn from_str(text: &str) -> Result<Self, A2AError> {
        let url = Url::parse(text).ok();
        let url = url.filter(|url| is_plain_http(url) && url.query().or(url.fragment()).is_none());
        // It is not quoted, as it may hold a password.
        url.map(Self).ok_or_else(|| {
            A2AError::invalid_config(
                "each of trusted_jkus must be a URL like https://keys.example/agents/, with no \
                 credentials, query or fragment",
            )
        })
    }
}

impl TryFrom<String> for TrustedPrefix {
    type Error = A2AError;

    fn try_from(text: String) -> Result<Self, A2AError> {
        text.parse()
    }
}

impl From<TrustedPrefix> for String {
    fn from(prefix: TrustedPrefix) -> Self {
        prefix.0.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_matches_on_url_boundaries() {
        for (prefix, url, covered) in [
            ("https://keys.example", "https://KEYS.example:443/any/jwks.json", true),
            ("https://keys.example", "https://keys.example.net/jwks.json", false),
            ("https://keys.example", "https://keys.example@other.example/jwks.json", false),
            ("https://keys.example", "https://keys.example:8443/jwks.json", false),
            ("https://keys.example", "http://keys.example/jwks.json", false),
            ("https://keys.example/a/jwks.json", "https://keys.example/a/jwks.json", true),
            ("https://keys.example/a/", "https://keys.example/a/jwks.json?v=2", true),
            ("https://keys.example/a", "https://keys.example/ab/jwks.json", false),
            ("https://keys.example/a/", "https://keys.example/a/../b/jwks.json", false),
            ("https://keys.example/a/", "https://keys.example/a/%2e%2e/b/jwks.json", false),
            ("https://keys.example/a/", "https://keys.example/a/..%2Fb/jwks.json", false),
        ] {
            let prefix: TrustedPrefix = prefix.parse().unwrap();
            assert_eq!(prefix.covers(&url.parse().unwrap()), covered, "{url}");
        }
    }
}
