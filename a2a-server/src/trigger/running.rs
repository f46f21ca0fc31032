//! Starting an agent's triggers with its server, and stopping them before it.

use std::time::Duration;

use a2akit_core::A2AError;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{ScheduleTrigger, TaskStarter};
use crate::LocalAgent;

/// How long a shutdown waits for the messages that triggers have taken to be stored.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// One agent's triggers, before its start.
#[derive(Default)]
pub(crate) struct Triggers {
    pub(crate) schedules: Vec<ScheduleTrigger>,
    /// How far back a schedule makes up for a time that it missed.
    pub(crate) catch_up: Duration,
    #[cfg(feature = "mqtt")]
    pub(crate) topics: Vec<super::TopicTrigger>,
    #[cfg(feature = "mqtt")]
    pub(crate) topic_rate: Option<crate::Rate>,
    #[cfg(feature = "mqtt")]
    pub(crate) broker: Option<std::sync::Arc<crate::executor::BrokerLink>>,
}

impl Triggers {
    pub(crate) fn is_empty(&self) -> bool {
        #[cfg(feature = "mqtt")]
        if !self.topics.is_empty() {
            return false;
        }
        self.schedules.is_empty()
    }
}

/// The triggers of all a server's agents.
#[derive(Default)]
pub(crate) struct RunningTriggers {
    tasks: JoinSet<()>,
    stop: CancellationToken,
}

impl RunningTriggers {
    pub(crate) async fn start(
        &mut self,
        triggers: Triggers,
        agent: &LocalAgent,
        agent_name: &str,
    ) -> Result<(), A2AError> {
        for trigger in triggers.schedules {
            let starter = TaskStarter::new(agent, agent_name, &trigger.caller)?;
            self.tasks.spawn(trigger.start(starter, triggers.catch_up, self.stop.clone())?);
        }
        #[cfg(feature = "mqtt")]
        for trigger in triggers.topics {
            let Some(broker) = &triggers.broker else {
                let problem = format!("the trigger on {:?} needs a registry", trigger.filter);
                return Err(A2AError::invalid_config(problem));
            };
            let starter = TaskStarter::new(agent, agent_name, &trigger.caller)?;
            let stop = self.stop.clone();
            self.tasks
                .spawn(trigger.start(starter, &broker.registry, triggers.topic_rate, stop).await?);
        }
        Ok(())
    }

    pub(crate) async fn stop(&mut self) {
        self.stop.cancel();
        let all_ended = async { while self.tasks.join_next().await.is_some() {} };
        if tokio::time::timeout(STOP_TIMEOUT, all_ended).await.is_err() {
            tracing::warn!("the shutdown dropped messages for which a trigger had started no task");
            self.tasks.abort_all();
        }
    }
}
