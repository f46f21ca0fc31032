//! Code of the author's that runs around each call of the model and of a tool.

use a2akit_core::{A2AError, Approver};
use anyhow::Result;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ModelReply, ModelRequest, RunContext};

/// Watches, changes or refuses an agent's calls. Hooks run in the order in which they were added, and
/// not again for a call that a resumed task has already finished.
///
/// ```
/// use a2akit_agent::{Hook, RunContext, ToolError, ToolRequest};
///
/// struct RefundRules;
///
/// #[async_trait::async_trait]
/// impl Hook for RefundRules {
///     async fn before_tool(&self, call: &mut ToolRequest, run: &RunContext) -> anyhow::Result<()> {
///         if call.name() == "refund" && !run.caller().has_scope("refunds") {
///             anyhow::bail!(ToolError::new("this user may not have refunds"));
///         }
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Runs before each call of the model. A change holds for this call alone. An error ends the run,
    /// and a served agent's caller sees its message.
    async fn before_model(&self, _: &mut ModelRequest, _: &RunContext) -> Result<(), A2AError> {
        Ok(())
    }

    /// Runs on each whole reply. A change is what the caller sees and the agent remembers. An error
    /// ends the run.
    async fn after_model(&self, _: &mut ModelReply, _: &RunContext) -> Result<(), A2AError> {
        Ok(())
    }

    /// Runs before a tool or a peer is called, and before any approval is asked for. An error refuses
    /// the call, and is treated like one of the tool's.
    async fn before_tool(&self, _: &mut ToolRequest, _: &RunContext) -> Result<()> {
        Ok(())
    }

    /// Gives what the model gets for a call's result. It also runs for a call that was refused or
    /// declined, whose result is a [`ToolError`](crate::ToolError).
    async fn after_tool(
        &self,
        _: &ToolRequest,
        result: Result<String>,
        _: &RunContext,
    ) -> Result<String> {
        result
    }

    /// Whether tokens may be shown before [`after_model`](Self::after_model) has seen their reply. By
    /// default they are held back, so that what a hook removes never reaches the caller.
    fn allows_streaming(&self) -> bool {
        false
    }
}

/// A call of a tool or a peer, as hooks see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    name: String,
    /// The arguments, which are null if the model's were not JSON.
    pub arguments: Value,
    /// Who must approve the call. It starts as the tool's own setting.
    pub approver: Option<Approver>,
}

impl ToolRequest {
    pub(crate) fn new(name: String) -> Self {
        Self { name, arguments: Value::Null, approver: None }
    }

    /// The name by which the model has called the tool.
    pub fn name(&self) -> &str {
        &self.name
    }
}
