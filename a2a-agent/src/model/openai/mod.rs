//! OpenAI's two APIs: Responses for OpenAI and Azure, and Chat Completions for compatible servers.

mod chat;
mod responses;
mod stream;
mod transport;

use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt};

use a2akit_core::{A2AError, ErrorKind, Secret};
use async_openai::Client;
use async_openai::config::{OPENAI_API_BASE, OpenAIConfig};
use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value;
use url::Url;

pub(crate) use self::chat::take_reasoning_of_call;
use self::transport::{Exchange, Transport};
use super::{Model, ModelProfile, ModelRequest, ModelStream, http};
use crate::schema::{InDeclaredOrder, strict};

const AZURE_DOMAINS: [&str; 3] =
    [".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com"];
/// The most that OpenAI and Azure take in one request.
const MAX_TOOLS: usize = 128;

/// OpenAI, Azure OpenAI, or a compatible server such as Ollama, llama.cpp or vLLM. Clones share their
/// connections.
///
/// OpenAI and Azure are called through the Responses API, and any other host through Chat
/// Completions, unless you [choose](Self::responses).
///
/// ```
/// # fn main() -> Result<(), a2akit_core::A2AError> {
/// let ollama = a2akit_agent::OpenAI::new("http://localhost:11434/v1")?.retries(0);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct OpenAI {
    /// Without its query.
    base_url: Url,
    api: Api,
    client: Client<OpenAIConfig>,
    transport: Arc<Transport>,
    profile: ModelProfile,
    fetches_image_urls: bool,
}

#[derive(Clone, Copy, Debug)]
enum Api {
    Responses,
    ChatCompletions,
}

impl OpenAI {
    /// The server at `OPENAI_BASE_URL`, or else OpenAI itself, with the key in `OPENAI_API_KEY`.
    ///
    /// # Errors
    ///
    /// Neither variable is set, or the URL cannot be used.
    pub fn from_env() -> Result<Self, A2AError> {
        let [url, key] = ["OPENAI_BASE_URL", "OPENAI_API_KEY"]
            .map(|name| env::var(name).ok().filter(|value| !value.trim().is_empty()));
        if url.is_none() && key.is_none() {
            return Err(A2AError::invalid_config(
                "set OPENAI_API_KEY for OpenAI, or OPENAI_BASE_URL for another server",
            ));
        }
        Ok(Self::new(url.as_deref().unwrap_or(OPENAI_API_BASE))?.api_key(key.unwrap_or_default()))
    }

    /// The server whose API is at `base_url`, which usually ends in `/v1`. A query, such as Azure's
    /// `api-version`, goes with every request. No key is sent, whatever the environment holds.
    ///
    /// # Errors
    ///
    /// The URL is not an HTTP one, or has a user or a password.
    pub fn new(base_url: impl AsRef<str>) -> Result<Self, A2AError> {
        let mut base_url = http::parse_base_url(base_url.as_ref())?;
        let mut transport = Transport::new(&base_url)?;
        for (name, value) in base_url.query_pairs() {
            transport.add_query(name.into(), &value);
        }
        base_url.set_query(None);
        base_url.set_fragment(None);

        let host = base_url.host_str().unwrap_or_default();
        let is_openai = host == "api.openai.com" || host.ends_with(".api.openai.com");
        let is_azure = AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain));
        // The URL of one Azure deployment has no Responses API below it.
        let has_responses = is_openai || is_azure && !base_url.path().contains("/deployments/");
        transport.is_azure = is_azure;

        // The library fills these from the environment, and would send them to any server.
        let config = OpenAIConfig::new().with_api_key("").with_org_id("").with_project_id("");
        let config = config.with_api_base(base_url.as_str().trim_end_matches('/'));
        let provider = if is_azure { "azure.ai.openai" } else { "openai" };
        Ok(Self {
            api: if has_responses { Api::Responses } else { Api::ChatCompletions },
            client: Client::build(transport.http.clone(), config),
            transport: Arc::new(transport),
            profile: ModelProfile { provider, ..ModelProfile::default() },
            fetches_image_urls: false,
            base_url,
        })
    }

    /// Uses the Responses API, for example through a gateway in front of OpenAI.
    pub fn responses(self) -> Self {
        Self { api: Api::Responses, ..self }
    }

    /// Uses Chat Completions, for example for a model that takes audio.
    pub fn chat_completions(self) -> Self {
        Self { api: Api::ChatCompletions, ..self }
    }

    /// Sends this key as a bearer token, or to Azure in the header `api-key`.
    pub fn api_key(mut self, key: impl Into<Secret>) -> Self {
        Arc::make_mut(&mut self.transport).set_key(key.into().expose().trim());
        self
    }

    /// Sends this header with every request. Its value is treated as a secret.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        Arc::make_mut(&mut self.transport).add_header(name.into(), value.into().expose().trim());
        self
    }

    /// Adds this parameter to the URL of every request. Its value is treated as a secret.
    pub fn query(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Self {
        Arc::make_mut(&mut self.transport).add_query(name.into(), value.into().expose());
        self
    }

    /// How long the server may be silent, before its reply or within it. The default is 2 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.profile.timeout = timeout;
        self
    }

    /// How often a request is sent again after a 408, a 429, a 5xx or a failed connection. The
    /// default is 3. A reply whose text has begun is never asked for again.
    pub fn retries(mut self, retries: usize) -> Self {
        self.profile.retries = retries;
        self
    }

    /// Lets the server fetch the images that a message names by URL. Without this the model sees
    /// only the URL, so that a caller cannot make a server in your network fetch from that network.
    pub fn fetch_image_urls(mut self) -> Self {
        self.fetches_image_urls = true;
        self
    }
}

