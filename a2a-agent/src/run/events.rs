use a2akit_core::A2AError;
use tokio::sync::mpsc;

/// How far a run may get ahead of its reader.
const BACKLOG: usize = 64;

/// What happens in a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AgentEvent {
    /// The model's next piece of text.
    Text(String),
    /// The text so far was a remark on the way to a tool, and not the answer.
    Remark,
    /// The model is using the tool with this name.
    ToolUse(String),
    /// A peer has reported progress.
    Progress {
        /// The peer's address.
        agent: String,
        /// What it said.
        text: String,
    },
    /// The whole answer, which ends the run.
    Answer(String),
}

type Report = Result<AgentEvent, A2AError>;

/// Where a run's events go.
#[derive(Clone)]
pub(crate) struct Reporter(Option<mpsc::Sender<Report>>);

impl Reporter {
    pub(crate) fn silent() -> Self {
        Self(None)
    }

    pub(crate) fn channel() -> (Self, mpsc::Receiver<Report>) {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        (Self(Some(sender)), receiver)
    }

    pub(crate) async fn send(&self, report: Report) {
        if let Some(sender) = &self.0 {
            // A reader that has gone drops the run too.
            _ = sender.send(report).await;
        }
    }
}
