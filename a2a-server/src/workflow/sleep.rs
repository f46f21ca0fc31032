//! Waiting for a time.

use std::time::Duration;

use a2akit_core::StepKind;
use anyhow::Result;

use super::operation::perform;
use super::{StepName, Workflow};

impl Workflow {
    /// Waits this long, counted from the first run that gets here. Meanwhile the task stays working
    /// and takes no memory.
    pub fn sleep(
        &self,
        name: impl Into<StepName>,
        duration: Duration,
    ) -> impl Future<Output = Result<()>> + Send {
        let name = self.full_name(name);
        perform(&self.run, name, StepKind::Sleep, move |mut operation| async move {
            operation.begin_wait(Some(duration)).await;
            if let Some(end) = operation.record.deadline {
                operation.run.wait_until(end).await;
            }
            operation.finish(()).await
        })
    }
}
