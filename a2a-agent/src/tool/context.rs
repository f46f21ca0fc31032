use std::fmt;
use std::ops::Deref;

use a2akit_core::{Artifact, IntoParts};
use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::RunContext;
use crate::events::CallReporter;

/// One call of a tool. It also has the methods of its [`RunContext`]: the caller, the task, the
/// agent's state and the user's files.
#[derive(Clone)]
pub struct ToolContext {
    pub(crate) run: RunContext,
    pub(crate) tool: String,
    pub(crate) key: String,
    pub(crate) token: CancellationToken,
    pub(crate) reporter: CallReporter,
}

impl ToolContext {
    /// A UUID for this call, which stays the same if the call is repeated after a crash. Pass it on as
    /// an idempotency key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Signalled when the call is cancelled or times out. The call is then dropped, so only work that
    /// it has spawned needs to watch the token.
    pub fn cancellation_token(&self) -> &CancellationToken {
        &self.token
    }

    /// Reports progress to a caller that has asked for it. The model does not see it.
    pub async fn progress(&self, text: impl Into<String>) -> Result<()> {
        self.reporter.progress(&self.tool, text.into()).await
    }

    /// Gives the user a file or data, as an artifact of the task. The model does not see it.
    pub async fn artifact(&self, name: impl Into<String>, content: impl IntoParts) -> Result<()> {
        self.reporter.artifact(Artifact::new(content).name(name)).await
    }
}

impl Deref for ToolContext {
    type Target = RunContext;

    fn deref(&self) -> &RunContext {
        &self.run
    }
}

impl fmt::Debug for ToolContext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ToolContext");
        fields.field("run", &self.run).field("tool", &self.tool).finish_non_exhaustive()
    }
}
