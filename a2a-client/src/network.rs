//! HTTP, with the client's settings and limits.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use a2akit_core::protocol::{VERSION_HEADER, Version};
use a2akit_core::urls::{is_loopback, shown};
use a2akit_core::{A2AError, CardDocument, ErrorKind, append_piece};
use bytes::BytesMut;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, Identity, Response};
use url::Url;

use crate::builder::ClientBuilder;
use crate::credentials::{CredentialProvider, Scope, header};
use crate::failure::{connection_error, over_limit};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The official gRPC servers hang up on a client that pings more often.
#[cfg(feature = "grpc")]
const PING_INTERVAL: Duration = Duration::from_secs(310);
/// Shorter than servers keep an idle connection, so that a request never races its closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A client's connections, credentials and limits, as a resolver gets them to fetch cards with.
#[derive(Default)]
pub struct Network {
    pub(crate) settings: ClientBuilder,
    providers: Vec<(Scope, Arc<dyn CredentialProvider>)>,
    authorities: Vec<Certificate>,
    identity: Option<Identity>,
    clients: Clients,
    #[cfg(feature = "grpc")]
    http2_clients: Clients,
}

/// One for each [`Connection`].
type Clients = [OnceLock<Result<Client, A2AError>>; 3];

/// How a connection gets to its host.
#[derive(Clone, Copy)]
enum Connection {
    /// With no proxy and no TLS, and so without the milliseconds that loading the system's roots takes.
    Plain,
    /// With TLS, to what no proxy can reach, such as this machine.
    Direct,
    /// Through the system's proxy, if it has one.
    Proxied,
}

impl Connection {
    fn to(url: &Url, is_direct: bool) -> Self {
        match (is_direct, url.scheme()) {
            (true, "http") => Self::Plain,
            (true, _) => Self::Direct,
            (false, _) => Self::Proxied,
        }
    }
}

impl Network {
    /// The connections that a client with these settings would have.
    pub fn new(settings: ClientBuilder) -> Result<Self, A2AError> {
        let providers =
            settings.credentials.iter().map(|it| Ok((Scope::parse(&it.0)?, it.1.clone())));
        let providers = providers.collect::<Result<_, A2AError>>()?;
        let has_tls_files = settings.ca_file.is_some() || settings.client_certificate.is_some();
        if has_tls_files && settings.http_client.is_some() {
            return Err(A2AError::invalid_config(
                "http_client takes the place of ca_file and client_certificate: set those on it",
            ));
        }
        let authorities = settings.ca_file.as_deref().map_or(Ok(Vec::new()), read_authorities)?;
        let identity = settings.client_certificate.as_ref();
        let identity = identity.map(|[chain, key]| read_identity(chain, key)).transpose()?;
        Ok(Self { settings, providers, authorities, identity, ..Self::default() })
    }

    /// The headers of every request in this version.
    pub(crate) fn headers(&self, version: Version) -> Result<HeaderMap, A2AError> {
        let given = self.settings.headers.iter().map(|(name, value)| header(name, value.expose()));
        let mut headers = given.collect::<Result<HeaderMap, _>>()?;
        headers.insert(VERSION_HEADER, HeaderValue::from_static(version.as_str()));
        if !self.settings.extensions.is_empty() {
            headers.extend([header(
                version.extensions_header(),
                &self.settings.extensions.join(","),
            )?]);
        }
        Ok(headers)
    }

    pub(crate) fn provider(
        &self,
        url: &Url,
        address: Option<&str>,
    ) -> Option<Arc<dyn CredentialProvider>> {
        self.providers
            .iter()
            .find(|(scope, _)| scope.covers(url, address))
            .map(|(_, provider)| provider.clone())
    }

    /// Checks a card's signature, if the user has given keys.
    pub(crate) fn verify(&self, document: &CardDocument) -> Result<(), A2AError> {
        self.settings.card_keys.as_ref().map_or(Ok(()), |keys| keys.verify(document))
    }

    pub(crate) fn http(&self, url: &Url) -> Result<&Client, A2AError> {
        if let Some(client) = &self.settings.http_client {
            return Ok(client);
        }
        // Turning gRPC on must not move the other bindings onto one shared connection.
        self.client(&self.clients, Connection::to(url, is_loopback(url)), |builder| {
            builder.http1_only()
        })
    }

