//! The tools of an MCP server. `server` keeps it connected, `connection` speaks to it, and `result`
//! turns its answers into text.

mod connection;
mod result;
mod server;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use a2akit_core::{A2AError, Approver, Secret};
use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;
use url::Url;

use self::server::{ListedTool, Server, Source};
use super::{Tool, ToolContext, ToolError, ToolPolicy, ToolSet, ToolSpec};

/// The tools of an MCP server, for [`AIAgent::tools`](crate::AIAgent::tools). They follow the
/// server's list as it changes. The connection closes when the last clone is dropped.
///
/// ```no_run
/// # async fn run(agent: a2akit_agent::AIAgent) -> Result<(), a2akit_core::A2AError> {
/// let files = a2akit_agent::McpTools::stdio(std::process::Command::new("file-server")).await?;
/// let agent = agent.tools(files.only(["read_file", "erase"])?.needs_approval(["erase"])?);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct McpTools {
    server: Arc<Server>,
    /// By the server's own names, like `policies`.
    only: Option<Vec<String>>,
    policies: HashMap<String, ToolPolicy>,
}

impl McpTools {
    /// Starts a server as a child process, and starts it again for the next call if it has ended.
    ///
    /// The child gets the variables that `command` sets, and a few such as `PATH` and `HOME`. It
    /// inherits no others, since they may hold this program's keys.
    pub async fn stdio(command: impl Into<tokio::process::Command>) -> Result<Self, A2AError> {
        Self::connect(Source::child(command.into())).await
    }

    /// Connects to a server over streamable HTTP, with a bearer token if it needs one.
    pub async fn http(url: &str, token: Option<Secret>) -> Result<Self, A2AError> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            A2AError::invalid_config("the MCP server's URL must be like https://tools.example/mcp")
        })?;
        Self::connect(Source::Http { url, token }).await
    }

    async fn connect(source: Source) -> Result<Self, A2AError> {
        let server = Arc::new(Server::start(source).await?);
        Ok(Self { server, only: None, policies: HashMap::new() })
    }

    /// Keeps only the tools that the server has under these names. One that it lacks is an error, here
    /// and in the methods below.
    pub fn only<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Result<Self, A2AError> {
        self.only = Some(self.known(names)?);
        Ok(self)
    }

    /// Marks these tools as [`Tool::repeatable`] does.
    pub fn repeatable<'a>(
        self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, A2AError> {
        self.change(names, |policy| policy.is_repeatable = true)
    }

    /// Marks these tools as [`Tool::needs_approval`] does.
    pub fn needs_approval<'a>(
        self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, A2AError> {
        self.change(names, |policy| policy.approver = Some(Approver::Caller))
    }

    /// Marks these tools as [`Tool::needs_operator_approval`] does.
    pub fn needs_operator_approval<'a>(
        self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, A2AError> {
        self.change(names, |policy| policy.approver = Some(Approver::Operator))
    }

    fn change<'a>(
        mut self,
        names: impl IntoIterator<Item = &'a str>,
        change: fn(&mut ToolPolicy),
    ) -> Result<Self, A2AError> {
        for name in self.known(names)? {
            change(self.policies.entry(name).or_default());
        }
        Ok(self)
    }

    fn known<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Vec<String>, A2AError> {
        let listed = self.server.listed();
        let check = |name: &str| {
            if listed.iter().any(|tool| tool.name == name && self.offers(tool)) {
                return Ok(name.to_owned());
            }
            Err(A2AError::invalid_config(format!("the MCP server has no tool {name:?}")))
        };
        names.into_iter().map(check).collect()
    }

    fn offers(&self, tool: &ListedTool) -> bool {
        self.only.as_ref().is_none_or(|names| names.contains(&tool.name))
    }
}

#[async_trait]
impl ToolSet for McpTools {
    async fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.server.refresh().await;
        let offered = self.server.listed().into_iter().filter(|tool| self.offers(tool));
        let tool = |listed: Arc<ListedTool>| -> Arc<dyn Tool> {
            let policy = self.policies.get(&listed.name).copied().unwrap_or_default();
            Arc::new(McpTool { server: self.server.clone(), listed, policy })
        };
        offered.map(tool).collect()
    }
}

impl fmt::Debug for McpTools {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = self.server.listed();
        let names = listed.iter().filter(|tool| self.offers(tool)).map(|tool| &tool.name);
        formatter.debug_tuple("McpTools").field(&Vec::from_iter(names)).finish()
    }
}

struct McpTool {
    server: Arc<Server>,
    listed: Arc<ListedTool>,
    policy: ToolPolicy,
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.listed.spec
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> Result<String> {
        let arguments = self.listed.form.read(arguments).map_err(ToolError::of_arguments)?;
        result::to_text(self.server.call(&self.listed.name, arguments, &context).await?)
    }

    fn policy(&self) -> ToolPolicy {
        self.policy
    }
}
