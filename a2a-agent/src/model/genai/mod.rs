//! Anthropic, Gemini and the other providers that the genai crate speaks to in their own APIs.

mod reply;
mod request;

use std::time::Duration;
use std::{env, fmt};

use a2akit_core::{A2AError, Secret};
use async_trait::async_trait;
use genai::adapter::AdapterKind;
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden};
use url::Url;

use super::http::{self, Errors};
use super::{Model, ModelProfile, ModelRequest, ModelStream};

/// A provider in its own API, through the genai crate. Clones share their connections.
///
/// ```no_run
/// # fn main() -> Result<(), a2akit_core::A2AError> {
/// use a2akit_agent::{AIAgent, GenAI};
///
/// let agent = AIAgent::new(GenAI::from_env("anthropic")?, "MODEL");
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct GenAI {
    adapter: AdapterKind,
    base_url: Option<Url>,
    key: Secret,
    headers: Vec<(String, Secret)>,
    client: Client,
    errors: Errors,
    profile: ModelProfile,
}

impl GenAI {
    /// A provider by its name in genai, such as `anthropic`, `gemini` or `ollama`, with the key in its
    /// usual variable, such as `ANTHROPIC_API_KEY`.
    ///
    /// # Errors
    ///
    /// genai has no such provider, or the variable is not set.
    pub fn from_env(provider: &str) -> Result<Self, A2AError> {
        let model = Self::new(provider)?;
        let Some(variable) = model.adapter.default_key_env_name() else { return Ok(model) };
        match env::var(variable) {
            Ok(key) if !key.trim().is_empty() => Ok(model.api_key(key)),
            _ => Err(A2AError::invalid_config(format!("set {variable} for {provider}"))),
        }
    }

    /// A provider by its name in genai. No key is sent, whatever the environment holds.
    ///
    /// # Errors
    ///
    /// genai has no such provider.
    pub fn new(provider: &str) -> Result<Self, A2AError> {
        let adapter = AdapterKind::from_lower_str(&provider.to_ascii_lowercase());
        let adapter = adapter.ok_or_else(|| {
            let known = Vec::from_iter(AdapterKind::all().iter().map(AdapterKind::as_lower_str));
            let problem = format!("there is no provider {provider:?}: use {}", known.join(", "));
            A2AError::invalid_config(problem)
        })?;
        let provider = match adapter {
            AdapterKind::Gemini => "gcp.gemini",
            other => other.as_lower_str(),
        };
        Ok(Self {
            adapter,
            base_url: None,
            key: Secret::default(),
            headers: Vec::new(),
            client: client(None)?,
            errors: Errors::default(),
            profile: ModelProfile { provider, ..ModelProfile::default() },
        })
    }

    /// Calls the provider's API at another URL, such as `https://gateway.example/v1`.
    ///
    /// # Errors
    ///
    /// The URL is not an HTTP one, or has a user, a password or a query.
    pub fn base_url(self, url: impl AsRef<str>) -> Result<Self, A2AError> {
        let mut url = http::parse_base_url(url.as_ref())?;
        if url.query().is_some() {
            return Err(A2AError::invalid_config("this provider's base URL must have no query"));
        }
        // genai appends its paths directly.
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self { client: client(Some(&url))?, base_url: Some(url), ..self })
    }

    /// Sends this key, in the way that the provider wants it.
    pub fn api_key(mut self, key: impl Into<Secret>) -> Self {
        self.key = key.into().expose().trim().into();
        self.errors.hide(self.key.expose());
        self
    }

    /// Sends this header with every request. Its value is treated as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        let value = value.into();
        self.errors.hide(value.expose());
        self.headers.push((name.into(), value));
        self
    }

    /// How long the server may be silent, before its reply or within it. The default is 2 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.profile.timeout = timeout;
        self
    }

    /// How often a request is sent again after a transient error. The default is 3.
    pub fn retries(mut self, retries: usize) -> Self {
        self.profile.retries = retries;
        self
    }
}

fn client(url: Option<&Url>) -> Result<Client, A2AError> {
    let client = Client::builder().with_reqwest(http::client(url)?).build();
    client.map_err(|cause| A2AError::invalid_config("genai cannot be set up").with_source(cause))
}

#[async_trait]
impl Model for GenAI {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, A2AError> {
        let explain = |error| reply::explain(error, &self.errors);
        // The provider is always named, since genai takes a model that it does not know for Ollama's.
        let model = ModelIden::new(self.adapter, request.model.clone());
        let mut target = self.client.resolve_service_target(model).await.map_err(explain)?;
        target.auth = AuthData::from_single(self.key.expose());
        if let Some(url) = &self.base_url {
            target.endpoint = Endpoint::from_owned(url.as_str());
        }
        let mut options = request::options(request)?;
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.expose()));
        options.extra_headers = Some(Vec::from_iter(headers).into());
        let chat = request::chat(request, self.adapter)?;
        let response = self.client.exec_chat_stream(target, chat, Some(&options)).await;
        let reader = reply::Reader::new(self.adapter, &request.model, self.errors.clone());
        Ok(reader.read(response.map_err(explain)?.stream))
    }

    fn profile(&self) -> ModelProfile {
        self.profile
    }
}

impl fmt::Debug for GenAI {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("GenAI");
        fields.field("provider", &self.adapter.as_lower_str());
        fields.field("base_url", &self.base_url.as_ref().map(Url::as_str)).finish_non_exhaustive()
    }
}
