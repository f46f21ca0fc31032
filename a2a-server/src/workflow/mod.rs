//! Workflows: executors that are run again from the top after a crash, a deploy or a wait.
//!
//! This folder is an ordinary resumable executor. It uses only `executor/` and the client.
//!
//! - `executor` and `turn` start a run of the function, and end or suspend its task.
//! - `activity` drives the function, and notices when all that it does is wait.
//! - `operation` gives a recorded outcome, or runs a `step`, `question`, `approval`, `sleep` or `call`.
//! - `journal` keeps their `record`s. `output` and `prompt` say what the caller sees.
//! - `admission` refuses a message that nothing waits for, and `inbox` gives the others to their waits.

mod activity;
mod admission;
mod approval;
#[cfg(feature = "mqtt")]
mod call;
mod configurable;
mod crash;
mod error;
mod executor;
mod flow;
mod inbox;
mod journal;
mod keys;
mod name;
mod operation;
mod output;
mod prompt;
mod question;
mod record;
mod run;
mod sleep;
mod step;
mod turn;

pub use self::approval::{ApprovalFuture, ApprovalOptions};
#[cfg(feature = "mqtt")]
pub use self::call::{CallFuture, CallOptions, Peer, PeerReply, Peers};
pub use self::configurable::Configurable;
pub use self::crash::{CrashPoint, crash_at_every_step};
pub use self::error::{StepError, StepErrorKind};
pub use self::executor::{WorkflowExecutor, WorkflowOutput, workflow_fn};
#[cfg(feature = "mqtt")]
pub(crate) use self::flow::TOPIC_KEY;
pub use self::flow::Workflow;
pub(crate) use self::keys::Keys;
pub use self::name::StepName;
pub use self::question::{QuestionFuture, QuestionOptions};
pub(crate) use self::record::{STEP_PREFIX, step_summaries};
pub use self::step::{Step, StepFuture, StepOptions};