    #[cfg(feature = "grpc")]
    pub(crate) fn http2(&self, url: &Url) -> Result<&Client, A2AError> {
        // Without TLS nothing negotiates HTTP/2, so that takes a client which assumes it.
        if let Some(client) = self.settings.http_client.as_ref().filter(|_| url.scheme() == "https")
        {
            return Ok(client);
        }
        // A proxy passes HTTP/2 on only inside TLS.
        let is_direct = is_loopback(url) || url.scheme() == "http";
        // Streams that nobody reads would use up a smaller window, and stop all the others.
        self.client(&self.http2_clients, Connection::to(url, is_direct), |builder| {
            builder
                .http2_prior_knowledge()
                .http2_initial_connection_window_size(i32::MAX as u32)
                .http2_keep_alive_interval(PING_INTERVAL)
        })
    }

    fn client<'a>(
        &self,
        clients: &'a Clients,
        connection: Connection,
        choose_version: fn(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
    ) -> Result<&'a Client, A2AError> {
        let client = clients[connection as usize].get_or_init(|| {
            let wrong =
                |cause| A2AError::invalid_config("HTTP cannot be set up").with_source(cause);
            choose_version(self.builder(connection)).build().map_err(wrong)
        });
        client.as_ref().map_err(A2AError::clone)
    }

    fn builder(&self, connection: Connection) -> reqwest::ClientBuilder {
        let authorities = self.authorities.iter().cloned();
        let mut builder = Client::builder()
            .user_agent(concat!("a2akit/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if let Some(identity) = &self.identity {
            builder = builder.identity(identity.clone());
        }
        match connection {
            Connection::Plain => builder.no_proxy().tls_certs_only([]),
            Connection::Direct => builder.no_proxy().tls_certs_merge(authorities),
            Connection::Proxied => builder.tls_certs_merge(authorities),
        }
    }

    /// Waits for something from `url`, for no longer than `limit` if there is one.
    pub(crate) async fn within<T>(
        &self,
        limit: Option<Duration>,
        url: &Url,
        waiting: impl Future<Output = T>,
    ) -> Result<T, A2AError> {
        let Some(limit) = limit else { return Ok(waiting.await) };
        let silent = |_| {
            A2AError::new(ErrorKind::Timeout, format!("{} sent nothing for {limit:?}", shown(url)))
        };
        tokio::time::timeout(limit, waiting).await.map_err(silent)
    }

    /// The body of an agent's reply.
    pub(crate) fn read_reply(
        &self,
        response: Response,
    ) -> impl Future<Output = Result<BytesMut, A2AError>> {
        self.read_body(response, self.settings.reply_bytes, "reply_bytes")
    }

    /// A body of up to `max_bytes`. The error for a longer one calls that `limit`.
    pub(crate) async fn read_body(
        &self,
        mut response: Response,
        max_bytes: usize,
        limit: &str,
    ) -> Result<BytesMut, A2AError> {
        let url = response.url().clone();
        let mut body = BytesMut::new();
        let declared = response.content_length().unwrap_or(0);
        let mut expected = declared;
        while expected <= max_bytes as u64 {
            let chunk = self.within(Some(self.settings.timeout), &url, response.chunk()).await?;
            let Some(chunk) = chunk.map_err(|cause| connection_error(&url, cause))? else {
                return Ok(body);
            };
            let to_come = declared.saturating_sub((body.len() + chunk.len()) as u64);
            append_piece(&mut body, &chunk, to_come);
            expected = body.len() as u64;
        }
        Err(over_limit(&url, max_bytes, limit))
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Network").field("settings", &self.settings).finish_non_exhaustive()
    }
}

fn unusable_file(what: &str, path: &Path, cause: impl fmt::Display) -> A2AError {
    A2AError::invalid_config(format!("the {what} {} cannot be used: {cause}", path.display()))
}

fn read_pem(what: &str, path: &Path) -> Result<String, A2AError> {
    let text = std::fs::read_to_string(path).map_err(|cause| unusable_file(what, path, cause))?;
    Ok(text.replace('\u{feff}', ""))
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>, A2AError> {
    let found = Certificate::from_pem_bundle(read_pem("CA file", path)?.as_bytes()).ok();
    let found = found.filter(|certificates| !certificates.is_empty());
    found.ok_or_else(|| unusable_file("CA file", path, "it holds no PEM certificate"))
}

fn read_identity(chain: &Path, key: &Path) -> Result<Identity, A2AError> {
    let mut pem = read_pem("client certificate", chain)?;
    if key != chain {
        pem = format!("{pem}\n{}", read_pem("client key", key)?);
    }
    Identity::from_pem(pem.as_bytes()).map_err(|_| {
        let key = key.display();
        let problem = format!("it needs a PEM certificate, and an unencrypted PEM key in {key}");
        unusable_file("client certificate", chain, problem)
    })
}
