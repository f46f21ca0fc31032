//! Replicas on a broker with its registry on, which sets each card's status by its connection.

use a2akit_broker::Broker;
use a2akit_mqtt_registry::Departure::{LastReplica, OthersRemain};
use a2akit_mqtt_registry::RegistrationState::Registered;

use crate::scenarios::fixtures::*;
use crate::scenarios::replicas::{leave, replicas};

#[tokio::test]
async fn a_directory_lists_the_agent_until_its_last_replica_stops() {
    let port = Port::reserve();
    let _broker = Broker::start(port.address).await.unwrap();
    let [last, holder] = replicas(&port).await;
    let mut events = changes(&port.directory().await).await;

    leave(holder, OthersRemain).await;
    reaches(&last, Registered).await;
    let online = format!("updated {GREETER} online");
    // The broker marks the card offline between the two connections.
    let mut event = next_event(&mut events).await;
    while event != online {
        assert_eq!(event, format!("updated {GREETER} offline"));
        event = next_event(&mut events).await;
    }
    leave(last, LastReplica).await;
    assert_eq!(port.retained_card().await, None);
}

#[tokio::test]
async fn the_last_replica_clears_a_card_that_a_sibling_published() {
    let port = Port::reserve();
    let _broker = Broker::start(port.address).await.unwrap();
    let [last, holder] = replicas(&port).await;
    tokio::join!(leave(last, LastReplica), leave(holder, OthersRemain));
    assert_eq!(port.retained_card().await, None);
}
