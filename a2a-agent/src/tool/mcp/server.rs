//! An MCP server that is kept connected, with its current list of tools.

use std::env;
use std::ffi::OsStr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use a2akit_core::{A2AError, ErrorKind, Metadata, Secret};
use anyhow::{Result, anyhow};
use futures::FutureExt;
use rmcp::model::{CallToolResult, ProtocolVersion};
use rmcp::service::ClientLifecycleMode;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use tokio::process::Command;
use tokio::time::{Instant, timeout};
use url::Url;

use super::connection::Connection;
use crate::schema::Form;
use crate::{ToolContext, ToolError, ToolSpec};

/// Long enough for a command that first downloads its server.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// The least time between two starts, so that a server which dies at once is not started in a loop.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// What a program needs to find its files and its locale, on Unix and on Windows.
const INHERITED_VARIABLES: [&str; 19] = [
    "APPDATA",
    "COMSPEC",
    "HOME",
    "LANG",
    "LC_ALL",
    "LOCALAPPDATA",
    "LOGNAME",
    "PATH",
    "PATHEXT",
    "PROGRAMFILES",
    "SHELL",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "USERPROFILE",
];

/// How a server is reached.
pub(super) enum Source {
    Child(Box<parking_lot::Mutex<Command>>),
    Http { url: Url, token: Option<Secret> },
}

impl Source {
    pub(super) fn child(mut command: Command) -> Self {
        let named = command.as_std().get_envs();
        let named = named.map(|(name, value)| (name.to_owned(), value.map(OsStr::to_owned)));
        let named = Vec::from_iter(named);
        command.env_clear();
        command
            .envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?))));
        for (name, value) in named {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        Self::Child(Box::new(command.into()))
    }

    /// rmcp turns to the older handshake only if the server refuses the newer one with an error. Some
    /// servers exit instead, or answer it and name only older revisions, so they get a second try.
    async fn connect(&self) -> Result<(Connection, Vec<Arc<ListedTool>>), A2AError> {
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        match self.connect_by(either).await {
            Err(first) => self.connect_by(ClientLifecycleMode::Initialize).await.map_err(|_| first),
            connected => connected,
        }
    }

    async fn connect_by(
        &self,
        lifecycle: ClientLifecycleMode,
    ) -> Result<(Connection, Vec<Arc<ListedTool>>), A2AError> {
        let connection = match self {
            Self::Child(command) => {
                let mut command = command.lock();
                let child = command.spawn().map_err(|cause| {
                    let program = command.as_std().get_program();
                    let problem = format!("the MCP server {program:?} cannot be started");
                    A2AError::invalid_config(problem).with_source(cause)
                })?;
                Connection::to_child(child, lifecycle).boxed()
            }
            Self::Http { url, token } => {
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                config.auth_header = token.as_ref().map(|token| token.expose().to_owned());
                let transport = StreamableHttpClientTransport::from_config(config);
                Connection::over(transport, lifecycle).boxed()
            }
        };
        let listing = async {
            let connection = connection.await?;
            let tools = list(&connection).await?;
            anyhow::Ok((connection, tools))
        };
        let listed = timeout(START_TIMEOUT, listing).await.unwrap_or_else(|late| Err(late.into()));
        listed.map_err(|cause| {
            let problem = "the MCP server did not list its tools";
            A2AError::new(ErrorKind::Unreachable, problem).with_source(self.without_query(cause))
        })
    }

    /// Some servers take their key in the URL's query, which reqwest's errors quote.
    fn without_query(&self, error: anyhow::Error) -> anyhow::Error {
        match self {
            Self::Http { url, .. } if !error.is::<ToolError>() => match url.query() {
                Some(query) => anyhow!(format!("{error:#}").replace(query, "<secret>")),
                None => error,
            },
            _ => error,
        }
    }
}

/// A tool as the server has listed it.
pub(super) struct ListedTool {
    /// The server's own name, which may have characters that a model's server refuses.
    pub(super) name: String,
    pub(super) spec: ToolSpec,
    pub(super) form: Form,
}

async fn list(connection: &Connection) -> Result<Vec<Arc<ListedTool>>> {
    let tools = connection.list_tools().await?.into_iter().map(|tool| {
        let (form, parameters) = Form::of_schema((*tool.input_schema).clone());
        let spec = ToolSpec::new(&tool.name, tool.description.unwrap_or_default(), parameters);
        Arc::new(ListedTool { name: tool.name.into(), spec, form })
    });
    Ok(tools.collect())
}

pub(super) struct Server {
    source: Source,
    current: parking_lot::Mutex<Current>,
    /// When the server was last started. It is held while the server is started or listed.
    last_start: tokio::sync::Mutex<Instant>,
}

struct Current {
    connection: Arc<Connection>,
    tools: Vec<Arc<ListedTool>>,
}

impl Server {
    pub(super) async fn start(source: Source) -> Result<Self, A2AError> {
        let (connection, tools) = source.connect().await?;
        let current = Current { connection: Arc::new(connection), tools };
        Ok(Self { source, current: current.into(), last_start: Instant::now().into() })
    }

    pub(super) fn listed(&self) -> Vec<Arc<ListedTool>> {
        self.current.lock().tools.clone()
    }

    fn connection(&self) -> Arc<Connection> {
        self.current.lock().connection.clone()
    }

    /// Lists the tools again if the server has said that they have changed.
    pub(super) async fn refresh(&self) {
        let connection = self.connection();
        if connection.is_closed() || !connection.has_stale_list() {
            return;
        }
        let _only_one = self.last_start.lock().await;
        if !connection.has_stale_list() {
            return;
        }
        match timeout(LIST_TIMEOUT, list(&connection)).await.unwrap_or_else(|late| Err(late.into()))
        {
            Ok(tools) => self.current.lock().tools = tools,
            Err(cause) => {
                let cause = self.source.without_query(cause);
                tracing::warn!("an MCP server's tools cannot be listed again: {cause:#}");
            }
        }
    }

    /// A call that the server's end interrupts is not sent again, since it may have had its effect.
    pub(super) async fn call(
        &self,
        name: &str,
        arguments: Metadata,
        context: &ToolContext,
    ) -> Result<CallToolResult> {
        if self.connection().is_closed() {
            self.restart().await?;
        }
        let result = self.connection().call(name, arguments, context).await;
        result.map_err(|cause| self.source.without_query(cause))
    }

    async fn restart(&self) -> Result<(), A2AError> {
        let mut last_start = self.last_start.lock().await;
        if self.connection().is_closed() {
            tracing::warn!("an MCP server has gone, and is started again");
            tokio::time::sleep_until(*last_start + RESTART_PAUSE).await;
            *last_start = Instant::now();
            let (connection, tools) = self.source.connect().await?;
            *self.current.lock() = Current { connection: Arc::new(connection), tools };
        }
        Ok(())
    }
}
