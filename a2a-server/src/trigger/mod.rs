//! Triggers: tasks that a schedule or an MQTT message starts.
//!
//! A trigger is one more caller. It sends its messages through a [`LocalAgent`], so layers, limits
//! and metrics apply as they do to any call.

mod running;
mod schedule;
#[cfg(feature = "mqtt")]
mod topic;

use std::fmt;
use std::time::{Duration, Instant};

use a2akit_core::protocol::IDEMPOTENCY_HEADER;
use a2akit_core::{A2AError, Message, SendMessageRequest};
use backon::{ExponentialBuilder, Retryable};
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;

pub(crate) use self::running::{RunningTriggers, Triggers};
pub use self::schedule::Schedule;
pub(crate) use self::schedule::ScheduleTrigger;
#[cfg(feature = "mqtt")]
pub(crate) use self::topic::TopicTrigger;
use crate::{Caller, LocalAgent};

const TRIGGERED: &str = "a2a_trigger_messages_total";
/// How long a trigger tries to start a task while the store is down or the agent is busy.
const PATIENCE: Duration = Duration::from_secs(60);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// Starts one trigger's tasks, and counts them.
struct TaskStarter {
    agent: LocalAgent,
    agent_name: String,
    caller: String,
    warned_at: Mutex<Option<Instant>>,
}

impl TaskStarter {
    fn new(agent: &LocalAgent, agent_name: &str, caller: &str) -> Result<Self, A2AError> {
        if caller.is_empty() {
            return Err(A2AError::invalid_config("a trigger needs the name of a caller"));
        }
        metrics::describe_counter!(TRIGGERED, "Messages and times that have reached a trigger.");
        Ok(Self {
            agent: agent.as_caller(Caller::new(caller)),
            agent_name: agent_name.to_owned(),
            caller: caller.to_owned(),
            warned_at: Mutex::new(None),
        })
    }

    /// Messages with one id start one task, on whichever replicas they are sent.
    async fn start_task(&self, message: Message) {
        let Ok(key) = HeaderValue::from_str(&message.message_id) else { return };
        let agent = self.agent.with_header(HeaderName::from_static(IDEMPOTENCY_HEADER), key);
        let request = SendMessageRequest::new(message).return_immediately().history_length(0);
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(5))
            .with_total_delay(Some(PATIENCE))
            .without_max_times();
        let send = || agent.send_message(request.clone());
        match send.retry(backoff).when(|error| error.kind().is_transient()).await {
            Ok(_) => self.count("started"),
            Err(error) => {
                self.count_loss("refused", &error);
            }
        }
    }

    /// Keeps a flood from flooding the log too.
    fn count_loss(&self, outcome: &'static str, reason: &dyn fmt::Display) {
        self.count(outcome);
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *warned_at = Some(Instant::now());
            tracing::warn!(caller = self.caller, "a trigger started no task: {reason}");
        }
    }

    fn count(&self, outcome: &'static str) {
        let (agent, caller) = (self.agent_name.clone(), self.caller.clone());
        metrics::counter!(TRIGGERED, "agent" => agent, "caller" => caller, "outcome" => outcome)
            .increment(1);
    }
}