#[async_trait]
impl Model for OpenAI {
    async fn stream(&self, request: &ModelRequest) -> Result<ModelStream, A2AError> {
        let exchange = Exchange::new(self.transport.clone());
        let sender = exchange.clone();
        let service = tower::service_fn(move |request| sender.clone().send(request));
        let client = self.client.clone().with_http_service(service);
        let refusal = |error| name_tool_limit(exchange.explain(error), request);
        Ok(match self.api {
            Api::Responses => {
                let body = responses::Body::new(request, self.fetches_image_urls)?;
                let reader = responses::Reader::new(&request.model, body.token_limit());
                let events = client.responses().create_stream_byot(body).await.map_err(refusal)?;
                stream::read(events, reader, exchange)
            }
            Api::ChatCompletions => {
                let body = chat::Body::new(request, self.fetches_image_urls)?;
                let chunks = client.chat().create_stream_byot(body).await.map_err(refusal)?;
                stream::read(chunks, chat::Reader::new(&request.model), exchange)
            }
        })
    }

    fn profile(&self) -> ModelProfile {
        self.profile
    }
}

/// Other servers take more tools than OpenAI, so the limit is named only once a server has refused.
fn name_tool_limit(error: A2AError, request: &ModelRequest) -> A2AError {
    let count = request.tools.len();
    if count <= MAX_TOOLS || error.kind() != ErrorKind::InvalidParams {
        return error;
    }
    let problem = format!(
        "the model's server refused a request with {count} tools, and OpenAI takes {MAX_TOOLS} at \
         most: offer fewer, for example with McpTools::only"
    );
    A2AError::invalid_config(problem).with_source(error)
}

impl fmt::Debug for OpenAI {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("OpenAI");
        fields.field("base_url", &self.base_url.as_str()).field("api", &self.api);
        fields.finish_non_exhaustive()
    }
}

/// A schema as both APIs take it: strict where it can be, and with its fields in order.
struct SentSchema {
    schema: Value,
    is_strict: bool,
}

impl SentSchema {
    fn new(schema: &Value) -> Self {
        match strict(schema) {
            Some(schema) => Self { schema, is_strict: true },
            None => Self { schema: schema.clone(), is_strict: false },
        }
    }
}

impl Serialize for SentSchema {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        InDeclaredOrder(&self.schema).serialize(serializer)
    }
}

/// The schema of a typed answer, with the fields that go with it in both APIs.
#[derive(Serialize)]
struct AnswerFormat {
    name: &'static str,
    strict: bool,
    schema: SentSchema,
}

impl AnswerFormat {
    fn new(schema: &Value) -> Self {
        let schema = SentSchema::new(schema);
        Self { name: "answer", strict: schema.is_strict, schema }
    }
}
