//! The server's options for triggers.

use a2akit_core::Message;

use super::A2AServer;
use crate::Schedule;
use crate::trigger::ScheduleTrigger;

impl A2AServer {
    /// Sends `message` as the named caller at each time of a schedule.
    ///
    /// The replicas of one database start one task between them. With a database, a time that
    /// passed in the 5 minutes before the start is made up for.
    pub fn on_schedule(
        mut self,
        schedule: Schedule,
        caller: impl Into<String>,
        message: impl Into<Message>,
    ) -> Self {
        let trigger = ScheduleTrigger { schedule, caller: caller.into(), message: message.into() };
        self.settings.triggers.schedules.push(trigger);
        self
    }

    /// Sends each MQTT message under a topic filter as the named caller, on one of the agent's
    /// replicas. It reads the broker of the [`registry`](Self::registry), and skips retained messages.
    ///
    /// The payload becomes a text part if it is UTF-8, and a file otherwise. The topic is in the
    /// message's metadata, as `a2akit.topic`.
    #[cfg(feature = "mqtt")]
    pub fn on_topic(mut self, filter: impl Into<String>, caller: impl Into<String>) -> Self {
        let trigger = crate::trigger::TopicTrigger { filter: filter.into(), caller: caller.into() };
        self.settings.triggers.topics.push(trigger);
        self
    }

    /// Sets how many tasks each [`on_topic`](Self::on_topic) may start on this replica. Further
    /// messages are dropped, counted and logged. The default is 6,000 a minute.
    #[cfg(feature = "mqtt")]
    pub fn trigger_rate(mut self, rate: crate::Rate) -> Self {
        self.settings.triggers.topic_rate = Some(rate);
        self
    }
}
