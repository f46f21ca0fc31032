//! Functions that a model can call: the [`Tool`] trait, tools made of closures, and MCP servers.
//!
//! This module depends on `schema`, `context` and `events`.

mod context;
mod function;
#[cfg(feature = "mcp")]
mod mcp;
mod policy;

use std::fmt;
use std::sync::Arc;

use a2akit_core::Approver;
use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

pub use self::context::ToolContext;
pub use self::function::{tool_fn, tool_with};
#[cfg(feature = "mcp")]
pub use self::mcp::McpTools;
pub use self::policy::{ToolPolicy, WithPolicy};

/// The longest name that OpenAI takes.
pub(crate) const NAME_CHARS: usize = 64;

/// What a model is told of a tool.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolSpec {
    /// What the model calls it by.
    pub name: String,
    /// What it does, and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments, which are an object.
    pub parameters: Value,
}

impl ToolSpec {
    /// Servers take names of up to 64 ASCII letters, digits, `_` and `-`. Any other character
    /// becomes `_`, and a longer name is cut.
    pub fn new(name: &str, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: plain_name(name), description: description.into(), parameters }
    }
}

/// The name as a model's server takes it.
pub(crate) fn plain_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "_".into() } else { name.chars().take(NAME_CHARS).map(plain).collect() }
}

/// Something that a model can do. [`tool_fn`] and [`tool_with`] make one of a function.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// What the model is told.
    fn spec(&self) -> &ToolSpec;

    /// Runs the tool. The model reads the result, or a [`ToolError`], and may repeat either to the
    /// user. Any other error goes to the log, and the model gets only a reference to it.
    async fn call(&self, arguments: Value, context: ToolContext) -> Result<String>;

    /// Refuses arguments that do not fit, so that nobody is asked to approve them.
    fn check(&self, _arguments: &Value) -> Result<()> {
        Ok(())
    }

    /// Whether a call needs approval, and whether it may be repeated.
    fn policy(&self) -> ToolPolicy {
        ToolPolicy::default()
    }

    /// Runs a call again if a crash has interrupted it. Without this, the model is told that the
    /// call's outcome is unknown.
    fn repeatable(self) -> WithPolicy<Self>
    where
        Self: Sized,
    {
        WithPolicy::new(self, |policy| policy.is_repeatable = true)
    }

    /// Makes each call wait until the task's caller has approved its arguments.
    fn needs_approval(self) -> WithPolicy<Self>
    where
        Self: Sized,
    {
        WithPolicy::new(self, |policy| policy.approver = Some(Approver::Caller))
    }

    /// Makes each call wait until one of the server's operators has approved its arguments.
    fn needs_operator_approval(self) -> WithPolicy<Self>
    where
        Self: Sized,
    {
        WithPolicy::new(self, |policy| policy.approver = Some(Approver::Operator))
    }
}

/// An error of a tool whose text is meant for the model, such as "there is no such order".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError(String);

impl ToolError {
    /// The model may repeat `text` to the user.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Shows the model what is wrong with the JSON that it wrote.
    pub(crate) fn of_arguments(problem: anyhow::Error) -> Self {
        Self(format!("{problem:#}"))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for ToolError {}

/// Tools that may change while an agent runs, such as those of an MCP server.
#[async_trait]
pub trait ToolSet: Send + Sync + 'static {
    /// The tools as they are now. It is called before each call of the model and of a tool.
    async fn tools(&self) -> Vec<Arc<dyn Tool>>;
}

/// What [`AIAgent::tools`](crate::AIAgent::tools) takes: a list of tools, or a [`ToolSet`].
///
/// `Kind` only keeps the implementations apart, and is always inferred.
pub trait IntoToolSet<Kind> {
    /// The tools as a set.
    fn into_tool_set(self) -> Arc<dyn ToolSet>;
}

impl<S: ToolSet> IntoToolSet<()> for S {
    fn into_tool_set(self) -> Arc<dyn ToolSet> {
        Arc::new(self)
    }
}

impl<T: Tool, I: IntoIterator<Item = T>> IntoToolSet<[T; 0]> for I {
    fn into_tool_set(self) -> Arc<dyn ToolSet> {
        Arc::new(FixedTools(self.into_iter().map(|tool| Arc::new(tool) as _).collect()))
    }
}

struct FixedTools(Vec<Arc<dyn Tool>>);

#[async_trait]
impl ToolSet for FixedTools {
    async fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.0.clone()
    }
}
