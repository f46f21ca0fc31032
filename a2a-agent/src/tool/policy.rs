use a2akit_core::Approver;
use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{Tool, ToolContext, ToolSpec};

/// The rules under which an agent calls a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolPolicy {
    /// Whether a call that a crash has interrupted is run again.
    pub is_repeatable: bool,
    /// Who must approve each call.
    pub approver: Option<Approver>,
}

/// A tool with another [`ToolPolicy`], as [`Tool::repeatable`] and its relatives make it.
#[derive(Debug)]
pub struct WithPolicy<T> {
    tool: T,
    policy: ToolPolicy,
}

impl<T: Tool> WithPolicy<T> {
    pub(super) fn new(tool: T, change: impl FnOnce(&mut ToolPolicy)) -> Self {
        let mut policy = tool.policy();
        change(&mut policy);
        Self { tool, policy }
    }
}

#[async_trait]
impl<T: Tool> Tool for WithPolicy<T> {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> Result<String> {
        self.tool.call(arguments, context).await
    }

    fn check(&self, arguments: &Value) -> Result<()> {
        self.tool.check(arguments)
    }

    fn policy(&self) -> ToolPolicy {
        self.policy
    }
}
