//! What is known about a call, apart from its parameters.

use std::fmt;
use std::net::SocketAddr;

use a2akit_core::Operation;
use a2akit_core::protocol::{
    self, EXTENSIONS_HEADER, OLD_EXTENSIONS_HEADER, OPERATOR_EXTENSION, Version,
};
use http::{Extensions, HeaderMap};

use crate::auth::Caller;

/// Who made a call, and how it arrived.
#[derive(Clone)]
pub struct CallInfo {
    pub(crate) caller: Caller,
    pub(crate) operation: Operation,
    pub(crate) headers: HeaderMap,
    pub(crate) version: Version,
    pub(crate) binding: Binding,
    pub(crate) peer_address: Option<SocketAddr>,
    pub(crate) values: Extensions,
}

impl CallInfo {
    /// A call from within this process, in A2A 1.0, with no headers.
    pub fn new(caller: Caller, operation: Operation) -> Self {
        Self {
            caller,
            operation,
            headers: HeaderMap::new(),
            version: Version::V1_0,
            binding: Binding::Local,
            peer_address: None,
            values: Extensions::new(),
        }
    }

    /// The authenticated caller. It has no name on a server with no authenticator.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// The operation that was asked for.
    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// The HTTP headers, gRPC metadata or MQTT user properties. They include the credentials.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The version of A2A that the caller speaks.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The binding that the call arrived on.
    pub fn binding(&self) -> Binding {
        self.binding
    }

    /// The other end of the TCP connection. Behind a proxy, this is the proxy.
    ///
    /// Calls over MQTT and from within the process have none. A [`router`](crate::A2AServer::router)
    /// has one if the application serves it with axum's `into_make_service_with_connect_info`.
    pub fn peer_address(&self) -> Option<SocketAddr> {
        self.peer_address
    }

    /// Attaches a value for later layers and the executor. It replaces any value of the same type.
    ///
    /// Values are not stored, so a turn that runs after a restart has none.
    pub fn attach<T: Clone + Send + Sync + 'static>(&mut self, value: T) {
        self.values.insert(value);
    }

    /// The value of this type that a layer has attached.
    pub fn attached<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.values.get()
    }

    /// Whether the caller has asked for the extension with this URI.
    pub fn uses_extension(&self, uri: &str) -> bool {
        requested_extensions(&self.headers).any(|requested| requested == uri)
    }

    /// Whether this is an operator who asks for every caller's tasks, and not only their own.
    pub fn lists_all_callers(&self) -> bool {
        self.caller.is_operator() && self.uses_extension(OPERATOR_EXTENSION)
    }

    /// Whether the caller chooses its tasks' ids, as it does over MQTT. An unknown task id then
    /// begins a task, and a message that repeats its task id and message id is a retry.
    pub fn names_its_tasks(&self) -> bool {
        self.binding == Binding::Mqtt
    }
}

/// Shows no headers and no attached values, as they may hold secrets.
impl fmt::Debug for CallInfo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("CallInfo")
            .field("caller", &self.caller.name())
            .field("operation", &self.operation)
            .field("binding", &self.binding)
            .field("peer_address", &self.peer_address)
            .finish_non_exhaustive()
    }
}

/// The URIs of the extensions that a request asks for.
pub(crate) fn requested_extensions(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    [EXTENSIONS_HEADER, OLD_EXTENSIONS_HEADER]
        .into_iter()
        .flat_map(|name| headers.get_all(name))
        .filter_map(|list| list.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
}

/// A way in which calls reach an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Binding {
    /// JSON-RPC over HTTP.
    JsonRpc,
    /// HTTP and JSON, with a path for each operation.
    Rest,
    /// gRPC.
    Grpc,
    /// JSON-RPC through an MQTT broker.
    Mqtt,
    /// A call from within this process.
    Local,
}

impl Binding {
    pub(crate) const COUNT: usize = Self::Local as usize + 1;

    /// The name that cards, spans and metrics use.
    pub fn name(self) -> &'static str {
        match self {
            Self::JsonRpc => protocol::JSON_RPC,
            Self::Rest => protocol::REST,
            Self::Grpc => protocol::GRPC,
            Self::Mqtt => protocol::MQTT,
            Self::Local => "LOCAL",
        }
    }
}
