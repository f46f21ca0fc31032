//! Which agent a call goes to, and the client for it.

use std::fmt;
use std::sync::Arc;

use a2akit_client::{A2AClient, ClientBuilder, RegistryAgentCardResolver};
use a2akit_core::{A2AError, ErrorKind};
use a2akit_mqtt_registry::{AgentAddress, AgentEntry, Directory, Query};
use quick_cache::sync::Cache;

use crate::RequestContext;

const KEPT_CLIENTS: usize = 256;
/// How many agents one attempt turns to.
const MOST_CANDIDATES: usize = 4;

/// The agent that a workflow calls: a [`Query`], an address, a URL or a client.
///
/// Text is taken as a URL if it has `://`, and as an address otherwise. A client must reach the
/// same agent in every run, so for an agent that is found by skill, give the query.
#[derive(Clone, Debug)]
pub struct Peer(Target);

#[derive(Clone, Debug)]
enum Target {
    Query(Query),
    /// Addresses or URLs.
    AnyOf(Vec<String>),
    Client(A2AClient),
}

impl Peer {
    /// The first of these agents that can be reached.
    pub fn any_of(addresses: impl IntoIterator<Item = AgentAddress>) -> Self {
        Self(Target::AnyOf(addresses.into_iter().map(|address| address.to_string()).collect()))
    }
}

impl From<Query> for Peer {
    fn from(query: Query) -> Self {
        Self(Target::Query(query))
    }
}

impl From<AgentAddress> for Peer {
    fn from(address: AgentAddress) -> Self {
        Self::any_of([address])
    }
}

impl From<&str> for Peer {
    fn from(address_or_url: &str) -> Self {
        Self(Target::AnyOf(vec![address_or_url.to_owned()]))
    }
}

impl From<&String> for Peer {
    fn from(address_or_url: &String) -> Self {
        address_or_url.as_str().into()
    }
}

impl From<A2AClient> for Peer {
    fn from(client: A2AClient) -> Self {
        Self(Target::Client(client))
    }
}

impl From<&A2AClient> for Peer {
    fn from(client: &A2AClient) -> Self {
        client.clone().into()
    }
}

/// How a workflow finds and calls other agents. Clones share their connections.
///
/// ```
/// use a2akit_client::A2AClient;
/// use a2akit_server::Peers;
///
/// let peers = Peers::new().client(A2AClient::builder().bearer_token("com.example/finance", "s3cret"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Peers {
    directory: Option<Directory>,
    builder: Arc<ClientBuilder>,
    replacements: Arc<Vec<(Peer, A2AClient)>>,
    /// By address or URL.
    clients: Arc<Cache<String, KeptClient>>,
}

/// A client, with the directory's entry that it was made from.
type KeptClient = (Option<Arc<AgentEntry>>, A2AClient);

impl Default for Peers {
    fn default() -> Self {
        Self::new()
    }
}

impl Peers {
    /// Looks on the agent's own broker, and calls with a client's default settings.
    pub fn new() -> Self {
        Self {
            directory: None,
            builder: Arc::default(),
            replacements: Arc::default(),
            clients: Arc::new(Cache::new(KEPT_CLIENTS)),
        }
    }

    /// Looks in this directory instead.
    pub fn directory(self, directory: Directory) -> Self {
        Self { directory: Some(directory), clients: Self::new().clients, ..self }
    }

    /// Calls with these settings, such as credentials.
    pub fn client(self, builder: ClientBuilder) -> Self {
        Self { builder: Arc::new(builder), clients: Self::new().clients, ..self }
    }

    /// Sends the calls that name exactly this query, address or URL to a client instead, such as a
    /// [`LocalAgent`](crate::LocalAgent)'s in a test.
    pub fn replace(mut self, peer: impl Into<Peer>, client: A2AClient) -> Self {
        Arc::make_mut(&mut self.replacements).push((peer.into(), client));
        self
    }

    /// The client for the agent at an address or a URL. `context` gives the agent's own broker.
    pub async fn connect(
        &self,
        address_or_url: &str,
        context: &RequestContext,
    ) -> Result<A2AClient, A2AError> {
        if address_or_url.contains("://") {
            let connect = ClientBuilder::clone(&self.builder).connect(address_or_url);
            return self.kept_or(address_or_url, None, connect).await;
        }
        let address: AgentAddress = address_or_url.parse()?;
        let directory = self.directory_for(context).await?;
        let entry = directory.get(&address);
        let resolver = RegistryAgentCardResolver::new(&directory, Query::address(address));
        self.kept_or(address_or_url, entry, ClientBuilder::clone(&self.builder).resolve(resolver))
            .await
    }

    /// A client is kept for its connections until the agent's card changes.
    async fn kept_or(
        &self,
        location: &str,
        entry: Option<Arc<AgentEntry>>,
        connect: impl Future<Output = Result<A2AClient, A2AError>>,
    ) -> Result<A2AClient, A2AError> {
        if let Some((_, client)) = self.clients.get(location).filter(|kept| kept.0 == entry) {
            return Ok(client);
        }
        let client = Box::pin(connect).await?;
        self.clients.insert(location.to_owned(), (entry, client.clone()));
        Ok(client)
    }

    async fn directory_for(&self, context: &RequestContext) -> Result<Directory, A2AError> {
        match &self.directory {
            Some(directory) => Ok(directory.clone()),
            None => context.directory().await,
        }
    }

    fn fixed_client<'a>(&'a self, peer: &'a Peer) -> Option<&'a A2AClient> {
        if let Target::Client(client) = &peer.0 {
            return Some(client);
        }
        let is_named = |named: &Peer| match (&named.0, &peer.0) {
            (Target::Query(named), Target::Query(query)) => named == query,
            (Target::AnyOf(named), Target::AnyOf(locations)) => named == locations,
            _ => false,
        };
        self.replacements.iter().find(|(named, _)| is_named(named)).map(|(_, client)| client)
    }

    /// The addresses or URLs of the agents that may take a new call, the best first.
    pub(super) async fn candidates(
        &self,
        peer: &Peer,
        context: &RequestContext,
    ) -> Result<Vec<String>, A2AError> {
        if let Some(client) = self.fixed_client(peer) {
            let address = client.address().map(|address| address.to_string());
            let url = Some(client.interface().url).filter(|url| url.starts_with("http"));
            return Ok(vec![address.or(url).unwrap_or_else(|| client.card().name.clone())]);
        }
        let query = match &peer.0 {
            Target::Query(query) => query,
            Target::AnyOf(locations) => return Ok(locations.clone()),
            Target::Client(_) => return Ok(Vec::new()),
        };
        let mut entries = self.directory_for(context).await?.list(query);
        // An agent that has the skill itself means another one, if there is any.
        if entries.len() > 1 {
            entries.retain(|entry| Some(&entry.address) != context.address());
        }
        if entries.is_empty() {
            let problem = format!("no agent on the broker has {query}");
            return Err(A2AError::new(ErrorKind::AgentNotFound, problem));
        }
        Ok(entries.iter().take(MOST_CANDIDATES).map(|entry| entry.address.to_string()).collect())
    }

    /// The client for one of a peer's [`candidates`](Self::candidates).
    pub(super) async fn client_at(
        &self,
        peer: &Peer,
        location: &str,
        context: &RequestContext,
    ) -> Result<A2AClient, A2AError> {
        match self.fixed_client(peer) {
            Some(client) => Ok(client.clone()),
            None => self.connect(location, context).await,
        }
    }
}

impl fmt::Debug for Peers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Peers").field("client", &self.builder).finish_non_exhaustive()
    }
}
