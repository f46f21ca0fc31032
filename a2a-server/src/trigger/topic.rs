//! Tasks that MQTT messages start.

use std::sync::Arc;

use a2akit_core::{A2AError, Message, Part};
use a2akit_mqtt_registry::{RegistrationOptions, Subscription, TopicMessage};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::TaskStarter;
use crate::Rate;
use crate::workflow::{Keys, TOPIC_KEY};

/// The payloads that one trigger holds while their tasks are being stored.
const WAITING_BYTES: usize = 32 << 20;
/// What a message counts as at least, which bounds their number.
const SMALLEST_MESSAGE: usize = 8 << 10;
/// Messages a minute.
const DEFAULT_RATE: u32 = 6000;

/// A topic filter with the caller whose tasks it starts.
pub(crate) struct TopicTrigger {
    pub(crate) filter: String,
    pub(crate) caller: String,
}

impl TopicTrigger {
    /// Subscribes, and gives the future that starts tasks until `stop` is signalled.
    ///
    /// The subscription is shared among the agent's replicas, or its pool's members, so the broker gives each
    /// message to one of them.
    pub(super) async fn start(
        self,
        starter: TaskStarter,
        registry: &RegistrationOptions,
        rate: Option<Rate>,
        stop: CancellationToken,
    ) -> Result<impl Future<Output = ()> + Send + use<>, A2AError> {
        let address = registry.address();
        let agent = match registry.pool_name() {
            Some(pool) => format!("{}/{}/pool/{pool}", address.org(), address.unit()),
            None => address.to_string(),
        };
        let broker = registry.broker().clone();
        let group = Keys::new(agent.into()).derive(&[&self.caller, &self.filter]);
        let mut subscription = Subscription::shared(broker, group.as_str(), &self.filter).await?;
        let starter = Arc::new(starter);
        let limiter =
            governor::RateLimiter::direct(rate.unwrap_or(Rate::per_minute(DEFAULT_RATE)).quota());
        let room = Arc::new(Semaphore::new(WAITING_BYTES));
        Ok(async move {
            let mut starting = JoinSet::new();
            loop {
                // The messages that have arrived come first, as the broker will not send them again.
                let published = tokio::select! {
                    biased;
                    published = subscription.next() => published,
                    () = stop.cancelled() => break,
                };
                while starting.try_join_next().is_some() {}
                if published.retained {
                    starter.count("retained");
                    continue;
                }
                let bytes = published.payload.len().clamp(SMALLEST_MESSAGE, WAITING_BYTES) as u32;
                let permit = room.clone().try_acquire_many_owned(bytes);
                let (Ok(permit), Ok(())) = (permit, limiter.check()) else {
                    starter.count_loss("dropped", &"messages come too fast (trigger_rate)");
                    continue;
                };
                let starter = starter.clone();
                starting.spawn(async move {
                    starter.start_task(message_of(published)).await;
                    drop(permit);
                });
            }
            drop(subscription);
            starting.join_all().await;
        })
    }
}

fn message_of(published: TopicMessage) -> Message {
    let part = match str::from_utf8(&published.payload) {
        Ok(text) => Part::text(text),
        Err(_) => Part::raw(published.payload),
    };
    Message::user(part).metadata(TOPIC_KEY, published.topic)
}
