use a2akit_core::{A2AError, AgentCard, Id, Secret, SecurityScheme};
use async_trait::async_trait;
use http::{HeaderMap, HeaderName};

use super::secrets::NamedSecrets;
use super::{Authenticator, Caller, CallerNames, offer, unauthenticated};

/// Fixed keys in a header of your choice, each of which stands for one caller.
///
/// ```
/// let keys = a2akit_server::ApiKeys::new("X-API-Key", [("billing", "s3cret")])?;
/// # Ok::<(), a2akit_core::A2AError>(())
/// ```
#[derive(Clone, Debug)]
pub struct ApiKeys {
    header: String,
    challenge: String,
    keys: NamedSecrets,
}

impl ApiKeys {
    /// Takes the header's name, and pairs of a caller's name and its key.
    pub fn new(
        header: impl Into<String>,
        keys: impl IntoIterator<Item = (impl Into<Id>, impl Into<Secret>)>,
    ) -> Result<Self, A2AError> {
        let header = header.into();
        HeaderName::try_from(&header)
            .map_err(|_| A2AError::invalid_config("API keys need a header name like X-API-Key"))?;
        let challenge = format!("ApiKey header=\"{header}\"");
        Ok(Self { header, challenge, keys: NamedSecrets::new(keys) })
    }
}

#[async_trait]
impl Authenticator for ApiKeys {
    async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, A2AError> {
        let shown = headers.get(&self.header).ok_or_else(|| {
            unauthenticated(format!("this agent needs an API key in the header {}", self.header))
        })?;
        let holder = self.keys.holder_of(shown.as_bytes());
        holder.ok_or_else(|| unauthenticated("the API key is not valid"))
    }

    fn caller_names(&self) -> CallerNames<'_> {
        self.keys.names()
    }

    fn describe(&self, card: &mut AgentCard) {
        let (location, name) = ("header".to_owned(), self.header.clone());
        let scheme = SecurityScheme::ApiKey { description: String::new(), location, name };
        offer(card, "apiKey", scheme, &[]);
    }

    fn challenge(&self) -> &str {
        &self.challenge
    }
}
