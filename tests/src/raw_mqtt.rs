use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, Publish, PublishProperties};
use rumqttc::v5::{AsyncClient, Event, MqttOptions};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::{TestBroker, soon};

/// A plain MQTT client, to stand for other people's requesters and responders.
pub struct RawMqtt {
    /// Its client id, which is an address.
    pub id: String,
    client: AsyncClient,
    packets: mpsc::UnboundedReceiver<Packet>,
    _polling: JoinSet<()>,
}

impl RawMqtt {
    /// Connects, and subscribes to a filter.
    pub async fn connect(broker: &TestBroker, filter: &str) -> Self {
        let id = format!("org/unit/raw-{}", fastrand::u64(..));
        let (client, mut events) =
            AsyncClient::new(MqttOptions::new(&id, "127.0.0.1", broker.address().port()), 64);
        let ((deliver, mut packets), mut polling) = (mpsc::unbounded_channel(), JoinSet::new());
        polling.spawn(async move {
            while let Ok(event) = events.poll().await {
                if let Event::Incoming(packet) = event {
                    _ = deliver.send(packet);
                }
            }
        });
        client.subscribe(filter, QoS::AtLeastOnce).await.unwrap();
        while !matches!(soon(packets.recv()).await.unwrap(), Packet::SubAck(_)) {}
        Self { id, client, packets, _polling: polling }
    }

    /// Publishes at QoS 1.
    pub async fn publish(
        &self,
        topic: &str,
        payload: impl ToString,
        retain: bool,
        properties: PublishProperties,
    ) {
        self.client
            .publish_with_properties(
                topic,
                QoS::AtLeastOnce,
                retain,
                payload.to_string(),
                properties,
            )
            .await
            .unwrap();
    }

    /// The next message.
    pub async fn receive(&mut self) -> Publish {
        loop {
            if let Packet::Publish(message) =
                soon(self.packets.recv()).await.expect("the connection ended")
            {
                return message;
            }
        }
    }
}
